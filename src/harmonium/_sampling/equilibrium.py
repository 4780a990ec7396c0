"""Well-mixed draws from a model too large to enumerate.

Population annealing chooses a ladder of temperatures and fills each rung near its equilibrium.
Parallel tempering on that ladder then gives the draws.
"""

import numpy as np

from harmonium._backends.protocol import States
from harmonium._common.keys import Key, fold
from harmonium._sampling.population import cool
from harmonium._sampling.temperatures import Chains, TemperatureLadder
from harmonium._sampling.tempering import swap

_COOLING_STEPS = 1000
_BURN_IN = 100
_THINNING = 20
_RUNG_DISTANCE = 1.0  # gives swap rates near one half
_LEAST_RUNGS, _MOST_RUNGS = 4, 200


def sample_by_tempering(
    ladder: TemperatureLadder, n_samples: int, key: Key
) -> tuple[States, np.ndarray]:
    """Draws at beta 1, and the swap rate of each pair of rungs from the coldest on."""
    # A small model is cheap, so it gets a larger population and truer mode weights.
    n_weights = ladder.machine.n_visible * ladder.machine.n_hidden
    population = int(np.clip(200_000_000 // n_weights, 512, 4096))
    n_replicas = min(max(n_samples, 16), population // 8)
    betas, chains = _fill_rungs(ladder, population, n_replicas, fold(key, "cool"))

    draws = []
    rates = np.zeros(len(betas) - 1)
    n_turns = _BURN_IN + (n_samples - 1) // n_replicas * _THINNING
    own = betas.repeat(n_replicas)
    for turn in range(1, n_turns + 1):
        chains, accepted = swap(
            ladder, chains, betas, n_replicas, turn, fold(fold(key, turn), "swap")
        )
        rates[turn % 2 :: 2] += accepted / (n_turns / 2)
        hidden = ladder.sample_h(chains, own, fold(fold(key, turn), 0))
        if ladder.landmarks is not None:
            hidden, _ = ladder.jump_coldest(hidden, n_replicas, fold(key, turn))
        chains = ladder.sample_v(hidden, own, fold(fold(key, turn), 1))
        if turn >= _BURN_IN and turn % _THINNING == 0:
            draws.append(chains.visible[np.arange(n_replicas)])
    return ladder.machine.backend.stack(draws)[:n_samples], rates


def _fill_rungs(
    ladder: TemperatureLadder, population: int, n_replicas: int, key: Key
) -> tuple[np.ndarray, Chains]:
    betas: list[float] = []
    rungs = []
    distance = 0.0
    for step, stage in enumerate(cool(ladder, population, _COOLING_STEPS, key)):
        distance += stage.distance
        if stage.beta in (0, 1) or (
            stage.beta - betas[-1] >= 1 / _MOST_RUNGS
            and (distance >= _RUNG_DISTANCE or stage.beta - betas[-1] >= 1 / _LEAST_RUNGS)
        ):
            betas.append(stage.beta)
            rungs.append(stage.draw(n_replicas, fold(fold(key, step), "rung")).visible)
            distance = 0.0
    return np.array(betas[::-1]), ladder.chains_at(ladder.machine.backend.stack(rungs[::-1]))
