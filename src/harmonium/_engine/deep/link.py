"""One direction between two layers, and how it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Array, Backend, Phases, Sides, States, Weights
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Parameters
from harmonium._engine.rows import Rows
from harmonium._engine.team import team
from harmonium._engine.training.optimizers import Optimizer, Saved
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.units.layer import Layer
from harmonium._engine.units.layout import Layout

_CENTRE_MEMORY = 0.95


class LinkParameters(NamedTuple):
    weights: np.ndarray  # source x target
    bias: np.ndarray
    precision: np.ndarray | None = None

    @classmethod
    def upward(cls, rbm: Parameters) -> "LinkParameters":
        return cls(rbm.weights, rbm.hidden_bias)

    @classmethod
    def downward(cls, rbm: Parameters) -> "LinkParameters":
        return cls(rbm.weights.T, rbm.visible_bias, rbm.precision)


@dataclass(frozen=True)
class Link:
    """The distribution of `layer`, given the states of a source layer."""

    weights: Weights
    layer: Layer

    @classmethod
    def on(
        cls, backend: Backend, parameters: Any, layout: Layout, *, both_ways: bool = False
    ) -> "Link":
        weights, bias, precision = parameters
        layer = Layer.on(backend, layout, bias, precision)
        return cls(backend.weights(weights, both_ways=both_ways), layer)

    def parameters(self) -> LinkParameters:
        weights = self.layer.backend.matrix_to_numpy(self.weights.up, self.weights.shape)
        precision = None if self.layer.precision is None else np.array(self.layer.precision)
        return LinkParameters(weights, np.array(self.layer.bias), precision)

    def field(self, source: States) -> Array:
        return self.layer.backend.project(source, self.weights.up, self.layer.bias)

    def mean(self, source: States) -> Array:
        return self.layer.respond(source, self.weights.up, None, True)[0]

    def draw(self, source: States, key: Key) -> States:
        return self.layer.respond(source, self.weights.up, key, False)[1]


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
class Features(Rows):
    """What a link makes of some rows. They are computed when read, and never held whole."""

    source: Rows
    link: Link

    def __len__(self) -> int:
        return len(self.source)

    @property
    def layout(self) -> Layout:
        return self.link.layer.layout

    def read(self, which: slice | np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        below = self.link.layer.backend.states(self.source.read(which, dtype))
        return np.asarray(self.link.mean(below))

    def fetch(self, which: np.ndarray) -> Array:
        return self.link.mean(self.link.layer.backend.states(self.source.fetch(which)))

    def kept_on(self, backend: Backend, span: range) -> Rows:
        return Features(self.source.kept_on(backend, span), self.link)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        return self.link.draw(self.source.draw(backend, which, fold(key, "below")), key)


class LinkOptimizer(Optimizer):
    """Steps are centred on each source's mean: inputs of one sign would zigzag."""

    def __init__(self, backend: Backend, ascent: Ascent, saved: Saved) -> None:
        super().__init__(backend, ascent, saved)
        self._centres = {n: backend.array(x) for n, x in saved.items() if n.startswith("centre_")}

    def move_link(self, name: str, link: Link, phases: Phases) -> None:
        """`phases.hidden` is the gradient with respect to the link's field."""
        offsets = None
        if self._ascent.centered:
            source = self._backend.dense(phases.visible, link.weights.shape[0])
            latest = self._backend.weighted_sum(
                source, phases.row_weights / phases.row_weights.sum()
            )
            if f"centre_{name}" not in self._centres:
                self._centres[f"centre_{name}"] = self._backend.array(team().lead(np.array(latest)))
            centre = self._centres[f"centre_{name}"]
            self.track(centre, latest, _CENTRE_MEMORY)
            offsets = Sides(centre, 0 * link.layer.bias)
        sums, shifts = self.move_weights(f"{name}_weights", link.weights, phases, offsets)
        bias = link.layer.bias
        self.move(f"{name}_bias", bias, sums.hidden)
        bias -= shifts.hidden

    def saved(self) -> Saved:
        return super().saved() | {name: np.array(x) for name, x in self._centres.items()}
