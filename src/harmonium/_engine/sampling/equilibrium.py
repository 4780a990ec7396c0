"""Well-mixed draws from a model too large to enumerate.

Population annealing chooses a ladder of temperatures and fills each rung near its equilibrium.
Parallel tempering on those ladders then gives the draws.
"""

import numpy as np

from harmonium._engine.backends.protocol import States
from harmonium._engine.keys import Key, fold
from harmonium._engine.sampling.jumps import jump_coldest
from harmonium._engine.sampling.path import Path, Walkers
from harmonium._engine.sampling.population import cool
from harmonium._engine.sampling.tempering import row_betas, swap

_COOLING_STEPS = 1000
_BURN_IN = 100
_THINNING = 20
_RUNG_DISTANCE = 1.0  # gives swap rates near one half
_LEAST_RUNGS, _MOST_RUNGS = 4, 200


def sample_by_tempering(path: Path, n_samples: int, key: Key) -> tuple[States, np.ndarray]:
    """Draws at beta 1, and the swap rate of each pair of rungs from the coldest on."""
    # A small model is cheap, so it gets a larger population and truer mode weights.
    n_weights = path.machine.n_visible * path.machine.n_hidden
    population = int(np.clip(200_000_000 // n_weights, 512, 4096))
    n_ladders = min(max(n_samples, 16), population // 8)
    betas, walkers = _fill_ladders(path, population, n_ladders, fold(key, "cool"))

    draws = []
    rates = np.zeros(len(betas) - 1)
    n_turns = _BURN_IN + (n_samples - 1) // n_ladders * _THINNING
    own = row_betas(betas, len(walkers.field))
    for turn in range(1, n_turns + 1):
        walkers, chances = swap(path, walkers, betas, turn, fold(fold(key, turn), "swap"))
        rates[turn % 2 :: 2] += chances / (n_turns / 2)
        hidden = path.sample_h(walkers, own, fold(fold(key, turn), 0))
        if path.landmarks is not None:
            hidden, _ = jump_coldest(path, hidden, n_ladders, fold(key, turn))
        walkers = path.sample_v(hidden, own, fold(fold(key, turn), 1))
        if turn >= _BURN_IN and turn % _THINNING == 0:
            draws.append(walkers.visible[np.arange(n_ladders)])
    return path.machine.backend.stack(draws)[:n_samples], rates


def _fill_ladders(
    path: Path, population: int, n_ladders: int, key: Key
) -> tuple[np.ndarray, Walkers]:
    betas: list[float] = []
    rungs = []
    distance = 0.0
    for step, stage in enumerate(cool(path, population, _COOLING_STEPS, key)):
        distance += stage.distance
        if stage.beta in (0, 1) or (
            stage.beta - betas[-1] >= 1 / _MOST_RUNGS
            and (distance >= _RUNG_DISTANCE or stage.beta - betas[-1] >= 1 / _LEAST_RUNGS)
        ):
            betas.append(stage.beta)
            rungs.append(stage.draw(n_ladders, fold(fold(key, step), "rung")).visible)
            distance = 0.0
    return np.array(betas[::-1]), path.walkers_at(path.machine.backend.stack(rungs[::-1]))
