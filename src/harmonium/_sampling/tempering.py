"""Parallel tempering: chains on neighbouring rungs of a ladder exchange states.

Rows are ordered by rung, coldest (beta 1) first, and by replica within a rung. Even and odd pairs
take turns, which carries states along a ladder faster than random pairs (Syed et al. 2022).
"""

import numpy as np

from harmonium._common.keys import Key, uniforms
from harmonium._sampling.ladder import C, Ladder


def exchange(
    ladder: Ladder[C],
    chains: C,
    rungs: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    thresholds: np.ndarray,
) -> tuple[C, np.ndarray]:
    """Offer a Metropolis swap to each of some disjoint pairs of chains, given a uniform for each.

    `rungs` has each chain's rung. Gives the chains, and each pair's probability of a swap.
    """
    (first, second), partner = pairs, np.arange(len(rungs))
    partner[first], partner[second] = second, first
    gain = np.asarray(ladder.log_ratio(chains, rungs, rungs[partner]))
    probabilities = np.exp(np.minimum(gain[first] + gain[second], 0))
    for side in pairs:
        refused = side[thresholds >= probabilities]
        partner[refused] = refused
    return chains.take(partner), probabilities


def swap(
    ladder: Ladder[C], chains: C, rungs: np.ndarray, n_replicas: int, turn: int, key: Key
) -> tuple[C, np.ndarray]:
    """Offer swaps between rungs i and i + 1, for each i with the parity of `turn`.

    Gives the chains, and the swap rate of each of those pairs of rungs.
    """
    rows = np.arange(len(rungs) * n_replicas).reshape(len(rungs), n_replicas)
    pairs = rows[turn % 2 : -1 : 2], rows[turn % 2 + 1 :: 2]
    thresholds = uniforms(key, 1, pairs[0].size).reshape(pairs[0].shape)
    chains, probabilities = exchange(ladder, chains, rungs.repeat(n_replicas), pairs, thresholds)
    return chains, probabilities.mean(axis=1)


def respaced(betas: np.ndarray, swap_rates: np.ndarray) -> np.ndarray:
    """The same ends, with the rungs between moved towards equal swap rates."""
    distance = np.concatenate([[0], np.cumsum(1.01 - swap_rates)])
    return np.interp(np.linspace(0, distance[-1], len(betas)), distance, betas)
