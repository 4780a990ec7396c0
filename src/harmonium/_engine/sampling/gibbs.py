"""Block Gibbs sampling."""

from harmonium._engine.backends.protocol import Sides, States
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine


def gibbs(machine: Machine, visible: States, n_steps: int, key: Key) -> States:
    """The visible states after going up and down `n_steps` times."""
    if n_steps and all(layout.only_bernoulli for layout in machine.layouts):
        biases = Sides(machine.visible.bias, machine.hidden.bias)
        keys = [fold(key, half_step) for half_step in range(2 * n_steps)]
        return machine.backend.alternate(visible, machine.weights, biases, keys)
    for step in range(n_steps):
        hidden = machine.sample_h_from_v(visible, fold(key, 2 * step))
        visible = machine.sample_v_from_h(hidden, fold(key, 2 * step + 1))
    return visible
