"""The Boltzmann machine (Ackley, Hinton and Sejnowski 1985), with or without hidden units.

    E(v, h) = -a · v - v'Jv / 2 - v'Wh - b · h

J is symmetric, and zero within each column. With no hidden units this is an Ising or Potts model.
Hidden units are not coupled to each other (Osindero and Hinton 2008), so they are summed out as in
an RBM. What is new is that the visible units must be drawn one column at a time.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from harmonium._backends.protocol import Array, Backend, Sites, States
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold
from harmonium._likelihood.pseudo import column_terms, pseudo_log_likelihood
from harmonium._machine import Machine, Parameters
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.sites import Couplings
from harmonium._units.layout import Layout

COUPLINGS = "couplings"  # the name of J in `Parameters.of_visible`


@dataclass(frozen=True)
class CoupledMachine(Machine):
    is_restricted: ClassVar = False

    couplings: Couplings

    @classmethod
    def on(
        cls,
        backend: Backend,
        parameters: Parameters,
        layouts: tuple[Layout, Layout] | None = None,
        *,
        to_train: bool = False,
    ) -> "CoupledMachine":
        plain = Machine.on(backend, parameters, layouts)
        couplings = Couplings.on(backend, plain.visible.layout, parameters.of_visible[COUPLINGS])
        return cls(**vars(plain), couplings=couplings)

    def parameters(self) -> Parameters:
        own = {COUPLINGS: self.backend.copy_of(self.couplings.weights)}
        return super().parameters()._replace(of_visible=own)

    @property
    def n_weights(self) -> int:
        return self.n_visible * (self.n_visible + self.n_hidden)

    def sites_at(self, visible: States) -> Sites:
        return self.couplings.sites_at(self.visible.dense(visible))

    def hidden_field(self, visible: States) -> Array:
        return super().hidden_field(self.couplings.packed(self.visible.dense(visible)))

    def visible_field(self, hidden: States) -> Array:
        """Without the couplings' part."""
        if not self.n_hidden:
            return np.tile(self.visible.bias, (len(hidden), 1))
        return super().visible_field(hidden)

    def energy(self, visible: States, hidden: Array) -> Array:
        return super().energy(visible, hidden) - pair_term(*self.sites_at(visible))

    def free_energy(self, visible: States) -> Array:
        return super().free_energy(visible) - pair_term(*self.sites_at(visible))

    def reconstruct(self, visible: States) -> Array:
        """Each column's mean, given the others and the hidden means."""
        field = self.visible_field(self.hidden.mean(self.hidden_field(visible)))
        return self.visible.mean(field + self.sites_at(visible).lateral)


def pair_term(states: Array, lateral: Array) -> Array:
    """`v'Jv / 2` for each row."""
    return np.einsum("ru,ru->r", states, lateral).astype(np.float64) / 2


@gibbs.register
def _gibbs(machine: CoupledMachine, visible: States, n_steps: int, key: Key) -> States:
    """A step draws the hidden units, and then each column in turn."""
    sites, keys = machine.sites_at(visible), [fold(key, step) for step in range(n_steps)]
    if not machine.n_hidden:
        return machine.couplings.sweep(sites, machine.visible.bias, 1.0, keys).states
    for own in keys:
        hidden = machine.hidden.draw(machine.hidden_field(sites.states), fold(own, "hidden"))
        sites = machine.couplings.sweep(sites, machine.visible_field(hidden), 1.0, [own])
    return sites.states


@pseudo_log_likelihood.register
def pseudo_scores(machine: CoupledMachine, visible: States, seen: Array | None = None) -> Array:
    """Given the other columns, the couplings only add to a column's bias.

    Where a unit is not `seen`, its column adds a term that is the same for every model.
    """
    values, lateral = machine.sites_at(visible)
    biases, weights = machine.visible.bias + lateral, machine.backend.copy_of(machine.weights)
    seen = np.ones(values.shape, bool) if seen is None else seen
    if not machine.n_hidden:
        return machine.visible.log_probability(values, biases * seen)
    totals = []
    for block in blocks(len(values), 64 * machine.n_hidden):
        layer = replace(machine.visible, bias=biases[block])
        plain = Machine(machine.backend, machine.weights, layer, machine.hidden)
        given = plain, weights, values[block], machine.hidden_field(values[block])
        by_column = enumerate(seen[block, layer.layout.edges[:-1]].T)
        totals.append(sum(column_terms(*given, column) * own for column, own in by_column))
    return np.concatenate(totals)
