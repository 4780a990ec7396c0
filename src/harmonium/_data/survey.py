"""Looking at columns of numbers: their tails, their wild cells and the values that they take."""

import math
from dataclasses import replace

import numpy as np

from harmonium._common.blocks import block_length
from harmonium._common.notices import listed, warn
from harmonium._data.support import Support
from harmonium._data.table import Table
from harmonium._data.warp import Warp

_SURVEYED_ROWS = 10_000
_LARGEST = 1e150
_MOST_WILD = 0.25  # share of a column's cells, at either end
_MOST_LEVELS, _CELLS_A_LEVEL = 20, 10


def survey(
    table: Table, families: np.ndarray, earlier: Support | None = None
) -> tuple[Warp, Support]:
    """Warns of wild cells, which count for neither result.

    A value within the fences of an `earlier` survey is not wild.
    """
    is_gaussian = families == "gaussian"
    constants = _constants(table, ~is_gaussian & (families != "categorical"))
    support = replace(Support.unlimited(len(families)), levels=constants)
    if not is_gaussian.any():
        return Warp(), support

    if not table.lies_in(-_LARGEST, _LARGEST):
        table.refuse(lambda x: np.abs(x) > _LARGEST, "Its square overflows: rescale it.")
    sample, warps, few = table.sample(_SURVEYED_ROWS), [], {}
    for at in np.flatnonzero(is_gaussian).tolist():
        cells = sample[:, at].astype(np.float64)
        distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        tame, support.fences[:, at] = without_wild(distinct, counts)
        if earlier and len(distinct) <= _MOST_LEVELS:  # too few to overrule the earlier fences
            support.fences[:, at] = earlier.fences[:, at]
        warps.append(Warp.of(tame, at))
        if 0 < len(tame) <= min(_MOST_LEVELS, counts.sum() / _CELLS_A_LEVEL):
            few[at] = tame.tolist()

    if earlier:
        support = replace(support, fences=(support | earlier).fences)
    is_wild = support.is_wild
    _warn_of_wild(table, support)
    ranges = table.column_ranges(lambda x: np.where(is_wild(x), np.nan, x))
    n_fractions = table.total(lambda x: np.sum(x > np.floor(x), axis=0, where=~is_wild(x)))
    return Warp.joined(warps), replace(
        support,
        bounds=np.where(is_gaussian, ranges, support.bounds),
        whole=is_gaussian & (n_fractions == 0),
        # The sample may have missed a rare value.
        levels=constants | {at: sorted({*own, *ranges[:, at].tolist()}) for at, own in few.items()},
    )


def _warn_of_wild(table: Table, support: Support) -> None:
    if cell := table.find(support.is_wild):
        counts = table.total(lambda x: support.is_wild(x).sum(axis=0))
        places = [f"{counts[at]:,} in column {table.label(at)}" for at in np.flatnonzero(counts)]
        warn(
            f"{cell}, far from the rest of its column. Such cells ({listed(places)}) are clipped "
            "to the range of the rest. Correct them, or set them to NaN if they stand for missing "
            "values. If they are real, give the column's logarithm or ranks."
        )


def _constants(table: Table, among: np.ndarray) -> dict[int, list[float]]:
    """Find constant columns. A large table needs none, as its model hardly ever varies them."""
    n_rows, width = table.values.shape
    if not _CELLS_A_LEVEL <= n_rows <= block_length(width):
        return {}
    lows, highs = table.column_ranges()
    return {at: [float(lows[at])] for at in np.flatnonzero(among & (lows == highs)).tolist()}


def without_wild(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that are not wild, and their fences. They grow outward from the middle ones."""
    n_cells = counts.sum()
    most = min(max(math.isqrt(n_cells) - 1, 0) // 2, (len(distinct) + 1) // 4)
    n_low, n_high = (
        np.sum(end[:most].cumsum() <= _MOST_WILD * n_cells) for end in (counts, counts[::-1])
    )
    tame = distinct[n_low : len(distinct) - n_high]
    while True:
        fences = _fences(tame)
        reached = distinct[(fences[0] <= distinct) & (distinct <= fences[1])]
        if len(reached) == len(tame):
            return tame, fences
        tame = reached


def _fences(distinct: np.ndarray) -> np.ndarray:
    """Two ranges away; more if few values show the range, or if a heavy tail may go on."""
    if len(distinct) < 2:
        return np.array([-np.inf, np.inf])
    ends, outward, warp = distinct[[0, -1], None], np.array([[-1], [1]]), Warp.of(distinct)
    plain = ends + outward * np.ptp(ends) * (2 + 50 / len(distinct))
    tails = warp.undo(warp(ends) + outward * np.ptp(warp(ends)) / 2)
    return np.array([min(plain.min(), tails.min()), max(plain.max(), tails.max())])
