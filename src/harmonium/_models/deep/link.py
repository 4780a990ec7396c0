"""One direction between two layers, and how it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from harmonium._backends.protocol import Array, Backend, PerLayer, Phases, States, Weights
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import ProcessGroup
from harmonium._io.model_file import Record
from harmonium._machine import Parameters
from harmonium._rows import DerivedRows, Rows
from harmonium._training.config import OptimizerConfig
from harmonium._training.optimizers import Optimizer, StateDict
from harmonium._units.family import NO_PARAMETERS, FamilyParameters
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_CENTRE_DECAY = 0.95


class LinkParameters(NamedTuple):
    weights: np.ndarray  # source x target
    bias: np.ndarray
    learnt: FamilyParameters = NO_PARAMETERS

    @classmethod
    def upward(cls, rbm: Parameters) -> "LinkParameters":
        return cls(rbm.weights, rbm.hidden_bias, rbm.of_hidden)

    @classmethod
    def downward(cls, rbm: Parameters) -> "LinkParameters":
        return cls(rbm.weights.T, rbm.visible_bias, rbm.of_visible)

    def record(self) -> Record:
        return {"weights": self.weights, "bias": self.bias, "layer": self.learnt}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["weights"], record["bias"], record["layer"])


@dataclass(frozen=True)
class Link:
    """The distribution of `layer`, given the states of a source layer."""

    weights: Weights
    layer: Layer

    @classmethod
    def on(
        cls,
        backend: Backend,
        parameters: LinkParameters,
        layout: Layout,
        *,
        both_ways: bool = False,
        rounded_copy: bool = False,
    ) -> "Link":
        weights, bias, learnt = parameters
        layer = Layer.on(backend, layout, bias, learnt)
        return cls(backend.weights(weights, both_ways=both_ways, rounded_copy=rounded_copy), layer)

    def parameters(self) -> LinkParameters:
        weights = self.layer.backend.matrix_to_numpy(self.weights.up, self.weights.shape)
        return LinkParameters(weights, np.array(self.layer.bias), self.layer.learnt_values())

    def field(self, source: States) -> Array:
        return self.layer.backend.project(source, self.weights.up, self.layer.bias)

    def mean(self, source: States) -> Array:
        return self.layer.mean_given(source, self.weights.up)

    def draw(self, source: States, key: Key) -> States:
        return self.layer.draw_given(source, self.weights.up, key)


def pass_means(links: Iterable[Link], states: States) -> Array:
    for link in links:
        states = link.mean(states)
    return states


def pass_draws(links: Iterable[Link], states: States, key: Key) -> list[States]:
    """The given states, then a draw of each layer from the one before."""
    layers = [states]
    for depth, link in enumerate(links):
        layers.append(link.draw(layers[-1], fold(key, depth)))
    return layers


@dataclass(frozen=True)
class Features(DerivedRows):
    """What a link makes of some rows. They are computed when read, and never held whole."""

    link: Link

    @property
    def layout(self) -> Layout:
        return self.link.layer.layout

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        below = self.link.layer.backend.states(self.source.read(which, dtype))
        return np.asarray(self.link.mean(below))

    def fetch(self, which: np.ndarray) -> Array:
        return self.link.mean(self.link.layer.backend.states(self.source.fetch(which)))

    def cached_on(self, backend: Backend, span: range) -> Rows:
        return Features(self.source.cached_on(backend, span), self.link)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        return self.link.draw(self.source.draw(backend, which, fold(key, "below")), key)


class LinkOptimizer(Optimizer):
    """Steps are centred on each source's mean: inputs of one sign would zigzag."""

    def __init__(
        self, backend: Backend, config: OptimizerConfig, state: StateDict, group: ProcessGroup
    ) -> None:
        super().__init__(backend, config, state, group)
        self._centres = {n: backend.array(x) for n, x in state.items() if n.startswith("centre_")}

    def move_link(self, name: str, link: Link, phases: Phases) -> None:
        """`phases.hidden` is the gradient with respect to the link's field."""
        backend, bias, means = self._backend, link.layer.bias, None
        if self._config.centered:
            source = backend.dense(phases.visible, link.weights.shape[0])
            latest = backend.weighted_sum(source, phases.row_weights / phases.row_weights.sum())
            if (own := f"centre_{name}") not in self._centres:
                self._centres[own] = backend.array(self._group.broadcast(np.array(latest)))
            self.track(self._centres[own], latest, _CENTRE_DECAY)
            means = PerLayer(self._centres[own], 0 * bias)
        names = f"{name}_weights", "", f"{name}_bias"
        self.ascend(link.weights, (None, bias), phases, means, names)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {name: np.array(x) for name, x in self._centres.items()}
