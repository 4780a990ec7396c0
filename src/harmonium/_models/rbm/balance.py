"""Giving each cluster its true weight, in the model and on the way to it.

Persistent chains seldom cross between clusters, so training cannot tell how much weight each has.
Plain annealing cannot either, as it loses the clusters that are light at some temperature. So a
population is annealed while the biases are steered to keep its means at the data's, in the
directions that part clusters (compare Grosse, Maddison and Salakhutdinov 2013). Each correction
maximises the likelihood that reweighting gives (Geyer and Thompson 1992).

The last biases become the model's. The others become the `bends` of its ladder.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium._backends.device import Device
from harmonium._common.keys import Key, fold
from harmonium._common.linalg import Subspace, blas_threads
from harmonium._likelihood.ais import anneal
from harmonium._machine import Machine
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._sampling.bent import BENDS, shifted_ladder
from harmonium._sampling.population import resample
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import MonitoredRows

F = TypeVar("F", bound=FittedRBM)

_MOST_ROWS, _N_DIRECTIONS, _N_STAGES = 5000, 12, 40
_LEAST_RIDGE = 0.01
_MOST_CORRECTION = 1.0  # of one bias at one stage
_CLEAR_GAIN = 3  # times the gain that the noise of so few chains would give


def balanced(model: F, data: Dataset, n_rungs: int, n_chains: int, device: Device, key: Key) -> F:
    shifts, base = np.zeros((_N_STAGES + 1, data.rows.width), np.float32), model.base_field(device)
    with blas_threads(1), model.ladder(device) as whole:
        machine, landmarks = whole.machine, whole.landmarks and whole.landmarks.visible
        means, basis = _means_and_directions(data, machine, fold(key, "rows"))
        chains, tilt = whole.draw_base(n_chains, fold(key, "base")), np.zeros(basis.shape[1])
        n_steps = max(1, n_rungs // _N_STAGES)
        rungs = whole.rungs(_N_STAGES * n_steps + 1)
        for stage in range(1, _N_STAGES + 1):
            ladder = shifted_ladder(machine, base, landmarks, shifts[stage - 1])
            own = rungs[(stage - 1) * n_steps : stage * n_steps + 1]
            log_weights, chains = anneal(ladder, chains, own, fold(key, stage))
            scores = (np.asarray(machine.visible.dense(chains.visible)) - means) @ basis
            correction = _centring(scores, log_weights, basis, _LEAST_RIDGE)
            tilt += correction
            shifts[stage] = basis @ tilt
            weights = softmax(log_weights + scores @ correction)
            chains = chains.take(resample(weights, n_chains, fold(fold(key, stage), "resample")))

    bias, gain = model.parameters.visible_bias, logsumexp(-scores @ tilt, b=weights)
    if 2 * n_chains * gain > _CLEAR_GAIN * len(tilt):
        bias = bias + shifts[-1]
    bends = shifts - rungs[::n_steps, None].astype(np.float32) * shifts[-1]
    state = replace(model.trained, learner=model.trained.learner | {BENDS: bends})
    return replace(model, parameters=model.parameters._replace(visible_bias=bias), training=state)


def _means_and_directions(data: Dataset, machine: Machine, key: Key) -> tuple[np.ndarray, ...]:
    """The rows' principal directions are scaled so that each has a variance of 1."""
    sample = MonitoredRows(data.unweighted(len(data), key), _MOST_ROWS, key)
    at_means = sample.values
    sample.fill(machine)
    # Cells may be missing more often where they would have had one value than another.
    means = (data.means + (sample.values - at_means).mean(axis=0)).astype(np.float32)
    basis, variances = Subspace.of(sample.states - means, _N_DIRECTIONS, key)
    return means, basis[:, variances > 1e-4] / np.sqrt(variances[variances > 1e-4])


def _centring(
    scores: np.ndarray, log_weights: np.ndarray, basis: np.ndarray, penalty: float
) -> np.ndarray:
    """The tilt under which the scores' weighted mean is zero, by damped Newton steps.

    A rare value that no chain happens to have would get a huge bias, and later stages would swing
    ever wider. So the ridge grows until no bias moves far.
    """
    tilt, ridge = np.zeros(scores.shape[1]), penalty * np.eye(scores.shape[1])
    for _ in range(20):
        weights = softmax(log_weights + scores @ tilt)
        mean = weights @ scores
        covariance = (scores - mean).T * weights @ (scores - mean)
        step = np.linalg.solve(covariance + ridge, mean + ridge @ tilt)
        tilt -= step / max(1, np.abs(scores @ step).max() / 2)
    if np.abs(basis @ tilt).max() > _MOST_CORRECTION:
        return _centring(scores, log_weights, basis, 2 * penalty)
    return tilt
