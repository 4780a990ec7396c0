"""Putting series of unlike size, such as the sales of a kiosk and a supermarket, on one scale.

Otherwise the largest would set the drift and the noise of all.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from harmonium._data.encoding import FARTHEST
from harmonium._io.model_file import Record
from harmonium._training.windows import Windows

# The standard deviation, between series, of the log of the mean step. Two series that differ
# threefold reach it.
_MOST_ALIKE = 0.55
_STORED = "units", "least_steps", "median_steps", "scaled_steps"


class Scaling(NamedTuple):
    """For each series and unit, a frame becomes `(frame - centre) / scale`."""

    centres: np.ndarray
    scales: np.ndarray

    def apply(self, windows: Windows) -> Windows:
        if (self.scales == 1).all() and not self.centres.any():
            return windows
        scaled = (windows.given - self.centres[windows.series]) / self.scales[windows.series]
        given = scaled.clip(-FARTHEST, FARTHEST).astype(windows.given.dtype)
        return Windows.of(given, windows.frame_layout, windows.ages, windows.lags)

    def undo(self, frames: np.ndarray, series: int) -> np.ndarray:
        return frames * self.scales[series] + self.centres[series]

    def log_jacobians(self, windows: Windows, rows: np.ndarray | slice) -> np.ndarray:
        is_seen = ~np.isnan(windows.given[rows])
        return (np.log(self.scales)[windows.series[rows]] * is_seen).sum(axis=1)


@dataclass(frozen=True)
class Sizes:
    """In these units, each series is centred on its own mean and scaled by its own mean step."""

    units: np.ndarray  # the Gaussian ones in which the training series were of unlike size
    least_steps: np.ndarray  # of the mean steps of the training series that move
    median_steps: np.ndarray
    scaled_steps: np.ndarray  # the mean step after scaling, which gives a variance of 1

    @classmethod
    def of(cls, windows: Windows) -> Self:
        units = windows.frame_layout.units_of("gaussian")
        means, totals, counts = _means_and_steps(windows, units)
        steps = np.ma.masked_equal(totals, 0) / counts
        # The log of a mean of n steps varies by about 1 / n through chance alone.
        chance = (1 / np.ma.masked_where(steps.mask, counts)).mean(axis=0)
        are_unlike = (np.ma.log(steps).var(axis=0) - chance > _MOST_ALIKE**2).filled(False)
        in_steps = (windows.given[:, units] - means[windows.series]) / steps[windows.series]
        spreads = np.ma.masked_invalid(in_steps).std(axis=0)
        found = units, steps.min(axis=0), np.ma.median(steps, axis=0), 1 / spreads
        return cls(*(np.array(x[are_unlike]) for x in found))

    def scaling(self, windows: Windows) -> Scaling:
        """A series too short to have a step gets the median one."""
        shape = int(windows.series.max(initial=0)) + 1, windows.frame_layout.width
        scaling = Scaling(np.zeros(shape), np.ones(shape))
        if len(self.units) and len(windows):
            scaling.centres[:, self.units], totals, counts = _means_and_steps(windows, self.units)
            steps = np.maximum(totals, self.least_steps) / counts.clip(1)
            steps = np.where(counts, steps, self.median_steps)
            scaling.scales[:, self.units] = steps / self.scaled_steps
        return scaling

    def record(self) -> Record:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**{name: record[name] for name in _STORED})


def _means_and_steps(windows: Windows, units: np.ndarray) -> list[np.ndarray]:
    """For each series and unit: the mean, and the sum and number of its absolute steps."""
    values, series = pd.DataFrame(windows.given[:, units], dtype=float), windows.series
    last_seen = values.groupby(series).ffill().groupby(series).shift()
    steps = (values - last_seen).abs().groupby(series)
    found = values.groupby(series).mean().fillna(0), steps.sum(), steps.count()
    return [x.to_numpy(float) for x in found]
