"""Checking users' ratings, whatever holds them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._common.notices import warn
from harmonium._data.containers import standard_form
from harmonium._data.ids import Ids, UsersAndItems
from harmonium._data.wild_ratings import are_tame, warn_of_other_scale, without_wild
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
    table = _as_table(standard_form(ratings), name)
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


def to_learn(triples: Triples, known: UsersAndItems | None = None) -> tuple[UsersAndItems, Ratings]:
    """Sorted by user and item, with each pair's last rating. `known` IDs keep their numbers."""
    assert triples.values is not None
    number_users, number_items = (
        (known.users.extended, known.items.extended) if known else (Ids.numbering, Ids.numbering)
    )
    (user_ids, users), (item_ids, items) = number_users(triples.users), number_items(triples.items)
    given = Ratings(users, items, triples.values, (len(user_ids), len(item_ids)))
    latest = given.latest()
    if len(latest) < len(given):
        final = latest.values[latest.cells().searchsorted(given.cells())]
        _report_clashes(triples, np.flatnonzero(given.values != final), min(given.shape))
    return UsersAndItems(user_ids, item_ids, known.names if known else triples.names), latest


def _report_clashes(triples: Triples, overruled: np.ndarray, n_ids: int) -> None:
    if not len(overruled):
        return
    problem = (
        f"User {_at(triples.users, overruled[0])!r} has different ratings for item "
        f"{_at(triples.items, overruled[0])!r} ({len(overruled):,} such repeats in all)."
    )
    # Ratings that are taken for IDs make a few IDs, and a great many repeats.
    is_common = len(overruled) > max(len(triples.users) / 4, _FEW_PAIRS)
    if is_common and n_ids <= _FEW_LEVELS and len(pd.unique(triples.values)) > n_ids:
        raise ValueError(f"{problem} Check that the columns are in the order user, item, rating.")
    warn(f"{problem} The last row of each pair counts, so sort the rows by time if they are not.")


def check_rows_are_users(matrix: Any, given: Ratings, ids: UsersAndItems, seen: Any) -> None:
    """A matrix's row numbers are its user IDs, so a splitter that takes some rows renames them.

    Some of its pairs then match training's by chance. True pairs would be all new or all old.
    """
    trained = Ratings.in_matrix(seen, given.shape)
    _, ours, theirs = np.intersect1d(given.cells(), trained.cells(), return_indices=True)
    is_repeat = len(ours) in (len(given), len(trained))
    if not len(ours) or (is_repeat and np.allclose(given.values[ours], trained.values[theirs])):
        return
    message = (
        f"{len(ours):,} of the matrix's {len(given):,} cells were also in training, so its rows "
        "may not be the same users. Cross-validation renumbers the rows of a matrix R. Give it "
        "(user, item, rating) rows instead, such as np.column_stack(scipy.sparse.find(R))."
    )
    if ids.users.numbers(pd.Series([matrix.shape[0] - 1]))[0] != len(ids.users) - 1:
        raise ValueError(message)
    warn(message)


def like_training(triples: Triples, name: str, *, implicit: bool) -> Triples:
    if implicit:
        return as_feedback(triples)
    if triples.values is None:
        raise ValueError(
            f"The model predicts ratings, but {name} has none. Give (user, item, rating) rows."
        )
    return triples


def to_score(
    triples: Triples, ids: UsersAndItems, scale: np.ndarray, *, implicit: bool, name: str
) -> Ratings:
    triples = without_wild(like_training(triples, name, implicit=implicit), name, scale)
    assert triples.values is not None
    users, items = numbered_pairs(triples.users, triples.items, ids)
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
    warn_if_mostly_unknown(numbers[0], ids.users, "users")
    warn_if_mostly_unknown(numbers[1], ids.items, "items")
    return numbers


def warn_if_mostly_unknown(numbers: np.ndarray, ids: Ids, role: str) -> None:
    if 2 * np.count_nonzero(numbers >= len(ids)) > len(numbers):
        warn(
            f"Most of these {role} are unknown to the model, so their answers are not personal. "
            f"Check the IDs: those it knows look like {ids.index[:1].tolist()[0]!r}."
        )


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
        last = dict(given.items())  # a Series may name an item twice
        items, values = pd.Series(list(last)), pd.Series(list(last.values()))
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
    is_tame = are_tame(scores, scale)
    kept &= is_tame
    warn_of_other_scale(scores[is_tame], scale)
    numbers, first = np.unique(numbers[kept], return_index=True)
    scores = scores[kept][first].clip(scale[0], scale[-1])
    return Ratings(np.zeros_like(numbers), numbers, scores, (1, len(ids.items)))
