"""States times weights, as a sum of the weight rows of the units that are not zero.

Every layout of states is first listed in CSR form. Each sum then runs in the order of the units,
so neither the layout, the other rows nor the threads can change a bit of it.
"""

from typing import Any

import numpy as np
from numba import prange, uint64

from harmonium._engine.backends.numba import functions as f
from harmonium._engine.backends.numba import vector as v
from harmonium._engine.backends.numba.launch import Kernel, compiled, inner, share
from harmonium._engine.backends.numba.layout import aligned
from harmonium._engine.backends.numba.listing import list_bits, list_values
from harmonium._engine.backends.numba.rounded import sum_of
from harmonium._engine.keys import LANES, Key

_ROWS_IN_A_BAND = 256
# All rows visit one block of weight rows while it is in the first-level cache (128 rows are 32 KB).
# Sparse states get longer blocks, as each visit costs a mispredicted branch.
_SHORTEST_BLOCK = 128
_TERMS_A_VISIT = 32


@inner
def _add_rows(
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray | None,
    tiles: np.ndarray,
    tile: int,
    bias: np.ndarray,
    sums: np.ndarray,
) -> None:
    """One tile of the field. Lanes past the last unit are saturated off."""
    n_rows, n_units = len(sums), tiles.shape[1]
    n_terms = starts[n_rows] - starts[0]
    block = max(_SHORTEST_BLOCK, _TERMS_A_VISIT * n_rows * n_units // (n_terms + 1))
    # With many terms, most of the next block will be needed, so each row prefetches a share of it.
    n_ahead = -(-min(block, n_units) // n_rows) if n_terms > 2 * n_units else 0
    cursors = np.empty(n_rows, np.uint64)
    for first in range(0, n_units, block):
        limit = min(first + block, n_units)
        for row in range(n_rows):
            for ahead in range(n_ahead):
                v.prefetch(tiles, (tile, limit + row * n_ahead + ahead, 0))
            if first == 0:
                total, at = v.read(bias, (tile * LANES,), -f.SATURATED), uint64(starts[row])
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
def _sum_tile(
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray | None,
    tiles: np.ndarray,
    unit: float | None,
    tile: int,
    bias: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With a `unit`, the tiles are rounded ones, and the states binary."""
    if unit is None:
        _add_rows(starts, units, values, tiles, tile, bias, sums)
    if unit is not None:  # not `else`, as Numba drops only a branch that tests for None
        rows = tiles[tile]
        for row in range(len(sums)):
            total = sum_of(rows, units, starts[row], starts[row + 1]) * unit
            v.store(sums, (row, 0), total + v.read(bias, (tile * LANES,), -f.SATURATED))


@inner
def _write_field(
    starts: np.ndarray,
    units: np.ndarray,
    values: np.ndarray | None,
    tiles: np.ndarray,
    unit: float | None,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    sums = aligned(1, len(out))[0]
    for tile in range(len(tiles)):
        _sum_tile(starts, units, values, tiles, unit, tile, bias, sums)
        for row in range(len(out)):
            v.write(out, (row, tile * LANES), v.load(sums, (row, 0)))


@Kernel
def from_bits(
    n_parts: int,
    words: np.ndarray,
    tiles: np.ndarray,
    unit: float | None,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    for part in prange(n_parts):
        first, last = share(len(out), part, n_parts)
        for top in range(first, last, _ROWS_IN_A_BAND):
            bottom = min(top + _ROWS_IN_A_BAND, last)
            starts, units = list_bits(words[top:bottom], np.bool_(unit is not None))
            _write_field(starts, units, None, tiles, unit, bias, out[top:bottom])


@Kernel
def from_dense(
    n_parts: int, dense: np.ndarray, tiles: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(out), part, n_parts)
        for top in range(first, last, _ROWS_IN_A_BAND):
            bottom = min(top + _ROWS_IN_A_BAND, last)
            starts, units, values = list_values(dense[top:bottom])
            _write_field(starts, units, values, tiles, None, bias, out[top:bottom])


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
        for top in range(first, last, _ROWS_IN_A_BAND):
            bottom = min(top + _ROWS_IN_A_BAND, last)
            _write_field(starts[top:], units, values, tiles, None, bias, out[top:bottom])


@Kernel
def at_cells(
    n_parts: int,
    starts: np.ndarray,
    units: np.ndarray,
    hidden: np.ndarray,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out`, for each listed cell, its unit's weights times its row of `hidden`."""
    for part in prange(n_parts):
        first, last = share(len(hidden), part, n_parts)
        for tile in range(len(tiles)):
            for row in range(first, last):
                lanes = v.read(hidden, (row, tile * LANES), 0.0)
                for at in range(uint64(starts[row]), uint64(starts[row + 1])):
                    out[at] += v.total(v.load(tiles, (tile, units[at], 0)) * lanes)


@inner
def _activate_share(
    first: int,
    last: int,
    words: np.ndarray,
    tiles: np.ndarray,
    unit: float | None,
    bias: np.ndarray,
    key: Key,
    means: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Items `first` to `last`, which are numbered by band of rows, then tile, then row."""
    n_tiles = len(tiles)
    sums = aligned(1, _ROWS_IN_A_BAND)[0]
    for top in range(first // n_tiles // _ROWS_IN_A_BAND * _ROWS_IN_A_BAND, len(words), len(sums)):
        if top * n_tiles >= last:
            break
        n_rows = min(len(sums), len(words) - top)
        starts, units = list_bits(words[top : top + n_rows], np.bool_(unit is not None))
        for tile in range(n_tiles):
            item = top * n_tiles + tile * n_rows
            begin, end = max(first - item, 0), min(last - item, n_rows)
            if begin < end:
                _sum_tile(starts[begin:], units, None, tiles, unit, tile, bias, sums[begin:end])
            for row in range(top + begin, top + end):
                odds = f.odds_against(v.load(sums, (row - top, 0)))
                if len(means):
                    v.write(means, (row, tile * LANES), 1.0 / (1.0 + odds))
                if len(drawn):
                    drawn[tile, row] = f.draw(odds, key, row, tile)


@Kernel
def activate(
    n_parts: int,
    words: np.ndarray,
    tiles: np.ndarray,
    unit: float | None,
    bias: np.ndarray,
    key: Key,
    means: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Fill `means` (rows x units) and `drawn` (words x rows), where they are not empty.

    Threads split a training batch by tiles, as they do the update. Each core then keeps its own
    weights, which halves the time of a small batch where cores share no cache.
    """
    for part in prange(n_parts):
        first, last = share(len(words) * len(tiles), part, n_parts)
        _activate_share(first, last, words, tiles, unit, bias, key, means, drawn)


@compiled
def dot_bits(words: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.empty(len(words))
    for row in range(len(words)):
        total = v.splat(0.0)
        for word in range(words.shape[1]):
            total += v.from_bits(words[row, word]) * v.read(vector, (word * LANES,), 0.0)
        out[row] = v.total(total)
    return out


@compiled
def alternate(
    words: np.ndarray, tiles: Any, unit: float | None, biases: Any, keys: np.ndarray
) -> np.ndarray:
    """A half-step for each key, through each of two matrices in turn."""
    no_means = np.empty((0, 0), np.float32)
    for step, key in enumerate(keys):
        side = step % 2
        drawn = np.empty((len(tiles[side]), len(words)), np.uint64)
        _activate_share(
            np.int64(0), drawn.size, words, tiles[side], unit, biases[side], key, no_means, drawn
        )
        words = np.empty((len(words), len(drawn)), np.uint64)
        for word in range(len(drawn)):
            for row in range(len(words)):
                words[row, word] = drawn[word, row]
    return words
