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
    lists: Any, span: int, copy: Any, tile: int, bias: Any, which: Any, sums: np.ndarray
) -> None:
    """One tile of the field, for some of the rows that are listed."""
    (starts, loads, n_rows), (tiles, unit) = lists, copy
    rows, coming = tiles[tile], 0
    # The CPU does not foresee scattered loads, so each row fetches its share of the next block.
    n_pairs = -(-span * LANES // (2 * n_rows))
    if 2 * tiles.size <= MOST_CACHED or n_pairs > _MOST_PAIRS_FETCHED:
        n_pairs = 0
    for first in range(0, len(starts) - 1, n_rows):
        coming += span * LANES
        for row in which:
            for pair in range(n_pairs):
                v.prefetch(rows, (coming + 2 * (row * n_pairs + pair), 0))
            total = short_lists.sum_of(rows, loads, starts[first + row], starts[first + row + 1])
            v.store(sums, (row, 0), total * unit + (v.load(sums, (row, 0)) if first else bias))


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

    The items of work are numbered by band of rows, then tile, then row. So threads split a training
    batch by tiles, as they do the update. Each core then keeps its own weights, which halves the
    time of a small batch where cores share no cache.
    """
    n_tiles, sums = -(-len(bias) // LANES), room_for(_ROWS_IN_A_BAND)
    first, last = share(len(words) * n_tiles, part)
    while first < last:
        top = first // n_tiles // _ROWS_IN_A_BAND * _ROWS_IN_A_BAND
        band = words[top : top + _ROWS_IN_A_BAND]
        start, stop = first - top * n_tiles, min(last - top * n_tiles, len(band) * n_tiles)
        first += stop - start
        own_tiles = range(start // len(band), -(-stop // len(band)))
        # With more threads than tiles, each lists only its own rows.
        skipped = start % len(band) if len(own_tiles) == 1 else 0
        listed = band[skipped : skipped + stop - start if len(own_tiles) == 1 else len(band)]
        if tiles is not None:
            starts, units = list_bits(listed)
        if copy is not None:
            span = _words_a_block(band)
            lists = short_lists.of_bits(listed, span)
        for tile in own_tiles:
            item = tile * len(band) + skipped
            which = range(max(start - item, 0), min(stop - item, len(listed)))
            lanes = v.read(bias, (tile * LANES,), -f.SATURATED)
            if tiles is not None:
                add_rows(starts, units, None, tiles, tile, lanes, which, sums)
            if copy is not None:
                _add_rounded_rows(lists, span, copy, tile, lanes, which, sums)
            for own in which:
                row, inputs = top + skipped + own, v.load(sums, (own, 0))
                if len(field):
                    v.write(field, (row, tile * LANES), inputs)
                    continue
                odds = f.odds_against(inputs)
                if len(means):
                    v.write(means, (row, tile * LANES), 1.0 / (1.0 + odds))
                if len(drawn):
                    drawn[tile, row] = f.draw(odds, key, row, tile)


@compiled
def dot(words: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        total = v.splat(0.0)
        for word in range(words.shape[1]):
            total += v.from_bits(words[row, word]) * v.read(vector, (word * LANES,), 0.0)
        out[row] = v.total(total)
