"""Many half-steps, or many whole updates, in one call.

They do the composed steps' arithmetic, without the Python between kernels that slows small batches.
"""

from typing import Any

import numpy as np

from harmonium._backends.numba import ascend, binary, native, rounded, shorts
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inner
from harmonium._backends.numba.threads import Led, spread
from harmonium._common.keys import LANES

_respond, _ascend = binary.respond.in_parts, ascend.ascend.in_parts


@inner
def _half_step(
    team: np.ndarray,
    words: np.ndarray,
    tiles: Any,
    copy: Any,
    bias: np.ndarray,
    key: int,
    means: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` gets the draws of as many of the last rows as it has."""
    drawn = native.empty((out.shape[1], len(out)), np.uint64)
    stream = key, native.empty((0,), np.uint64)
    spread(team, _respond, (words, tiles, copy, bias, stream, means[:0], means, drawn))
    for word in range(len(drawn)):
        for row in range(len(out)):
            out[row, word] = drawn[word, row]


@Led
def alternate(
    team: np.ndarray, words: np.ndarray, tiles: Any, biases: Any, keys: np.ndarray
) -> Any:
    """A half-step for each key, through each of two float32 matrices in turn."""
    unwanted = native.empty((0, 0), np.float32)
    for step in range(len(keys)):
        out = native.empty((len(words), len(tiles[step % 2])), np.uint64)
        _half_step(team, words, tiles[step % 2], None, biases[step % 2], keys[step], unwanted, out)
        words = out
    return words


@inner
def _track(activity: np.ndarray, means: np.ndarray, share: float, pull: float) -> None:
    for unit in range(0, len(activity), LANES):
        latest = v.splat(0.0)
        for row in range(len(means)):
            latest = v.add_apart(latest, v.read(means, (row, unit), 0.0) * share)
        before = v.read(activity, (unit,), 0.0)
        v.write(activity, (unit,), v.add_apart(before, (latest - before) * pull))


@inner
def _move_bias(layer: Any, gradient: np.ndarray, shifts: np.ndarray, rule: Any) -> None:
    bias, offset, velocity, squares = layer
    ascend.update_vector(bias, gradient, velocity, squares, (*rule[:4], 0.0, 0.0))
    for unit in range(0, len(offset), LANES):
        v.write(bias, (unit,), v.read(bias, (unit,), 0.0) - ascend.added_up(shifts, unit))


@Led
def steps(
    team: np.ndarray,
    matrices: Any,
    copies: Any,
    layers: Any,
    pull: float,
    chains: np.ndarray,
    samples: np.ndarray,
    updates: Any,
) -> tuple[int, float]:
    """Updates of persistent contrastive divergence, until the weights need another scale.

    Gives how many were made, and that scale. `matrices` and `copies` are those of `ascend`. Each of
    the two `layers` is its bias, offset, velocity and mean square. See `Updates` for the rest.
    """
    (visible, hidden), (data, weights, edges, rules, keys) = layers, updates
    unit, n_chains, scale = 1 / (copies[3] * shorts.WIDENING), len(chains), copies[3]
    sides = ((copies[1], unit), visible[0]), ((copies[0], unit), hidden[0])
    sums = native.empty(visible[0].shape, np.float32), native.empty(hidden[0].shape, np.float32)
    shifts = (
        native.empty((len(copies[0]), len(visible[0])), np.float32),
        native.empty((len(copies[1]), len(hidden[0])), np.float32),
    )
    for update in range(len(rules)):
        first, n_data = edges[update], edges[update + 1] - edges[update]
        both = native.empty((n_data + n_chains, data.shape[1]), np.uint64)
        means = native.empty((len(both), len(hidden[0])), np.float32)
        row_weights = native.empty((len(both),), np.float32)
        for turn in range(keys.shape[1]):
            given, out = (samples, chains) if turn % 2 else (chains, samples)
            is_last = turn + 1 == keys.shape[1]
            if is_last:  # which takes the batch along
                for row in range(len(both)):
                    source, at = (data, first + row) if row < n_data else (samples, row - n_data)
                    row_weights[row] = weights[first] * (
                        1.0 if row < n_data else -n_data / n_chains
                    )
                    for word in range(both.shape[1]):
                        both[row, word] = source[at, word]
                given = both
            copy, bias = sides[turn % 2]
            _half_step(
                team, given, None, copy, bias, keys[update, turn], means[: len(both) * is_last], out
            )
        _track(hidden[1], means[:n_data], 1 / n_data, pull)

        own = rules[update]
        rule = own[0], own[1], own[2], own[3], own[4], own[5]
        phases, offsets = (both, None, None, means, row_weights), (visible[1], hidden[1])
        spread(team, _ascend, (matrices, copies, rule, sums[0][:0], *phases, offsets, sums, shifts))
        for side in range(2):
            _move_bias(layers[side], sums[side], shifts[side], rule)
        scale = rounded.scale_for(copies[2])
        if scale != copies[3]:
            return update + 1, scale
    return len(rules), scale
