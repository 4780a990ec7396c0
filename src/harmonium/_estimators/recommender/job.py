"""One run of the recommender's RBM, on the one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.blocks import blocks, gather
from harmonium._engine.keys import Key, fold, generator
from harmonium._engine.ratings.data import PresentRows, Ratings
from harmonium._engine.ratings.form import Factors, Form
from harmonium._engine.ratings.machine import SparseLearner, SparseMachine
from harmonium._engine.ratings.predictor import FORMS, Predictor, seen_in
from harmonium._engine.training.batches import Batch, Batches
from harmonium._engine.training.optimizers import Saved
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.training.schedules import rate_factor
from harmonium._estimators.rbm.health import refuse_overflow
from harmonium._estimators.settings import resolved
from harmonium._estimators.supervisor import History
from harmonium._io.limits import check_weights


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
_LEAST_UPDATES, _LEAST_EPOCHS = 300, 15
_MONITORED_RATINGS = 2000
_MONITORED_USERS = 100  # for implicit feedback, where each costs a ranking of all items
_VALIDATED_USERS = 2000


class Problem:
    """Ratings as the rows of an RBM, with the settings that follow from their size."""

    def __init__(self, model: Any, visible: str, ratings: Ratings) -> None:
        self.ratings, self._model = ratings, model
        self.form: Form = FORMS[visible].of(ratings)
        self.units, self.data = self.form.units(ratings), self.form.dataset(ratings)
        assert isinstance(self.data.rows, PresentRows)
        self.rows = rows = self.data.rows
        check_weights((rows.width + len(rows)) * model.n_components)
        # An update visits every weight, so a batch should hold more cells than there are units.
        n_batches = np.clip(rows.n_cells // max(2 * rows.width, _LEAST_BATCH_CELLS), *_BATCHES)
        self.batch_size = math.ceil(len(rows) / n_batches)
        per_epoch = math.ceil(len(rows) / self.batch_size)
        automatic = max(math.ceil(_LEAST_UPDATES / per_epoch), _LEAST_EPOCHS)
        self.n_epochs = int(resolved(model, "n_iter", automatic))
        self.work = rows.n_cells + per_epoch * rows.width  # in an epoch

    def ascent(self, weight_decay: float) -> Ascent:
        usual_rate = USUAL[self.form.name].learning_rate
        return Ascent(
            optimizer="adam",
            learning_rate=float(resolved(self._model, "learning_rate", usual_rate)),
            schedule="linear",
            momentum=0.9,
            weight_decay=weight_decay,
            batch_size=self.batch_size,
            centered=False,
            epsilon=1e-8,
        )

    def start(self, key: Key) -> tuple[np.ndarray, np.ndarray]:
        shape = self.rows.width, self._model.n_components
        weights = generator(fold(key, "weights")).standard_normal(shape, np.float32)
        weights *= _INITIAL_SPREAD
        return weights, np.zeros(shape[1], np.float32)

    def to_validate_on(self, ratings: Ratings, key: Key) -> Ratings:
        is_implicit = self.form.name == "implicit"
        return ratings.of_some_users(_VALIDATED_USERS, key) if is_implicit else ratings


def quality(predictor: Predictor, ratings: Ratings) -> float:
    """NDCG at 10, or RMSE."""
    if predictor.is_implicit:
        return float(predictor.ndcgs(ratings).mean())
    return math.sqrt(predictor.squared_errors(ratings).mean())


@dataclass
class RatingsJob:
    """See `Job`."""

    problem: Problem
    backend: Backend
    ascent: Ascent
    key: Key
    receive: Callable[[Predictor, History], None]
    gain: float = 1.0
    validation: Ratings | None = None

    def begin(self, start: Any = None, saved: Saved | None = None) -> Batches:
        problem, key = self.problem, fold(self.key, "monitor")
        machine = SparseMachine.on(self.backend, problem.units, *(start or problem.start(self.key)))
        self.learner = SparseLearner(machine, self.ascent, saved or {})
        self._seen = seen_in(problem.ratings)
        sample = problem.ratings.sample(_MONITORED_RATINGS, key)
        if problem.form.name == "implicit":
            self._metric, sample = "ndcg", sample.of_some_users(_MONITORED_USERS, key)
        else:
            self._metric = "rmse"
        self._monitored = {self._metric: sample}
        if self.validation is not None:
            self._monitored[f"val_{self._metric}"] = problem.to_validate_on(self.validation, key)
        self.shown = list(self._monitored)[-1]
        batches = Batches(problem.data, problem.batch_size, self.backend)
        self._n_steps = problem.n_epochs * batches.per_epoch
        return batches

    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> None:
        self.learner.step(batch, rate_factor(self.ascent.schedule, number, self._n_steps), key)

    def parameters(self) -> Any:
        parameters = self.learner.machine.parameters()
        refuse_overflow(parameters, self.ascent)
        return parameters

    def measure(self) -> dict[str, float]:
        predictor = self._predictor(self.learner.machine, self.parameters())
        return {name: quality(predictor, ratings) for name, ratings in self._monitored.items()}

    def merit(self, metrics: dict[str, float]) -> float:
        return metrics[self.shown] * (-1 if self._metric == "rmse" else 1)

    def publish(self, parameters: Any, history: History) -> None:
        machine = SparseMachine.on(self.backend, self.problem.units, *parameters)
        self.receive(self._predictor(machine, parameters), history)

    def _predictor(self, machine: SparseMachine, parameters: Any) -> Predictor:
        rows, (weights, hidden_bias) = self.problem.rows, parameters
        states = (self.backend.states(rows.values[b]) for b in blocks(len(rows), len(hidden_bias)))
        codes = gather(map(machine.mean_h_from_v, states), len(rows), np.float32)
        return Predictor(
            self.problem.form, Factors(weights, hidden_bias, codes), self._seen, self.gain
        )
