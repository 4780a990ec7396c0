"""Population annealing: many chains cooled together, and resampled by their weights.

Resampling moves chains between modes that no single chain could cross.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from harmonium._backends.protocol import States
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Machine
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.rounded import temperature_ladder
from harmonium._sampling.temperatures import Chains, TemperatureLadder

_RESAMPLE_BELOW = 0.8  # effective share of the population
_PARTING_STEPS = 50


class Stage(NamedTuple):
    beta: float
    chains: Chains
    weights: np.ndarray  # they sum to 1
    distance: float  # from the stage before: the spreads of its steps' gains, added up

    def draw(self, n_chains: int, key: Key) -> Chains:
        """Equally weighted chains, by systematic resampling."""
        return self.chains.take(resample(self.weights, n_chains, key))


def resample(weights: np.ndarray, n_chains: int, key: Key) -> np.ndarray:
    """Which of some weighted chains to take so that they weigh the same, in order."""
    points = (np.arange(n_chains) + generator(key).random()) / n_chains
    return np.searchsorted(np.cumsum(weights)[:-1], points)


def cool(
    ladder: TemperatureLadder,
    n_chains: int,
    n_temperatures: int,
    key: Key,
    report: Callable[[int], object] = int,
) -> Iterator[Stage]:
    """The population at beta 0, and after each stride of the ladder up to 1.

    It calls `report` with the number of steps in each stride.
    """
    chains = ladder.draw_base(n_chains, fold(key, "base"))
    log_weights = np.zeros(n_chains)
    yield Stage(0.0, chains, softmax(log_weights), 0.0)
    for rungs, step in ladder.stretches(ladder.rungs(n_temperatures)):
        gains, chains = ladder.advance(chains, rungs, step, key)
        gains = np.asarray(gains)
        report(len(gains))
        log_weights += gains.sum(axis=0)
        stage = Stage(rungs[-1], chains, softmax(log_weights), float(gains.std(axis=1).sum()))
        yield stage
        if 1 / np.square(stage.weights).sum() < _RESAMPLE_BELOW * n_chains:
            chains = stage.draw(n_chains, fold(fold(key, step), "resample"))
            log_weights = np.zeros(n_chains)


def sample_by_annealing(
    ladder: TemperatureLadder,
    n_samples: int,
    n_chains: int,
    n_rungs: int,
    key: Key,
    report: Callable[[int], object] = int,
) -> States:
    """Draws from a cooled population, in random order. Gibbs steps part those drawn twice."""
    last = deque(cool(ladder, n_chains, n_rungs, fold(key, "cool"), report), maxlen=1)[0]
    chosen = generator(fold(key, "order")).permutation(resample(last.weights, n_samples, key))
    return gibbs(ladder.machine, last.chains.visible[chosen], _PARTING_STEPS, fold(key, "part"))


def estimate_base(machine: Machine, key: Key) -> np.ndarray:
    """Base rates for a model whose data is unknown: the means of its own rough samples."""
    n_chains = 256
    base = np.array(machine.visible.bias)
    for attempt in range(2):
        for stage in cool(temperature_ladder(machine, base), n_chains, 500, fold(key, attempt)):
            chains = stage.chains
        means = machine.mean_v_from_h(machine.hidden.draw(chains.field, fold(key, "means")))
        base = machine.visible.layout.base_field(np.asarray(means).mean(axis=0), n_chains)
    return base
