"""Well-mixed draws from a model too large to enumerate.

Population annealing chooses a ladder of temperatures and fills each rung near its equilibrium.
Parallel tempering on that ladder then gives the draws.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Machine
from harmonium._sampling.population import cool
from harmonium._sampling.temperatures import Chains, TemperatureLadder
from harmonium._sampling.tempering import swap

_COOLING_STEPS = 1000
_BURN_IN = 100
_THINNING = 20
_TURNS_AT_ONCE = 4  # even, and divides both of those
_RUNG_DISTANCE = 1.0  # gives swap rates near one half
_LEAST_RUNGS, _MOST_RUNGS = 4, 200
_POPULATIONS = 512, 4096
_CHAINS_A_REPLICA, _FEWEST_REPLICAS = 4, 16
_MOST_KEPT = 2**19  # bytes of each rung's chains


class FilledRungs(NamedTuple):
    """A ladder's rungs from the coldest on, each with chains near its equilibrium."""

    betas: np.ndarray
    states: np.ndarray  # (rungs, chains, units), on the host; binary ones packed into bytes


def population_for(machine: Machine, n_samples: int) -> int:
    """A larger one weighs the modes better. Many samples need that, and a small model is cheap."""
    n_weights = machine.n_weights
    wanted = max(25_000_000 // n_weights, 1 << (_CHAINS_A_REPLICA * n_samples - 1).bit_length())
    return int(np.clip(min(wanted, 200_000_000 // n_weights), *_POPULATIONS))


def count_cooling_steps() -> int:
    """Those that `fill_rungs` reports."""
    return _COOLING_STEPS - 1


def count_turns(rungs: FilledRungs, n_samples: int) -> int:
    """Those that `sample_by_tempering` reports."""
    return _BURN_IN + (n_samples - 1) // _count_replicas(rungs, n_samples) * _THINNING


def _count_replicas(rungs: FilledRungs, n_samples: int) -> int:
    return max(min(n_samples, rungs.states.shape[1] // _CHAINS_A_REPLICA), _FEWEST_REPLICAS)


def sample_by_tempering(
    ladder: TemperatureLadder,
    rungs: FilledRungs,
    n_samples: int,
    key: Key,
    report: Callable[[int], None],
) -> tuple[States, np.ndarray]:
    """Draws at beta 1, and the swap rate of each pair of rungs from the coldest on."""
    layout, betas = ladder.machine.visible.layout, rungs.betas
    n_replicas, random = _count_replicas(rungs, n_samples), generator(fold(key, "replicas"))
    picked = (x[random.permutation(len(x))[:n_replicas]] for x in rungs.states)
    starts = np.concatenate(list(picked))
    starts = np.unpackbits(starts, axis=1, count=layout.width) if layout.binary else starts
    visible, field = ladder.chains_at(layout.pack(ladder.machine.backend, starts))

    backend, draws = ladder.machine.backend, []
    rates = backend.array(np.zeros(len(betas) - 1))
    n_turns = count_turns(rungs, n_samples)
    turns = backend.repeat(
        partial(_turns, ladder, backend.array(betas.repeat(n_replicas)), n_replicas)
    )
    for done in range(_TURNS_AT_ONCE, n_turns + 1, _TURNS_AT_ONCE):
        keys = [fold(key, done - n) for n in range(_TURNS_AT_ONCE)]
        rates, visible, field = turns(rates, visible, field, keys)
        report(_TURNS_AT_ONCE)
        if done >= _BURN_IN and done % _THINNING == 0:
            draws.append(visible[np.arange(n_replicas)])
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
        chains = ladder.sweep(chains, rungs, key, n_replicas)
    return rates, *chains


def fill_rungs(
    ladder: TemperatureLadder, population: int, key: Key, report: Callable[[int], None]
) -> FilledRungs:
    layer, distance = ladder.machine.visible, 0.0
    n_bytes = -(-layer.layout.width // 8) if layer.layout.binary else 4 * layer.layout.width
    n_kept = min(population, max(_MOST_KEPT // n_bytes, 2 * _FEWEST_REPLICAS * _CHAINS_A_REPLICA))
    betas: list[float] = []
    rungs = []
    for step, stage in enumerate(cool(ladder, population, _COOLING_STEPS, key, report)):
        distance += stage.distance
        if stage.beta in (0, 1) or (
            stage.beta - betas[-1] >= 1 / _MOST_RUNGS
            and (distance >= _RUNG_DISTANCE or stage.beta - betas[-1] >= 1 / _LEAST_RUNGS)
        ):
            states = layer.stored(stage.draw(n_kept, fold(fold(key, step), "rung")).visible)
            betas.append(stage.beta)
            rungs.append(np.packbits(states, axis=1) if layer.layout.binary else states)
            distance = 0.0
    return FilledRungs(np.array(betas[::-1]), np.array(rungs[::-1]))
