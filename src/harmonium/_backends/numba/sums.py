"""For a band of binary states, the sums of the rounded weights of the units that are on.

There are three ways, and a count of the bits picks the cheapest. The sums are whole numbers, so
all three give the same bits.

- Add the rows of the units that are on.
- Change the last step's sums by the rows of the units that have flipped.
- Tabulate the 16 sums of each four rows, and look them up (Arlazarov and others 1970).
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native, short_lists, shorts
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined, inner
from harmonium._backends.numba.layout import MOST_CACHED
from harmonium._backends.numba.threads import share
from harmonium._common.keys import LANES

ROWS_IN_A_BAND = 128  # whose 16-bit sums share the first-level cache with the tables
_ON, _FLIPS, _TABLES = range(3)
_A_PASS = 32  # units, which have eight tables
# Measured cycles: of a listed row, of a state's pass through the tables, and of making those.
_TERM_COST, _PASS_COST, _TABLES_COST = 3.6, 26, 550
# As in `project`, all states visit a block of the weights while it is in the first-level cache.
_FEWEST_WORDS_A_BLOCK, _TERMS_A_VISIT = 4, 64
_MOST_PAIRS_FETCHED = 8  # of rows, between two sums; more would stall them


@inner
def plan(words: np.ndarray, seen: np.ndarray) -> Any:
    """What `add_up` needs for every tile. `seen` is the states of the last sums, or empty."""
    (n_rows, n_words), n_on = words.shape, short_lists.count_on(words)
    risen, fallen = native.empty(seen.shape, np.uint64), native.empty(seen.shape, np.uint64)
    for row in range(len(seen)):
        for word in range(n_words):
            risen[row, word] = words[row, word] & ~seen[row, word]
            fallen[row, word] = seen[row, word] & ~words[row, word]
    n_flips = short_lists.count_on(risen) + short_lists.count_on(fallen) + 8 * n_rows
    way, n_terms = (_FLIPS, n_flips) if len(seen) and n_flips < n_on else (_ON, n_on)
    if n_terms * _TERM_COST > 2 * n_words * (n_rows * _PASS_COST + _TABLES_COST):
        way = _TABLES
    enough = _TERMS_A_VISIT * (1 + (way == _FLIPS)) * words.size // (n_terms + 1)
    span = -(-n_words // max(n_words // max(_FEWEST_WORDS_A_BLOCK, enough), 1))
    added = short_lists.of_bits(risen if way == _FLIPS else words[: n_rows * (way == _ON)], span)
    taken = short_lists.of_bits(fallen[: n_rows * (way == _FLIPS)], span)
    room = native.empty((4 * _A_PASS + n_rows if way == _TABLES else 0, shorts.WORDS), np.float32)
    passes = native.empty((2 * n_words * (way == _TABLES), n_rows), np.uint32)
    for turn in range(len(passes)):  # side by side, to leave the cache to the tables
        for row in range(n_rows):
            passes[turn, row] = words[row, turn // 2] >> uint64(turn % 2 * _A_PASS)
    return way, passes, added, taken, span, room


@inner
def add_up(planned: Any, copy: np.ndarray, tile: int, sums: np.ndarray) -> None:
    """One tile's `sums`, as wide vectors. They must still be those of any states `seen`."""
    way, passes, added, taken, span, room = planned
    if way == _TABLES:
        _look_up(passes, copy[tile], room[: 4 * _A_PASS], room[4 * _A_PASS :], sums)
    else:
        _add_listed(added, taken, way == _FLIPS, span, copy, tile, sums)


