"""A feed-forward network of links, trained by back-propagation.

Each hidden layer passes on its mean. The last link is a distribution of the target, so one loss
serves for classes (cross-entropy), real values (squared error) and mixtures of them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from harmonium._backends.protocol import Array, Backend, Phases, States
from harmonium._common.keys import Key, fold
from harmonium._common.linalg import log_softmax
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._io.model_file import Record
from harmonium._models.deep.link import Link, LinkOptimizer, LinkParameters, pass_means
from harmonium._training.batches import Batch
from harmonium._training.config import OptimizerConfig
from harmonium._training.optimizers import StateDict
from harmonium._units.layout import Layout

# Adding and subtracting this rounds tiny errors to zero, before they make slow denormal numbers.
_FLUSH = 1e-6


class NetworkParameters(NamedTuple):
    links: list[LinkParameters]

    def record(self) -> Record:
        return {"links": [link.record() for link in self.links]}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(list(map(LinkParameters.from_record, record["links"])))


@dataclass(frozen=True)
class FeedForwardNetwork:
    backend: Backend
    links: list[Link]

    @classmethod
    def on(
        cls,
        backend: Backend,
        parameters: NetworkParameters,
        layouts: list[Layout],
        *,
        to_train: bool = False,
    ) -> "FeedForwardNetwork":
        pairs = enumerate(zip(parameters.links, layouts, strict=True))
        return cls(backend, [Link.on(backend, *x, both_ways=to_train and i > 0) for i, x in pairs])

    def output_field(self, inputs: States) -> Array:
        return self.links[-1].field(pass_means(self.links[:-1], inputs))

    def output(self, inputs: States) -> Array:
        return pass_means(self.links, inputs)

    reconstruct = output

    def log_posteriors(self, inputs: States) -> np.ndarray:
        return log_softmax(np.asarray(self.output_field(inputs)))

    @property
    def recognition(self) -> list[Link]:
        """An autoencoder's encoder."""
        return self.links[: len(self.links) // 2]

    @property
    def generation(self) -> list[Link]:
        """Its decoder."""
        return self.links[len(self.links) // 2 :]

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
    """Trains `model` in place, on batches of dense values. See `Learner`."""

    def __init__(
        self,
        model: FeedForwardNetwork,
        config: OptimizerConfig,
        dropout: Dropout,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.model, self.config, self._dropout = model, config, dropout
        self._optimizer = LinkOptimizer(model.backend, config, state, group)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        backend, links = self.model.backend, self.model.links
        means, targets = self.model.split(batch.states)
        slope: Array | None = None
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

    def parameters(self) -> NetworkParameters:
        return NetworkParameters([link.parameters() for link in self.model.links])

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict()
