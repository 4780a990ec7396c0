"""Counting the rows of categories that differ from each one in few columns."""

from typing import Any

import numpy as np

from harmonium._backends.numba import vector as v
from harmonium._backends.numba.threads import Kernel, share

_TILE = 256  # rows, which stay in the cache while others are compared with them
_PAIRS_A_CALL = 2**25  # between which Ctrl-C can be heard


def count_alike(codes: np.ndarray, counts: np.ndarray, most: int, n_threads: int) -> np.ndarray:
    """For each row, the total of `counts` over the rows that differ in at most `most` columns."""
    n_rows, n_bits = len(codes), max(1, int(codes.max()).bit_length())
    padded = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 64)))
    # Each word holds one bit of the codes of 64 columns, so that they are compared at once.
    planes = np.stack(
        [np.packbits(padded >> bit & 1, axis=1).view(np.uint64) for bit in range(n_bits)], axis=2
    )
    totals, length = np.zeros(n_rows, np.int64), max(1, _PAIRS_A_CALL // n_rows)
    for first in range(0, n_rows, length):
        own = slice(first, first + length)
        _add_alike(n_threads, planes[own], planes, counts.astype(np.int64), most, totals[own])
    return totals


@Kernel
def _add_alike(
    part: Any, rows: np.ndarray, others: np.ndarray, counts: np.ndarray, most: int, out: np.ndarray
) -> None:
    first, last = share(len(rows), part)
    for start in range(0, len(others), _TILE):
        for row in range(first, last):
            total = 0
            for other in range(start, min(start + _TILE, len(others))):
                n_different = 0
                for word in range(rows.shape[1]):
                    different = np.uint64(0)
                    for bit in range(rows.shape[2]):
                        different |= rows[row, word, bit] ^ others[other, word, bit]
                    n_different += v.count_bits(different)
                    if n_different > most:
                        break
                total += counts[other] * (n_different <= most)
            out[row] += total
