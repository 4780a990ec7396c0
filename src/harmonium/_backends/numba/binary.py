"""A half-step from packed binary states: the field, the means and a draw, in one pass.

The weights are given as float32 `tiles`, or as a `copy`: rounded tiles, and the unit of their sums.
The other is None, which is the only test by which Numba drops a branch.
"""

from typing import Any

import numpy as np
from numba import prange

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import short_lists
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.launch import Kernel, compiled, inlined, inner, share
from harmonium._backends.numba.layout import MOST_CACHED, aligned
from harmonium._backends.numba.listing import list_bits
from harmonium._backends.numba.project import add_rows
from harmonium._common.keys import LANES, Key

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
    """One tile of the field, for some of the `len(sums)` rows that are listed."""
    (starts, loads), (tiles, unit) = lists, copy
    rows, coming = tiles[tile], 0
    # The CPU does not foresee scattered loads, so each row fetches its share of the next block.
    n_pairs = -(-span * LANES // (2 * len(sums)))
    if 2 * tiles.size <= MOST_CACHED or n_pairs > _MOST_PAIRS_FETCHED:
        n_pairs = 0
    for first in range(0, len(starts) - 1, len(sums)):
        coming += span * LANES
        for row in which:
            for pair in range(n_pairs):
                v.prefetch(rows, (coming + 2 * (row * n_pairs + pair), 0))
            total = short_lists.sum_of(rows, loads, starts[first + row], starts[first + row + 1])
            v.store(sums, (row, 0), total * unit + (v.load(sums, (row, 0)) if first else bias))


@inner
def respond_in_part(
    first: int,
    last: int,
    words: np.ndarray,
    tiles: np.ndarray | None,
    copy: Any,
    bias: np.ndarray,
    key: Key,
    field: np.ndarray,
    means: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Items `first` to `last`, which are numbered by band of rows, then tile, then row."""
    n_tiles = -(-len(bias) // LANES)
    sums = aligned(1, _ROWS_IN_A_BAND)[0]
    for top in range(first // n_tiles // len(sums) * len(sums), len(words), len(sums)):
        if top * n_tiles >= last:
            break
        band = words[top : top + len(sums)]
        if tiles is not None:
            starts, units = list_bits(band)
        if copy is not None:
            span = _words_a_block(band)
            lists = short_lists.of_bits(band, span)
        for tile in range(n_tiles):
            item = top * n_tiles + tile * len(band)
            begin, end = max(first - item, 0), min(last - item, len(band))
            if begin >= end:
                continue
            if tiles is not None:
                add_rows(starts[begin:], units, None, tiles, tile, bias, sums[begin:end])
            if copy is not None:
                lanes, which = v.read(bias, (tile * LANES,), -f.SATURATED), range(begin, end)
                _add_rounded_rows(lists, span, copy, tile, lanes, which, sums[: len(band)])
            for row in range(top + begin, top + end):
                if len(field):
                    v.write(field, (row, tile * LANES), v.load(sums, (row - top, 0)))
                    continue
                odds = f.odds_against(v.load(sums, (row - top, 0)))
                if len(means):
                    v.write(means, (row, tile * LANES), 1.0 / (1.0 + odds))
                if len(drawn):
                    drawn[tile, row] = f.draw(odds, key, row, tile)


@inner
def by_row(drawn: np.ndarray) -> np.ndarray:
    """Draws are written transposed, so that two threads do not share a cache line."""
    words = np.empty((drawn.shape[1], len(drawn)), np.uint64)
    for row in range(len(words)):
        for word in range(len(drawn)):
            words[row, word] = drawn[word, row]
    return words


@Kernel
def respond(
    n_parts: int,
    words: np.ndarray,
    tiles: np.ndarray | None,
    copy: Any,
    bias: np.ndarray,
    key: Key,
    draws: bool,
    field: np.ndarray,
    means: np.ndarray,
) -> np.ndarray:
    """Fill `field` or else `means`, unless it is empty too. Gives a draw, if one is asked for.

    Threads split a training batch by tiles, as they do the update. Each core then keeps its own
    weights, which halves the time of a small batch where cores share no cache.
    """
    n_tiles = -(-len(bias) // LANES)
    drawn = np.empty((n_tiles * draws, len(words)), np.uint64)
    for part in prange(n_parts):
        first, last = share(len(words) * n_tiles, part, n_parts)
        respond_in_part(first, last, words, tiles, copy, bias, key, field, means, drawn)
    return by_row(drawn)


@compiled
def alternate(words: np.ndarray, tiles: Any, biases: Any, keys: np.ndarray) -> np.ndarray:
    """A half-step for each key, through each of two float32 matrices in turn."""
    unwanted = np.empty((0, 0), np.float32)
    for step, key in enumerate(keys):
        matrix, bias = tiles[step % 2], biases[step % 2]
        drawn = np.empty((len(matrix), len(words)), np.uint64)
        respond_in_part(
            np.int64(0), drawn.size, words, matrix, None, bias, key, unwanted, unwanted, drawn
        )
        words = by_row(drawn)
    return words


@compiled
def dot(words: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.empty(len(words))
    for row in range(len(words)):
        total = v.splat(0.0)
        for word in range(words.shape[1]):
            total += v.from_bits(words[row, word]) * v.read(vector, (word * LANES,), 0.0)
        out[row] = v.total(total)
    return out
