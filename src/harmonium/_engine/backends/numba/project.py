"""States times weights, as a sum of the weight rows of the units that are not zero.

Every layout of states is first listed in CSR form. Each sum then runs in the order of the units,
so neither the layout, the other rows nor the threads can change a bit of it.
"""

import numpy as np
from numba import prange, uint64

from harmonium._engine.backends.numba import vector as v
from harmonium._engine.backends.numba.launch import Kernel, compiled, inner, share
from harmonium._engine.backends.numba.layout import aligned
from harmonium._engine.keys import LANES

_ROWS_AT_ONCE = 128
# All rows visit one block of weight rows while it is in the first-level cache (128 rows are 32 KB).
# Sparse states get longer blocks, as each visit costs a mispredicted branch.
_SHORTEST_BLOCK = 128
_TERMS_A_VISIT = 32


@inner
def _list_bits(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.empty(len(words) + 1, np.int64)
    starts[0] = n_on = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            n_on += v.count_bits(words[row, word])
        starts[row + 1] = n_on
    units = np.empty(n_on, np.uint32)
    at = uint64(0)
    for row in range(len(words)):
        for word in range(words.shape[1]):
            bits = words[row, word]
            while bits:
                units[at] = word * LANES + v.lowest_bit(bits)
                at += uint64(1)
                bits &= bits - uint64(1)
    return starts, units


@inner
def _list_values(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = np.empty((len(dense), -(-dense.shape[1] // LANES)), np.uint64)
    for row in range(len(dense)):
        for word in range(words.shape[1]):
            words[row, word] = v.differs(v.read(dense, (row, word * LANES), 0.0), 0.0)
    starts, units = _list_bits(words)
    values = np.empty(len(units), np.float32)
    for row in range(len(dense)):
        for at in range(uint64(starts[row]), uint64(starts[row + 1])):
            values[at] = dense[row, units[at]]
    return starts, units, values


@inner
def _add_rows(
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray | None,
    tiles: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    n_rows, n_units = len(out), tiles.shape[1]
    n_terms = starts[n_rows] - starts[0]
    block = max(_SHORTEST_BLOCK, _TERMS_A_VISIT * n_rows * n_units // (n_terms + 1))
    sums = aligned(1, n_rows)
    cursors = np.empty(n_rows, np.uint64)
    for tile in range(len(tiles)):
        for first in range(0, n_units, block):
            limit = first + block
            for row in range(n_rows):
                if first == 0:
                    total, at = v.read(bias, (tile * LANES,), 0.0), uint64(starts[row])
                else:
                    total, at = v.load(sums, (0, row, 0)), cursors[row]
                end = uint64(starts[row + 1])
                while at < end and units[at] < limit:
                    weights = v.load(tiles, (tile, units[at], 0))
                    if values is None:
                        total += weights
                    else:
                        total += weights * values[at]
                    at += uint64(1)
                if limit < n_units:
                    v.store(sums, (0, row, 0), total)
                    cursors[row] = at
                else:
                    v.write(out, (row, tile * LANES), total)


@Kernel
def from_bits(
    n_parts: int, words: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(out), part, n_parts)
        for start in range(first, last, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, last)
            starts, units = _list_bits(words[start:stop])
            _add_rows(starts, units, None, tiles, bias, out[start:stop])


@Kernel
def from_dense(
    n_parts: int, dense: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(out), part, n_parts)
        for start in range(first, last, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, last)
            starts, units, values = _list_values(dense[start:stop])
            _add_rows(starts, units, values, tiles, bias, out[start:stop])


@Kernel
def from_csr(
    n_parts: int,
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray,
    tiles: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    for part in prange(n_parts):
        first, last = share(len(out), part, n_parts)
        for start in range(first, last, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, last)
            _add_rows(starts[start:], units, values, tiles, bias, out[start:stop])


@compiled
def dot_bits(words: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.empty(len(words))
    for row in range(len(words)):
        total = v.splat(0.0)
        for word in range(words.shape[1]):
            total += v.from_bits(words[row, word]) * v.read(vector, (word * LANES,), 0.0)
        out[row] = v.total(total)
    return out
