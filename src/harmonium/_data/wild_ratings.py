"""Ratings that are off the scale. A *wild* one is so far off that it must be a code, like -999."""

import numpy as np
import pandas as pd

from harmonium._common.notices import warn
from harmonium._io.rating_columns import Triples

_WILD_FACTOR = 6  # a rating is wild if its size is more than this times that of any other


def without_wild(triples: Triples, name: str, scale: np.ndarray | None = None) -> Triples:
    """Drop the ratings that are far from `scale` or, without one, from the rest."""
    users, items, values, names = triples
    if values is None:
        return triples
    limit = _own_limit(values) if scale is None else _limit_of(scale)
    if (kept := np.abs(values) <= limit).all():
        return triples
    if not kept.any():
        raise ValueError(f"No rating of {name} is near the model's scale. Rescale them.")
    _warn_of_wild(values, kept, name)
    return Triples(users[kept], items[kept], values[kept], names)


def are_tame(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Which ratings are not wild. Any others bring a warning."""
    if not (kept := np.abs(values) <= _limit_of(scale)).all():
        _warn_of_wild(values, kept, "ratings")
    return kept


def refuse_wild(values: np.ndarray, scale: np.ndarray) -> None:
    if not (kept := np.abs(values) <= _limit_of(scale)).all():
        raise ValueError(
            f"{_name_wild(values, kept, 'ratings')}, whose scale is {scale[0]:g} to {scale[-1]:g}. "
            "An unrated item needs no row, so drop such rows. If the scale has changed, fit afresh."
        )


def _limit_of(scale: np.ndarray) -> float:
    return _WILD_FACTOR * float(np.abs(scale).max()) or np.inf


def _own_limit(values: np.ndarray) -> float:
    """The size below the first wide gap. A code may fill most rows, so each size counts once."""
    sizes = np.unique(np.abs(pd.unique(values)))
    n_below = np.arange(1, len(sizes))
    # One or two levels say little of a scale: a view may count 1, and a purchase 20.
    is_gap = sizes[1:] > (_WILD_FACTOR + 50 / n_below**2) * sizes[:-1]
    is_gap &= (sizes[:-1] > 0) & (2 * n_below >= len(sizes))
    return float(sizes[is_gap.argmax()]) if is_gap.any() else np.inf


def _name_wild(values: np.ndarray, kept: np.ndarray, name: str) -> str:
    row = kept.argmin()
    return f"In row {row} of {name}, the rating {values[row]:g} is far from the others"


def _warn_of_wild(values: np.ndarray, kept: np.ndarray, name: str) -> None:
    warn(
        f"{_name_wild(values, kept, name)}. Such rows ({np.count_nonzero(~kept):,} in all) count "
        "as unrated. For counts, such as plays, use visible='implicit' (--visible implicit)."
    )


def warn_of_other_scale(values: np.ndarray, scale: np.ndarray) -> None:
    if len(outside := values[(values < scale[0]) | (values > scale[-1])]):
        warn(
            f"The rating {outside[0]:g} is outside the model's scale, {scale[0]:g} to "
            f"{scale[-1]:g}. Check that these ratings are on the same one."
        )
