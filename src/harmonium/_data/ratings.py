"""Checking users' ratings, whatever holds them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._common.notices import warn
from harmonium._data.ids import Ids, UsersAndItems
from harmonium._io.rating_columns import Triples, find_columns
from harmonium._io.ratings import read_ratings
from harmonium._models.ratings.data import Ratings

_FIX = "Give just the columns user, item and perhaps rating, by those names"
_FEW_LEVELS = 21  # of a rating scale
_FEW_PAIRS = 20


def triples_of(ratings: Any, y: Any, name: str, known: Sequence[str] = ()) -> Triples:
    """`known` are the names that the columns had in training."""
    if isinstance(ratings, str | os.PathLike):
        triples = _read(ratings, known)
    else:
        triples = ratings if isinstance(ratings, Triples) else _from_table(ratings, name, known)
    if y is None:
        return triples
    if triples.values is not None or np.shape(y) != (len(triples.users),):
        raise ValueError(
            f"y must be left out, or hold one rating for each (user, item) row of {name}."
        )
    return triples._replace(values=_as_numbers(pd.Series(np.asarray(y)), "y"))


def _read(path: Any, known: Sequence[str]) -> Triples:
    try:
        return read_ratings(path, known=known)
    except ValueError as error:
        if " --" in str(error):
            error.add_note("The flags are the command's. Here, read the file with pandas instead.")
        raise


def _from_table(ratings: Any, name: str, known: Sequence[str]) -> Triples:
    table = _as_table(ratings, name)
    names = [label if isinstance(label, str) else "" for label in table.columns]
    try:
        positions = find_columns(names, table, known, _FIX)
    except ValueError as error:
        raise ValueError(f"Cannot use {name}: {error}") from None
    users, items, *rest = (table.iloc[:, position] for position in positions)
    for role, column in ("user", users), ("item", items):
        if (missing := column.isna().to_numpy()).any():
            raise ValueError(
                f"Row {missing.argmax()} of {name} has no {role}. Drop such rows, as with dropna()."
            )
    values = _as_numbers(rest[0], name) if rest else None
    return Triples(users, items, values, [names[position] for position in positions])


def _as_table(ratings: Any, name: str) -> pd.DataFrame:
    if sparse.issparse(ratings) and ratings.ndim == 2:
        cells = ratings.tocoo()
        # The zeros that pad these layouts were never ratings.
        kept = cells.data != 0 if ratings.format in ("bsr", "dia") else slice(None)
        columns = {"user": cells.row[kept], "item": cells.col[kept], "rating": cells.data[kept]}
        table = pd.DataFrame(columns, copy=False)
    elif isinstance(ratings, pd.DataFrame):
        table = ratings
    elif isinstance(ratings, Iterable) and not isinstance(ratings, bytes):
        table = pd.DataFrame(ratings)
    else:
        raise ValueError(
            f"{name} must be (user, item, rating) rows, (user, item) rows, a sparse matrix of "
            f"users by items or the path of a file, not a {type(ratings).__name__}."
        )
    if not len(table):
        raise ValueError(f"{name} is empty. Give at least one (user, item, rating) row.")
    return table


def _as_numbers(column: pd.Series, name: str) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        fix = (
            "An unrated item needs no row: drop such rows, as with dropna()."
            if column.isna().iloc[row]
            else "Ratings must be finite numbers, in the column after the users and the items."
        )
        raise ValueError(f"Row {row} of {name} has the rating {_at(column, row)!r}. {fix}")
    return values


def _at(column: pd.Series, row: int) -> Any:
    return column.iloc[[row]].tolist()[0]


def as_feedback(triples: Triples) -> Triples:
    """Implicit feedback: every row counts alike, except that a zero is no feedback."""
    users, items, values, names = triples
    if values is None:
        return Triples(users, items, np.ones(len(users)), names)
    if values.min() < 0 or not values.any():
        raise ValueError(
            f"Implicit feedback must be counts, some above zero, but the lowest is {values.min():g}"
            ". Keep only the rows that show a liking, or fit them as ratings."
        )
    kept = values > 0
    return Triples(users[kept], items[kept], np.ones(kept.sum()), names)


def to_learn(triples: Triples) -> tuple[UsersAndItems, Ratings]:
    """Sorted by user and item, with repeats of a row counted once."""
    assert triples.values is not None
    (user_ids, users), (item_ids, items) = map(Ids.numbering, triples[:2])
    cells = users.astype(np.int64) * len(item_ids) + items
    order = cells.argsort(kind="stable")
    repeats = np.diff(cells[order]) == 0
    clashes = order[1:][repeats & (np.diff(triples.values[order]) != 0)]
    if len(clashes):
        raise _clash(triples, int(clashes.min()), len(clashes), min(len(user_ids), len(item_ids)))
    ratings = Ratings(users, items, triples.values, (len(user_ids), len(item_ids)))
    return UsersAndItems(user_ids, item_ids, triples.names), ratings.take(
        order[np.append(True, ~repeats)]
    )


def _clash(triples: Triples, row: int, n_clashes: int, n_ids: int) -> ValueError:
    problem = (
        f"User {_at(triples.users, row)!r} has different ratings for item "
        f"{_at(triples.items, row)!r} ({n_clashes:,} such repeats in all)."
    )
    if n_ids <= _FEW_LEVELS and len(pd.unique(triples.values)) > n_ids:
        return ValueError(f"{problem} Check that the columns are in the order user, item, rating.")
    return ValueError(
        f"{problem} Keep one row for each pair, such as the latest: "
        'drop_duplicates(["user", "item"], keep="last") in pandas.'
    )


def to_score(triples: Triples, ids: UsersAndItems, *, implicit: bool, name: str) -> Ratings:
    if implicit:
        triples = as_feedback(triples)
    elif triples.values is None:
        raise ValueError(
            f"The model predicts ratings, but {name} has none. Give (user, item, rating) rows."
        )
    assert triples.values is not None
    users, items = numbered_pairs(triples.users, triples.items, ids)
    if users.min() >= len(ids.users) or items.min() >= len(ids.items):
        warn(f"The model knows none of the users, or none of the items, in {name}. Check the IDs.")
    shape = max(users.max() + 1, len(ids.users)), max(items.max() + 1, len(ids.items))
    return Ratings(users, items, triples.values, shape)


def numbered_pairs(users: Any, items: Any, ids: UsersAndItems) -> tuple[np.ndarray, np.ndarray]:
    def known_share(user_numbers: np.ndarray, item_numbers: np.ndarray) -> float:
        known = (user_numbers < len(ids.users)) & (item_numbers < len(ids.items))
        return float(known.mean())

    numbers = ids.users.numbers(users), ids.items.numbers(items)
    if max(len(users), len(items)) >= _FEW_PAIRS and known_share(*numbers) < 0.5:
        exchanged = ids.users.numbers(items), ids.items.numbers(users)
        if known_share(*exchanged) > 0.9:
            warn("Most pairs are unknown, but known the other way round. Put the users first.")
    return numbers


def as_column(ids: Any, name: str) -> pd.Series:
    """One ID or several."""
    if not pd.api.types.is_list_like(ids):
        return pd.Series([ids])
    if getattr(ids, "ndim", 1) != 1 or isinstance(ids, set | Mapping):
        raise ValueError(f"{name} must be one ID, or a flat sequence of them.")
    return pd.Series(ids)


def new_user_ratings(
    given: Any, ids: UsersAndItems, scale: np.ndarray, *, implicit: bool
) -> Ratings:
    """One user's ratings of the items that the model knows."""
    if implicit and isinstance(given, pd.Series):
        raise ValueError(
            "A Series may hold items, or counts with items as its index. Give list(series) for "
            "the first, or dict(series) for the second."
        )
    if isinstance(given, Mapping | pd.Series):
        items, values = pd.Series(list(given.keys())), pd.Series(list(dict(given).values()))
        if len(items) != len(values):
            raise ValueError("ratings names an item twice. Keep one rating for each item.")
    elif implicit and pd.api.types.is_list_like(given) and getattr(given, "ndim", 1) == 1:
        items = pd.Series(list(given))
        values = pd.Series(np.ones(len(items)))
    else:
        raise ValueError(
            f"ratings must be a dict from items to ratings{', or a list of items' * implicit}, "
            f"not a {type(given).__name__}."
        )
    numbers, scores = ids.items.numbers(items), _as_numbers(values, "ratings")
    kept = numbers < len(ids.items)
    if len(kept) and not kept.any():
        warn("The model knows none of these items, so it recommends as for an unknown user.")
    if implicit:
        kept &= scores > 0
    if (outside := scores[(scores < scale[0]) | (scores > scale[-1])]).size:
        warn(
            f"The rating {outside[0]:g} is outside the model's scale, {scale[0]:g} to "
            f"{scale[-1]:g}, and counts as the nearer end."
        )
    numbers, first = np.unique(numbers[kept], return_index=True)
    scores = scores[kept][first].clip(scale[0], scale[-1])
    return Ratings(np.zeros_like(numbers), numbers, scores, (1, len(ids.items)))
