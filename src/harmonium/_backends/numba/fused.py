"""A whole update of persistent contrastive divergence in one call, on rounded weights.

It does the composed step's arithmetic, without the Python between kernels that slows small batches.
Whatever touches a whole array is in an `inner` function, or Numba would start threads for it.
"""

from typing import Any

import numpy as np
from numba import prange

from harmonium._backends.numba import ascend, binary, rounded, shorts
from harmonium._backends.numba.launch import Kernel, inner, share


@inner
def _respond(
    part: int,
    n_parts: int,
    words: np.ndarray,
    copy: Any,
    bias: np.ndarray,
    key: int,
    means: np.ndarray,
    drawn: np.ndarray,
) -> None:
    first, last = share(drawn.size, part, n_parts)
    binary.respond_in_part(first, last, words, None, copy, bias, key, means[:0], means, drawn)


@inner
def _stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = np.empty((len(first) + len(second), first.shape[1]), np.uint64)
    _copy(first, both)
    _copy(second, both[len(first) :])
    return both


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(source)):
        for word in range(source.shape[1]):
            target[row, word] = source[row, word]


@inner
def _track(
    activity: np.ndarray, means: np.ndarray, weights: np.ndarray, mass: float, pull: float
) -> None:
    latest = np.zeros_like(activity)
    for row in range(len(weights)):
        part = np.float32(weights[row] / mass)
        for unit in range(len(latest)):
            latest[unit] += part * means[row, unit]
    for unit in range(len(latest)):
        activity[unit] += np.float32(pull) * (latest[unit] - activity[unit])


@inner
def _row_weights(weights: np.ndarray, mass: float, n_chains: int) -> np.ndarray:
    both = np.full(len(weights) + n_chains, -mass / n_chains, np.float32)
    for row in range(len(weights)):
        both[row] = weights[row]
    return both


@inner
def _move_bias(layer: Any, gradient: np.ndarray, shifts: np.ndarray, rule: Any) -> None:
    bias, offset, velocity, squares = layer
    ascend.update(bias, gradient, velocity, squares, (*rule[:4], 0.0, 0.0))
    if len(offset):
        ascend.add_up(shifts, gradient)
        for unit in range(len(bias)):
            bias[unit] -= gradient[unit]


@Kernel
def step(
    n_parts: int,
    matrices: Any,
    copies: Any,
    layers: Any,
    chains: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    mass: float,
    pull: float,
    rule: Any,
    keys: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Gives the model's samples, and the scale that the new weights need.

    `matrices` and `copies` are those of `ascend`. Each of the two `layers` is its bias, offset,
    velocity and mean square. There is a key for each half-step, of which the first goes down.
    """
    visible, hidden = layers
    n_visible, n_hidden, n_rows = len(visible[0]), len(hidden[0]), len(data) + len(chains)
    unit, unwanted = 1 / (copies[3] * shorts.WIDENING), np.empty((0, 0), np.float32)
    up, down = (copies[0], unit), (copies[1], unit)
    visible_bias, hidden_bias = visible[0], hidden[0]
    # Numba's analysis of parallel loops confuses the sizes of arrays that share a name.
    visible_bits = np.empty((len(copies[1]), len(chains)), np.uint64)
    hidden_bits = np.empty((len(copies[0]), len(chains)), np.uint64)
    samples = np.empty((len(chains), len(visible_bits)), np.uint64)
    for turn in range(0, len(keys), 2):
        for part in prange(n_parts):
            _respond(part, n_parts, chains, down, visible_bias, keys[turn], unwanted, visible_bits)
        _copy(binary.by_row(visible_bits), samples)
        if turn + 2 < len(keys):
            for part in prange(n_parts):
                _respond(
                    part, n_parts, samples, up, hidden_bias, keys[turn + 1], unwanted, hidden_bits
                )
            _copy(binary.by_row(hidden_bits), chains)

    both, means = _stacked(data, samples), np.empty((n_rows, n_hidden), np.float32)
    all_bits = np.empty((len(hidden_bits), n_rows), np.uint64)
    for part in prange(n_parts):
        _respond(part, n_parts, both, up, hidden_bias, keys[len(keys) - 1], means, all_bits)
    _copy(binary.by_row(all_bits)[len(data) :], chains)
    if len(hidden[1]):
        _track(hidden[1], means, weights, mass, pull)

    row_weights = _row_weights(weights, mass, len(chains))
    n_tiles, n_words = len(copies[0]), len(copies[1])
    visible_sum, hidden_sum = np.empty(n_visible, np.float32), np.empty(n_hidden, np.float32)
    visible_shifts = np.empty((n_tiles, n_visible), np.float32)
    hidden_shifts = np.empty((n_words, n_hidden), np.float32)
    visible_offset, hidden_offset = visible[1], hidden[1]
    for part in prange(n_parts):
        first, last = share(n_words * n_tiles, part, n_parts)
        ascend.ascend_blocks(
            first,
            last,
            matrices,
            copies,
            rule,
            both,
            None,
            None,
            means,
            row_weights,
            (visible_offset, hidden_offset),
            (visible_sum, hidden_sum),
            (visible_shifts, hidden_shifts),
        )
    _move_bias(visible, visible_sum, visible_shifts, rule)
    _move_bias(hidden, hidden_sum, hidden_shifts, rule)
    return samples, rounded.scale_for(copies[2])
