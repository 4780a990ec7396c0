"""A half-step from packed binary states: the field, the means and a draw, in one pass.

The weights are given as float32 `tiles`, or as a `copy`: rounded tiles, and the unit of their sums.
The other is None, which is the only test by which Numba drops a branch. Draws are written
transposed, so that two threads do not share a cache line.
"""

from typing import Any

import numpy as np

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import short_lists
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import compiled, inlined
from harmonium._backends.numba.layout import MOST_CACHED, room_for
from harmonium._backends.numba.listing import list_bits
from harmonium._backends.numba.project import add_rows
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES

_ROWS_IN_A_BAND = 256
_FEWEST_ROWS_A_PART = 32
# As in `project`, all rows visit a block of the weights while it is in the first-level cache.
_FEWEST_WORDS_A_BLOCK, _TERMS_A_VISIT = 4, 64
_MOST_PAIRS_FETCHED = 8  # of rounded rows, between two sums; more would stall them


@inlined
def _words_a_block(words: np.ndarray) -> int:
    enough = _TERMS_A_VISIT * words.size // (short_lists.count_on(words) + 1)
    n_blocks = max(words.shape[1] // max(_FEWEST_WORDS_A_BLOCK, enough), 1)
    return -(-words.shape[1] // n_blocks)


@inlined
def _add_rounded_rows(
    lists: Any, span: int, copy: Any, tile: int, bias: Any, sums: np.ndarray
) -> None:
    """One tile of the field, for the rows that are listed."""
    (starts, loads, n_rows), (tiles, unit) = lists, copy
    rows, coming = tiles[tile], 0
    # The CPU does not foresee scattered loads, so each row fetches its share of the next block.
    n_pairs = -(-span * LANES // (2 * n_rows))
    if 2 * tiles.size <= MOST_CACHED or n_pairs > _MOST_PAIRS_FETCHED:
        n_pairs = 0
    for first in range(0, len(starts) - 1, n_rows):
        coming += span * LANES
        for row in range(n_rows):
            for pair in range(n_pairs):
                v.prefetch(rows, (coming + 2 * (row * n_pairs + pair), 0))
            total = short_lists.sum_of(rows, loads, starts[first + row], starts[first + row + 1])
            v.store(sums, (row, 0), total * unit + (v.load(sums, (row, 0)) if first else bias))


@inlined
def _share_of(n_rows: int, n_tiles: int, part: Any) -> Any:
    """The rows and the tiles of one part.

    Parts with the same rows each list them, and parts with the same tiles each fetch those weights.
    So few rows are split by tiles, as the update is, which leaves each core its own weights.
    """
    n_groups = min(part[1], max(n_rows // _FEWEST_ROWS_A_PART, -(-part[1] // n_tiles)))
    group = part[0] * n_groups // part[1]
    first, last = -(-group * part[1] // n_groups), -(-(group + 1) * part[1] // n_groups)
    start, stop = share(n_tiles, (part[0] - first, last - first))
    return (n_rows * first // part[1], n_rows * last // part[1]), range(start, stop)


@Kernel
def respond(
    part: Any,
    words: np.ndarray,
    tiles: np.ndarray | None,
    copy: Any,
    bias: np.ndarray,
    key: Any,
    field: np.ndarray,
    means: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Fill `field`, or else those of `means` and `drawn` that are not empty.

    `drawn` may be for the last rows only.
    """
    n_tiles, sums = -(-len(bias) // LANES), room_for(_ROWS_IN_A_BAND)
    (first, last), own_tiles = _share_of(len(words), n_tiles, part)
    n_undrawn = len(words) - drawn.shape[1]
    if copy is not None:
        span = _words_a_block(words)
    for top in range(first, last, _ROWS_IN_A_BAND):
        listed = words[top : min(top + _ROWS_IN_A_BAND, last)]
        if tiles is not None:
            starts, units = list_bits(listed)
        if copy is not None:
            lists = short_lists.of_bits(listed, span)
        for tile in own_tiles:
            lanes = v.read(bias, (tile * LANES,), -f.SATURATED)
            if tiles is not None:
                add_rows(starts, units, None, tiles, tile, lanes, sums[: len(listed)])
            if copy is not None:
                _add_rounded_rows(lists, span, copy, tile, lanes, sums)
            for row in range(top, top + len(listed)):
                inputs = v.load(sums, (row - top, 0))
                if len(field):
                    v.write(field, (row, tile * LANES), inputs)
                    continue
                odds = f.odds_against(inputs)
                if len(means):
                    v.write(means, (row, tile * LANES), 1.0 / (1.0 + odds))
                if row >= n_undrawn:
                    drawn[tile, row - n_undrawn] = f.draw(odds, key, row, tile)


@compiled
def dot(words: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        total = v.splat(0.0)
        for word in range(words.shape[1]):
            total += v.from_bits(words[row, word]) * v.read(vector, (word * LANES,), 0.0)
        out[row] = v.total(total)
