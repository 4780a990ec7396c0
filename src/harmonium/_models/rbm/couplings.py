"""The pair couplings that an RBM amounts to around some rows.

To second order in the weights they are `W Var(h | v) W'` (Tubiana, Cocco and Monasson 2019).
"""

from itertools import pairwise

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.protocol import Array, States
from harmonium._common.keys import generator
from harmonium._machine import Machine
from harmonium._models.inference import Inference
from harmonium._models.rbm.fitted import FIXED_KEY, FittedRBM
from harmonium._training.dataset import Dataset
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_MOST_FLIPPED, _MOST_ROWS = 32, 1000  # units for each hidden unit, and rows to flip them in


def factors(rbm: FittedRBM, device: Device, data: Dataset) -> np.ndarray:
    """Hidden x visible units. A second-order coupling is the dot product of two columns."""

    def variances(machine: Machine, visible: States) -> Array:
        field = machine.hidden_field(visible)
        return machine.hidden.variance(field, machine.hidden.mean(field))

    if not rbm.layouts[1].width:
        return rbm.parameters.weights.T
    spreads = np.average(Inference(rbm, device).map(data.rows, variances), 0, data.weights) ** 0.5
    return summing_to_zero(rbm.parameters.weights.T, rbm.layouts[0]) * spreads[:, None]


def summing_to_zero(weights: np.ndarray, layout: Layout) -> np.ndarray:
    """Each row, over each column's categories. One is always on, so this only shifts a bias."""
    weights = weights.astype(np.float64)
    means = np.add.reduceat(weights, layout.edges[:-1], axis=1) / layout.sizes
    weights -= (means * (layout.families == "categorical")).repeat(layout.sizes, axis=1)
    return weights


def couplings(rbm: FittedRBM, device: Device, data: Dataset) -> np.ndarray:
    """Units x units. Between bits or spins, the terms of the largest weights are exact.

    Rows saturate a hidden unit with large weights, so its variance understates what flips do.
    """
    layout, own = rbm.layouts[0], factors(rbm, device, data)
    result, spins = (own.T @ own).astype(np.float64, copy=False), layout.units_of("spin")
    flippable = np.union1d(layout.units_of("bernoulli"), spins)
    if len(flippable) > 1:
        states, shares = _some_rows(data)
        lows = np.where(np.isin(flippable, spins), -1, 0)
        is_on = states[:, flippable] > (lows + 1) / 2
        states[:, flippable], flips = np.where(is_on, 1, lows), np.where(is_on, lows - 1, 1 - lows)
        with device.without_kernels().backend(np.float64) as backend:
            machine = rbm.on(backend)
            fields = np.asarray(machine.hidden_field(backend.states(states)))
            for unit, weights in enumerate(rbm.parameters.weights[flippable].T):
                top = np.argsort(-np.abs(weights), kind="stable")[:_MOST_FLIPPED]
                at, layer = flippable[top], machine.hidden.column(unit)
                exact = _second_differences(layer, fields[:, unit], weights[top], flips[:, top])
                result[np.ix_(at, at)] += exact @ shares - np.outer(own[unit, at], own[unit, at])
    for start, stop in pairwise(layout.edges):
        result[start:stop, start:stop] = 0
    return result


def _some_rows(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Dense rows, with their missing cells at the means, and their shares."""
    weights = np.ones(len(data.rows)) if data.weights is None else data.weights
    chosen, shares = np.flatnonzero(weights), weights[weights > 0] / weights.sum()
    if len(chosen) > _MOST_ROWS:
        chosen = np.sort(generator(FIXED_KEY).choice(chosen, _MOST_ROWS, p=shares))
        shares = np.full(_MOST_ROWS, 1 / _MOST_ROWS)
    states = data.rows.read_dense(chosen, np.float64)
    return np.where(np.isnan(states), data.means, states), shares


def _second_differences(
    unit: Layer, field: np.ndarray, weights: np.ndarray, flips: np.ndarray
) -> np.ndarray:
    """Of one hidden unit's log-normaliser, for each two flips and each row."""

    def log_mass(x: np.ndarray) -> np.ndarray:
        return np.asarray(unit.log_normalizer(unit.backend.array(x.reshape(-1, 1)))).reshape(
            x.shape
        )

    flips, (i, j) = flips.T, np.triu_indices(len(weights), 1)
    changes = flips * weights.astype(np.float64)[:, None]
    one, both = log_mass(field + changes), log_mass(field + changes[i] + changes[j])
    result = np.zeros((len(weights), len(weights), len(field)))
    result[i, j] = result[j, i] = (both - one[i] - one[j] + log_mass(field)) / (flips[i] * flips[j])
    return result
