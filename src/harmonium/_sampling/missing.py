"""Drawing the missing cells of rows, which are NaN, while the observed ones are held.

A chain that starts at a guess would stay there, as the guess sways the hidden units that are to
correct it. So the missing cells are annealed: their input to the hidden layer grows from nothing.
"""

import numpy as np

from harmonium._backends.protocol import Array, States, Step
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._sampling.ladder import Rung
from harmonium._sampling.temperatures import Chains, TemperatureLadder
from harmonium._units.layer import Layer

_QUICK_STEPS = 10


class MissingValueLadder(TemperatureLadder):
    """At beta 0, missing cells follow the base, and the hidden layer sees only their means."""

    def __init__(self, machine: Machine, base: np.ndarray, values: Array) -> None:
        super().__init__(machine, base)
        values = self._backend.array(values)
        self._free = np.isnan(values)
        means = self._base.mean(self._base.bias[None])
        self._held = np.where(self._free, means, values)
        self._anchor = machine.hidden_field(self._held)

    def _repeat(self, steps: Step) -> Step:
        return steps  # too few steps to be worth recording

    def merged(self, values: Array) -> Array:
        return np.where(self._free, values, self._held)

    def chains_at(self, visible: States) -> Chains:
        return super().chains_at(self.merged(self.machine.visible.dense(visible)))

    def _hidden_layer(self, beta: Rung) -> Layer:
        return self.machine.hidden

    def _hidden_field(self, chains: Chains, beta: Rung) -> Array:
        if beta == 1:
            return chains.field
        return self._anchor + float(beta) * (chains.field - self._anchor)

    def log_base_partition(self) -> Array:
        """For each row."""
        base, layout = self._base, self._base.layout
        total = self.machine.hidden.log_normalizer(self._anchor)
        total -= base.self_energy(self._held * ~self._free)
        missing = np.asarray(self._free)[:, layout.edges[:-1]]
        for column in np.flatnonzero(missing.any(axis=0)).tolist():
            alone = base.column(column)
            total += missing[:, column] * alone.log_normalizer(alone.bias[None])
        return total


def missing_value_betas(n_steps: int) -> np.ndarray:
    """Dense near zero, where a narrow Gaussian unit's precision changes most."""
    return (np.linspace(0, 1, n_steps + 1) ** 2).astype(np.float32).astype(np.float64)


def fill_quickly(
    machine: Machine, base: np.ndarray, values: Array, key: Key, n_ignored: int = 0
) -> Array:
    """`values` with one draw of each row's missing cells, by a chain short enough for training.

    The last `n_ignored` units, which hold a label, are kept and give no input.
    """
    backend, heeded = machine.backend, slice(values.shape[1] - n_ignored)
    incomplete = backend.rows_where(np.isnan(values).any(axis=1))
    if not len(incomplete):
        return values
    filled = backend.array(values)
    ladder = MissingValueLadder(
        machine, base, padded(filled[incomplete, heeded], machine.n_visible)
    )
    chains = ladder.draw_base(len(incomplete), fold(key, "base"))
    for step, beta in enumerate([*missing_value_betas(_QUICK_STEPS)[1:], 1.0, 1.0]):
        chains = ladder.sweep(chains, beta, fold(key, step))
    filled[incomplete, heeded] = chains.visible[:, heeded]
    return filled


def padded(values: Array, width: int) -> Array:
    """With further units, all missing."""
    return np.hstack(
        [values, np.full((len(values), width - values.shape[1]), np.nan, values.dtype)]
    )
