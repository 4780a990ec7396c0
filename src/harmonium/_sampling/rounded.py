"""A ladder of temperatures whose warm rungs have rounded weights, which are quicker to add up.

Annealing and tempering are exact on any path that ends at the machine. So only beta 1 has the
machine's own weights, and the change of weights is part of the step to that rung.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import pairwise

import numpy as np

from harmonium._backends.protocol import Array, RoundedCopy, States
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._sampling.collapsed import CollapsedLadder
from harmonium._sampling.ladder import Rung
from harmonium._sampling.temperatures import Chains, TemperatureLadder

_MOST_ERROR = 0.35  # nats, by which rounding may spread the energies; more would cost AIS precision


@singledispatch
def temperature_ladder(
    machine: Machine, base: np.ndarray, landmarks: States | None = None
) -> TemperatureLadder:
    """The quickest that suits the machine."""
    if machine.visible.covariance:
        return CollapsedLadder(machine, base, landmarks)
    if copy := rounded_copy(machine):
        return RoundedLadder(machine, copy, base, landmarks)
    return TemperatureLadder(machine, base, landmarks)


def rounded_copy(machine: Machine, n_roundings: float = 1) -> RoundedCopy | None:
    """If it is quicker, and so fine that a path could pass this many such copies."""
    layers = machine.visible, machine.hidden
    if not all(layer.layout.has_bits and layer.bias.ndim == 1 for layer in layers):
        return None
    copy = machine.backend.rounded(machine.weights)
    # An error is uniform within a unit, and a state's deviation is at most half of its span.
    spans = np.prod([1 - layer.layout.off for layer in layers])
    error_in_units = np.sqrt(n_roundings * machine.n_visible * machine.n_hidden / 12) * spans / 4
    return copy if copy and copy.unit * error_in_units <= _MOST_ERROR else None


class RoundedLadder(TemperatureLadder):
    """Chains carry the rounded weights' field. `sample_h`, `sample_v` and `jump` use those too."""

    def __init__(
        self, machine: Machine, copy: RoundedCopy, base: np.ndarray, landmarks: States | None
    ) -> None:
        super().__init__(machine, base, landmarks, replace(machine, weights=copy.weights))
        self._exact = TemperatureLadder(machine, base, landmarks)
        self._plain, self._anneal = self._warm.two_valued(), copy.anneal

    def log_ratio(self, chains: Chains, old: Rung, new: Rung) -> Array:
        fused = self._fused(chains, np.broadcast_arrays(old, new), [])
        gains = fused[0][0] if fused else super().log_ratio(chains, old, new)
        signs = np.broadcast_to(np.equal(new, 1).astype(int) - np.equal(old, 1), gains.shape)
        if len(rows := np.flatnonzero(signs)):
            fields = self.machine.hidden_field(chains.visible[rows]), chains.field[rows]
            exact, rounded = map(self.machine.hidden.log_normalizer, fields)
            gains[rows] += signs[rows] * (exact - rounded)
        return gains

    def sweep(self, chains: Chains, rung: Rung, key: Key, n_jumping: int = 0) -> Chains:
        cold = np.flatnonzero(np.broadcast_to(np.equal(rung, 1), len(chains.field)))
        if len(cold) == len(chains.field):
            return self._sweep_exactly(chains.visible, key, n_jumping)
        fused = self._fused(chains, [rung, rung], [key], with_gains=False)
        moved = Chains(*fused[1:]) if fused else super().sweep(chains, rung, key)
        if len(cold):
            own_key = key[cold] if isinstance(key, np.ndarray) else fold(key, "exact")
            exact = self._sweep_exactly(chains.visible[cold], own_key, n_jumping)
            moved.visible[cold], moved.field[cold] = exact
        return moved

    def _sweep_exactly(self, visible: States, key: Key, n_jumping: int) -> Chains:
        exact = self._exact
        return self.chains_at(exact.sweep(exact.chains_at(visible), 1.0, key, n_jumping).visible)

    def _steps(
        self, jumps: bool, visible: States, field: Array, rungs: Array, keys: list[Key]
    ) -> tuple:
        chains, gains = Chains(visible, field), []
        if rungs.max() == 1:
            for (old, new), key in zip(pairwise(rungs), keys, strict=True):
                gains.append(self.log_ratio(chains, old, new))
                chains = self.sweep(chains, new, key)
            return np.stack(gains), *chains
        if jumps and len(keys) > 1:
            first, *start = super()._steps(True, *chains, rungs[:2], keys[:1])
            later, *end = self._steps(False, start[0], start[1], rungs[1:], keys[1:])
            return np.vstack([first, later]), *end
        fused = None if jumps else self._fused(chains, list(rungs), keys)
        return fused or super()._steps(jumps, *chains, rungs, keys)

    def _fused(
        self, chains: Chains, rungs: Sequence[Rung], keys: list[Key], *, with_gains: bool = True
    ) -> tuple[Array, States, Array] | None:
        if self._plain is None:
            return None
        halves = [fold(key, half) for key in keys for half in (0, 1)]
        betas = np.array(rungs, np.float32).reshape(len(rungs), -1)
        return self._anneal(self._plain, self._base.bias, chains, betas, halves, with_gains)
