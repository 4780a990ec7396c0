"""The weight gradient and the optimiser step, fused, one 64 x 64 block of weights at a time.

A visible unit's gradient is the sum of the weighted hidden rows in which that unit is on. Each
block is updated and transposed while it is in the first-level cache, by one thread.
"""

from typing import Any

import numpy as np
from numba import prange, uint64

from harmonium._engine.backends.numba import vector as v
from harmonium._engine.backends.numba.launch import Kernel, inlined, inner, share
from harmonium._engine.backends.numba.layout import aligned
from harmonium._engine.backends.numpy import FLOOR
from harmonium._engine.keys import LANES


@inner
def _weigh_rows(
    hidden: np.ndarray, row_weights: np.ndarray, offset: np.ndarray, pulls: np.ndarray, tile: int
) -> None:
    """One tile of the weighted, centred hidden rows, with their sum as an extra row."""
    centre = v.read(offset, (tile * LANES,), 0.0)
    total = v.splat(0.0)
    for row in range(len(hidden)):
        pull = (v.read(hidden, (row, tile * LANES), 0.0) - centre) * row_weights[row]
        v.store(pulls, (tile, row, 0), pull)
        total += pull
    v.store(pulls, (tile, len(hidden), 0), total)


@inlined
def _list_rows(words: np.ndarray, word: int, rows_on: np.ndarray, n_on: np.ndarray) -> None:
    """For each unit of one word, the rows in which it is on."""
    for lane in range(LANES):
        n_on[lane] = 0
    for row in range(len(words)):
        bits = words[row, word]
        while bits:
            lane = uint64(v.lowest_bit(bits))
            rows_on[lane, n_on[lane]] = row
            n_on[lane] += 1
            bits &= bits - uint64(1)


@inlined
def _step(
    gradient: Any, weights: Any, at: Any, velocity: np.ndarray, mean_square: np.ndarray, rule: Any
) -> Any:
    """`Rule`, for 64 weights. An empty moment is one that is not in use."""
    rate, momentum, memory, epsilon, l2, l1 = rule
    if l2:
        gradient -= weights * l2
    if l1:
        gradient -= v.maximum(v.minimum(weights * 1e30, l1), -l1)  # l1 * sign(weights)
    step = gradient
    if len(velocity):
        step = v.load(velocity, at) * momentum + (gradient + FLOOR)
        v.store(velocity, at, step)
    if len(mean_square):
        squares = v.load(mean_square, at) * memory + (gradient * gradient * (1 - memory) + FLOOR)
        v.store(mean_square, at, squares)
        step /= v.sqrt(squares) + epsilon
    return step * rate


@inner
def _ascend_blocks(
    first: int,
    last: int,
    matrices: Any,
    rule: Any,
    words: np.ndarray,
    row_weights: np.ndarray,
    pulls: np.ndarray,
    offsets: Any,
    visible_sum: np.ndarray,
    shifts: Any,
) -> None:
    up, down, velocity, mean_square = matrices
    visible_offset, hidden_offset = offsets
    visible_shifts, hidden_shifts = shifts
    centred = len(visible_offset) > 0
    moves_without_gradient = centred or len(velocity) or len(mean_square) or rule[4] or rule[5]
    rows_on = np.empty((LANES, len(words)), np.uint32)
    n_on = np.empty(LANES, np.uint32)
    for block in range(first, last):
        word, tile = block // len(up), block % len(up)
        if tile == 0 or block == first:
            _list_rows(words, word, rows_on, n_on)
        hidden_shift = v.splat(0.0)
        for lane in range(min(LANES, len(visible_sum) - word * LANES)):
            unit = uint64(word * LANES + lane)
            if tile == 0:
                weight_on = 0.0
                for entry in range(n_on[lane]):
                    weight_on += row_weights[rows_on[lane, entry]]
                visible_sum[unit] = weight_on
            if not (n_on[lane] or moves_without_gradient):
                continue
            gradient = v.splat(0.0)
            if centred:
                gradient -= v.load(pulls, (tile, len(words), 0)) * visible_offset[unit]
            for entry in range(n_on[lane]):
                gradient += v.load(pulls, (tile, rows_on[lane, entry], 0))
            at = (tile, unit, 0)
            weights = v.load(up, at)
            step = _step(gradient, weights, at, velocity, mean_square, rule)
            v.store(up, at, weights + step)
            if centred:
                hidden_shift += step * visible_offset[unit]
                centre = v.read(hidden_offset, (tile * LANES,), 0.0)
                visible_shifts[tile, unit] = v.total(step * centre)
        if centred:
            v.write(hidden_shifts, (word, tile * LANES), hidden_shift)
        v.transpose(up, (tile, word * LANES, 0), down, (word, tile * LANES, 0))


@inner
def _add_up(parts: np.ndarray, total: np.ndarray) -> None:
    for unit in range(0, len(total), LANES):
        lanes = v.splat(0.0)
        for part in range(len(parts)):
            lanes += v.read(parts, (part, unit), 0.0)
        v.write(total, (unit,), lanes)


@Kernel
def ascend(
    n_parts: int,
    matrices: Any,
    rule: Any,
    words: np.ndarray,
    hidden: np.ndarray,
    row_weights: np.ndarray,
    offsets: Any,
    visible_out: np.ndarray,
    hidden_out: np.ndarray,
) -> None:
    """See `Backend.ascend`. Each output holds the layer's sum, then its shift.

    `matrices` is (up, down, velocity, mean square). Empty offsets mean no centring.
    """
    n_tiles, n_words = len(matrices[0]), len(matrices[1])
    pulls = aligned(n_tiles, len(hidden) + 1)
    for part in prange(n_parts):
        first, last = share(n_tiles, part, n_parts)
        for tile in range(first, last):
            _weigh_rows(hidden, row_weights, offsets[1], pulls, tile)
            v.write(hidden_out, (0, tile * LANES), v.load(pulls, (tile, len(hidden), 0)))

    # Each block has a slot for its share of the shifts, which are then added in a fixed order.
    visible_shifts = np.empty((n_tiles, visible_out.shape[1]), np.float32)
    hidden_shifts = np.empty((n_words, hidden_out.shape[1]), np.float32)
    for part in prange(n_parts):
        first, last = share(n_words * n_tiles, part, n_parts)
        shifts = (visible_shifts, hidden_shifts)
        _ascend_blocks(
            first, last, matrices, rule, words, row_weights, pulls, offsets, visible_out[0], shifts
        )
    if len(offsets[0]):
        _add_up(visible_shifts, visible_out[1])
        _add_up(hidden_shifts, hidden_out[1])
