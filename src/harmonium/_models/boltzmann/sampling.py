"""The steps on which the RBM's annealing and tempering run, for coupled visible units."""

from functools import cached_property
from typing import cast

import numpy as np

from harmonium._backends.protocol import Array, Sites, States
from harmonium._common.keys import Key, fold, generator
from harmonium._models.boltzmann.machine import CoupledMachine, pair_term
from harmonium._sampling.ladder import Ladder, Rung
from harmonium._sampling.missing import MissingValueLadder, log_free_partition, missing_value_ladder
from harmonium._sampling.powers import PowerSampler
from harmonium._sampling.rounded import temperature_ladder
from harmonium._sampling.sites import Couplings
from harmonium._sampling.temperatures import Chains, TemperatureLadder


class CoupledLadder(TemperatureLadder):
    """J is scaled by beta too. The field that chains carry is the lateral one, `vJ`."""

    machine: CoupledMachine
    stride, advance = Ladder.stride, Ladder.advance

    def __init__(
        self, machine: CoupledMachine, base: np.ndarray, bends: np.ndarray | None = None
    ) -> None:
        """`bends` are further biases, at evenly spaced betas. See `balanced`."""
        super().__init__(machine, base)
        self._bends = np.zeros((2, len(base)), np.float32) if bends is None else bends

    def rungs(self, n_rungs: int) -> np.ndarray:
        return np.linspace(0, 1, n_rungs)

    def chains_at(self, visible: States) -> Chains:
        return Chains(*self.machine.sites_at(visible))

    def log_ratio(self, chains: Chains, old: Rung, new: Rung) -> Array:
        machine, bias = self.machine, self.machine.visible.bias[None]
        tilt = self._outside(bias, new) - self._outside(bias, old)
        gain = np.einsum("ru,ru->r", chains.visible, tilt) + (new - old) * pair_term(*chains)
        if machine.n_hidden:
            plain = Chains(chains.visible, machine.hidden_field(chains.visible))
            for sign, beta in (1, new), (-1, old):
                gain += sign * machine.hidden.log_normalizer(self._hidden_field(plain, beta))
        return gain

    def sweep(self, chains: Chains, rung: Rung, key: Key, n_jumping: int = 0) -> Chains:
        """Its reverse takes the columns in the opposite order, which serves reverse AIS as well."""
        machine, field = self.machine, self.machine.visible.bias[None]
        if machine.n_hidden:
            plain = Chains(chains.visible, machine.hidden_field(chains.visible))
            field = machine.visible_field(self.sample_h(plain, rung, fold(key, "hidden")))
        return self._draw_columns(chains, self._outside(field, rung), rung, key)

    def _draw_columns(self, chains: Chains, outside: Array, beta: Rung, key: Key) -> Chains:
        return Chains(*self.machine.couplings.sweep(Sites(*chains), outside, beta, [key]))

    def _outside(self, field: Array, beta: Rung) -> Array:
        places = np.atleast_1d(beta) * (len(self._bends) - 1)
        below = np.minimum(places.astype(int), len(self._bends) - 2)
        lower, upper = self._bends[below], self._bends[below + 1]
        bend = lower + self._backend.array(places - below)[:, None] * (upper - lower)
        return self._backend.temper(field, self._base.bias, beta) + bend


class HeldLadder(CoupledLadder):
    """For the missing cells of rows, with a chain for each. See `MissingValueLadder`."""

    def __init__(self, machine: CoupledMachine, base: np.ndarray, values: Array) -> None:
        super().__init__(machine, base)
        self._free, self._held = np.isnan(values), self._backend.array(np.nan_to_num(values))
        self._holding = _holding(self._held, self._free)

    def merged(self, states: States) -> Array:
        return np.where(self._free, self.machine.visible.dense(states), self._held)

    def chains_at(self, visible: States) -> Chains:
        return super().chains_at(self.merged(visible))

    def log_base_partition(self) -> Array:
        of_free = log_free_partition(self._base, self._base.bias, self._free)
        return of_free - self._base.self_energy(self._held) + self.machine.n_hidden * np.log(2)

    def means_and_sweep(self, chains: Chains, keys: tuple[Key, Key]) -> tuple[Array, Chains]:
        machine = self.machine
        hidden = machine.hidden.draw(machine.hidden_field(chains.visible), keys[0])
        means = machine.visible.mean(machine.visible_field(hidden) + chains.field)
        return means, self.sweep(chains, 1.0, keys[1])

    def _draw_columns(self, chains: Chains, outside: Array, beta: Rung, key: Key) -> Chains:
        # A grey cell is shown as a bit that never flips, so the lateral field keeps its true value.
        bits = Chains(chains.visible.round(), chains.field)
        drawn, lateral = super()._draw_columns(bits, outside + self._holding, beta, key)
        return Chains(self.merged(drawn), lateral)


temperature_ladder.register(CoupledMachine, CoupledLadder)
missing_value_ladder.register(CoupledMachine, cast(type[MissingValueLadder], HeldLadder))


class CoupledPowerSampler(PowerSampler):
    machine: CoupledMachine

    def sweep(self, states: Array, beta: float, key: Key) -> Array:
        """About `beta` copies of the hidden layer share the power, and a test makes that exact.

        The test needs an offer that is its own reverse: the columns in order, and then backwards.
        """
        machine, layout = self.machine, self.machine.visible.layout
        free = np.isin(range(len(layout.sizes)), self.free).repeat(layout.sizes)
        sites = Sites(states.round(), machine.sites_at(states).lateral)
        holding = _holding(states, free)
        if not machine.n_hidden:
            outside = beta * machine.visible.bias + holding
            return np.where(free, machine.couplings.sweep(sites, outside, beta, [key])[0], states)

        n_copies, random = max(round(beta), 1), generator(fold(key, "copies"))

        def excess(field: Array) -> Array:
            mass = machine.hidden.log_normalizer
            return beta * mass(field) - n_copies * mass(field * (beta / n_copies))

        field = machine.hidden_field(states)
        counts = random.binomial(n_copies, machine.hidden.mean(field * (beta / n_copies)))
        outside = beta * machine.visible_field(machine.backend.array(counts / n_copies)) + holding
        there = machine.couplings.sweep(sites, outside, beta, [fold(key, "there")])
        mirrored = Sites(*(x[:, ::-1] for x in there))
        back = self._backwards.sweep(mirrored, outside[:, ::-1], beta, [fold(key, "back")])
        offers = np.where(free, back.states[:, ::-1], states)
        gains = excess(machine.hidden_field(offers)) - excess(field)
        return np.where((np.log(random.random(len(states))) < gains)[:, None], offers, states)

    @cached_property
    def _backwards(self) -> Couplings:
        backend, couplings = self.machine.backend, self.machine.couplings
        layout = couplings.layout.take(slice(None, None, -1))
        return Couplings.on(backend, layout, backend.copy_of(couplings.weights)[::-1, ::-1])


def _holding(values: Array, free: Array) -> Array:
    """The field that keeps the units that are not free as they are."""
    return np.where(free, 0, np.where(values > 0.5, np.inf, -np.inf)).astype(values.dtype)
