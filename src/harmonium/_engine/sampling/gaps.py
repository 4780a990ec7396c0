"""Drawing the missing cells of rows, which are NaN, while the observed ones are held.

A chain that starts at a guess would stay there, as the guess sways the hidden units that are to
correct it. So the missing cells are annealed: they begin with no say, and gain it by degrees.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import Array, States, Step
from harmonium._engine.blocks import positions
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine
from harmonium._engine.rows import Rows
from harmonium._engine.sampling.path import Path, Walkers
from harmonium._engine.units.layout import Layout

_QUICK_STEPS = 10


class GapPath(Path):
    """At beta 0, missing cells follow the base, and the hidden layer sees only their means."""

    def __init__(self, machine: Machine, base: np.ndarray, values: np.ndarray) -> None:
        super().__init__(machine, base)
        self._free = np.isnan(values)
        means = self._base.mean(self._base.bias[None])
        self._held = self._backend.array(np.where(self._free, means, values))
        self._anchor = machine.hidden_field(self._held)

    def repeat(self, step: Step) -> Step:
        return step  # too few steps to be worth recording

    def merged(self, values: Array) -> Array:
        return np.where(self._free, values, self._held)

    def walkers_at(self, visible: States) -> Walkers:
        return super().walkers_at(self.merged(self.machine.visible.dense(visible)))

    def hidden_field(self, walkers: Walkers, beta: float) -> Array:
        if beta == 1:
            return walkers.field
        return self._anchor + float(beta) * (walkers.field - self._anchor)

    def log_base_partition(self) -> Array:
        """For each row."""
        base, layout = self._base, self._base.layout
        total = self.machine.hidden.log_normalizer(self._anchor)
        total -= base.self_energy(self._held * ~self._free)
        missing = self._free[:, layout.edges[:-1]]
        for column in np.flatnonzero(missing.any(axis=0)).tolist():
            bias = base.bias[slice(*layout.edges[column : column + 2])]
            alone = base.on(self._backend, layout.take([column]), bias)
            total += missing[:, column] * alone.log_normalizer(alone.bias[None])
        return total


def gap_betas(n_steps: int) -> np.ndarray:
    """Dense near zero, where a narrow Gaussian unit's precision changes most."""
    return (np.linspace(0, 1, n_steps + 1) ** 2).astype(np.float32).astype(np.float64)


def fill_quickly(
    machine: Machine, base: np.ndarray, values: np.ndarray, key: Key, n_ignored: int = 0
) -> np.ndarray:
    """`values` with one draw of each row's gaps, from a chain that is short enough for training.

    The last `n_ignored` units, which hold a label, are kept and have no say.
    """
    gappy, heeded = np.isnan(values).any(axis=1), slice(values.shape[1] - n_ignored)
    if not gappy.any():
        return values
    path = GapPath(machine, base, padded(values[gappy, heeded], machine.n_visible))
    walkers = path.draw_base(int(gappy.sum()), fold(key, "base"))
    for step, beta in enumerate([*gap_betas(_QUICK_STEPS)[1:], 1.0, 1.0]):
        walkers = path.sweep(walkers, beta, fold(key, step))
    filled = values.copy()
    filled[gappy, heeded] = walkers.visible[:, heeded]
    return filled


def padded(values: np.ndarray, width: int) -> np.ndarray:
    """With further units, all missing."""
    return np.pad(values, [(0, 0), (0, width - values.shape[1])], constant_values=np.nan)


@dataclass(frozen=True)
class Filled(Rows):
    """Rows whose gaps are drawn when read: afresh for each choice of rows, and so each epoch."""

    source: Rows
    machine: Machine
    base: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    @property
    def layout(self) -> Layout:
        return self.source.layout

    @property
    def scales(self) -> Any:
        return self.source.scales

    def read(self, which: slice | np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        key = fold(0, zlib.crc32(positions(which, len(self)).astype("<i8").tobytes()))
        return fill_quickly(self.machine, self.base, self.source.read_dense(which, dtype), key)
