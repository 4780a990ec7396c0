"""Choosing all of a table's warps together: those under which one Gaussian fits it best.

A sum of columns so stays a plane, while a product of columns becomes one under logarithms.
"""

from typing import NamedTuple, Self

import numpy as np

from harmonium._common.keys import generator
from harmonium._common.linalg import blas_threads
from harmonium._data.warp import Warp

_MOST_ROWS, _MOST_COLUMNS, _CELLS_A_COLUMN = 2000, 100, 3
_WIDTHS = np.array([0.9, 0.7, 0.5, 0.3, 0.15, 0.05, 0])  # quantiles of distance to the centre
_NARROWEST = 1e-3  # of the median distance; values that differ by less may be rounding errors
_TOLERANCE, _SAMPLING_ERROR = 0.02, 3  # what a warp must gain: nats a value, and in all
_LEAST_VARIANCE, _VARIANCE_A_COLUMN = 1e-4, 0.01  # the second is over the rows
_N_SWEEPS, _N_FILLING_SWEEPS = 4, 5


class _Candidates(NamedTuple):
    """A column's warps. The first is none, and the last the nearest to a logarithm."""

    warps: list[Warp]
    seen: np.ndarray  # whether each row has the cell
    values: np.ndarray  # of the seen cells under each warp, standardised
    losses: np.ndarray  # what each costs in nats a value, if the column stood alone

    @classmethod
    def of(cls, cells: np.ndarray, column: int, tolerance: float) -> Self:
        seen = ~np.isnan(cells)
        cells = cells[seen, None]
        centres, widths = _centres_and_widths(np.unique(cells))
        ratios = (cells - centres) / widths
        values = np.hstack([cells - cells[0], widths * np.arcsinh(ratios)])
        spreads = values.std(axis=0)
        spreads[spreads == 0] = 1
        costs = np.log(np.hypot(1, ratios)).mean(axis=0) + tolerance
        warps = [Warp(np.array([column]), *x[..., None]) for x in np.c_[centres, widths]]
        values = (values - values.mean(axis=0)) / spreads
        return cls([Warp(), *warps], seen, values, np.log(spreads) + np.append(0, costs))


def joint_warp(rows: np.ndarray, columns: list[int], known: np.ndarray) -> Warp:
    """`known` has further numbers of each row, from which the model can predict the columns.

    A column with too few cells to show how it follows the others gets the warp that suits it alone.
    """
    step = -(-len(rows) // _MOST_ROWS)
    counts = np.count_nonzero(~np.isnan(rows[::step]), axis=0)
    fewest = _CELLS_A_COLUMN * len(columns) if len(columns) <= _MOST_COLUMNS else np.inf
    alone = [
        Warp.of(np.unique(rows[~np.isnan(rows[:, at]), at]), at)
        for at in columns
        if counts[at] < fewest
    ]
    options = [
        _Candidates.of(
            rows[::step, at], at, _TOLERANCE + _SAMPLING_ERROR / (counts[at] - 2 * len(columns))
        )
        for at in columns
        if counts[at] >= fewest
    ]
    # One column's change would break a tight relation, so the search has several starts.
    best_alone = [int(own.losses.argmin()) for own in options]
    starts = [0] * len(options), best_alone, [len(own.warps) - 1 for own in options]
    with blas_threads(1):
        _, picks = min(_descended(options, list(start), known[::step]) for start in starts)
    chosen = [own.warps[pick] for own, pick in zip(options, picks, strict=True)]
    return Warp.joined(alone + chosen)


def _centres_and_widths(distinct: np.ndarray) -> np.ndarray:
    pairs = []
    for centre in distinct[[len(distinct) // 2, -1, 0]] if len(distinct) > 2 else ():
        distances = np.sort(np.abs(distinct - centre))[1:]
        widths = distances[(_WIDTHS * (len(distances) - 1)).astype(int)]
        widths = np.unique(widths.clip(_NARROWEST * np.median(distances)))
        pairs += [(centre, width) for width in widths[::-1]]
    if pairs and distinct[0] > 0:
        pairs.append((0, max(distinct[0] / 4, _NARROWEST * np.median(distinct))))
    return np.reshape(pairs, (-1, 2)).T


def _descended(
    options: list[_Candidates], picks: list[int], known: np.ndarray
) -> tuple[float, list[int]]:
    """Give each column in turn the warp that the others predict best. Gives the loss a row.

    Missing cells are drawn from those predictions, as in imputation by chained equations.
    """
    n_rows, random = len(known), generator(0)
    table = np.c_[np.zeros((n_rows, len(options))), known, np.ones(n_rows)]
    for at, own in enumerate(options):
        table[own.seen, at] = own.values[:, picks[at]]
    floor = _LEAST_VARIANCE + _VARIANCE_A_COLUMN * table.shape[1] / n_rows
    ridge, losses = floor * np.eye(table.shape[1]), np.zeros(len(options))
    n_filling = 0 if all(own.seen.all() for own in options) else _N_FILLING_SWEEPS
    for sweep in range(-n_filling, _N_SWEEPS):
        for at, own in enumerate(options):
            table[:, at] = 0
            others, gaps = table[own.seen], table[~own.seen]
            products = others.T @ own.values / len(others)
            slopes = np.linalg.solve(others.T @ others / len(others) + ridge, products)
            errors = np.sqrt(1 + floor - np.vecdot(products.T, slopes.T))
            if sweep >= 0:
                picks[at] = int((own.losses + np.log(errors)).argmin())
            pick, share = picks[at], own.seen.mean()
            table[own.seen, at] = own.values[:, pick]
            table[~own.seen, at] = random.normal(gaps @ slopes[:, pick], errors[pick])
            # The determinant counts the drawn cells too, so their entropy is taken off.
            losses[at] = share * own.losses[pick] - (1 - share) * np.log(errors[pick])
    return losses.sum() + np.linalg.slogdet(table.T @ table / n_rows + ridge)[1] / 2, picks
