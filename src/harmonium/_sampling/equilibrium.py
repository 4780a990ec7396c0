"""Well-mixed draws from a model too large to enumerate.

Population annealing chooses a ladder of temperatures and fills each rung near its equilibrium.
Parallel tempering on that ladder then gives the draws.
"""

from functools import partial

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key, fold
from harmonium._sampling.population import cool
from harmonium._sampling.temperatures import Chains, TemperatureLadder
from harmonium._sampling.tempering import swap

_COOLING_STEPS = 1000
_BURN_IN = 100
_THINNING = 20
_TURNS_AT_ONCE = 4  # even, and divides both of those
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

    backend, draws = ladder.machine.backend, []
    rates = backend.array(np.zeros(len(betas) - 1))
    n_turns = _BURN_IN + (n_samples - 1) // n_replicas * _THINNING
    turns = backend.repeat(
        partial(_turns, ladder, backend.array(betas.repeat(n_replicas)), n_replicas)
    )
    for done in range(_TURNS_AT_ONCE, n_turns + 1, _TURNS_AT_ONCE):
        rates, *chains = turns(rates, *chains, [fold(key, done - n) for n in range(_TURNS_AT_ONCE)])
        if done >= _BURN_IN and done % _THINNING == 0:
            draws.append(chains[0][np.arange(n_replicas)])
    return backend.stack(draws)[:n_samples], np.asarray(rates) / (n_turns / 2)


def _turns(
    ladder: TemperatureLadder,
    rungs: Array,
    n_replicas: int,
    rates: Array,
    visible: States,
    field: Array,
    keys: list[Key],
) -> tuple:
    """A swap and a sweep for each key. Gives the chains, after the sum of the swap rates so far."""
    chains = Chains(visible, field)
    for turn, key in enumerate(keys):
        chains, accepted = swap(ladder, chains, rungs, n_replicas, turn % 2, fold(key, "swap"))
        rates = (rates + accepted).astype(rates.dtype)
        hidden = ladder.sample_h(chains, rungs, fold(key, 0))
        if ladder.landmarks is not None:
            hidden, _ = ladder.jump_coldest(hidden, n_replicas, key)
        chains = ladder.sample_v(hidden, rungs, fold(key, 1))
    return rates, *chains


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
