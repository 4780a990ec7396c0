"""Training's Gibbs steps, on rounded weights and units with two values.

A unit is on if its field is above a logistic random number. Making those numbers would take a
quarter of the time, so a half-step makes a short *tape* of them for each tile, and each chain reads
64 from a random place, with a random sign. Each chain is an exact Gibbs chain, but chains are not
quite independent of each other. So nothing that gives an error bar or a sample uses them.

A *side* is the rounded tiles into a layer, their unit, that layer's bias, and the value of a unit
that is off (0 or -1) in the other layer and in that one.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native, sums
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.binary import FEWEST_ROWS_A_PART, share_of, untransposed
from harmonium._backends.numba.compiling import inlined, inner
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.threads import Led, share, spread
from harmonium._common.keys import GOLDEN_64, LANES

WHOLE = 0, 1  # the only part
_ROWS_A_VECTOR = 32  # of the tape, beyond the two vectors that it always has
_MOST_IMBALANCE = 10  # tiles for each one that a thread would stand idle


@inlined
def _record(stream: Any, tile: int, span: float, tape: np.ndarray) -> None:
    """Fresh noise in the first row of the tape, and its negative in the second."""
    for at in range(0, tape.shape[1], LANES):
        u = f.uniforms(stream, tile, at // LANES)
        noise = f.log(u / (1.0 - u)) * (1 / span)
        v.store(tape, (0, at), noise)
        v.store(tape, (1, at), 0.0 - noise)


@inlined
def _play(tape: np.ndarray, seed: int, row: int) -> Any:
    bits = (seed + uint64(row)) * uint64(GOLDEN_64)
    bits = (bits ^ bits >> uint64(32)) * (seed | uint64(1)) >> uint64(32)
    place = (bits & uint64(2**31 - 1)) * uint64(tape.shape[1] - LANES) >> uint64(31)
    return v.load(tape, (bits >> uint64(31), place))


@inner
def _respond(
    part: Any,
    outer: Any,
    words: np.ndarray,
    seen: np.ndarray,
    kept: np.ndarray,
    side: Any,
    key: int,
    are_means: bool,
    values: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """See `half_step`. Draws are transposed, so that two threads do not share a cache line."""
    copy, off, part = side[0], side[4], outer if outer[1] > 1 else part
    # Tables cost the same for any number of rows, and flips are slow to list twice.
    is_even = -len(copy) % part[1] * _MOST_IMBALANCE <= len(copy)
    fewest = sums.ROWS_IN_A_BAND * 2 if is_even and not len(kept) else FEWEST_ROWS_A_PART
    (first, last), own_tiles = share_of(len(words), len(copy), part, fewest)
    span = np.float32(1 - off)
    n_undrawn, room = len(words) - drawn.shape[1], room_for(sums.ROWS_IN_A_BAND)
    stream, n_vectors = (key, native.empty((0,), np.uint64)), len(words) // _ROWS_A_VECTOR + 2
    tapes = native.empty((len(copy), 2, n_vectors * LANES), np.float32)
    for tile in own_tiles if last > n_undrawn else range(0):
        _record(stream, tile, span, tapes[tile])
    n_bands = -(-(last - first) // sums.ROWS_IN_A_BAND)
    for band in range(n_bands):
        top, bottom = sums.band_of(first, last, band, n_bands)
        planned = sums.plan(words[top:bottom], seen[top:bottom])
        for tile in own_tiles:
            totals = kept[tile][top:bottom] if len(kept) else room[: bottom - top]
            sums.add_up(planned, copy, tile, totals)
            slope, start = sums.line(side, tile)
            for row in range(top, bottom if len(values) else top):
                value = v.raw_bits(v.load(totals, (row - top, 0))) * slope + start
                if are_means:
                    value = f.sigmoid(value * span) * span + off
                v.write(values, (row, tile * LANES), value)
            tape, seed = tapes[tile], f.seed(stream, tile, n_vectors)
            for row in range(max(top, n_undrawn), bottom):
                field = v.raw_bits(v.load(totals, (row - top, 0))) * slope + start
                drawn[tile, uint64(row - n_undrawn)] = v.less(_play(tape, seed, row), field)


@inner
def half_step(
    team: np.ndarray,
    part: Any,
    n_drawn: int,
    words: np.ndarray,
    seen: np.ndarray,
    kept: np.ndarray,
    side: Any,
    key: int,
    are_means: bool,
    values: np.ndarray,
) -> np.ndarray:
    """Gives draws for the last rows, and fills `values` with the means or the field.

    `kept` has the sums of the states `seen`, and gets those of `words`. Both may be empty, and so
    may `values`. Of several parts, each does only its own rows, and leaves rubbish in the others.
    """
    drawn = native.empty((len(side[0]), n_drawn), np.uint64)
    spread(team, _respond, (part, words, seen, kept, side, key, are_means, values, drawn))
    return untransposed(drawn)


@inner
def room_for_sums(sides: Any, n_rows: int, n_half_steps: int) -> Any:
    n_sides = n_half_steps > 2
    return (
        native.empty((len(sides[0][0]) * n_sides, n_rows, LANES), np.float32),
        native.empty((len(sides[1][0]) * n_sides, n_rows, LANES), np.float32),
    )


@inner
def _walk(
    part: Any, team: np.ndarray, words: np.ndarray, sides: Any, kept: Any, keys: Any, ends: Any
) -> None:
    unwanted, seen, before = native.empty((0, 0), np.float32), words[:0], words[:0]
    for turn in range(len(keys)):
        given = words, seen, kept[turn % 2], sides[turn % 2], keys[turn], False, unwanted
        drawn = half_step(team, part, len(words), *given)
        seen, before, words = before, words, drawn
    first, last = share(len(words), part)
    for row in range(first, last):
        for word in range(words.shape[1]):
            ends[row, word] = words[row, word]


@inner
def walk(team: np.ndarray, words: np.ndarray, sides: Any, kept: Any, keys: np.ndarray) -> Any:
    """A half-step for each key, through each of two sides in turn.

    Threads that have rows of their own need not wait for each other between half-steps.
    """
    ends = native.empty((len(words), len(sides[(len(keys) - 1) % 2][0])), np.uint64)
    is_by_rows = len(kept[0]) > 0 and len(words) // FEWEST_ROWS_A_PART >= len(team)
    outer, within = (team, team[:1]) if is_by_rows else (team[:1], team)
    spread(outer, _walk, (within, words, sides, kept, keys, ends))
    return ends


@Led
def run(
    team: np.ndarray,
    words: np.ndarray,
    sides: Any,
    keys: np.ndarray,
    are_means: bool,
    values: np.ndarray,
) -> Any:
    """`walk`; or if there are `values` to fill, one half-step, which draws if it has a key."""
    kept = room_for_sums(sides, len(words), len(keys))
    if not len(values):
        return walk(team, words, sides, kept, keys)
    key, n_drawn = keys[0] if len(keys) else 0, len(words) * len(keys)
    given = words, words[:0], kept[0], sides[0], key, are_means, values
    return half_step(team, WHOLE, n_drawn, *given)
