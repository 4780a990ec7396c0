"""Annealed importance sampling (Neal 2001) and its reverse (Burda, Grosse and Salakhutdinov 2015).

When the chains cannot keep up, AIS tends to overstate the likelihood and reverse AIS to understate
it, so their difference measures the error.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold, row_keys
from harmonium._likelihood.partition import LogPartition
from harmonium._sampling.ladder import C, Ladder
from harmonium._sampling.temperatures import TemperatureLadder

_ROWS_AT_ONCE = 128


def ais_log_partition(
    ladder: TemperatureLadder, n_temperatures: int, n_chains: int, key: Key
) -> LogPartition:
    chains = ladder.draw_base(n_chains, fold(key, "base"))
    log_weights, _ = anneal(ladder, chains, ladder.rungs(n_temperatures), key)
    log_mean = logsumexp(log_weights) - np.log(n_chains)
    relative = np.exp(log_weights - log_mean)
    return LogPartition(
        value=float(ladder.log_base_partition() + log_mean),
        std_error=float(relative.std(ddof=1) / np.sqrt(n_chains)),
        method="ais",
        effective_sample_size=float(n_chains / np.mean(relative**2)),
    )


def reverse_ais_log_likelihood(
    ladder: TemperatureLadder, states: np.ndarray, n_temperatures: int, n_chains: int, key: int
) -> np.ndarray:
    """A cautious `log p(v)` for each row, from chains that start at that row and are heated."""
    distinct, inverse = np.unique(states, axis=0, return_inverse=True)
    betas = ladder.rungs(n_temperatures)[::-1]
    scores = []
    for rows in np.array_split(distinct, -(-len(distinct) // _ROWS_AT_ONCE)):
        keys = np.concatenate([fold(row_keys(key, rows), chain) for chain in range(n_chains)])
        start = ladder.chains_at(ladder.machine.backend.states(np.tile(rows, (n_chains, 1))))
        log_weights, _ = anneal(ladder, ladder.sweep(start, 1.0, fold(keys, "start")), betas, keys)
        log_weights -= np.asarray(ladder.machine.free_energy(start.visible))
        log_weights -= ladder.log_base_partition()
        scores.append(logsumexp(log_weights.reshape(n_chains, -1), axis=0) - np.log(n_chains))
    return np.concatenate(scores)[inverse.ravel()]


def anneal(ladder: Ladder[C], chains: C, rungs: np.ndarray, key: Key) -> tuple[np.ndarray, C]:
    """Each chain's float64 log importance weight, and its state, after the last of `rungs`."""
    log_weights, chains = deque(annealing(ladder, chains, rungs, key), maxlen=1)[0]
    return np.asarray(log_weights, np.float64), chains


def annealing(
    ladder: Ladder[C], chains: C, rungs: np.ndarray, key: Key
) -> Iterator[tuple[Array, C]]:
    """The same after each stride of the ladder, with the weights left on the device."""
    log_weights: Array | float = 0.0
    for stretch in ladder.stretches(rungs):
        gains, chains = ladder.advance(chains, *stretch, key)
        log_weights = log_weights + gains.sum(axis=0)
        yield log_weights, chains
