"""Cells of a series that cannot be measurements, such as a sensor's glitch or -999 for missing.

A table's wild cell lies far from the rest of its column. A series may also trend or change its
level, so here the neighbouring frames count too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonium._common.notices import listed, warn
from harmonium._data.support import Support
from harmonium._data.survey import without_wild
from harmonium._data.table import Table
from harmonium._io.model_file import Record

_LONGEST_SPIKE = 3  # frames; more that differ from each other are a new level
_HAMPEL_THRESHOLD = 10  # median absolute deviations
_MANY_VALUES = 20  # enough to show that a column is never negative


@dataclass(frozen=True)
class Fences:
    """Each column's limits on values and steps in training. Only Gaussian columns have any."""

    usual: np.ndarray  # 2 x columns: the least and greatest value that is not wild
    values: np.ndarray  # 2 x columns
    steps: np.ndarray  # on the change from one frame to the next

    @classmethod
    def of(cls, table: Table, families: np.ndarray, ages: np.ndarray) -> Self:
        free, frames = Support.unlimited(len(families)), table.dense(slice(None))
        fences = cls(free.bounds, free.fences, np.full(len(families), np.inf))
        series = np.cumsum(ages == 0)
        for at in np.flatnonzero(families == "gaussian"):
            is_seen = ~np.isnan(frames[:, at])
            cells = frames[is_seen, at].astype(np.float64)
            tame, (low, high) = without_wild(*np.unique(cells, return_counts=True))
            low = max(low, _floor(tame))
            is_tame = (low <= cells) & (cells <= high)
            fences.usual[:, at] = cells[is_tame].min(), cells[is_tame].max()
            fences.values[:, at] = low, high
            fences.steps[at] = _longest_step(cells[is_tame], series[is_seen][is_tame])
        return fences

    def wild_cells(self, table: Table, ages: np.ndarray, outcome: str) -> np.ndarray:
        """Give a mask of the wild cells, and warn of them. `outcome` says what becomes of them."""
        frames = table.dense(slice(None))
        is_far = (frames < self.values[0]) | (frames > self.values[1])
        is_wild, series = np.zeros_like(is_far), np.cumsum(ages == 0)
        for at in np.flatnonzero(np.isfinite(self.values[1]) | np.isfinite(self.steps)).tolist():
            cells = frames[:, at].astype(np.float64)
            is_seen = ~np.isnan(cells)
            if is_far[:, at].any():
                is_wild[is_seen, at] = self._in_wild_runs(cells[is_seen], series[is_seen], at)
            rest = is_seen & ~is_wild[:, at]
            is_wild[rest, at] = _are_spikes(cells[rest], series[rest], self.steps[at])
        if is_wild.any():
            counts = is_wild.sum(axis=0)
            places = (f"{counts[at]:,} in column {table.label(at)}" for at in counts.nonzero()[0])
            warn(
                f"{table.name_first(is_wild)}, far from the rest of its series. Such cells "
                f"({listed(places)}) {outcome}. If they are real, give the column's logarithm."
            )
        if (has_moved := is_far & ~is_wild).any():
            warn(
                f"{table.name_first(has_moved)}, far from that column's usual values. It is taken "
                "as a change of level, so check that the units are the same throughout."
            )
        return is_wild

    def _in_wild_runs(self, cells: np.ndarray, series: np.ndarray, at: int) -> np.ndarray:
        """A run beyond a fence is real if the series drifts into it, or goes on varying there."""
        (low, high), (least, greatest) = self.values[:, at], self.usual[:, at]
        sides, lengths = 1 * (cells > high) - (cells < low), np.bincount(series)
        edges = np.flatnonzero(np.diff(3 * series + sides, prepend=0, append=0))
        is_wild = np.zeros(len(cells), bool)
        for run in np.flatnonzero(sides[edges[:-1]]):
            start, end = edges[run : run + 2]
            has_drifted = (
                start > 0
                and series[start - 1] == series[start]
                and not least <= cells[start - 1] <= greatest
                and abs(cells[start] - cells[start - 1]) <= min(self.steps[at], greatest - least)
            )
            varies = len(set(cells[start:end])) > min(_LONGEST_SPIKE, lengths[series[start]] - 1)
            is_wild[start:end] = not (has_drifted or varies)
        return is_wild

    def record(self) -> Record:
        return {"usual": self.usual, "values": self.values, "steps": self.steps}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["usual"], record["values"], record["steps"])


def _floor(distinct: np.ndarray) -> float:
    """A nearer fence for a column with at most one negative value, which is then often a code."""
    if len(distinct) <= _MANY_VALUES or distinct[1] < 0:
        return -np.inf
    lowest, quartile = np.quantile(distinct[distinct >= 0], [0, 0.25])
    return min(0.0, lowest - (quartile - lowest))


def _longest_step(cells: np.ndarray, series: np.ndarray) -> float:
    """The steps' fence, or twice the largest jump that lasts, such as a sawtooth's fall."""
    steps = np.diff(cells)[np.diff(series) == 0]
    if not len(steps):
        return np.inf
    _, (_, fence) = without_wild(*np.unique(np.append(steps, -steps), return_counts=True))
    rest = ~_are_spikes(cells, series, fence)
    lasting = np.diff(cells[rest])[np.diff(series[rest]) == 0]
    return float(max(fence, 2 * np.abs(lasting).max(initial=0)))


def _are_spikes(cells: np.ndarray, series: np.ndarray, longest_step: float) -> np.ndarray:
    """Hampel's test against the running median, for the cells near too long a step."""
    is_spike, window = np.zeros(len(cells), bool), np.arange(2 * _LONGEST_SPIKE + 1)
    jumps = np.flatnonzero(np.abs(np.diff(cells)) > longest_step)
    if not len(jumps):
        return is_spike
    rows = np.unique((jumps[:, None] + window - _LONGEST_SPIKE).clip(0, len(cells) - 1))
    starts, ends = (series.searchsorted(series[rows], side) for side in ("left", "right"))
    places = np.minimum(rows - _LONGEST_SPIKE, ends - len(window)).clip(starts)[:, None] + window
    near = np.where(places < ends[:, None], cells.take(places, mode="clip"), np.nan)
    medians = np.nanmedian(near, axis=1)
    spreads = np.nanmedian(np.abs(near - medians[:, None]), axis=1)
    limits = np.maximum(longest_step, _HAMPEL_THRESHOLD * spreads)
    is_spike[rows] = np.abs(cells[rows] - medians) > limits
    return is_spike


def interpolated(table: Table, fences: Fences, ages: np.ndarray) -> Table:
    """Interpolate each wild cell linearly, and round it to a value that its column has."""
    is_wild = fences.wild_cells(table, ages, "are replaced by interpolation")
    if not is_wild.any():
        return table
    frames, series = table.dense(slice(None)).copy(), np.cumsum(ages == 0)
    # Series lie so far apart in this time that a cell at the end of one ignores the next.
    times = np.arange(len(frames)) + 1e3 * len(frames) * series
    for at in np.flatnonzero(is_wild.any(axis=0)):
        wild, is_tame = is_wild[:, at], ~is_wild[:, at] & ~np.isnan(frames[:, at])
        tame = frames[is_tame, at]
        if not len(tame):
            raise ValueError(f"Column {table.label(at)} has only wild values. Check its units.")
        levels = np.unique(tame)
        borders = levels[1:] / 2 + levels[:-1] / 2
        guesses = np.interp(times[wild], times[is_tame], tame)
        frames[wild, at] = levels[borders.searchsorted(guesses)]
    return table.with_values(frames)
