"""The path of models that tempering, AIS and reverse AIS share."""

from typing import NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Array, States, Step
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine
from harmonium._engine.units.layer import Layer


class Walkers(NamedTuple):
    """Visible states, with the untempered field that they put on the hidden layer."""

    visible: States
    field: Array

    def take(self, rows: np.ndarray | slice) -> "Walkers":
        return Walkers(self.visible[rows], self.field[rows])


class Path:
    """From independent units (beta 0) to the machine (beta 1).

    Every field becomes `base + beta * (field - base)`, and every precision moves likewise from
    1. The hidden layer's base is zero. A beta is one number, or one for each row.
    """

    def __init__(self, machine: Machine, base: np.ndarray, landmarks: States | None = None) -> None:
        self.machine = machine
        self.landmarks = None if landmarks is None else self.walkers_at(landmarks)  # see `jumps`
        self._backend = backend = machine.backend
        self._base = Layer.on(backend, machine.visible.layout, base)
        self._hidden_base = backend.array(np.zeros(machine.n_hidden))

    def repeat(self, step: Step) -> Step:
        return self._backend.repeat(step)

    def log_base_partition(self) -> float:
        visible = self._base.log_normalizer(self._base.bias[None])
        hidden = self.machine.hidden.log_normalizer(self._hidden_base[None])
        return float(visible[0] + hidden[0])

    def walkers_at(self, visible: States) -> Walkers:
        return Walkers(visible, self.machine.hidden_field(visible))

    def draw_base(self, n_walkers: int, key: Key) -> Walkers:
        field = self._backend.array(np.zeros((n_walkers, 1))) + self._base.bias
        return self.walkers_at(self._base.draw(field, key))

    def log_ratio(self, walkers: Walkers, old: Array, new: Array) -> Array:
        """How much each walker's unnormalised `log p(v)` gains from one beta to another."""
        tilt = self._base.self_energy(walkers.visible)
        tilt -= self.machine.visible.self_energy(walkers.visible)
        before, after = (
            self.machine.hidden.log_normalizer(self.hidden_field(walkers, beta))
            for beta in (old, new)
        )
        return (new - old) * tilt + after - before

    def hidden_field(self, walkers: Walkers, beta: Array) -> Array:
        return self._temper(walkers.field, self._hidden_base, beta)

    def visible_field(self, hidden: States, beta: Array) -> Array:
        return self._temper(self.machine.visible_field(hidden), self._base.bias, beta)

    def hidden_bias(self, beta: float) -> Array:
        return self._temper(self.machine.hidden.bias[None], self._hidden_base, beta)[0]

    def sample_h(self, walkers: Walkers, beta: Array, key: Key) -> States:
        return self.machine.hidden.draw(self.hidden_field(walkers, beta), key)

    def sample_v(self, hidden: States, beta: Array, key: Key) -> Walkers:
        layer = self.machine.visible.tempered(beta)
        return self.walkers_at(layer.draw(self.visible_field(hidden, beta), key))

    def sweep(self, walkers: Walkers, beta: Array, key: Key) -> Walkers:
        """One Gibbs step, up and down."""
        return self.sample_v(self.sample_h(walkers, beta, fold(key, 0)), beta, fold(key, 1))

    def _temper(self, field: Array, base: Array, beta: Array) -> Array:
        betas = self._backend.empty(len(field))
        betas[:] = beta
        return self._backend.temper(field, base, betas)


def annealing_betas(n_temperatures: int) -> np.ndarray:
    """From 0 to 1, with half of them above 0.85: modes form late, and chains then move slowly."""
    left = np.linspace(1, 0, n_temperatures)
    # Rounded so that every back end sees the same numbers.
    return (1 - (left + 19 * left**3) / 20).astype(np.float32).astype(np.float64)
