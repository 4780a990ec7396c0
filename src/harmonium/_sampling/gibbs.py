"""Block Gibbs sampling."""

from functools import singledispatch
from itertools import cycle

import numpy as np

from harmonium._backends.protocol import States
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine

_QUENCHED_STARTS, _QUENCH_STEPS = 64, 30


@singledispatch
def gibbs(machine: Machine, visible: States, n_steps: int, key: Key) -> States:
    """The visible states after going up and down `n_steps` times."""
    return alternate(machine, visible, [fold(key, half_step) for half_step in range(2 * n_steps)])


def alternate(machine: Machine, states: States, keys: list[Key]) -> States:
    """From visible states, a half-step for each key: up, then down, and so on."""
    if keys and (plain := machine.two_valued()):
        drawn = machine.backend.alternate(states, plain, keys)
        if drawn is not None:
            return drawn
    for key, sample in zip(keys, cycle((machine.sample_h_from_v, machine.sample_v_from_h))):
        states = sample(states, key)
    return states


def find_landmarks(machine: Machine, chains: np.ndarray | None, key: Key) -> States:
    """States in many modes: under the training chains, and downhill from scattered starts."""
    backend = machine.backend
    tilts = np.linspace(-4, 4, _QUENCHED_STARTS)[:, None] + np.zeros(machine.n_hidden)
    starts = machine.hidden.draw(backend.array(tilts), fold(key, "starts"))
    found = [gibbs(machine, machine.sample_v_from_h(starts, fold(key, "down")), _QUENCH_STEPS, key)]
    if chains is not None:
        found.append(machine.sample_v_from_h(backend.states(chains[:128]), fold(key, "chains")))
    return backend.stack(found)
