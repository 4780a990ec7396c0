"""A ladder of temperatures that bends, so that no cluster is light at any of them."""

from dataclasses import replace

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._machine import Machine
from harmonium._sampling.ladder import Rung
from harmonium._sampling.rounded import temperature_ladder
from harmonium._sampling.temperatures import Chains, TemperatureLadder, annealing_betas

BENDS = "bends"  # their name in a learner's state
_PIECES_A_BEND = 4


def shifted_ladder(
    machine: Machine, base: np.ndarray, landmarks: States | None, shift: np.ndarray
) -> TemperatureLadder:
    """A straight ladder, with `shift` added to the visible biases at every temperature."""
    visible = replace(machine.visible, bias=machine.visible.bias + machine.backend.array(shift))
    return temperature_ladder(replace(machine, visible=visible), base + shift, landmarks)


class BentLadder(TemperatureLadder):
    """For annealing. `bends` are further visible biases at each of `annealing_betas`.

    The first and the last are zero. The path is made of short straight pieces, so that it can use
    their kernels.
    """

    def __init__(
        self, machine: Machine, base: np.ndarray, landmarks: States | None, bends: np.ndarray
    ) -> None:
        super().__init__(machine, base)
        self._bends, self._parts = bends, (machine, base, landmarks)
        self._starts = annealing_betas((len(bends) - 1) * _PIECES_A_BEND + 1)
        self._piece, self._straight = 0, temperature_ladder(*self._parts)
        self._unbent, self.landmarks = self._straight, self._straight.landmarks

    def chains_at(self, visible: States) -> Chains:
        return self._unbent.chains_at(visible)

    def sweep(self, chains: Chains, rung: Rung, key: Key, n_jumping: int = 0) -> Chains:
        """Only at either end."""
        return self._unbent.sweep(chains, rung, key, n_jumping)

    def advance(
        self, chains: Chains, rungs: np.ndarray, first_step: int, key: Key
    ) -> tuple[Array, Chains]:
        old, new = np.searchsorted(self._starts, rungs[[0, -1]], side="right") - 1
        if old != self._piece:
            self._piece, self._straight = old, shifted_ladder(*self._parts, self._bend(old))
        gains, chains = self._straight.advance(chains, rungs, first_step, key)
        if new != old:
            turn = self._backend.array(self._bend(new) - self._bend(old))
            gains[-1] += (self.machine.visible.dense(chains.visible) * turn).sum(axis=1)
        return gains, chains

    def _bend(self, piece: int) -> np.ndarray:
        below, share = divmod(int(piece), _PIECES_A_BEND)
        lower, upper = self._bends[[below, below + (share > 0)]]
        return lower + (upper - lower) * (share / _PIECES_A_BEND)
