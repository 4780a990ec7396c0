"""A feed-forward network of links, trained by back-propagation (Hinton and Salakhutdinov 2006).

    h[l] = the mean of link l, given h[l-1];    loss = -log p(target | h[L])

The last link is a distribution of the target, so one loss serves for classes (cross-entropy), real
values (squared error) and mixtures of them. An autoencoder's target is its input.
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

    def output_field(self, inputs: States) -> Array:
        return self.links[-1].field(self.hidden_features(inputs))

    def hidden_features(self, inputs: States) -> Array:
        return pass_means(self.links[:-1], inputs)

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

    def log_likelihoods(self, values: Array) -> tuple[Array, Array]:
        """`log p(targets | inputs)` for each row, and the output's field."""
        inputs, targets = self.split(values)
        field = self.output_field(inputs)
        return self.links[-1].layer.log_probability(self.backend.states(targets), field), field


class Dropout(NamedTuple):
    inputs: float = 0.0
    hidden: float = 0.0


class Activations(NamedTuple):
    sources: list[Array]  # each link's input
    slopes: list[Array]  # of each hidden layer's values, by their fields
    output: Array

    @classmethod
    def stacked(cls, backend: Backend, parts: list[Self]) -> Self:
        sources, slopes, outputs = zip(*parts, strict=True)
        layers = (
            [backend.stack(list(x)) for x in zip(*each, strict=True)] for each in (sources, slopes)
        )
        return cls(next(layers), next(layers), backend.stack(list(outputs)))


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
        self._zeros = [model.backend.array(np.zeros(link.weights.shape[0])) for link in model.links]

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        inputs, targets = self.model.split(batch.states)
        activations = self.forward(inputs, key)
        self.backward(activations, targets - activations.output, batch.weights, rate_factor)

    def forward(self, values: States, key: Key | None = None) -> Activations:
        """With dropout, if there is a key."""
        links, sources = self.model.links, []
        slopes: list[Array] = []
        for depth, link in enumerate(links):
            share = self._dropout.hidden if depth else self._dropout.inputs
            if share and key is not None:
                # Kept units are scaled up, so that inference needs no correction.
                is_kept = self.model.backend.uniforms(fold(key, depth), *values.shape) >= share
                kept = is_kept * np.float32(1 / (1 - share))
                values = values * kept
                if depth:
                    slopes[-1] = slopes[-1] * kept
            sources.append(values)
            field = link.field(values)
            values = link.layer.mean(field)
            if link is not links[-1]:
                slopes.append(link.layer.variance(field, values))
        return Activations(sources, slopes, values)

    def backward(
        self, activations: Activations, errors: Array, weights: np.ndarray, rate_factor: float
    ) -> None:
        """One update. `errors` are the gradients by the output's field, and are overwritten."""
        row_weights = self.model.backend.array(weights)
        self._optimizer.begin(rate_factor)
        for depth, link in reversed(list(enumerate(self.model.links))):
            errors += _FLUSH
            errors -= _FLUSH
            phases = Phases(activations.sources[depth], errors, row_weights)
            if depth:
                errors = self.errors_below(depth, errors, activations)
            self._optimizer.move_link(str(depth), link, phases)

    def errors_below(self, depth: int, errors: Array, activations: Activations) -> Array:
        """From the gradients by a link's field to those by the field below, or by the inputs."""
        backend, weights = self.model.backend, self.model.links[depth].weights
        errors = backend.project(errors, weights.down, self._zeros[depth])
        if depth:
            errors *= activations.slopes[depth - 1]
        return errors

    def parameters(self) -> NetworkParameters:
        return NetworkParameters([link.parameters() for link in self.model.links])

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict()
