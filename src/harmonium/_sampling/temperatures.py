"""The ladder of temperatures, from independent units up to a machine."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import Array, States, Step
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._sampling.ladder import Ladder, Rung
from harmonium._units.layer import Layer

_WARMEST_JUMP = 0.3


class Chains(NamedTuple):
    """Visible states, with the untempered field that they put on the hidden layer."""

    visible: States
    field: Array

    def take(self, rows: np.ndarray | slice) -> "Chains":
        return Chains(self.visible[rows], self.field[rows])


class TemperatureLadder(Ladder[Chains]):
    """From independent units (beta 0) to the machine (beta 1).

    Every field becomes `base + beta * (field - base)`, and the families' parameters move likewise
    from their initial values. The hidden layer's base is zero.
    """

    stride, steps_a_jump = 5, 20  # the first divides the second

    def __init__(
        self,
        machine: Machine,
        base: np.ndarray,
        landmarks: States | None = None,
        warm: Machine | None = None,
    ) -> None:
        """If there is a `warm` machine, chains move by its weights; see `RoundedLadder`."""
        self.machine, self._warm = machine, warm or machine
        self.landmarks = None if landmarks is None else self.chains_at(landmarks)  # see `jump`
        self._backend = backend = machine.backend
        self._base = Layer.on(backend, machine.visible.layout, base)
        self._hidden_base = backend.array(np.zeros(machine.n_hidden))

    def rungs(self, n_rungs: int) -> np.ndarray:
        """For annealing, from 0 to 1."""
        return annealing_betas(n_rungs)

    def log_base_partition(self) -> float | Array:
        visible = self._base.log_normalizer(self._base.bias[None])
        hidden = self._hidden_layer(0.0).log_normalizer(self._hidden_base[None])
        return float(visible[0] + hidden[0])

    def chains_at(self, visible: States) -> Chains:
        return Chains(visible, self._warm.hidden_field(visible))

    def draw_base(self, n_chains: int, key: Key) -> Chains:
        field = self._backend.array(np.zeros((n_chains, 1))) + self._base.bias
        return self.chains_at(self._base.draw(field, key))

    def log_ratio(self, chains: Chains, old: Rung, new: Rung) -> Array:
        tilt = self._base_less_own.self_energy(chains.visible)
        before, after = (
            self._hidden_layer(beta).log_normalizer(self._hidden_field(chains, beta))
            for beta in (old, new)
        )
        return (new - old) * tilt + after - before

    def sample_h(self, chains: Chains, beta: Rung, key: Key) -> States:
        return self._hidden_layer(beta).draw(self._hidden_field(chains, beta), key)

    def sample_v(self, hidden: States, beta: Rung, key: Key) -> Chains:
        return self.chains_at(self._warm.sample_tempered_v(hidden, self._base.bias, beta, key))

    def sweep(self, chains: Chains, rung: Rung, key: Key, n_jumping: int = 0) -> Chains:
        """The first `n_jumping` chains must be at beta 1, and are offered a jump in the middle."""
        hidden = self.sample_h(chains, rung, fold(key, 0))
        if n_jumping and self.landmarks is not None:
            hidden, _ = self.jump_coldest(hidden, n_jumping, key)
        return self.sample_v(hidden, rung, fold(key, 1))

    def advance(
        self, chains: Chains, rungs: np.ndarray, first_step: int, key: Key
    ) -> tuple[Array, Chains]:
        """Now and then, the first sweep has a jump in its middle."""
        is_due = first_step % self.steps_a_jump == 0 and rungs[1] >= _WARMEST_JUMP
        steps = self._replayed[bool(is_due and self.landmarks is not None)]
        gains, *moved = steps(
            *chains, rungs, [fold(key, first_step + n) for n in range(len(rungs) - 1)]
        )
        return gains, Chains(*moved)

    def jump(self, hidden: States, beta: Rung, key: Key) -> tuple[States, Array]:
        """Offer each hidden state a jump between modes. Gives the states, and which of them moved.

        It is a Metropolis-Hastings step that proposes from `p(h | v)` at a random *landmark* `v`.
        Any landmarks leave the distribution as it is; good ones give each mode its true weight.
        """
        assert self.landmarks is not None
        backend, layer, n_rows = self._backend, self._hidden_layer(beta), len(hidden)
        fields = self._hidden_field(self.landmarks, beta)
        choices, thresholds = backend.uniforms(fold(key, "choice"), n_rows, 2).T
        proposals = layer.draw(fields[(choices * len(fields)).astype(int)], fold(key, "offer"))
        both = backend.stack([hidden, proposals])

        # log p(h) and log q(h), each without the hidden self-energy, which cancels.
        log_p = self.machine.visible.tempered(beta).log_normalizer(self._visible_field(both, beta))
        bias = self._hidden_field(Chains(None, layer.bias[None]), beta)[0]
        inputs = backend.matrix((fields - bias).T)
        terms = backend.project(both, inputs, backend.array(-layer.log_normalizer(fields)))
        largest = terms.max(axis=1)
        # The floor keeps clear of denormal numbers.
        log_q = largest + np.log(np.exp(np.maximum(terms - largest[:, None], -60)).sum(axis=1))

        excess = log_p - log_q
        moved = np.log(thresholds) < excess[n_rows:] - excess[:n_rows]
        return np.where(moved[:, None], proposals, hidden), moved

    def jump_coldest(self, hidden: States, n_cold: int, key: Key) -> tuple[States, Array]:
        """`jump` for the first rows, which are at beta 1."""
        cold, moved = self.jump(hidden[:n_cold], 1.0, key)
        return self._backend.stack([cold, hidden[n_cold:]]), moved

    @cached_property
    def _base_less_own(self) -> Layer:
        """A visible layer's energy is linear in its numbers."""
        own, base = self.machine.visible, self._base
        values = {name: x - own.values[name] for name, x in base.values.items()}
        return replace(base, bias=base.bias - own.bias, values=values)

    @cached_property
    def _replayed(self) -> list[Step]:
        """`_steps` without a jump, and with one."""
        return [self._repeat(partial(self._steps, jumps)) for jumps in (False, True)]

    def _repeat(self, steps: Step) -> Step:
        return self._backend.repeat(steps)

    def _steps(
        self, jumps: bool, visible: States, field: Array, rungs: Array, keys: list[Key]
    ) -> tuple:
        chains, gains = Chains(visible, field), []
        for step, (old, new, key) in enumerate(zip(rungs, rungs[1:], keys, strict=False)):
            gains.append(self.log_ratio(chains, old, new))
            hidden = self.sample_h(chains, new, fold(key, 0))
            if jumps and step == 0:
                hidden, _ = self.jump(hidden, new, key)
            chains = self.sample_v(hidden, new, fold(key, 1))
        return np.stack(gains), *chains

    def _hidden_layer(self, beta: Rung) -> Layer:
        return self.machine.hidden.tempered(beta)

    def _hidden_field(self, chains: Chains, beta: Rung) -> Array:
        return self._backend.temper(chains.field, self._hidden_base, beta)

    def _visible_field(self, hidden: States, beta: Rung) -> Array:
        field = self._warm.visible_field(hidden)
        return self._backend.temper(field, self._base.bias, beta, may_overwrite=True)


def annealing_betas(n_temperatures: int) -> np.ndarray:
    """From 0 to 1, with half of them above 0.85: modes form late, and chains then move slowly."""
    left = np.linspace(1, 0, n_temperatures)
    # Rounded so that every back end sees the same numbers.
    return (1 - (left + 19 * left**3) / 20).astype(np.float32).astype(np.float64)
