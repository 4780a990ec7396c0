"""The weight gradient and the optimiser step, fused, one 64 x 64 block of weights at a time.

A visible unit's gradient is the sum of the weighted hidden rows in which that unit is on. Each
block is updated and transposed while it is in the first-level cache, by one thread.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import native, rounded, short_lists, shorts
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import compiled, inlined, inner
from harmonium._backends.numba.dense import add_products
from harmonium._backends.numba.layout import MOST_CACHED, room_for
from harmonium._backends.numba.listing import list_bits, transposed_bits
from harmonium._backends.numba.threads import Kernel, share
from harmonium._backends.numpy import FLOOR
from harmonium._common.keys import LANES


@inlined
def _fetch_ahead(up: np.ndarray, copies: Any, tile: int, word: int, lane: int) -> None:
    """This lane's share of the next block, and of this block's transpose.

    The CPU does not foresee them, as units that are off are skipped.
    """
    coming = (tile, (word + 1) * LANES + lane, 0)
    v.prefetch_to_write(up, coming)
    if lane % 2 == 0:  # a rounded row is half as long
        v.prefetch_to_write(copies[0], coming)
        v.prefetch_to_write(copies[1], (word, tile * LANES + lane, 0))


@inner
def _weigh_rows(
    hidden: np.ndarray, row_weights: np.ndarray, offset: np.ndarray, tile: int, pulls: np.ndarray
) -> None:
    """One tile of the weighted, centred hidden rows, with their sum as an extra row."""
    centre = v.read(offset, (tile * LANES,), 0.0)
    total = v.splat(0.0)
    for row in range(len(hidden)):
        pull = (v.read(hidden, (row, tile * LANES), 0.0) - centre) * row_weights[row]
        v.store(pulls, (row, 0), pull)
        total += pull
    v.store(pulls, (len(hidden), 0), total)


@inner
def _round_rows(pulls: np.ndarray, copies: np.ndarray) -> np.float32:
    """All rows but the last. Gives the unit of their sums."""
    peaks = v.splat(1e-20)
    for row in range(len(pulls) - 1):
        peaks = v.maximum(peaks, v.absolute(v.load(pulls, (row, 0))))
    scale = rounded.MOST_UNITS / v.largest(peaks)
    for row in range(len(pulls) - 1):
        shorts.store(copies, row, rounded.nearest(v.load(pulls, (row, 0)), scale))
    return np.float32(1 / scale)


@inner
def _correlate_dense(
    dense: np.ndarray, word: int, pulls: np.ndarray, columns: np.ndarray, gradients: np.ndarray
) -> None:
    """One block's gradient. `columns` is room for its inputs, side by side in the cache."""
    for row in range(len(dense)):
        v.store(columns, (row, 0), v.read(dense, (row, word * LANES), 0.0))
    for lane in range(LANES):
        v.store(gradients, (lane, 0), v.splat(0.0))
    add_products(columns.T[: dense.shape[1] - word * LANES], pulls, gradients)


@inlined
def rule_step(
    gradient: Any, weights: Any, at: Any, velocity: np.ndarray, mean_square: np.ndarray, rule: Any
) -> Any:
    """`UpdateRule`, for 64 weights. An empty moment is one that is not in use."""
    rate, momentum, beta2, epsilon, l2, l1 = rule
    if l2:
        gradient -= weights * l2
    if l1:
        gradient -= v.maximum(v.minimum(weights * 1e30, l1), -l1)  # l1 * sign(weights)
    step = gradient
    if len(velocity):
        step = v.load(velocity, at) * momentum + (gradient + FLOOR)
        v.store(velocity, at, step)
    if len(mean_square):
        squares = v.load(mean_square, at) * beta2 + (gradient * gradient * (1 - beta2) + FLOOR)
        v.store(mean_square, at, squares)
        step /= v.sqrt(squares) + epsilon
    return step * rate


