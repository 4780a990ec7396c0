"""Finding the users, the items and the ratings among a table's columns, or refusing to guess."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from harmonium._io.cells import folded, is_number, to_number

ROLES = ("user", "item", "rating")
# Where several columns fit a role, IDs win over names, and then the earlier word wins.
_WORDS = {
    "user": ("user", "uid", "customer", "reviewer", "member", "visitor", "client", "reader"),
    "item": ("item", "iid", "movie", "product", "book", "isbn", "asin", "sku", "film", "song",
             "track", "artist", "game", "article", "business", "title"),
    "rating": ("rating", "bookrating", "userrating", "stars", "score", "overall", "rate", "grade",
               "vote", "value", "weight", "count", "play", "playcount", "click", "quantity"),
    "time": ("timestamp", "time", "date", "datetime", "ts", "ratedat", "createdat"),
}  # fmt: skip
_INDEX_NAMES = tuple(map(folded, ("", "Unnamed: 0", "index", "#", "row")))
_ID_WORDS = ("uid", "iid", "isbn", "asin", "sku")
_ID = re.compile(r"(?<=...)(uuid|guid|id|idx|key|code)s?$|^id(?=...)|(?<=isbn)1[03]$")
_TITLE = re.compile(r"(?<=...)(name|title)s?$")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?\s*$", re.IGNORECASE)
_TIME = re.compile(r"(timestamp|date|datetime|edat)$")
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b")
_TIMESTAMPS = (1e8, 1e19)  # from 1973 in seconds, to 2286 in nanoseconds
_ROWS_TO_GUESS_FROM = 100


class Triples(NamedTuple):
    users: pd.Series
    items: pd.Series
    values: np.ndarray | None
    names: Sequence[str] = ()  # of those two or three columns, if they had any


def is_known_name(name: str) -> bool:
    return any(_fitting(role, [without_type(name)]) for role in _WORDS)


def without_type(name: str) -> str:
    """RecBole writes a type after each name, as in user_id:token."""
    return _RECBOLE_TYPE.sub("", name)


def find_columns(
    names: Sequence[str], table: pd.DataFrame, known: Sequence[str], fix: str, n_roles: int = 3
) -> list[int]:
    """The positions of the users, the items and, if there are any and `n_roles` is 3, the ratings.

    The names `known` from training come first, then the usual ones. Roles that no name claims go to
    the other columns in order. A column with no name has "".
    """
    found = {role: _named(role, names, table) for role in _WORDS}
    spelt = list(map(folded, names))
    own = [spelt.index(name) for name in map(folded, known) if name and name in spelt]
    if len(set(own)) >= 2 and all(folded(name) in spelt for name in known[:2]):
        found = {role: None if at in own else at for role, at in found.items()}
        found |= zip(ROLES, own, strict=False)
    elif (titles := found["item"]) is not None and _are_titles(titles, names, table):
        found["item"] = _ids_of(titles, names, table, list(found.values()), fix)
    is_indexed = len(names) > 2 and all(names[1:]) and folded(names[0]) in _INDEX_NAMES
    are_named = found["user"] is not None and found["item"] is not None
    is_indexed |= are_named and spelt[0] == "id"
    free = [at for at in range(is_indexed, len(names)) if at not in found.values()]
    with_ids = {_word(name) for name in names if _is_id(name)}  # so anime_name is passed over
    free = [at for at in free if _is_id(names[at]) or _word(names[at]) not in with_ids]
    times = [at for at in free if _are_times(names[at], table.iloc[:_ROWS_TO_GUESS_FROM, at])]
    unnamed = [role for role in ROLES[:2] if found[role] is None]
    if unnamed and found["rating"] is not None and len(free) - len(times) > len(unnamed):
        raise ValueError(f"it is not clear which column holds the {unnamed[0]}s. {fix}.")
    for role in unnamed:
        if not free:
            raise ValueError(f"there is no column of {role}s. {fix}.")
        found[role] = free.pop(0)  # even if it looks like times, as long IDs do
    positions = [at for role in ROLES[:n_roles] if (at := found[role]) is not None]
    if len(positions) == n_roles:
        return positions
    captions = [at for x in ROLES[:2] for at in _fitting(x, names) if _are_titles(at, names, table)]
    free = [at for at in free if at not in times + captions]
    if len(free) > 1:
        raise ValueError(
            f"there are {len(names):,} columns, and it is not clear which holds the ratings. Each "
            f"row must be one rating, not all of a user's. {fix}."
        )
    if free and are_named and names[free[0]]:
        raise ValueError(
            f"it is not clear whether the column {names[free[0]]!r} holds ratings. If it does, "
            f"name it 'rating', and if not, leave it out. {fix}."
        )
    return positions + free


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def _word(name: str) -> str:
    return _TITLE.sub("", _ID.sub("", _letters(name))).removesuffix("s")


def _is_id(name: str) -> bool:
    return _letters(name) in ("id", *_ID_WORDS) or _ID.search(_letters(name)) is not None


def _fitting(role: str, names: Sequence[str]) -> list[int]:
    """The columns whose names fit the role, in the order of its words. rating_id is no rating."""
    words = ["" if role == "rating" and _is_id(name) else _word(name) for name in names]
    return [at for word in map(_word, _WORDS[role]) for at, own in enumerate(words) if own == word]


def _named(role: str, names: Sequence[str], table: pd.DataFrame) -> int | None:
    def rank(at: int) -> tuple[bool, bool]:
        # A song's title tells more than its artist's ID.
        return _word(names[at]) == "artist", role in ROLES[:2] and _are_titles(at, names, table)

    return min(_fitting(role, names), key=rank, default=None)


def _are_titles(at: int, names: Sequence[str], table: pd.DataFrame) -> bool:
    """Whether the column holds titles or people's names, which need not be unique."""
    if _is_id(names[at]):
        return False
    has_twin = any(_is_id(name) and _word(name) == _word(names[at]) for name in names)
    is_named = _letters(names[at]).endswith(("name", "title"))
    return has_twin or is_named or not all(is_number(str(cell)) for cell in table.iloc[:, at])


def _ids_of(
    titles: int, names: Sequence[str], table: pd.DataFrame, taken: list[int | None], fix: str
) -> int:
    """A column such as imdb_id, if each of its IDs keeps to one title; or else the titles."""
    for at, name in enumerate(names):
        pairs = table.iloc[:, [at, titles]]
        if at in taken or not _is_id(name) or not pairs.drop_duplicates().iloc[:, 0].is_unique:
            continue
        # An item's ID repeats about as often as its title does. An order's ID seldom repeats.
        n_id_repeats, n_title_repeats = len(pairs) - pairs.nunique()
        if 2 * n_id_repeats >= n_title_repeats > 0:
            return at
        # If no title repeats either, the IDs could be those of items or of rows.
        if not n_title_repeats and (at, _letters(name)) != (0, "id"):
            raise ValueError(
                f"it is not clear whether {name!r} or {names[titles]!r} holds the items. {fix}."
            )
    return titles


def _are_times(name: str, column: pd.Series) -> bool:
    def is_time(cell: str) -> bool:
        if is_number(cell):
            return _TIMESTAMPS[0] <= (to_number(cell.replace(",", ".")) or 0) <= _TIMESTAMPS[1]
        return _DATE.match(cell.strip()) is not None

    is_named = _TIME.search(_letters(name)) is not None
    return is_named or 2 * sum(is_time(str(cell)) for cell in column) > len(column)
