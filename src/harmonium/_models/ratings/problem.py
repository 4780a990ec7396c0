"""Ratings as a problem for the training loop: settings, defaults and what is monitored."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harmonium._common.blocks import blocks, gather
from harmonium._common.keys import Key, fold, generator
from harmonium._common.process_group import ProcessGroup
from harmonium._io.limits import check_weights
from harmonium._models.ratings.data import PresentRows, Ratings
from harmonium._models.ratings.fitted import FittedRatings, TrialResult
from harmonium._models.ratings.machine import SparseLearner, SparseMachine, SparseParameters
from harmonium._models.ratings.picks import Picks
from harmonium._models.ratings.predictor import REPRESENTATIONS, Predictor, seen_in
from harmonium._models.ratings.ranking import quality
from harmonium._models.ratings.representation import Factors
from harmonium._training.batches import Batches
from harmonium._training.config import Auto, OptimizerConfig, UpdateBudget, resolve
from harmonium._training.divergence import refuse_overflow
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import Metrics, Monitor
from harmonium._training.run import Run


@dataclass(frozen=True, kw_only=True)
class RatingsSettings:
    """See `RBMRecommender`."""

    n_components: int
    visible: str
    n_iter: int | Auto
    learning_rate: float | Auto
    weight_decay: float | Auto
    early_stopping: bool


class Usual(NamedTuple):
    learning_rate: float
    prior: float  # the precision of the weights' prior, from which the trials start


USUAL = {
    "gaussian": Usual(0.002, 100.0),
    "softmax": Usual(0.005, 10.0),
    "implicit": Usual(0.01, 20.0),
}

_INITIAL_SPREAD = 0.01
_BATCHES = (10, 100)  # in an epoch
_LEAST_BATCH_CELLS = 10_000
_RUN = UpdateBudget(0, 300, 300, fewest_epochs=15)
_MONITORED_RATINGS = 2000
_MONITORED_USERS = 100  # for implicit feedback, where each costs a ranking of all items
VALIDATED_USERS = 2000
_SHARE_OF_A_RUN = 1 / 3
_MOST_PICK_WEIGHTS = 2**26


class Problem:
    """Ratings as the rows of an RBM, with the settings that follow from their size."""

    def __init__(self, settings: RatingsSettings, ratings: Ratings, group: ProcessGroup) -> None:
        self.settings, self.ratings, self._seen = settings, ratings, seen_in(ratings)
        self.representation = own = REPRESENTATIONS[settings.visible].of(ratings)
        self.units, self.data = own.units(ratings), replace(own.dataset(ratings), group=group)
        assert isinstance(self.data.rows, PresentRows)
        self.rows = rows = self.data.rows
        check_weights((rows.width + len(rows)) * settings.n_components, bytes_a_weight=12)
        # An update visits every weight, so a batch should hold more cells than there are units.
        n_batches = np.clip(rows.n_cells // max(2 * rows.width, _LEAST_BATCH_CELLS), *_BATCHES)
        self.batch_size = math.ceil(len(rows) / n_batches)
        per_epoch = math.ceil(len(rows) / self.batch_size)
        self.work = rows.n_cells + per_epoch * rows.width  # in an epoch

    def config(self, weight_decay: float) -> OptimizerConfig:
        usual_rate = USUAL[self.settings.visible].learning_rate
        return OptimizerConfig(
            optimizer="adam",
            learning_rate=float(resolve(self.settings.learning_rate, usual_rate)),
            schedule="linear",
            momentum=0.9,
            weight_decay=weight_decay,
            batch_size=self.batch_size,
            centered=False,
            epsilon=1e-8,
        )

    def task(
        self,
        trial: TrialResult,
        weight_decay: float,
        run: Run[FittedRatings],
        validation: Ratings | None = None,
        picks: Picks | None = None,
        earlier: Factors | None = None,
    ) -> Task[SparseParameters, FittedRatings]:
        """`earlier` is a machine of some of the ratings, from which a shorter run goes on."""
        config, backend = self.config(weight_decay), run.backend
        n_epochs = _RUN.n_epochs(self.settings.n_iter, len(self.rows), self.batch_size)
        start = run.start.predictor.factors[:2] if run.start else self._initial_parameters(run.key)
        if earlier:
            start[0][: len(earlier.weights)], start[1][:] = earlier[:2]
            n_epochs = math.ceil(n_epochs * _SHARE_OF_A_RUN)
        machine = SparseMachine.on(backend, self.units, *start)

        def result(snapshot: Snapshot[SparseParameters]) -> FittedRatings:
            trained = SparseMachine.on(backend, self.units, *snapshot.parameters)
            rates = config.learning_rate, config.weight_decay
            return FittedRatings(
                self._predictor(trained, trial, picks), snapshot.history, *rates, trial
            )

        def current() -> Predictor:
            refuse_overflow(machine.parameters().record(), config)
            return self._predictor(machine, trial, picks)

        return Task(
            SparseLearner(machine, config, run.progress.learner, run.group),
            _RatingsMonitor(current, self._monitored(validation, fold(run.key, "monitor"))),
            Batches(self.data, self.batch_size, backend),
            n_epochs,
            result,
        )

    def picks(self, penalty: float, key: Key) -> Picks:
        n_components, n_items = self.settings.n_components, self.ratings.shape[1]
        n_hidden = np.clip(_MOST_PICK_WEIGHTS // n_items, n_components, 4 * n_components)
        return Picks.fit(self._seen, int(n_hidden), penalty, fold(key, "picks"))

    def to_validate_on(self, ratings: Ratings, key: Key) -> Ratings:
        is_implicit = self.settings.visible == "implicit"
        return ratings.of_some_users(VALIDATED_USERS, key) if is_implicit else ratings

    def _initial_parameters(self, key: Key) -> SparseParameters:
        shape = self.rows.width, self.settings.n_components
        weights = generator(fold(key, "weights")).standard_normal(shape, np.float32)
        weights *= _INITIAL_SPREAD
        return SparseParameters(weights, np.zeros(shape[1], np.float32))

    def _monitored(self, validation: Ratings | None, key: Key) -> dict[str, Ratings]:
        metric, sample = "rmse", self.ratings.sample(_MONITORED_RATINGS, key)
        if self.settings.visible == "implicit":
            metric, sample = "ndcg", sample.of_some_users(_MONITORED_USERS, key)
        held_out = {f"val_{metric}": self.to_validate_on(validation, key)} if validation else {}
        return {metric: sample} | held_out

    def _predictor(
        self, machine: SparseMachine, trial: TrialResult, picks: Picks | None
    ) -> Predictor:
        rows, (weights, hidden_bias) = self.rows, machine.parameters()
        parts = blocks(len(rows), len(hidden_bias))
        means = (machine.mean_h_from_v(machine.backend.states(rows.values[x])) for x in parts)
        factors = Factors(weights, hidden_bias, gather(means, len(rows), np.float32))
        return Predictor(self.representation, factors, self._seen, trial.gain, picks, trial.blend)


class _RatingsMonitor(Monitor):
    def __init__(self, current: Callable[[], Predictor], ratings: dict[str, Ratings]) -> None:
        self._current, self._ratings, self.shown = current, ratings, list(ratings)[-1]

    def measure(self) -> Metrics:
        predictor = self._current()
        return {name: quality(predictor, ratings) for name, ratings in self._ratings.items()}

    def score(self, metrics: Metrics) -> float:
        return metrics[self.shown] * (-1 if self.shown.endswith("rmse") else 1)
