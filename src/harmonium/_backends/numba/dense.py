"""Products of dense states, for which listing the zeros would not pay.

In float32, each sum runs in the order of the units, as in `project`, so both give the same bits.
BLAS does not promise that for every thread count. A *rough* product rounds both sides to whole
numbers, of which CPUs multiply twice as many at once.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native, shorts
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import cpu_has, inlined, inner
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.rounded import nearest
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES

_ROWS_IN_A_BAND = 256
# Only AVX-512 has the registers. Elsewhere four would spill, and one keeps the CPU busy.
_FOUR_AT_ONCE = cpu_has("avx512f")
_MOST_FOR_A_STATE, _MOST_FOR_A_WEIGHT = 8191, 4095  # 64 of their products fit in 32 bits


def _adding_products(block: int, resumed: Any, multiply_add: Any, finished: Any) -> Any:
    """`block` rows of `right` stay in the first-level cache while all of `left` visits."""

    @inner
    def add(left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
        n_rows, n_terms = left.shape
        n_in_fours = n_rows // 4 * 4
        n_ahead = -(-4 * block // n_rows)
        for first in range(0, n_terms, block):
            terms = range(uint64(first), uint64(min(first + block, n_terms)))
            if _FOUR_AT_ONCE:
                for row in range(0, n_in_fours, 4):
                    for ahead in range(n_ahead):
                        v.prefetch(right, (first + block + row // 4 * n_ahead + ahead, 0))
                    r0, r1, r2, r3 = uint64(row), uint64(row + 1), uint64(row + 2), uint64(row + 3)
                    s0, s1 = resumed(sums, r0), resumed(sums, r1)
                    s2, s3 = resumed(sums, r2), resumed(sums, r3)
                    for term in terms:
                        lanes = v.load(right, (term, 0))
                        s0 = multiply_add(s0, lanes, left[r0, term])
                        s1 = multiply_add(s1, lanes, left[r1, term])
                        s2 = multiply_add(s2, lanes, left[r2, term])
                        s3 = multiply_add(s3, lanes, left[r3, term])
                    finished(sums, r0, s0)
                    finished(sums, r1, s1)
                    finished(sums, r2, s2)
                    finished(sums, r3, s3)
            for single in range(uint64(n_in_fours * _FOUR_AT_ONCE), uint64(n_rows)):
                total = resumed(sums, single)
                for term in terms:
                    total = multiply_add(total, v.load(right, (term, 0)), left[single, term])
                finished(sums, single, total)

    return add


# `sums += left @ right`, where `right` and `sums` are 64 columns wide.
add_products = _adding_products(
    LANES,
    inlined(lambda sums, row: v.load(sums, (row, 0))),
    inlined(lambda total, lanes, factor: total + lanes * factor),
    inlined(lambda sums, row, total: v.store(sums, (row, 0), total)),
)
# The same, where each element of `left` and `right` holds two whole numbers.
_add_paired_products = _adding_products(
    shorts.WORDS,
    inlined(lambda sums, row: v.splat(0.0)),
    shorts.add_paired_products,
    inlined(
        lambda sums, row, total: v.store(sums, (row, 0), v.load(sums, (row, 0)) + v.raw_bits(total))
    ),
)


@Kernel
def project(
    part: Any, dense: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    sums, (first, last) = room_for(_ROWS_IN_A_BAND), share(len(out), part)
    for top in range(first, last, _ROWS_IN_A_BAND):
        band = dense[top : min(top + _ROWS_IN_A_BAND, last)]
        for tile in range(len(tiles)):
            for row in range(len(band)):
                v.store(sums, (row, 0), v.read(bias, (tile * LANES,), -f.SATURATED))
            add_products(band, tiles[tile], sums)
            for row in range(len(band)):
                v.write(out, (top + row, tile * LANES), v.load(sums, (row, 0)))


@Kernel
def project_roughly(
    part: Any, dense: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    """Each row of states has its own unit, and so has each column of weights."""
    sums, (first, last) = room_for(_ROWS_IN_A_BAND), share(len(out), part)
    right, row_units = room_for(tiles.shape[1] // 2), native.empty((len(sums),), np.float32)
    for top in range(first, last, _ROWS_IN_A_BAND):
        left = native.empty((min(len(sums), last - top), len(right)), np.float32)
        for row in range(len(left)):
            row_units[row] = _round_row(dense[top + row], left[row : row + 1])
        for tile in range(len(tiles)):
            units = _round_tile(tiles[tile], right)
            for row in range(len(left)):
                v.store(sums, (row, 0), v.splat(0.0))
            _add_paired_products(left, right, sums)
            for row in range(len(left)):
                inputs = v.load(sums, (row, 0)) * units * row_units[row]
                v.write(out, (top + row, tile * LANES), inputs + v.read(bias, (tile * LANES,), 0.0))


@inlined
def _round_row(states: np.ndarray, words: np.ndarray) -> float:
    peaks = v.splat(1e-20)
    for first in range(0, len(states), LANES):
        peaks = v.maximum(peaks, v.absolute(v.read(states, (first,), 0.0)))
    scale = _MOST_FOR_A_STATE / v.largest(peaks)
    for first in range(0, len(states), LANES):
        shorts.store(words, first // LANES, nearest(v.read(states, (first,), 0.0), scale))
    return 1 / scale


@inlined
def _round_tile(tile: np.ndarray, pairs: np.ndarray) -> Any:
    """Rows are paired as the lanes of `shorts` are."""
    peaks = v.splat(1e-20)
    for row in range(len(tile)):
        peaks = v.maximum(peaks, v.absolute(v.load(tile, (row, 0))))
    scales = _MOST_FOR_A_WEIGHT / peaks
    for pair in range(len(pairs)):
        row = pair + pair // shorts.WORDS * shorts.WORDS
        low = v.load(tile, (row, 0)) * scales + f.ROUNDER
        high = v.load(tile, (row + shorts.WORDS, 0)) * scales + f.ROUNDER
        v.store(pairs, (pair, 0), shorts.paired(low, high))
    return 1.0 / scales
