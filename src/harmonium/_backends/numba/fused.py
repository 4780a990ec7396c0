"""Many whole updates in one call.

They do the composed step's arithmetic, without the Python between kernels that slows small batches.
"""

from typing import Any

import numpy as np

from harmonium._backends.numba import ascend, native, rounded
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.chains import WHOLE, half_step, room_for_sums, walk
from harmonium._backends.numba.compiling import inner
from harmonium._backends.numba.threads import Led, spread
from harmonium._common.keys import LANES

_ascend = ascend.ascend.in_parts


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
    offs: Any,
    chains: np.ndarray,
    updates: Any,
) -> tuple[int, float, np.ndarray, np.ndarray]:
    """Updates of persistent contrastive divergence, until the weights need another scale.

    Gives how many were made, that scale, the chains and the last samples. `matrices` and `copies`
    are those of `ascend`. Each of the two `layers` is its bias, offset, velocity and mean square,
    and `offs` has the value of their units when off. See `Updates` for the rest.
    """
    (visible, hidden), (data, weights, edges, rules, keys) = layers, updates
    unit, n_chains, scale = 1 / copies[3], len(chains), copies[3]
    sides = (
        (copies[1], unit, visible[0], offs[1], offs[0]),
        (copies[0], unit, hidden[0], offs[0], offs[1]),
    )
    kept = room_for_sums(sides, n_chains, keys.shape[1] - 1)
    sums = native.empty(visible[0].shape, np.float32), native.empty(hidden[0].shape, np.float32)
    shifts = (
        native.empty((len(copies[0]), len(visible[0])), np.float32),
        native.empty((len(copies[1]), len(hidden[0])), np.float32),
    )
    samples = data[:0]
    for update in range(len(rules)):
        first, n_data = edges[update], edges[update + 1] - edges[update]
        both = native.empty((n_data + n_chains, data.shape[1]), np.uint64)
        means = native.empty((len(both), len(hidden[0])), np.float32)
        row_weights = native.empty((len(both),), np.float32)
        samples = walk(team, chains, sides, kept, keys[update, :-1])
        for row in range(len(both)):
            source, at = (data, first + row) if row < n_data else (samples, row - n_data)
            row_weights[row] = weights[first] * (1.0 if row < n_data else -n_data / n_chains)
            for word in range(both.shape[1]):
                both[row, word] = source[at, word]
        given = both, both[:0], kept[1][:0], sides[1], keys[update, -1], True, means
        chains = half_step(team, WHOLE, n_chains, *given)
        _track(hidden[1], means[:n_data], 1 / n_data, pull)

        own = rules[update]
        rule = own[0], own[1], own[2], own[3], own[4], own[5]
        phases, offsets = (both, offs[0], None, None, means, row_weights), (visible[1], hidden[1])
        spread(team, _ascend, (matrices, copies, rule, sums[0][:0], *phases, offsets, sums, shifts))
        for side in range(2):
            _move_bias(layers[side], sums[side], shifts[side], rule)
        scale = rounded.scale_for(copies[2])
        if scale != copies[3]:
            return update + 1, scale, chains, samples
    return len(rules), scale, chains, samples
