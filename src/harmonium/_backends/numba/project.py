"""States times weights, as a sum of the weight rows of the units that are not zero.

Every layout of states is first listed in CSR form. Each sum then runs in the order of the units,
so neither the layout, the other rows nor the threads can change a bit of it.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inner
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.listing import list_values
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES

_ROWS_IN_A_BAND = 256
# All rows visit one block of weight rows while it is in the first-level cache (128 rows are 32 KB).
# Sparse states get longer blocks, as each visit costs a mispredicted branch.
_SHORTEST_BLOCK = 128
_TERMS_A_VISIT = 32


@inner
def add_rows(
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray | None,
    tiles: np.ndarray,
    tile: int,
    bias: Any,
    sums: np.ndarray,
) -> None:
    """One tile of the field."""
    n_rows, n_units = len(sums), tiles.shape[1]
    n_terms = starts[n_rows] - starts[0]
    block = max(_SHORTEST_BLOCK, _TERMS_A_VISIT * n_rows * n_units // (n_terms + 1))
    # With many terms, most of the next block will be needed, so each row prefetches a share of it.
    n_ahead = -(-min(block, n_units) // n_rows) if n_terms > 2 * n_units else 0
    cursors = native.empty((n_rows,), np.uint64)
    for first in range(0, n_units, block):
        limit = min(first + block, n_units)
        for row in range(n_rows):
            for ahead in range(n_ahead):
                v.prefetch(tiles, (tile, limit + row * n_ahead + ahead, 0))
            if first == 0:
                total, at = bias, uint64(starts[row])
            else:
                total, at = v.load(sums, (row, 0)), cursors[row]
            end = uint64(starts[row + 1])
            while at < end and units[at] < limit:
                weights = v.load(tiles, (tile, units[at], 0))
                if values is None:
                    total += weights
                else:
                    total += weights * values[at]
                at += uint64(1)
            v.store(sums, (row, 0), total)
            cursors[row] = at


@inner
def _write_field(
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray,
    tiles: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    sums = room_for(len(out))
    for tile in range(len(tiles)):
        lanes = v.read(bias, (tile * LANES,), -f.SATURATED)
        add_rows(starts, units, values, tiles, tile, lanes, sums)
        for row in range(len(out)):
            v.write(out, (row, tile * LANES), v.load(sums, (row, 0)))


@Kernel
def from_dense(
    part: Any, dense: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    first, last = share(len(out), part)
    for top in range(first, last, _ROWS_IN_A_BAND):
        bottom = min(top + _ROWS_IN_A_BAND, last)
        starts, units, values = list_values(dense[top:bottom])
        _write_field(starts, units, values, tiles, bias, out[top:bottom])


@Kernel
def from_csr(
    part: Any,
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray,
    tiles: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    first, last = share(len(out), part)
    for top in range(first, last, _ROWS_IN_A_BAND):
        bottom = min(top + _ROWS_IN_A_BAND, last)
        _write_field(starts[top:], units, values, tiles, bias, out[top:bottom])


@Kernel
def at_cells(
    part: Any,
    starts: np.ndarray,
    units: np.ndarray,
    hidden: np.ndarray,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out`, for each listed cell, its unit's weights times its row of `hidden`."""
    first, last = share(len(hidden), part)
    for tile in range(len(tiles)):
        for row in range(first, last):
            lanes = v.read(hidden, (row, tile * LANES), 0.0)
            for at in range(uint64(starts[row]), uint64(starts[row + 1])):
                out[at] += v.total(v.load(tiles, (tile, units[at], 0)) * lanes)
