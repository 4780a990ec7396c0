"""An RBM for each frame: one set of weights, and biases that follow from the frame's past."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from harmonium._backends.protocol import Array, Backend, States
from harmonium._common.keys import Key, fold
from harmonium._io.model_file import Record
from harmonium._likelihood.ais import anneal
from harmonium._machine import Machine, Parameters
from harmonium._models.deep.link import Link, LinkParameters
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._units.layout import Layout

_DRAWING_RUNGS = 50


class ConditionalParameters(NamedTuple):
    rbm: Parameters
    from_past: np.ndarray  # past x the visible units, then the hidden ones

    def record(self) -> Record:
        return {"rbm": self.rbm.record(), "from_past": self.from_past}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Parameters.from_record(record["rbm"]), record["from_past"])


@dataclass(frozen=True)
class ConditionalMachine:
    machine: Machine
    biases: Link  # from the past to those of both layers, in place of the machine's own

    @classmethod
    def on(
        cls,
        backend: Backend,
        parameters: ConditionalParameters,
        layouts: tuple[Layout, Layout],
        *,
        to_train: bool = False,
    ) -> Self:
        rbm, from_past = parameters
        link = LinkParameters(from_past, np.append(rbm.visible_bias, rbm.hidden_bias))
        machine = Machine.on(backend, rbm, layouts, to_train=to_train)
        return cls(machine, Link.on(machine.backend, link, layouts[0] + layouts[1]))

    def parameters(self) -> ConditionalParameters:
        from_past, biases, _ = self.biases.parameters()
        visible, hidden = np.split(biases, [self.machine.n_visible])
        rbm = self.machine.parameters()._replace(visible_bias=visible, hidden_bias=hidden)
        return ConditionalParameters(rbm, from_past)

    def given(self, past: Array) -> Machine:
        """With a bias for each row."""
        machine, backend = self.machine, self.machine.backend
        biases = self.biases.field(backend.states(past))
        visible = replace(machine.visible, bias=backend.array(biases[:, : machine.n_visible]))
        hidden = replace(machine.hidden, bias=backend.array(biases[:, machine.n_visible :]))
        return replace(machine, visible=visible, hidden=hidden)


def draw_frames(machine: Machine, base: np.ndarray, key: Key) -> tuple[np.ndarray, np.ndarray]:
    """A frame for each row, by annealing; and its means, given the hidden units behind it."""
    ladder, visible = TemperatureLadder(machine, base), machine.visible
    chains = ladder.draw_base(len(visible.bias), fold(key, "base"))
    for step, beta in enumerate(ladder.rungs(_DRAWING_RUNGS)):
        chains = ladder.sweep(chains, beta, fold(key, step))
    field = machine.visible_field(ladder.sample_h(chains, 1.0, fold(key, "hidden")))
    frames = visible.dense(visible.draw(field, fold(key, "frame")))
    return np.array(frames), np.array(visible.mean(field))


def exact_log_partitions(machine: Machine) -> np.ndarray:
    """One for each row of the biases."""
    visible, hidden = machine.layouts
    machine = machine if visible.n_states <= hidden.n_states else machine.flipped()
    layout, n_rows = machine.visible.layout, len(machine.visible.bias)
    states = (np.tile(x, (n_rows, 1)) for x in layout.states(np.arange(layout.n_states)))
    terms = [-np.asarray(machine.free_energy(machine.backend.states(x))) for x in states]
    return logsumexp(terms, axis=0)


def annealed_log_partitions(
    machine: Machine, base: np.ndarray, n_rungs: int, keys: np.ndarray, start: States = None
) -> np.ndarray:
    """One chain's estimate for each row. AIS errs low; reverse AIS, from a `start`, errs high."""
    ladder = TemperatureLadder(machine, base)
    rungs, log_base = ladder.rungs(n_rungs), float(ladder.log_base_partition())
    if start is None:
        chains = ladder.draw_base(len(keys), fold(keys, "base"))
        return log_base + anneal(ladder, chains, rungs, keys)[0]
    return log_base - anneal(ladder, ladder.chains_at(start), rungs[::-1], keys)[0]
