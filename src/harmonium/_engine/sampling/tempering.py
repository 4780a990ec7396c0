"""Parallel tempering: ladders of chains whose neighbours exchange states.

Rows are ordered by rung, coldest (beta 1) first, and by ladder within a rung. Even and odd pairs
take turns, which carries states along a ladder faster than random pairs (Syed et al. 2022).
"""

import numpy as np

from harmonium._engine.keys import Key, uniforms
from harmonium._engine.sampling.path import Path, Walkers


def row_betas(betas: np.ndarray, n_rows: int) -> np.ndarray:
    return np.repeat(betas, n_rows // len(betas))


def swap(
    path: Path, walkers: Walkers, betas: np.ndarray, turn: int, key: Key
) -> tuple[Walkers, np.ndarray]:
    """Offer swaps between rungs i and i + 1, for each i with the parity of `turn`.

    Returns the walkers, and for each of those pairs the mean chance of a swap.
    """
    n_rows = len(walkers.field)
    rows = np.arange(n_rows).reshape(len(betas), -1)
    colder, warmer = rows[turn % 2 : -1 : 2], rows[turn % 2 + 1 :: 2]
    partner = np.arange(n_rows)
    partner[colder], partner[warmer] = warmer, colder

    own = row_betas(betas, n_rows)
    gain = np.asarray(path.log_ratio(walkers, own, own[partner]))
    chance = np.exp(np.minimum(gain[colder] + gain[warmer], 0))
    refused = uniforms(key, 1, chance.size).reshape(chance.shape) >= chance
    for side in (colder[refused], warmer[refused]):
        partner[side] = side
    return walkers.take(partner), chance.mean(axis=1)


def respaced(betas: np.ndarray, swap_rates: np.ndarray) -> np.ndarray:
    """The same ends, with the rungs between moved towards equal swap rates."""
    distance = np.concatenate([[0], np.cumsum(1.01 - swap_rates)])
    return np.interp(np.linspace(0, distance[-1], len(betas)), distance, betas)
