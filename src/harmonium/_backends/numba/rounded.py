"""Weights with copies in 16 bits, which halve the loads and additions of training.

The copies are whole multiples of one unit, and small enough for sixteen to add up without overflow.
The float32 weights take the updates, and the copies are a pure function of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import layout, shorts
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import compiled, inlined, inner
from harmonium._backends.numba.short_lists import MOST_TERMS
from harmonium._common.keys import LANES

MOST_UNITS = 2**15 // MOST_TERMS - 1
_SCALES_AN_OCTAVE = 4  # few, as a change of scale rounds all of the weights again
# Small weights keep the unit that these would have, so that more of them add up in 16 bits.
_LEAST_PEAK, _MOST_PEAK = 0.5, 1e20


@inlined
def nearest(values: Any, scale: float) -> Any:
    return shorts.low_bits(values * scale + f.ROUNDER)


def _allocate(n_tiles: int, n_words: int) -> np.ndarray:
    """Room for the rows of `n_words` words; then a row of zeros, for lists to be padded with."""
    tiles = layout.allocate(n_tiles, n_words * shorts.WORDS + 1)
    tiles[:, -1] = 0
    return tiles.reshape(n_tiles, -1, shorts.WORDS)


@compiled
def _find_peaks(tiles: np.ndarray, peaks: np.ndarray) -> None:
    for tile in range(len(tiles)):
        for row in range(tiles.shape[1]):
            peaks[tile, row] = v.largest(v.absolute(v.load(tiles, (tile, row, 0))))


@compiled
def _round(tiles: np.ndarray, up: np.ndarray, down: np.ndarray, scale: float) -> None:
    for tile in range(len(tiles)):
        for word in range(len(down)):
            for row in range(word * LANES, (word + 1) * LANES):
                shorts.store(up[tile], row, nearest(v.load(tiles, (tile, row, 0)), scale))
            shorts.transpose(up, (tile, word * LANES, 0), down, (word, tile * LANES, 0))


@inner
def scale_for(peaks: np.ndarray) -> float:
    lanes = v.splat(_LEAST_PEAK)
    for tile in range(len(peaks)):
        for first in range(0, peaks.shape[1], LANES):
            lanes = v.maximum(lanes, v.load(peaks, (tile, first)))
    octaves = math.log2(MOST_UNITS / min(v.largest(lanes), _MOST_PEAK))
    return 2 ** (math.floor(octaves * _SCALES_AN_OCTAVE) / _SCALES_AN_OCTAVE)


_scale_for = compiled(scale_for.py_func)


class Rounding:
    """The float32 `tiles`, and their copies for each direction, which are `scale` times them."""

    def __init__(self, tiles: np.ndarray) -> None:
        self.tiles, n_words = tiles, tiles.shape[1] // LANES
        self.up, self.down = _allocate(len(tiles), n_words), _allocate(n_words, len(tiles))
        self.peaks = np.empty(tiles.shape[:2], np.float32)  # of each row of each tile
        self.refresh()

    def both_ways(self) -> tuple["Rounded", "Rounded"]:
        return Rounded(self, self.up), Rounded(self, self.down)

    def refresh(self) -> None:
        """After a change to `tiles` alone."""
        _find_peaks(self.tiles, self.peaks)
        self.scale = math.nan
        self.rescale()

    def rescale(self) -> None:
        """After a change to all of the arrays, at the old scale."""
        if (scale := _scale_for(self.peaks)) != self.scale:
            self.round_at(scale)

    def round_at(self, scale: float) -> None:
        self.scale = scale
        _round(self.tiles, self.up, self.down, scale)


class Rounded(NamedTuple):
    """One direction, as a `Matrix`."""

    whole: Rounding
    copy: np.ndarray

    @property
    def size(self) -> int:
        return self.whole.tiles.size


def exact(matrix: Any) -> np.ndarray:
    """The float32 tiles of any matrix."""
    if not isinstance(matrix, Rounded):
        return matrix
    tiles = matrix.whole.tiles
    return tiles if matrix.copy is matrix.whole.up else layout.transposed(tiles)


def side(matrix: Rounded, bias: np.ndarray, off_before: float, off: float) -> tuple:
    """See `chains`."""
    return matrix.copy, 1 / matrix.whole.scale, bias, np.float32(off_before), np.float32(off)
