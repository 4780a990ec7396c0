"""Annealed importance sampling (Neal 2001) and its reverse (Burda, Grosse and Salakhutdinov 2015).

When the chains cannot keep up, AIS tends to overstate the likelihood and reverse AIS to understate
it, so the gap between them measures the error.
"""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from harmonium._engine.keys import Key, fold, row_keys
from harmonium._engine.likelihood.partition import LogPartition
from harmonium._engine.sampling.jumps import Annealing
from harmonium._engine.sampling.path import Path, Walkers, annealing_betas

_ROWS_AT_ONCE = 128


def ais_log_partition(path: Path, n_temperatures: int, n_chains: int, key: Key) -> LogPartition:
    walkers = path.draw_base(n_chains, fold(key, "base"))
    log_weights, _ = anneal(path, walkers, annealing_betas(n_temperatures), key)
    log_mean = logsumexp(log_weights) - np.log(n_chains)
    relative = np.exp(log_weights - log_mean)
    return LogPartition(
        value=float(path.log_base_partition() + log_mean),
        std_error=float(relative.std(ddof=1) / np.sqrt(n_chains)),
        method="ais",
        effective_sample_size=float(n_chains / np.mean(relative**2)),
    )


def reverse_ais_log_likelihood(
    path: Path, states: np.ndarray, n_temperatures: int, n_chains: int, key: Key
) -> np.ndarray:
    """A cautious `log p(v)` for each row, from chains that start at that row and melt."""
    distinct, inverse = np.unique(states, axis=0, return_inverse=True)
    betas = annealing_betas(n_temperatures)[::-1]
    scores = []
    for rows in np.array_split(distinct, -(-len(distinct) // _ROWS_AT_ONCE)):
        keys = np.concatenate([fold(row_keys(key, rows), chain) for chain in range(n_chains)])
        start = path.walkers_at(path.machine.backend.states(np.tile(rows, (n_chains, 1))))
        log_weights, _ = anneal(path, path.sweep(start, 1.0, fold(keys, "start")), betas, keys)
        log_weights -= path.machine.free_energy(start.visible) + path.log_base_partition()
        scores.append(logsumexp(log_weights.reshape(n_chains, -1), axis=0) - np.log(n_chains))
    return np.concatenate(scores)[inverse.ravel()]


def anneal(path: Path, walkers: Walkers, betas: np.ndarray, key: Key) -> tuple[np.ndarray, Walkers]:
    """Each walker's float64 log importance weight, and where it is after the last of `betas`."""
    annealing, log_weights = Annealing(path), 0.0
    for step, (old, new) in enumerate(pairwise(betas)):
        gain, walkers = annealing.advance(walkers, old, new, step, fold(key, step))
        log_weights = log_weights + gain
    return np.asarray(log_weights, np.float64), walkers
