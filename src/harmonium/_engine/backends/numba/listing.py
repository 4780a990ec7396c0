"""Listing the units that are not zero, in CSR form: where each row starts, and its units."""

import numpy as np
from numba import uint64

from harmonium._engine.backends.numba import vector as v
from harmonium._engine.backends.numba.launch import inner
from harmonium._engine.keys import LANES

# For each byte, the positions of its set bits, then filler.
POSITIONS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype("u4")


@inner
def list_bits(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.empty(len(words) + 1, np.int64)
    starts[0] = n_on = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            n_on += v.count_bits(words[row, word])
        starts[row + 1] = n_on
    units = np.empty(n_on + 8, np.uint32)
    at = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            bits = words[row, word]
            if bits == 0:
                continue
            # A byte at a time, as a loop over the set bits would mispredict its end in every word.
            for shift in range(0, LANES, 8):
                byte = bits >> uint64(shift) & uint64(255)
                v.copy_eight(POSITIONS, (byte, 0), units, (at,), word * LANES + shift)
                at += v.count_bits(byte)
    return starts, units


@inner
def list_values(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = np.empty((len(dense), -(-dense.shape[1] // LANES)), np.uint64)
    for row in range(len(dense)):
        for word in range(words.shape[1]):
            words[row, word] = v.differs(v.read(dense, (row, word * LANES), 0.0), 0.0)
    starts, units = list_bits(words)
    values = np.empty(len(units), np.float32)
    for row in range(len(dense)):
        for at in range(uint64(starts[row]), uint64(starts[row + 1])):
            values[at] = dense[row, units[at]]
    return starts, units, values


@inner
def transposed_bits(words: np.ndarray) -> np.ndarray:
    """For each unit, the rows in which it is on, packed in the same way."""
    n_rows, n_words = words.shape
    result = np.empty((n_words * LANES, -(-n_rows // LANES)), np.uint64)
    square = np.empty(LANES, np.uint64)
    for band in range(result.shape[1]):
        for word in range(n_words):
            for lane in range(LANES):
                row = band * LANES + lane
                square[lane] = words[uint64(row), word] if row < n_rows else uint64(0)
            # Exchange the off-diagonal quarters, then the quarters of those, and so on.
            gap, low_half = uint64(32), uint64(0xFFFFFFFF)
            while gap:
                for pair in range(uint64(32)):
                    lane = pair + (pair & ~(gap - uint64(1)))
                    moved = (square[lane] >> gap ^ square[lane + gap]) & low_half
                    square[lane] ^= moved << gap
                    square[lane + gap] ^= moved
                gap >>= uint64(1)
                low_half ^= low_half << gap
            for lane in range(LANES):
                result[uint64(word * LANES + lane), band] = square[lane]
    return result
