"""The gradient of symmetric couplings and the optimiser's step, fused. See `Couplings.ascend`.

Only the blocks of one triangle are worked on. Each is then copied to its mirror image.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import vector as v
from harmonium._backends.numba.ascend import rule_step
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.listing import list_bits, transposed_bits
from harmonium._backends.numba.threads import Kernel
from harmonium._common.keys import LANES


@Kernel
def ascend_pairs(
    part: Any,
    matrices: Any,
    rule: Any,
    words: np.ndarray,
    row_weights: np.ndarray,
    means: np.ndarray,
    sums: np.ndarray,
    l1_roots: np.ndarray,
    columns: np.ndarray,
) -> None:
    """`matrices` is the couplings, the velocity and the mean square; see `rule_step`."""
    tiles, velocity, mean_square = matrices
    starts, rows = list_bits(transposed_bits(words))
    pulls = room_for(len(words))
    for tile in range(part[0], len(tiles), part[1]):
        first = tile * LANES
        for row in range(len(words)):
            v.store(pulls, (row, 0), v.by_bit(words[row, tile], row_weights[row], 0.0))
        for unit in range(min(first + LANES, len(means))):
            gradient = v.splat(0.0)
            for at in range(uint64(starts[unit]), uint64(starts[unit + 1])):
                gradient += v.load(pulls, (rows[at], 0))
            # Rounded alike on both sides of the diagonal, so that the couplings stay symmetric.
            gradient -= v.add_apart(
                v.read(means, (first,), 0.0) * sums[unit], v.read(sums, (first,), 0.0) * means[unit]
            )
            apart = v.absolute(v.read(columns, (first,), columns[unit]) - columns[unit])
            place = tile, unit, 0
            old = v.load(tiles, place)
            l1 = v.read(l1_roots, (first,), 0.0) * l1_roots[unit] / (1.0 + 2.0 * v.absolute(old))
            gradient -= v.maximum(v.minimum(old * 1e30, l1), 0.0 - l1)
            new = v.add_apart(old, rule_step(gradient, old, place, velocity, mean_square, rule))
            v.store(tiles, place, v.by_sign(apart, new, v.splat(0.0)))
            if unit < first and unit % LANES == LANES - 1:
                v.transpose(tiles, (tile, unit + 1 - LANES, 0), tiles, (unit // LANES, first, 0))
