"""The deep belief network of Hinton, Osindero and Teh (2006).

    p(v, h) = p(v | h[1]) p(h[1] | h[2]) ... exp(-E(h[L-1], h[L])) / Z

E is the energy of an RBM on top, and each other factor is a directed link. A second set of links,
q(h[l] | h[l-1]), goes upward and stands in for the posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from harmonium._backends.protocol import Array, Backend, Phases, States
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, row_keys
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._io.model_file import Record
from harmonium._likelihood.pseudo import sampled_pseudo_log_likelihood, spread_columns
from harmonium._machine import Machine, Parameters
from harmonium._models.deep.link import Link, LinkOptimizer, LinkParameters, pass_draws, pass_means
from harmonium._models.rbm.labels import classify, count_classes, hidden_means
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._training.batches import Batch
from harmonium._training.monitor import Metrics, MonitoredRows
from harmonium._training.optimizers import StateDict
from harmonium._units.layout import Layout

_MOST_STATES_LISTED = 2**10
_DRAWS_A_ROW = 16


class BeliefParameters(NamedTuple):
    up: list[LinkParameters]
    down: list[LinkParameters]
    top: Parameters

    @classmethod
    def untied(cls, stack: list[Parameters]) -> "BeliefParameters":
        *lower, top = stack
        up, down = (list(map(f, lower)) for f in (LinkParameters.upward, LinkParameters.downward))
        return cls(up, down, top)

    @property
    def recognition(self) -> list[LinkParameters]:
        """From the data to the highest layer."""
        return [*self.up, LinkParameters.upward(self.top)]

    @property
    def generation(self) -> list[LinkParameters]:
        """From the highest layer to the data."""
        return [LinkParameters.downward(self.top), *self.down[::-1]]

    def record(self) -> Record:
        up, down = ([link.record() for link in links] for links in (self.up, self.down))
        return {"up": up, "down": down, "top": self.top.record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        up, down = (list(map(LinkParameters.from_record, record[way])) for way in ("up", "down"))
        return cls(up, down, Parameters.from_record(record["top"]))


@dataclass(frozen=True)
class BeliefNetwork:
    """`up[i]` recognises layer i + 1 from layer i, and `down[i]` generates layer i from it."""

    backend: Backend
    up: list[Link]
    down: list[Link]
    top: Machine

    @classmethod
    def below(
        cls,
        top: Machine,
        parameters: BeliefParameters,
        layouts: Sequence[tuple[Layout, Layout]],
        *,
        to_train: bool = False,
    ) -> Self:
        """The links under a top RBM that is on a back end already. `layouts` are the RBMs'."""
        backend, up, down = top.backend, [], []
        for upward, downward, (lower, upper) in zip(*parameters[:2], layouts, strict=False):
            is_rounded = to_train and lower.binary and upper.binary
            up.append(Link.on(backend, upward, upper, rounded_copy=is_rounded))
            down.append(Link.on(backend, downward, lower, rounded_copy=is_rounded))
        return cls(backend, up, down, top)

    def parameters(self) -> BeliefParameters:
        up, down = ([link.parameters() for link in links] for links in (self.up, self.down))
        return BeliefParameters(up, down, self.top.parameters())

    @property
    def recognition(self) -> list[Link]:
        """From the data to the highest layer."""
        return [*self.up, Link(self.top.weights, self.top.hidden)]

    @property
    def generation(self) -> list[Link]:
        """From the highest layer to the data."""
        return [Link(self.top.flipped().weights, self.top.visible), *self.down[::-1]]

    def reconstruct(self, visible: States) -> Array:
        return pass_means(self.recognition + self.generation, visible)

    def log_posteriors(self, features: States) -> np.ndarray:
        """`log p(label | features)`, where the top RBM has label units."""
        return classify(self.top, pass_means(self.up, features))

    def hidden_features(self, features: States) -> Array:
        """The highest layer's means, where the top RBM has label units."""
        return hidden_means(self.top, pass_means(self.up, features))

    def generate(self, below_top: States, key: Key) -> Array:
        """Ancestral draws of the data, from states of the top RBM's visible layer."""
        visible = pass_draws(self.down[::-1], below_top, key)[-1]
        return self.down[0].layer.dense(visible) if self.down else visible

    def directed_terms(self, layers: list[States]) -> tuple[Array, Array]:
        """`log p(lower layers | the last of these)` and `log q(upper layers | the data)`."""
        log_p = log_q = np.zeros(len(layers[0]))
        for up, down, lower, upper in zip(self.up, self.down, layers, layers[1:], strict=False):
            log_p = log_p + down.layer.log_probability(lower, down.field(upper))
            log_q = log_q + up.layer.log_probability(upper, up.field(lower))
        return log_p, log_q

    def bound(self, visible: States, key: int) -> np.ndarray:
        """`E_q[log p(v, h) - log q(h | v)]` for each row, but for the top's `-log Z`.

        The expectation is exact for a tiny network, and otherwise a mean over draws.
        """
        if not self.up:
            return -self.top.free_energy(self.top.visible.dense(visible))
        visible = np.asarray(self.down[0].layer.dense(visible))
        hidden = sum((link.layer.layout for link in self.up[1:]), self.up[0].layer.layout)
        if hidden.n_states <= _MOST_STATES_LISTED:
            states = hidden.states(np.arange(hidden.n_states))
            parts = blocks(len(visible), len(states) * max(visible.shape[1], self.top.n_hidden))
            return np.concatenate([self._listed_bound(visible[part], states) for part in parts])
        keys, total = row_keys(key, visible), np.zeros(len(visible))
        for draw in range(_DRAWS_A_ROW):
            layers = pass_draws(self.up, visible, fold(keys, draw))
            log_p, log_q = self.directed_terms(layers)
            total += np.asarray(log_p - log_q - self.top.free_energy(layers[-1]))
        return total / _DRAWS_A_ROW

    def metrics(self, rows: MonitoredRows) -> Metrics:
        """The loss is the negative bound, with the top's pseudo-likelihood, which needs no Z."""
        top, layers = self.top, pass_draws(self.up, rows.states, 0)
        log_p, log_q = self.directed_terms(layers)
        columns = spread_columns(top.visible.layout, len(log_p), 8, 0)
        states = top.visible.dense(layers[-1])
        log_top = sampled_pseudo_log_likelihood(top, top.parameters().weights, states, columns)
        return {
            "loss": rows.average(log_q - log_p - log_top),
            "reconstruction_error": rows.squared_error(self.reconstruct(rows.values)),
        }

    def class_metrics(self, rows: MonitoredRows) -> Metrics:
        features = self.backend.states(rows.values[:, : -count_classes(self.top)])
        return rows.class_metrics(self.log_posteriors(features))

    def _listed_bound(self, visible: np.ndarray, states: np.ndarray) -> np.ndarray:
        edges = np.cumsum([link.layer.layout.width for link in self.up[:-1]], dtype=int)
        hidden = np.split(np.tile(states, (len(visible), 1)), edges, axis=1)
        layers = list(map(self.backend.states, [visible.repeat(len(states), axis=0), *hidden]))
        log_p, log_q = self.directed_terms(layers)
        terms = np.exp(log_q) * (log_p - log_q - self.top.free_energy(layers[-1]))
        return np.asarray(terms).reshape(len(visible), -1).sum(axis=1)


