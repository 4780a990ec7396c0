"""Products of dense states, for which listing the zeros would not pay.

Each sum runs in the order of the units, as in `project`, so both give the same bits. BLAS does not
promise that for every thread count.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import cpu_has, inner
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES

_ROWS_IN_A_BAND = 256
_BLOCK = 64  # rows of `right`, which stay in the first-level cache while all of `left` visits


# Only AVX-512 has the registers. Elsewhere four would spill, and one keeps the CPU busy.
_FOUR_AT_ONCE = cpu_has("avx512f")


@inner
def add_products(left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    """`sums += left @ right`, where `right` and `sums` are 64 columns wide."""
    n_rows, n_terms = left.shape
    n_in_fours = n_rows // 4 * 4 if _FOUR_AT_ONCE else 0
    n_ahead = -(-4 * _BLOCK // n_rows)
    for first in range(0, n_terms, _BLOCK):
        terms = range(uint64(first), uint64(min(first + _BLOCK, n_terms)))
        for row in range(0, n_in_fours, 4):
            for ahead in range(n_ahead):
                v.prefetch(right, (first + _BLOCK + row // 4 * n_ahead + ahead, 0))
            r0, r1, r2, r3 = uint64(row), uint64(row + 1), uint64(row + 2), uint64(row + 3)
            s0, s1 = v.load(sums, (r0, 0)), v.load(sums, (r1, 0))
            s2, s3 = v.load(sums, (r2, 0)), v.load(sums, (r3, 0))
            for term in terms:
                lanes = v.load(right, (term, 0))
                s0 += lanes * left[r0, term]
                s1 += lanes * left[r1, term]
                s2 += lanes * left[r2, term]
                s3 += lanes * left[r3, term]
            v.store(sums, (r0, 0), s0)
            v.store(sums, (r1, 0), s1)
            v.store(sums, (r2, 0), s2)
            v.store(sums, (r3, 0), s3)
        for single in range(uint64(n_in_fours), uint64(n_rows)):
            total = v.load(sums, (single, 0))
            for term in terms:
                total += v.load(right, (term, 0)) * left[single, term]
            v.store(sums, (single, 0), total)


@Kernel
def project(
    part: Any, dense: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    sums = room_for(_ROWS_IN_A_BAND)
    first, last = share(-(-len(out) // _ROWS_IN_A_BAND) * len(tiles), part)
    for item in range(first, last):
        top, tile = item // len(tiles) * _ROWS_IN_A_BAND, item % len(tiles)
        band = dense[top : top + _ROWS_IN_A_BAND]
        for row in range(len(band)):
            v.store(sums, (row, 0), v.read(bias, (tile * LANES,), -f.SATURATED))
        add_products(band, tiles[tile], sums)
        for row in range(len(band)):
            v.write(out, (top + row, tile * LANES), v.load(sums, (row, 0)))