@inlined
def _add_listed(
    added: Any, taken: Any, are_flips: bool, span: int, copy: Any, tile: int, sums: np.ndarray
) -> None:
    (starts, units), (ends, lost), rows, n_rows, coming = added, taken, copy[tile], len(sums), 0
    # The CPU does not foresee scattered loads, so each state fetches its share of the next block.
    n_pairs = -(-span * LANES // (2 * n_rows))
    if 2 * copy.size <= MOST_CACHED or n_pairs > _MOST_PAIRS_FETCHED:
        n_pairs = 0
    for first in range(0, len(starts) - 1, n_rows):
        coming += span * LANES
        for row in range(n_rows):
            for pair in range(n_pairs):
                v.prefetch(rows, (coming + 2 * (row * n_pairs + pair), 0))
            at, after = uint64(first + row), uint64(first + row + 1)
            total = short_lists.sum_of(rows, units, starts[at], starts[after])
            if are_flips:
                loss = short_lists.sum_of(rows, lost, ends[at], ends[after])
                total = shorts.subtract_wide(total, loss)
            if first or are_flips:
                total = shorts.add_wide(total, v.load(sums, (row, 0)))
            v.store(sums, (row, 0), total)


@inlined
def _tabulate(rows: np.ndarray, first: int, tables: np.ndarray) -> Any:
    """One pass's tables, each raised so that no entry is negative.

    Gives how much they were raised in all, and the largest sum of their entries.
    """
    raised = reach = zero = shorts.splat(0)
    for table in range(_A_PASS // 4):
        at, start = first + 4 * table, zero
        for bit in range(4):
            start = shorts.subtract(start, shorts.minimum(shorts.load(rows, at + bit), zero))
        for high in range(4):
            entry = shorts.add(start, shorts.load(rows, at + 2)) if high & 1 else start
            entry = shorts.add(entry, shorts.load(rows, at + 3)) if high & 2 else entry
            for low in range(4):
                whole = shorts.add(entry, shorts.load(rows, at)) if low & 1 else entry
                whole = shorts.add(whole, shorts.load(rows, at + 1)) if low & 2 else whole
                shorts.store(tables, 16 * table + 4 * high + low, whole)
        raised = shorts.add(raised, start)
        reach = shorts.add(reach, shorts.add(start, shorts.load(tables, 16 * table + 15)))
    return raised, reach


@inlined
def _look_up(passes: Any, rows: Any, tables: Any, partial: np.ndarray, sums: np.ndarray) -> None:
    """The `partial` sums have 16 bits. They move to `sums` whenever they could overflow."""
    lowest, n_passes = shorts.splat(-(2**15)), len(passes)
    origin, reach = lowest, shorts.splat(0)  # `origin` is the partial sum of no units
    are_fresh, have_moved = True, False
    for turn in range(n_passes + 1):
        raised = more = lowest
        if turn < n_passes:
            raised, more = _tabulate(rows, turn * _A_PASS, tables)
        reach = shorts.fill(reach, more)
        if turn == n_passes or shorts.is_full(reach):
            _move(partial, shorts.widened(origin), have_moved, sums)
            origin, reach, are_fresh, have_moved = lowest, more, True, True
        for row in range(len(sums) * (turn < n_passes)):
            bits = uint64(passes[uint64(turn), uint64(row)])
            total = lowest if are_fresh else shorts.load(partial, row)
            for table in range(_A_PASS // 4):
                entry = bits >> uint64(4 * table) & uint64(15)
                total = shorts.add(total, shorts.load(tables, uint64(16 * table) + entry))
            shorts.store(partial, row, total)
        origin, are_fresh = shorts.add(origin, raised), False


@inlined
def _move(partial: np.ndarray, origin: Any, adds: bool, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        total = shorts.subtract_wide(shorts.widened(shorts.load(partial, row)), origin)
        v.store(sums, (row, 0), shorts.add_wide(v.load(sums, (row, 0)), total) if adds else total)


@inlined
def line(side: Any, tile: int) -> Any:
    """The slope and the start of the field, as a function of one tile's sums. See `chains`."""
    copy, unit, bias, off, _ = side
    total, rows = v.splat(0.0), copy[tile]
    if off:  # a spin that is off adds minus its weights
        for first in range(0, len(rows) - short_lists.MOST_TERMS + 1, short_lists.MOST_TERMS):
            some = shorts.splat(0)
            for row in range(first, first + short_lists.MOST_TERMS):
                some = shorts.add(some, shorts.load(rows, row))
            total = shorts.add_wide(total, shorts.widened(some))
    start = v.raw_bits(total) * (unit * off) + v.read(bias, (tile * LANES,), -f.SATURATED)
    return np.float32(unit * (1 - off)), start


@inlined
def band_of(first: int, last: int, band: int, n_bands: int) -> tuple[int, int]:
    top, bottom = share(last - first, (band, n_bands))
    return first + top, first + bottom