class WakeSleepLearner:
    """Contrastive wake-sleep, the paper's up-down algorithm. Trains `model` in place.

    Wake: draw the layers upward from the data, and fit the generative links and the top RBM to
    them. Sleep: draw downward from the top RBM's negative phase, and fit the recognition links.
    Label units go straight to the top.
    """

    def __init__(
        self,
        model: BeliefNetwork,
        top: ContrastiveLearner,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.model, self.config, self._top, self._group = model, top.config, top, group
        self._optimizer = LinkOptimizer(model.backend, top.config, part_of(state, "links"), group)
        self._features = slice(model.up[-1].layer.layout.width)
        if "top.feature_means" in state:
            top.visible_means[self._features] = model.backend.array(state["top.feature_means"])

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        model, backend = self.model, self.model.backend
        data_layout, below_top = model.down[0].layer.layout, model.up[-1].layer
        values, labels = batch.states[:, : data_layout.width], batch.states[:, data_layout.width :]
        data = data_layout.binarize(backend, backend.states(values), fold(key, "settle"))
        awake = pass_draws(model.up, data, fold(key, "wake"))
        features, shares = below_top.dense(awake[-1]), backend.array(batch.weights)
        self._top.recentre(self._features, features, shares)
        states = np.hstack([features, labels]) if labels.size else awake[-1]
        self._top.step(batch._replace(states=states), rate_factor, fold(key, "top"))

        negative = model.top.visible.dense(self._top.negative_states)[:, self._features]
        start = below_top.layout.pack(backend, negative)
        asleep = pass_draws(model.down[::-1], start, fold(key, "sleep"))[::-1]

        self._optimizer.begin(rate_factor)
        equal_shares = backend.array(np.full(len(start), 1 / len(start) / self._group.size))
        for depth, (up, down) in enumerate(zip(model.up, model.down, strict=True)):
            self._fit(f"down_{depth}", down, awake[depth + 1], awake[depth], shares)
            self._fit(f"up_{depth}", up, asleep[depth], asleep[depth + 1], equal_shares)

    def _fit(self, name: str, link: Link, source: States, target: States, shares: Array) -> None:
        """Ascend `log p(target | source)`."""
        optimizer, layer, field = self._optimizer, link.layer, link.field(source)
        by_row = layer.gradients(target, field) if layer.learnt else {}
        gradients = optimizer.family_gradients(layer, by_row, shares)
        errors = layer.dense(target) - layer.mean(field)
        optimizer.move_link(name, link, Phases(source, errors, shares))
        optimizer.move_family_parameters(name, layer, gradients)

    def parameters(self) -> BeliefParameters:
        return self.model.parameters()

    def state_dict(self) -> StateDict:
        means = np.array(self._top.visible_means[self._features])
        top = self._top.state_dict() | {"feature_means": means}
        parts = {"top": top, "links": self._optimizer.state_dict()}
        return {f"{part}.{name}": x for part, state in parts.items() for name, x in state.items()}


def part_of(state: StateDict, part: str) -> StateDict:
    prefix = f"{part}."
    return {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}
