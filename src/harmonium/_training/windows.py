"""Series laid end to end, read as each frame with the frames before it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from harmonium._common.blocks import positions
from harmonium._rows import FixedRows
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class Windows(FixedRows):
    """A row is a frame, then its past, latest first: for each lag a frame, then a flag.

    Before the start of a series the flag is 1 and the frame 0, so no row sees another series.
    """

    frames: np.ndarray  # as the values of units
    frame_layout: Layout
    ages: np.ndarray  # how many frames of its own series come before each
    n_lags: int
    scored: np.ndarray | None = None  # in place of `frames`, but not in any past

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def layout(self) -> Layout:
        width = self.frame_layout.width
        return Layout.uniform("gaussian", width + self.n_lags * (width + 1))

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        rows, lags = positions(which, len(self))[:, None], np.arange(1, self.n_lags + 1)
        is_absent = (lags > self.ages[rows])[..., None]
        past = np.concatenate([self.frames[(rows - lags).clip(0)] * ~is_absent, is_absent], axis=2)
        frames = self.frames if self.scored is None else self.scored
        return np.hstack([frames[rows[:, 0]], past.reshape(len(rows), -1)], dtype=dtype)

    def past_after(self) -> np.ndarray:
        """The past of the frame that would follow the last, as one row."""
        last = self.read(slice(len(self) - 1, None))
        return shifted(*np.hsplit(last, [self.frame_layout.width]))


def empty_past(width: int, n_lags: int) -> np.ndarray:
    return np.tile(np.arange(width + 1) == width, (1, n_lags)).astype(np.float32)


def shifted(frames: np.ndarray, past: np.ndarray) -> np.ndarray:
    """The past once these frames have joined it."""
    return np.hstack([frames, 0 * frames[:, :1], past[:, : -frames.shape[1] - 1]])
