"""A feed-forward network of links, trained by back-propagation.

Each hidden layer passes on its mean. The last link is a distribution of the target, so one loss
serves for classes (cross-entropy), real values (squared error) and mixtures of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Array, Backend, Phases, States
from harmonium._engine.deep.link import Link, LinkOptimizer, LinkParameters, pass_means
from harmonium._engine.keys import Key, fold
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.optimizers import Saved
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.units.layout import Layout

# Adding and subtracting this rounds tiny errors to zero, before they make slow denormal numbers.
_FLUSH = 1e-6


@dataclass(frozen=True)
class Network:
    backend: Backend
    links: list[Link]

    @classmethod
    def on(
        cls, backend: Backend, parameters: list, layouts: list[Layout], *, to_train: bool = False
    ) -> "Network":
        pairs = enumerate(zip(parameters, layouts, strict=True))
        return cls(backend, [Link.on(backend, *x, both_ways=to_train and i > 0) for i, x in pairs])

    def parameters(self) -> list[LinkParameters]:
        return [link.parameters() for link in self.links]

    def output_field(self, inputs: States) -> Array:
        return self.links[-1].field(pass_means(self.links[:-1], inputs))

    def output(self, inputs: States) -> Array:
        return pass_means(self.links, inputs)

    reconstruct = output

    def split(self, values: Array) -> tuple[States, Array]:
        """Inputs and targets, from rows that begin with the one and end with the other.

        An autoencoder's rows are both.
        """
        n_inputs, n_targets = self.links[0].weights.shape[0], self.links[-1].weights.shape[1]
        return self.backend.states(values[:, :n_inputs]), values[:, -n_targets:]


class Dropout(NamedTuple):
    inputs: float = 0.0
    hidden: float = 0.0


class BackpropLearner:
    """Trains `model` in place, on batches of dense values."""

    def __init__(self, model: Network, ascent: Ascent, dropout: Dropout, saved: Saved) -> None:
        self.model, self._dropout = model, dropout
        self._optimizer = LinkOptimizer(model.backend, ascent, saved)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        backend, links = self.model.backend, self.model.links
        means, targets = self.model.split(batch.states)
        slope: Array = None
        sources, slopes = [], []
        for depth, link in enumerate(links):
            if share := self._dropout.hidden if depth else self._dropout.inputs:
                kept = self._mask(means.shape, share, fold(key, depth))
                means, slope = means * kept, None if slope is None else slope * kept
            sources.append(means)
            slopes.append(slope)
            field = link.field(means)
            means = link.layer.mean(field)
            slope = link.layer.variance(field, means) if link is not links[-1] else None

        errors, row_weights = targets - means, backend.array(batch.weights)
        self._optimizer.begin(rate_factor)
        for depth, link in reversed(list(enumerate(links))):
            errors += _FLUSH
            errors -= _FLUSH
            phases = Phases(sources[depth], errors, row_weights)
            if depth:
                errors = backend.project(errors, link.weights.down, 0 * links[depth - 1].layer.bias)
                errors *= slopes[depth]
            self._optimizer.move_link(str(depth), link, phases)

    def _mask(self, shape: tuple[int, int], share: float, key: Key) -> Array:
        """Kept units are scaled up, so that inference needs no correction."""
        kept = self.model.backend.uniforms(key, *shape) >= share
        return kept * np.float32(1 / (1 - share))

    def saved(self) -> Saved:
        return self._optimizer.saved()
