"""Contrastive wake-sleep, the up-down algorithm of Hinton, Osindero and Teh (2006).

Wake: draw the layers upward from the data, and fit the generative links and the top RBM to them.
Sleep: draw downward from the top RBM's negative phase, and fit the recognition links.
"""

import numpy as np

from harmonium._backends.protocol import Array, Phases, States
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._models.deep.belief_network import BeliefNetwork, BeliefParameters
from harmonium._models.deep.link import Link, LinkOptimizer, pass_draws
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._training.batches import Batch
from harmonium._training.optimizers import StateDict

_MEAN_DECAY = 0.99


class WakeSleepLearner:
    """Trains `model` in place, on batches of dense values. Label units go straight to the top."""

    def __init__(
        self,
        model: BeliefNetwork,
        top: ContrastiveLearner,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.model, self.config, self._top, self._group = model, top.config, top, group
        self._optimizer = LinkOptimizer(model.backend, top.config, part_of(state, "links"), group)
        # The features drift as the recognition links learn. Steps centred on their old means
        # would push every hidden unit one way, and with a sparsity target they diverge.
        self._feature_means = top.visible_means[: model.up[-1].layer.layout.width]  # a view
        if "top.feature_means" in state:
            self._feature_means[:] = model.backend.array(state["top.feature_means"])

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        model, backend = self.model, self.model.backend
        data_layout, below_top = model.down[0].layer.layout, model.up[-1].layer
        values, labels = batch.states[:, : data_layout.width], batch.states[:, data_layout.width :]
        data = data_layout.binarize(backend, backend.states(values), fold(key, "settle"))
        awake = pass_draws(model.up, data, fold(key, "wake"))
        features = below_top.dense(awake[-1])
        states = np.hstack([features, labels]) if labels.size else awake[-1]
        self._top.step(batch._replace(states=states), rate_factor, fold(key, "top"))

        dreamt = model.top.visible.dense(self._top.negative_states)[:, : below_top.layout.width]
        start = below_top.layout.pack(backend, dreamt)
        asleep = pass_draws(model.down[::-1], start, fold(key, "sleep"))[::-1]

        self._optimizer.begin(rate_factor)
        shares, even = (
            backend.array(batch.weights),
            backend.array(np.full(len(start), 1 / len(start) / self._group.size)),
        )
        latest = backend.weighted_sum(features, shares / shares.sum())
        self._optimizer.track(self._feature_means, latest, _MEAN_DECAY)
        for depth, (up, down) in enumerate(zip(model.up, model.down, strict=True)):
            self._fit(f"down_{depth}", down, awake[depth + 1], awake[depth], shares)
            self._fit(f"up_{depth}", up, asleep[depth], asleep[depth + 1], even)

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
        top = self._top.state_dict() | {"feature_means": np.array(self._feature_means)}
        parts = {"top": top, "links": self._optimizer.state_dict()}
        return {f"{part}.{name}": x for part, state in parts.items() for name, x in state.items()}


def part_of(state: StateDict, part: str) -> StateDict:
    prefix = f"{part}."
    return {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}
