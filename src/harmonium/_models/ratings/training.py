"""Ratings as a task for the training loop."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from harmonium._baselines.ease import EASE
from harmonium._common.blocks import blocks, gather
from harmonium._common.keys import Key, fold, generator
from harmonium._common.process_group import ProcessGroup
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings
from harmonium._models.ratings.model import (
    PresentRows,
    SparseLearner,
    SparseMachine,
    SparseParameters,
)
from harmonium._models.ratings.predictor import Predictor
from harmonium._models.ratings.ranking import quality
from harmonium._models.ratings.representations import REPRESENTATIONS, Factors, ImplicitFeedback
from harmonium._training.batches import Batches
from harmonium._training.config import OptimizerConfig, refuse_overflow
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import Metrics, Monitor
from harmonium._training.run import Run

_INITIAL_SPREAD = 0.01
_MONITORED_RATINGS = 2000
_MONITORED_USERS = 100  # for implicit feedback, where each costs a ranking of all items
VALIDATED_USERS = 2000


class TrainingSet:
    """Ratings as the rows of an RBM."""

    def __init__(self, ratings: Ratings, visible: str, group: ProcessGroup) -> None:
        self.ratings, self.matrix = ratings, ratings.matrix()
        self.representation = own = REPRESENTATIONS[visible].of(ratings)
        self.units, self.data = own.units(ratings), replace(own.dataset(ratings), group=group)
        self.rows = cast(PresentRows, self.data.rows)
        self.is_implicit = isinstance(own, ImplicitFeedback)

    def initial_parameters(
        self, n_hidden: int, key: Key, earlier: Factors | None = None
    ) -> SparseParameters:
        """`earlier` is an RBM of some of the ratings, whose units keep their weights."""
        shape = self.rows.width, n_hidden
        weights = generator(fold(key, "weights")).standard_normal(shape, np.float32)
        weights *= _INITIAL_SPREAD
        hidden_bias = np.zeros(n_hidden, np.float32)
        if earlier:
            weights[: len(earlier.weights)], hidden_bias[:] = earlier.weights, earlier.hidden_bias
        return SparseParameters(weights, hidden_bias)

    def task(
        self,
        start: SparseParameters,
        config: OptimizerConfig,
        n_epochs: int,
        run: Run[FittedRatings],
        validation: Ratings | None = None,
        *,
        gain: float = 1.0,
        ease: EASE | None = None,
        blend: float = 0.0,
    ) -> Task[SparseParameters, FittedRatings]:
        """The last three are as in `Predictor`. They do not affect the updates."""
        backend = run.backend
        machine = SparseMachine.on(backend, self.units, *start)

        def predictor(rbm: SparseMachine) -> Predictor:
            return Predictor(
                self.representation, self._factors(rbm), self.matrix, gain, ease, blend
            )

        def result(snapshot: Snapshot[SparseParameters]) -> FittedRatings:
            trained = SparseMachine.on(backend, self.units, *snapshot.parameters)
            rates = config.learning_rate, config.weight_decay
            return FittedRatings(predictor(trained), snapshot.history, *rates)

        def current() -> Predictor:
            refuse_overflow(machine.parameters().record(), config)
            return predictor(machine)

        return Task(
            SparseLearner(machine, config, run.progress.learner, run.group),
            _RatingsMonitor(current, self._monitored(validation, fold(run.key, "monitor"))),
            Batches(self.data, config.batch_size, backend),
            n_epochs,
            result,
        )

    def to_validate_on(self, ratings: Ratings, key: Key) -> Ratings:
        return ratings.of_some_users(VALIDATED_USERS, key) if self.is_implicit else ratings

    def _monitored(self, validation: Ratings | None, key: Key) -> dict[str, Ratings]:
        metric, sample = "rmse", self.ratings.sample(_MONITORED_RATINGS, key)
        if self.is_implicit:
            metric, sample = "ndcg", sample.of_some_users(_MONITORED_USERS, key)
        held_out = {f"val_{metric}": self.to_validate_on(validation, key)} if validation else {}
        return {metric: sample} | held_out

    def _factors(self, machine: SparseMachine) -> Factors:
        rows, (weights, hidden_bias) = self.rows, machine.parameters()
        parts = blocks(len(rows), len(hidden_bias))
        means = (machine.mean_h_from_v(machine.backend.states(rows.values[x])) for x in parts)
        return Factors(weights, hidden_bias, gather(means, len(rows), np.float32))


class _RatingsMonitor(Monitor):
    def __init__(self, current: Callable[[], Predictor], ratings: dict[str, Ratings]) -> None:
        self._current, self._ratings, self.shown = current, ratings, list(ratings)[-1]

    def measure(self) -> Metrics:
        predictor = self._current()
        return {name: quality(predictor, ratings) for name, ratings in self._ratings.items()}

    def score(self, metrics: Metrics) -> float:
        return metrics[self.shown] * (-1 if self.shown.endswith("rmse") else 1)
