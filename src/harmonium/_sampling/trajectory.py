"""The ladder of the models that training went through (Béreux et al. 2025).

On the way from zero weights, clusters part one at a time, each with about its final weight. On a
ladder of temperatures they appear all at once, with weights that chains can no longer correct.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine, Parameters
from harmonium._sampling.rounded import rounded_copy
from harmonium._sampling.temperatures import Chains, TemperatureLadder

_STEPS_A_JUMP, _LANDMARKS_A_JUMP = 8, 128


class Trajectory(NamedTuple):
    models: Sequence[Parameters]  # the first has no weights; straight lines join them
    lengths: np.ndarray  # of those lines, in proportion to the steps that each needs
    landmarks: np.ndarray  # visible states in every mode, for jumps


class TrajectoryLadder(TemperatureLadder):
    """A rung is a share of the way along. Chains must all be on one, and carry its field."""

    stride = 1  # the host builds each rung's model

    def __init__(self, machine: Machine, trajectory: Trajectory) -> None:
        """`machine` is the trajectory's last model."""
        super().__init__(machine, trajectory.models[0].visible_bias)
        self._form, self._vectors = trajectory.models[0], [x.to_vector() for x in trajectory.models]
        self._places = np.append(0, np.cumsum(trajectory.lengths) / trajectory.lengths.sum())
        self._landmarks = machine.visible.layout.pack(machine.backend, trajectory.landmarks)
        self._machines = {1.0: machine}

    def rungs(self, n_rungs: int) -> np.ndarray:
        return np.linspace(0, 1, n_rungs)

    def chains_on(self, visible: States, rung: float) -> Chains:
        return Chains(visible, self._machine_at(rung).hidden_field(visible))

    def draw_base(self, n_chains: int, key: Key) -> Chains:
        return self.chains_on(super().draw_base(n_chains, key).visible, 0.0)

    def advance(
        self, chains: Chains, rungs: np.ndarray, first_step: int, key: Key
    ) -> tuple[Array, Chains]:
        (old, new), step = rungs, first_step
        before, after, key = self._machine_at(old), self._machine_at(new), fold(key, step)
        # As in `RoundedLadder`, only the ends must be exact. But here each rung rounds afresh.
        if 0 < new < 1 and (copy := rounded_copy(after, 1 / abs(new - old))):
            after = replace(after, weights=copy.weights)
        self._machines = {1.0: self.machine, new: after}
        field = after.hidden_field(chains.visible)
        gain = after.hidden.log_normalizer(field) - before.hidden.log_normalizer(chains.field)
        gain += before.visible.self_energy(chains.visible) - after.visible.self_energy(
            chains.visible
        )

        hidden = after.hidden.draw(field, fold(key, 0))
        if step % _STEPS_A_JUMP == 0:
            turn = np.arange(_LANDMARKS_A_JUMP) + step // _STEPS_A_JUMP * _LANDMARKS_A_JUMP
            hidden, _ = offer_jumps(
                after, hidden, self._landmarks[turn % len(self._landmarks)], key
            )
        # In two parts, as the fused half-step on rounded weights would share its noise.
        visible = after.visible.draw(after.visible_field(hidden), fold(key, 1))
        return gain[None], self.chains_on(visible, new)

    def _machine_at(self, rung: float) -> Machine:
        if rung not in self._machines:
            line = min(int(np.searchsorted(self._places, rung, "right")), len(self._vectors) - 1)
            (start, end), (first, last) = (
                x[line - 1 : line + 1] for x in (self._places, self._vectors)
            )
            vector = first + np.float32((rung - start) / (end - start)) * (last - first)
            parameters = self._form.from_vector(vector)
            self._machines[rung] = Machine.on(
                self.machine.backend, parameters, self.machine.layouts
            )
        return self._machines[rung]


def offer_jumps(
    machine: Machine, hidden: States, landmarks: States, key: Key
) -> tuple[States, Array]:
    """`TemperatureLadder.jump`, in the machine itself."""
    return TemperatureLadder(machine, machine.visible.bias, landmarks).jump(hidden, 1.0, key)
