"""Parallel tempering: chains on neighbouring rungs of a ladder exchange states.

Rows are ordered by rung, coldest (beta 1) first, and by replica within a rung. Even and odd pairs
take turns, which carries states along a ladder faster than random pairs (Syed et al. 2022).
"""

import numpy as np

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key
from harmonium._sampling.ladder import C, Ladder
from harmonium._sampling.temperatures import Chains, TemperatureLadder


def exchange(
    ladder: Ladder[C], chains: C, rungs: Array, partners: Array, thresholds: Array
) -> tuple[C, Array]:
    """Offer each chain a Metropolis swap with its partner, which may be itself.

    Each chain has a rung and a uniform threshold. A pair uses the threshold of its first chain.
    Gives the chains, and each one's probability of a swap.
    """
    own, gain = np.arange(len(rungs)), ladder.log_ratio(chains, rungs, rungs[partners])
    probabilities = np.exp(np.minimum(gain + gain[partners], 0))
    accepted = thresholds[np.minimum(own, partners)] < probabilities
    return chains.take(np.where(accepted, partners, own)), probabilities


def swap(
    ladder: TemperatureLadder,
    chains: Chains,
    rungs: Array,
    n_replicas: int,
    parity: int | Array,
    key: Key,
) -> tuple[Chains, Array]:
    """Offer swaps between rungs i and i + 1, for each i of this parity. `rungs` has each chain's.

    Gives the chains, and the swap rate of each pair of neighbouring rungs: zero if not offered.
    """
    n_rungs, own = len(rungs) // n_replicas, np.arange(len(rungs))
    partners = own + np.where(own // n_replicas % 2 == parity, n_replicas, -n_replicas)
    partners = np.where((partners < 0) | (partners >= len(own)), own, partners)
    thresholds = ladder.machine.backend.uniforms(key, 1, len(own))[0]
    chains, probabilities = exchange(ladder, chains, rungs, partners, thresholds)
    rates = probabilities.reshape(n_rungs, n_replicas).mean(axis=1)
    return chains, rates[:-1] * offered_pairs(n_rungs, parity)


def offered_pairs(n_rungs: int, parity: int | Array) -> Array:
    return np.arange(n_rungs - 1) % 2 == parity


def respaced(betas: np.ndarray, swap_rates: np.ndarray) -> np.ndarray:
    """The same ends, with the rungs between moved towards equal swap rates."""
    distance = np.concatenate([[0], np.cumsum(1.01 - swap_rates)])
    return np.interp(np.linspace(0, distance[-1], len(betas)), distance, betas)
