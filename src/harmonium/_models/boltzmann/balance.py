"""Giving each cluster its true weight, in the model and on the way to it.

Persistent chains seldom cross between clusters, so training cannot tell how much weight each has.
Plain annealing cannot either, as it loses the clusters that are light at some temperature. So a
population is annealed while the biases are steered to keep its means at the data's, in the
directions that part clusters (compare Grosse, Maddison and Salakhutdinov 2013). Each correction
maximises the likelihood that reweighting gives (Geyer and Thompson 1992).

The last biases become the model's. The others become the `bends` of its ladder.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium._backends.device import Device
from harmonium._common.keys import Key, fold
from harmonium._common.linalg import Subspace, blas_threads
from harmonium._likelihood.ais import anneal
from harmonium._models.boltzmann.fitted import BENDS, FittedBoltzmann
from harmonium._models.boltzmann.sampling import CoupledLadder
from harmonium._sampling.population import resample

_N_DIRECTIONS, _N_STAGES = 12, 40
_RIDGE = 0.01  # bounds a correction that no reweighting could make
_CLEAR_GAIN = 3  # times the gain that the noise of so few chains would give


def balanced(
    model: FittedBoltzmann, rows: np.ndarray, size: tuple[int, int], device: Device, key: Key
) -> FittedBoltzmann:
    """`rows` are dense states of equal weight, and `size` is the rungs and chains to use."""
    (n_rungs, n_chains), means = size, model.trained.means.astype(np.float32)
    bends = np.zeros((_N_STAGES + 1, len(means)), np.float32)
    betas = np.linspace(0, 1, _N_STAGES + 1)
    with blas_threads(1), device.backend() as backend:
        basis, variances = Subspace.of(rows - means, _N_DIRECTIONS, key)
        basis = basis[:, variances > 1e-4] / np.sqrt(variances[variances > 1e-4])
        ladder = CoupledLadder(model.on(backend), model.base_field(device), bends)
        chains, shift = ladder.draw_base(n_chains, fold(key, "base")), np.zeros(basis.shape[1])
        for stage in range(1, _N_STAGES + 1):
            rungs = np.linspace(betas[stage - 1], betas[stage], 1 + max(1, n_rungs // _N_STAGES))
            log_weights, chains = anneal(ladder, chains, rungs, fold(key, stage))
            scores = (chains.visible - means) @ basis
            correction = _centring(scores, log_weights)
            shift += correction
            bends[stage:] = basis @ shift
            weights = softmax(log_weights + scores @ correction)
            chains = chains.take(resample(weights, n_chains, fold(fold(key, stage), "resample")))

    bias, gain = model.parameters.visible_bias, logsumexp(-scores @ shift, b=weights)
    if 2 * n_chains * gain > _CLEAR_GAIN * len(shift):
        bias = bias + bends[-1]
    learner = model.trained.learner | {BENDS: bends - betas[:, None].astype("f4") * bends[-1]}
    parameters = model.parameters._replace(visible_bias=bias)
    return replace(model, parameters=parameters, training=replace(model.trained, learner=learner))


def _centring(scores: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """The tilt under which the scores' weighted mean is zero, by damped Newton steps."""
    tilt, ridge = np.zeros(scores.shape[1]), _RIDGE * np.eye(scores.shape[1])
    for _ in range(20):
        weights = softmax(log_weights + scores @ tilt)
        mean = weights @ scores
        covariance = (scores - mean).T * weights @ (scores - mean)
        step = np.linalg.solve(covariance + ridge, mean + ridge @ tilt)
        tilt -= step / max(1, np.abs(scores @ step).max() / 2)
    return tilt
