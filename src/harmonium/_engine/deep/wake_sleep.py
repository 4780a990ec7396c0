"""Contrastive wake-sleep, the up-down algorithm of Hinton, Osindero and Teh (2006).

Wake: draw the layers upward from the data, and fit the generative links and the top RBM to them.
Sleep: draw downward from the top RBM's negative phase, and fit the recognition links.
"""

from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import Array, Phases, States
from harmonium._engine.deep.belief import Belief
from harmonium._engine.deep.link import Link, LinkOptimizer, pass_draws
from harmonium._engine.keys import Key, fold
from harmonium._engine.team import team
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.contrastive import ContrastiveLearner
from harmonium._engine.training.optimizers import Saved
from harmonium._engine.training.recipe import Ascent


class WakeSleepLearner:
    """Trains `model` in place, on batches of dense values. Label units go straight to the top."""

    def __init__(
        self, model: Belief, top: ContrastiveLearner, ascent: Ascent, saved: Saved
    ) -> None:
        self.model, self._top = model, top
        self._optimizer = LinkOptimizer(model.backend, ascent, saved)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        model, backend = self.model, self.model.backend
        data_layout, below_top = model.down[0].layer.layout, model.up[-1].layer
        values, labels = batch.states[:, : data_layout.width], batch.states[:, data_layout.width :]
        data = data_layout.settle(backend, backend.states(values), fold(key, "settle"))
        awake = pass_draws(model.up, data, fold(key, "wake"))
        states = np.hstack([below_top.dense(awake[-1]), labels]) if labels.size else awake[-1]
        self._top.step(batch._replace(states=states), rate_factor, fold(key, "top"))

        dreamt = model.top.visible.dense(self._top.fantasies)[:, : below_top.layout.width]
        start = below_top.layout.pack(backend, dreamt)
        asleep = pass_draws(model.down[::-1], start, fold(key, "sleep"))[::-1]

        self._optimizer.begin(rate_factor)
        shares, even = (
            backend.array(batch.weights),
            backend.array(np.full(len(start), 1 / len(start) / team().size)),
        )
        for depth, (up, down) in enumerate(zip(model.up, model.down, strict=True)):
            self._fit(f"down_{depth}", down, awake[depth + 1], awake[depth], shares, spread=True)
            self._fit(f"up_{depth}", up, asleep[depth], asleep[depth + 1], even, spread=False)

    def _fit(
        self, name: str, link: Link, source: States, target: States, shares: Array, *, spread: bool
    ) -> None:
        """Ascend `log p(target | source)`; with `spread`, in the target's precision too."""
        layer, field = link.layer, link.field(source)
        values, means = layer.dense(target), layer.mean(field)
        squares = None
        if spread and layer.precision is not None:
            excess = values**2 - means**2 - layer.variance(field, means)
            squares = self._optimizer.pooled(layer.backend.weighted_sum(excess, shares))
        self._optimizer.move_link(name, link, Phases(source, values - means, shares))
        if squares is not None:
            self._optimizer.move_precision(f"{name}_precision", layer, squares)

    def saved(self) -> dict[str, Any]:
        return {"top": self._top.saved(), "links": self._optimizer.saved()}
