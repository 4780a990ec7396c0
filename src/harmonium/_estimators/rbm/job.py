"""An RBM in training: the engine's learner and monitor, tied to the estimator's attributes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logit

from harmonium._engine.backends.protocol import Array, Backend
from harmonium._engine.keys import Key, generator
from harmonium._engine.machine import Machine, Parameters
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.contrastive import ContrastiveLearner
from harmonium._engine.training.labelled import LabelledLearner, Objective
from harmonium._engine.training.monitor import LossMonitor, Monitor
from harmonium._engine.training.optimizers import Saved
from harmonium._engine.training.recipe import Recipe
from harmonium._engine.training.schedules import rate_factor
from harmonium._engine.units.layout import Layout
from harmonium._estimators.rbm import health
from harmonium._estimators.supervisor import History

RESOLVED = (
    "n_gibbs_steps",
    "n_chains",
    "optimizer",
    "learning_rate",
    "schedule",
    "momentum",
    "weight_decay",
    "batch_size",
)


@dataclass(frozen=True)
class Memory:
    """What training needs, beyond the weights, in order to go on."""

    key: Key
    means: np.ndarray  # of the data seen
    n_observations: float
    n_updates: int = 0
    learner: Saved = field(default_factory=dict)

    def base(self, layout: Layout) -> np.ndarray:
        return layout.base_field(self.means, self.n_observations)


def initial_parameters(
    memory: Memory, layouts: tuple[Layout, Layout], recipe: Recipe, key: Key
) -> Parameters:
    """Independent columns at the data's rates, with weights small enough to keep them so."""
    visible, hidden = layouts
    spread = (
        min(0.01, 0.3 / (visible.width**0.5 + hidden.width**0.5)) if visible.continuous else 0.01
    )
    weights = spread * generator(key).standard_normal((visible.width, hidden.width), np.float32)
    hidden_bias = np.full(hidden.width, logit(recipe.sparsity_target or 0.5))
    return Parameters(weights, memory.base(visible), hidden_bias, visible.unit_precision())


class RBMJob:
    """See `Job`. `n_steps` is the length of the schedule, or None in a stream of chunks."""

    def __init__(
        self,
        model: Any,
        backend: Backend,
        start: Parameters,
        memory: Memory,
        recipe: Recipe,
        monitor: Monitor | LossMonitor,
        n_steps: int | None,
        rate_scale: float = 1.0,
        objective: Objective | None = None,
    ) -> None:
        self._model, self._memory, self._recipe, self._monitor = model, memory, recipe, monitor
        self._n_steps, self._rate_scale = n_steps, rate_scale
        self._n_updates = memory.n_updates
        self.shown, self.merit = monitor.shown, monitor.merit
        machine = Machine.on(backend, start, model._layouts, to_train=True)
        given = machine, recipe, memory.means, memory.base(machine.visible.layout), memory.learner
        self._learner = (
            LabelledLearner(*given, objective=objective)
            if objective
            else ContrastiveLearner(*given)
        )

    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> None:
        if ends_epoch:
            self._previous_weights = self._weights()
        step = self._n_updates if self._n_steps is None else number
        factor = rate_factor(self._recipe.schedule, step, self._n_steps)
        self._learner.step(batch, factor * self._rate_scale, key)
        self._n_updates += 1

    def parameters(self) -> Parameters:
        parameters = self._learner.machine.parameters()
        health.refuse_overflow(parameters, self._recipe)
        return parameters

    def measure(self) -> dict[str, float]:
        machine = self._learner.machine
        metrics = self._monitor.measure(machine, self._weights(), self._previous_weights)
        if self._recipe.algorithm == "pt":
            metrics["swap_rate"] = float(self._learner.swap_rates().mean())
        return metrics

    def _weights(self) -> Array:
        machine = self._learner.machine
        weights = machine.backend.copy_of(machine.weights)
        health.refuse_overflow([weights, machine.visible.bias, machine.hidden.bias], self._recipe)
        return weights

    def publish(self, parameters: Any, history: History) -> None:
        model, saved = self._model, self._learner.saved()
        model._set_parameters(Parameters(*parameters))
        model._memory = replace(self._memory, n_updates=self._n_updates, learner=saved)
        model.history_ = history
        model.n_iter_ = len(history.get(self.shown, ()))
        model.swap_rates_ = saved.get("swap_rates", np.empty(0))
        for name in RESOLVED:
            setattr(model, f"{name}_", getattr(self._recipe, name))