@Kernel
def ascend(
    part: Any,
    matrices: Any,
    copies: Any,
    rule: Any,
    l1_by_unit: np.ndarray,
    words: np.ndarray | None,
    off: float,
    dense: np.ndarray | None,
    listed: Any,
    hidden: np.ndarray,
    row_weights: np.ndarray,
    offsets: Any,
    sums: Any,
    shifts: Any,
) -> None:
    """See `Backend.ascend`. `offsets`, `sums` and `shifts` each have an array for each layer.

    `matrices` is (up, down, velocity, mean square), of which all but the first may be empty.
    `copies` is None, or the up, down, peaks and scale of a `Rounding`. The visible states are
    `words`, `dense` or `listed`, which is the arrays of a CSC matrix. With `copies`, a bit that is
    not set may stand for an `off` of -1. Empty offsets mean no centring. `l1_by_unit` is empty, or
    a further penalty for each hidden unit. Each block has a row of `shifts` for its share, so that
    they add up in a fixed order.
    """
    up, down, velocity, mean_square = matrices
    visible_offset, hidden_offset = offsets
    visible_sum, hidden_sum = sums
    visible_shifts, hidden_shifts = shifts
    n_words = up.shape[1] // LANES
    first, last = share(n_words * len(up), part)
    centred = len(visible_offset) > 0
    is_penalised = rule[4] or rule[5] or len(l1_by_unit)
    moves_without_gradient = centred or off or len(velocity) or len(mean_square) or is_penalised
    if words is not None:
        by_unit = transposed_bits(words)
        if copies is None:
            starts, rows_on = list_bits(by_unit)
        if copies is not None:
            starts, loads = short_lists.of_bits(by_unit, by_unit.shape[1])
    if dense is not None:
        columns, gradients = room_for(len(dense)), room_for(LANES)
    if copies is not None:
        short_up, short_down, peaks, scale = copies
        n_padded = -(-len(hidden) // LANES) * LANES
        short_pulls, pull_unit = (
            native.empty((n_padded + 1, shorts.WORDS), np.float32),
            np.float32(0),
        )
        shorts.store(short_pulls, n_padded, shorts.low_bits(v.splat(0.0)))  # pads the lists
    pulls = room_for(len(hidden) + 1)
    for block in range(first, last):
        tile, word = block // n_words, block % n_words
        sums_visible = tile == word % len(up)  # spreads that work over the threads
        if word == 0 or block == first:
            _weigh_rows(hidden, row_weights, hidden_offset, tile, pulls)
            if copies is not None:
                pull_unit = _round_rows(pulls, short_pulls) * np.float32(1 - off)
                short_tile = short_up[tile]
        if word == 0:
            v.write(hidden_sum, (tile * LANES,), v.load(pulls, (len(hidden), 0)))
        if dense is not None:
            _correlate_dense(dense, word, pulls, columns, gradients)
            if sums_visible:
                total = v.splat(0.0)
                for row in range(len(dense)):
                    total += v.load(columns, (row, 0)) * row_weights[row]
                v.write(visible_sum, (word * LANES,), total)
        if words is not None and sums_visible:
            total = v.splat(0.0)
            for row in range(len(words)):
                total += v.by_bit(words[row, word], row_weights[row], off * row_weights[row])
            v.write(visible_sum, (word * LANES,), total)
        if words is not None:  # noqa: SIM102, as Numba drops only a test that stands alone
            if starts[word * LANES] == starts[(word + 1) * LANES] and not moves_without_gradient:
                continue
        hidden_shift = v.splat(0.0)
        for lane in range(min(LANES, len(visible_sum) - word * LANES)):
            unit = uint64(word * LANES + lane)
            at = (tile, unit, 0)
            if len(down):
                v.prefetch_to_write(down, (word, tile * LANES + lane, 0))
            if copies is not None and up.size > MOST_CACHED:
                _fetch_ahead(up, copies, tile, word, lane)
            gradient = v.splat(0.0)
            if centred or off:
                offset = visible_offset[unit] if centred else np.float32(0)
                gradient -= v.load(pulls, (len(hidden), 0)) * (offset - off)
            if dense is not None:
                gradient += v.load(gradients, (lane, 0))
            if words is not None:
                entries = range(uint64(starts[unit]), uint64(starts[unit + uint64(1)]))
                if not (len(entries) or moves_without_gradient):
                    continue
                if not moves_without_gradient:  # the CPU cannot foresee which rows are skipped
                    v.prefetch_to_write(up, (tile + 1, unit, 0))
                if copies is None:
                    for entry in entries:
                        gradient += v.load(pulls, (rows_on[entry], 0))
                if copies is not None:
                    on = short_lists.sum_of(short_pulls, loads, entries.start, entries.stop)
                    gradient += v.raw_bits(on) * pull_unit
            if listed is not None:
                ends, rows, values = listed
                cells = range(uint64(ends[unit]), uint64(ends[unit + uint64(1)]))
                if sums_visible:
                    weighted = 0.0
                    for cell in cells:
                        weighted += row_weights[rows[cell]] * values[cell]
                    visible_sum[unit] = weighted
                for cell in cells:
                    gradient += v.load(pulls, (rows[cell], 0)) * values[cell]
            weights = v.load(up, at)
            if len(l1_by_unit):
                l1 = v.read(l1_by_unit, (tile * LANES,), 0.0)
                gradient -= v.maximum(v.minimum(weights * 1e30, l1), 0.0 - l1)
            step = rule_step(gradient, weights, at, velocity, mean_square, rule)
            weights += step
            v.store(up, at, weights)
            if copies is not None:
                shorts.store(short_tile, unit, rounded.nearest(weights, scale))
                peaks[tile, unit] = v.largest(v.absolute(weights))
            if centred:
                hidden_shift += step * visible_offset[unit]
                centre = v.read(hidden_offset, (tile * LANES,), 0.0)
                visible_shifts[tile, unit] = v.total(step * centre)
        if centred:
            v.write(hidden_shifts, (word, tile * LANES), hidden_shift)
        if len(down):
            v.transpose(up, (tile, word * LANES, 0), down, (word, tile * LANES, 0))
        if copies is not None:
            shorts.transpose(short_up, (tile, word * LANES, 0), short_down, (word, tile * LANES, 0))


@inlined
def added_up(parts: np.ndarray, unit: int) -> Any:
    lanes = v.splat(0.0)
    for part in range(len(parts)):
        lanes += v.read(parts, (part, unit), 0.0)
    return lanes


@inner
def update_vector(
    parameter: np.ndarray,
    gradient: np.ndarray,
    velocity: np.ndarray,
    squares: np.ndarray,
    rule: Any,
) -> None:
    """See `Backend.update`. A moment that is not in use is empty. `gradient` becomes the step."""
    kept = room_for(2)
    own_velocity, own_squares = (
        kept[0, : min(len(velocity), LANES)],
        kept[1, : min(len(squares), LANES)],
    )
    for first in range(0, len(parameter), LANES):
        at = (first,)
        v.store(kept, (0, 0), v.read(velocity, at, 0.0))
        v.store(kept, (1, 0), v.read(squares, at, 0.0))
        values = v.read(parameter, at, 0.0)
        step = rule_step(v.read(gradient, at, 0.0), values, (0,), own_velocity, own_squares, rule)
        v.write(gradient, at, step)
        v.write(parameter, at, values + step)
        v.write(velocity, at, v.load(kept, (0, 0)))
        v.write(squares, at, v.load(kept, (1, 0)))


update = compiled(update_vector.py_func)
