"""Population annealing: many chains cooled together, and resampled by their weights.

Resampling moves chains between modes that no single chain could cross.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from harmonium._engine.keys import Key, fold, generator
from harmonium._engine.machine import Machine
from harmonium._engine.sampling.jumps import Annealing
from harmonium._engine.sampling.path import Path, Walkers, annealing_betas

_RESAMPLE_BELOW = 0.8  # effective share of the population


class Stage(NamedTuple):
    beta: float
    walkers: Walkers
    weights: np.ndarray  # they sum to 1
    distance: float  # from the stage before: the spread of the log-ratio of their densities

    def draw(self, n_walkers: int, key: Key) -> Walkers:
        """Equally weighted walkers, by systematic resampling."""
        points = (np.arange(n_walkers) + generator(key).random()) / n_walkers
        return self.walkers.take(np.searchsorted(np.cumsum(self.weights)[:-1], points))


def cool(path: Path, n_walkers: int, n_temperatures: int, key: Key) -> Iterator[Stage]:
    """The population at each beta from 0 to 1."""
    walkers = path.draw_base(n_walkers, fold(key, "base"))
    annealing, log_weights = Annealing(path), np.zeros(n_walkers)
    yield Stage(0.0, walkers, softmax(log_weights), 0.0)
    for step, (old, new) in enumerate(pairwise(annealing_betas(n_temperatures))):
        gain, walkers = annealing.advance(walkers, old, new, step, fold(key, step))
        log_weights += gain
        stage = Stage(new, walkers, softmax(log_weights), float(gain.std()))
        yield stage
        if 1 / np.square(stage.weights).sum() < _RESAMPLE_BELOW * n_walkers:
            walkers = stage.draw(n_walkers, fold(fold(key, step), "resample"))
            log_weights = np.zeros(n_walkers)


def estimate_base(machine: Machine, key: Key) -> np.ndarray:
    """Base rates for a model whose data is unknown: the means of its own rough samples."""
    n_walkers = 256
    base = np.array(machine.visible.bias)
    for attempt in range(2):
        for stage in cool(Path(machine, base), n_walkers, 500, fold(key, attempt)):
            walkers = stage.walkers
        means = machine.mean_v_from_h(machine.hidden.draw(walkers.field, fold(key, "means")))
        base = machine.visible.layout.base_field(means.mean(axis=0), n_walkers)
    return base
