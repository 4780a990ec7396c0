"""Drawing the missing cells of rows, which are NaN, while the observed ones are held.

A chain that starts at a guess would stay there, as the guess sways the hidden units that are to
correct it. So the missing cells are annealed: their input to the hidden layer grows from nothing.
"""

from functools import singledispatch

import numpy as np

from harmonium._backends.protocol import Array, States, Step
from harmonium._common.keys import Key, fold
from harmonium._common.linalg import blas_threads
from harmonium._machine import Machine
from harmonium._sampling.correlated_gaps import CorrelatedGaps
from harmonium._sampling.ladder import Rung
from harmonium._sampling.temperatures import Chains, TemperatureLadder
from harmonium._units.layer import Layer

_QUICK_STEPS, _QUICK_CORRELATED_STEPS = 10, 2


class MissingValueLadder(TemperatureLadder):
    """At beta 0, missing cells follow the base, and the hidden layer sees only their means.

    Chains have zero in the observed cells, whose input is found once. So binary ones stay packed.
    """

    def __init__(self, machine: Machine, base: np.ndarray, values: Array) -> None:
        super().__init__(machine, base)
        backend, values = self._backend, self._backend.array(values)
        self._free, self._base_field = np.isnan(values), base
        self._mask = machine.visible.layout.pack(backend, backend.array(self._free))
        self._held = np.where(self._free, 0, values)
        self._held_field = machine.hidden_field(self._held)
        self._anchor = self._field_with(self._free * self._base.mean(self._base.bias[None]))

    def _repeat(self, steps: Step) -> Step:
        return steps  # too few steps to be worth recording

    def merged(self, states: States) -> Array:
        """Whole rows, with their missing cells from `states`."""
        return np.where(self._free, self.machine.visible.dense(states), self._held)

    def chains_at(self, visible: States) -> Chains:
        drawn = self._backend.masked(visible, self._mask)
        return Chains(drawn, self._field_with(drawn))

    def _field_with(self, missing: States) -> Array:
        return self._backend.project(missing, self.machine.weights.up, self._held_field)

    def _hidden_layer(self, beta: Rung) -> Layer:
        return self.machine.hidden

    def _hidden_field(self, chains: Chains, beta: Rung) -> Array:
        if beta == 1:
            return chains.field
        return self._anchor + float(beta) * (chains.field - self._anchor)

    def log_base_partition(self) -> Array:
        """For each row."""
        machine = self.machine
        total = machine.hidden.log_normalizer(self._anchor) - machine.visible.self_energy(
            self._held
        )
        return total + log_free_partition(self._base, self._base_field, self._free)

    def means_and_sweep(self, chains: Chains, keys: tuple[Key, Key]) -> tuple[Array, Chains]:
        """At beta 1, with the means from which the visible units are drawn."""
        machine = self.machine
        field = machine.visible_field(machine.hidden.draw(chains.field, keys[0]))
        return machine.visible.mean(field), self.chains_at(machine.visible.draw(field, keys[1]))


@singledispatch
def missing_value_ladder(machine: Machine, base: np.ndarray, values: Array) -> MissingValueLadder:
    return MissingValueLadder(machine, base, values)


def log_free_partition(layer: Layer, field: np.ndarray, free: Array) -> Array:
    """For each row, that of independent columns in which the units are `free`."""
    layout = layer.layout
    starts, of_columns = layout.edges[:-1], np.empty(len(layout.sizes))
    for family, size in set(zip(layout.families.tolist(), layout.sizes.tolist(), strict=True)):
        alike = np.flatnonzero((layout.families == family) & (layout.sizes == size))
        fields = layer.backend.array(field[starts[alike, None] + np.arange(size)])
        of_columns[alike] = np.asarray(layer.column(alike[0]).log_normalizer(fields))
    return (free[:, starts] * of_columns).sum(axis=1)


def missing_value_betas(n_steps: int) -> np.ndarray:
    """Dense near zero, where a narrow Gaussian unit's precision changes most."""
    return (np.linspace(0, 1, n_steps + 1) ** 2).astype(np.float32).astype(np.float64)


def fill_quickly(
    machine: Machine, base: np.ndarray, values: Array, key: Key, n_ignored: int = 0
) -> Array:
    """`values` with one draw of each row's missing cells, by a chain short enough for training.

    The last `n_ignored` units, which hold a label, are kept and give no input. With a full
    covariance, `base` may have a row for each donor.
    """
    backend, heeded = machine.backend, slice(values.shape[1] - n_ignored)
    incomplete = backend.rows_where(np.isnan(values).any(axis=1))
    if not len(incomplete):
        return values
    filled = backend.array(values)
    if covariance := machine.visible.covariance:
        given = padded(np.asarray(filled[incomplete, heeded]), machine.n_visible)
        with blas_threads(1):
            gaps = CorrelatedGaps(machine, covariance, given)
            fields = gaps.start(np.atleast_2d(base), 1, fold(key, "donors"))
            for step in range(_QUICK_CORRELATED_STEPS):
                fields = gaps.step(fields, fold(key, step))
            filled[incomplete, heeded] = gaps.draw(fields, key)[:, 0, heeded]
        return filled
    ladder = missing_value_ladder(
        machine, base, padded(filled[incomplete, heeded], machine.n_visible)
    )
    chains = ladder.draw_base(len(incomplete), fold(key, "base"))
    for step, beta in enumerate([*missing_value_betas(_QUICK_STEPS)[1:], 1.0, 1.0]):
        chains = ladder.sweep(chains, beta, fold(key, step))
    filled[incomplete, heeded] = ladder.merged(chains.visible)[:, heeded]
    return filled


def padded(values: Array, width: int) -> Array:
    """With further units, all missing."""
    return np.hstack(
        [values, np.full((len(values), width - values.shape[1]), np.nan, values.dtype)]
    )
