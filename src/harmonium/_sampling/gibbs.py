"""Block Gibbs sampling."""

import numpy as np

from harmonium._backends.protocol import PerLayer, States
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine

_QUENCHED_STARTS, _QUENCH_STEPS = 64, 30


def gibbs(machine: Machine, visible: States, n_steps: int, key: Key) -> States:
    """The visible states after going up and down `n_steps` times."""
    if n_steps and all(layout.only_bernoulli for layout in machine.layouts):
        biases = PerLayer(machine.visible.bias, machine.hidden.bias)
        keys = [fold(key, half_step) for half_step in range(2 * n_steps)]
        return machine.backend.alternate(visible, machine.weights, biases, keys)
    for step in range(n_steps):
        hidden = machine.sample_h_from_v(visible, fold(key, 2 * step))
        visible = machine.sample_v_from_h(hidden, fold(key, 2 * step + 1))
    return visible


def find_landmarks(machine: Machine, chains: np.ndarray | None, key: Key) -> States:
    """States in many modes: under the training chains, and downhill from scattered starts."""
    backend = machine.backend
    tilts = np.linspace(-4, 4, _QUENCHED_STARTS)[:, None] + np.zeros(machine.n_hidden)
    starts = machine.hidden.draw(backend.array(tilts), fold(key, "starts"))
    found = [gibbs(machine, machine.sample_v_from_h(starts, fold(key, "down")), _QUENCH_STEPS, key)]
    if chains is not None:
        found.append(machine.sample_v_from_h(backend.states(chains[:128]), fold(key, "chains")))
    return backend.stack(found)
