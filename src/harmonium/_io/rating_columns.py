"""Finding the users, the items and the ratings among a table's columns, or refusing to guess."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from harmonium._io.cells import folded, is_number, to_number

ROLES = ("user", "item", "rating")
# Where several columns fit a role, the earlier word wins.
_WORDS = {
    "user": ("user", "uid", "customer", "reviewer", "member", "visitor", "client", "reader"),
    "item": ("item", "iid", "movie", "product", "book", "isbn", "asin", "film", "song", "track",
             "artist", "game", "article", "business", "title"),
    "rating": ("rating", "bookrating", "userrating", "stars", "score", "overall", "rate", "grade",
               "vote", "value", "weight", "count", "play", "playcount", "click", "quantity"),
    "time": ("timestamp", "time", "date", "datetime", "ts", "ratedat", "createdat"),
}  # fmt: skip
_INDEX_NAMES = tuple(map(folded, ("", "Unnamed: 0", "index", "#", "row")))
_ENDING = re.compile(r"(?<=...)(id|idx|name|title)$")
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b")
_TIMESTAMPS = (1e8, 1e19)  # from 1973 in seconds, to 2286 in nanoseconds
_ROWS_TO_GUESS_FROM = 100


class Triples(NamedTuple):
    users: pd.Series
    items: pd.Series
    values: np.ndarray | None
    names: Sequence[str] = ()  # of those two or three columns, if they had any


def is_known_name(name: str) -> bool:
    return any(_named(role, [name]) is not None for role in _WORDS)


def find_columns(
    names: Sequence[str], table: pd.DataFrame, known: Sequence[str], fix: str, n_roles: int = 3
) -> list[int]:
    """The positions of the users, the items and, if there are any and `n_roles` is 3, the ratings.

    The names `known` from training come first, then the usual ones. Roles that no name claims go to
    the other columns in order. A column with no name has "".
    """
    found = {role: _named(role, names) for role in _WORDS}
    spelt = list(map(folded, names))
    own = [spelt.index(name) for name in map(folded, known) if name and name in spelt]
    if len(set(own)) >= 2 and all(folded(name) in spelt for name in known[:2]):
        found = {role: None if at in own else at for role, at in found.items()}
        found |= zip(ROLES, own, strict=False)
    is_indexed = len(names) > 2 and all(names[1:]) and folded(names[0]) in _INDEX_NAMES
    are_named = found["user"] is not None and found["item"] is not None
    is_indexed |= are_named and spelt[0] == "id"
    free = [at for at in range(is_indexed, len(names)) if at not in found.values()]
    times = [at for at in free if _are_times(table.iloc[:_ROWS_TO_GUESS_FROM, at])]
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
    free = [at for at in free if at not in times]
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


def _word(name: str) -> str:
    return _ENDING.sub("", re.sub(r"[\W_]", "", folded(name))).removesuffix("s")


def _named(role: str, names: Sequence[str]) -> int | None:
    words = list(map(_word, names))
    return next((words.index(w) for w in map(_word, _WORDS[role]) if w in words), None)


def _are_times(column: pd.Series) -> bool:
    def is_time(cell: str) -> bool:
        if is_number(cell):
            return _TIMESTAMPS[0] <= (to_number(cell.replace(",", ".")) or 0) <= _TIMESTAMPS[1]
        return _DATE.match(cell.strip()) is not None

    return 2 * sum(is_time(str(cell)) for cell in column) > len(column)
