"""A deep belief network: an RBM on top, and directed links from it down to the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from harmonium._backends.protocol import Array, Backend, States
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, row_keys
from harmonium._io.model_file import Record
from harmonium._machine import Machine, Parameters
from harmonium._models.deep.link import Link, LinkParameters, pass_draws, pass_means
from harmonium._models.rbm.labels import classify, hidden_means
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
        cls, top: Machine, parameters: BeliefParameters, layouts: Sequence[tuple[Layout, Layout]]
    ) -> Self:
        """The links under a top RBM that is on a back end already. `layouts` are the RBMs'."""
        backend, (up, down, _) = top.backend, parameters
        return cls(
            backend,
            [Link.on(backend, link, pair[1]) for link, pair in zip(up, layouts, strict=False)],
            [Link.on(backend, link, pair[0]) for link, pair in zip(down, layouts, strict=False)],
            top,
        )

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

    def _listed_bound(self, visible: np.ndarray, states: np.ndarray) -> np.ndarray:
        edges = np.cumsum([link.layer.layout.width for link in self.up[:-1]], dtype=int)
        hidden = np.split(np.tile(states, (len(visible), 1)), edges, axis=1)
        layers = list(map(self.backend.states, [visible.repeat(len(states), axis=0), *hidden]))
        log_p, log_q = self.directed_terms(layers)
        terms = np.exp(log_q) * (log_p - log_q - self.top.free_energy(layers[-1]))
        return np.asarray(terms).reshape(len(visible), -1).sum(axis=1)
