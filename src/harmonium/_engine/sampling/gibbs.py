"""Block Gibbs sampling."""

from harmonium._engine.backends.protocol import States
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine


def gibbs(machine: Machine, visible: States, n_steps: int, key: Key) -> States:
    """The visible states after going up and down `n_steps` times."""
    for step in range(n_steps):
        hidden = machine.sample_h_from_v(visible, fold(key, 2 * step))
        visible = machine.sample_v_from_h(hidden, fold(key, 2 * step + 1))
    return visible
