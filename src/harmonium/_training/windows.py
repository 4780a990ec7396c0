"""Series laid end to end, read as each frame with some of the frames before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from harmonium._common.blocks import positions
from harmonium._rows import FixedRows
from harmonium._units.layout import Layout

Lags = tuple[int, ...]  # rising


@dataclass(frozen=True)
class Windows(FixedRows):
    """A row is a frame, then its past, latest first: for each lag a frame, then a flag.

    Before the start of a series the flag is 1 and the frame 0, so no row sees another series.
    """

    frames: np.ndarray  # as the values of units, with a guess in each missing cell
    frame_layout: Layout
    ages: np.ndarray  # how many frames of its own series come before each
    lags: Lags
    given: np.ndarray  # `frames` without the guesses: what is learnt and scored
    floors: np.ndarray | float = -np.inf  # each unit's value at 0, if its column is never negative

    @classmethod
    def of(cls, given: np.ndarray, layout: Layout, ages: np.ndarray, lags: Lags = ()) -> "Windows":
        """A missing cell's guess is the last value of its series, or else its column's mean."""
        frames, is_missing = given, np.isnan(given)
        if is_missing.any():
            means = np.nansum(given, axis=0) / (~is_missing).sum(axis=0).clip(1)
            is_source = ~is_missing | (ages == 0)[:, None]
            sources = np.maximum.accumulate(is_source * np.arange(len(given))[:, None])
            filled = np.where(is_missing, means.astype(given.dtype), given)
            frames = np.take_along_axis(filled, sources, axis=0)
        return cls(frames, layout, ages, lags, given)

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def layout(self) -> Layout:
        width = self.frame_layout.width
        return Layout.uniform("gaussian", width + len(self.lags) * (width + 1))

    @cached_property
    def has_missing(self) -> bool:
        return bool(np.isnan(self.given).any())

    @cached_property
    def seen(self) -> np.ndarray:
        """The rows whose frame is not wholly missing."""
        return np.flatnonzero(~np.isnan(self.given).all(axis=1))

    @cached_property
    def series(self) -> np.ndarray:
        """The number of each frame's."""
        return np.cumsum(self.ages == 0) - 1

    def floors_of(self, units: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.floors, self.frame_layout.width)[units]

    def at_lags(self, lags: Lags) -> "Windows":
        return replace(self, lags=lags)

    def guessed(self, guess: Callable[[np.ndarray], np.ndarray]) -> "Windows":
        """With better guesses, made in order of time. `guess` takes a row, and gives a frame.

        Where that has NaN, the earlier guess stays.
        """
        if not self.has_missing:
            return self
        windows, is_missing = replace(self, frames=self.frames.copy()), np.isnan(self.given)
        farthest = 3 + 3 * np.abs(self.given[~is_missing]).max(initial=0)  # in a long gap
        for row in np.flatnonzero(is_missing.any(axis=1)):
            frame = guess(windows.read(slice(row, row + 1)))[0].clip(-farthest, farthest)
            np.copyto(windows.frames[row], frame, where=is_missing[row] & ~np.isnan(frame))
        return windows

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        rows = positions(which, len(self))
        past = self.looking_back(rows, np.array(self.lags, int)).reshape(len(rows), -1)
        return np.hstack([self.given[rows], past], dtype=dtype)

    def looking_back(self, rows: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """Shape (rows, lags, units and the flag)."""
        is_absent = (lags > self.ages[rows, None])[..., None]
        frames = self.frames[(rows[:, None] - lags).clip(0)]
        return np.concatenate([frames * ~is_absent, is_absent], axis=2)


class Futures:
    """Paths that go on from some rows. An origin is the last row that its paths know."""

    def __init__(self, windows: Windows, origins: np.ndarray, n_paths: int = 1) -> None:
        """Without any frame in `windows`, new series begin."""
        self.windows, self.origins, self.n_paths = windows, origins, n_paths
        self._lags = np.array(windows.lags)
        self._drawn: dict[int, np.ndarray] = {}  # by step, for as long as a lag can reach it
        self._step = 0

    def past(self) -> np.ndarray:
        """That of the next frame, as in a row of `Windows`. An origin's paths are neighbours."""
        width, n_rows = self.windows.frame_layout.width, len(self.origins) * self.n_paths
        past = np.zeros((n_rows, len(self._lags), width + 1), np.float32)
        n_drawn = int(self._lags.searchsorted(self._step, "right"))
        for at, lag in enumerate(self.windows.lags[:n_drawn]):
            past[:, at, :width] = self._drawn[self._step - lag]
        if len(self.windows):
            known = self.windows.looking_back(self.origins, self._lags[n_drawn:] - self._step - 1)
            past[:, n_drawn:] = known.repeat(self.n_paths, axis=0)
        else:
            past[:, n_drawn:, width] = 1
        return past.reshape(n_rows, -1)

    def stretched(self, values: np.ndarray, mean: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """Multiply the mean over each origin's paths, and the rest. A lone path is all rest."""
        each = values.reshape(len(self.origins), self.n_paths, -1)
        shared = (self.n_paths > 1) * each.mean(axis=1, keepdims=True)
        return (rest[:, None] * each + (mean - rest)[:, None] * shared).reshape(values.shape)

    def append(self, frames: np.ndarray) -> None:
        self._drawn[self._step] = frames
        self._drawn.pop(self._step - self.windows.lags[-1], None)
        self._step += 1
