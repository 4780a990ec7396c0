"""What is measured on an RBM after each epoch."""

from functools import partial
from typing import Protocol

import numpy as np

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold, generator
from harmonium._likelihood.pseudo import sampled_pseudo_log_likelihood, spread_columns
from harmonium._machine import Machine
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.labels import classify, count_classes
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._models.rbm.trajectory_tempering import TrajectoryLearner
from harmonium._training.config import refuse_overflow
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import LossMonitor, Metrics, Monitor, MonitoredRows


class Probe(MonitoredRows):
    """Monitored rows, each with `n_terms` columns on which to test the pseudo-likelihood."""

    def __init__(self, data: Dataset, n_rows: int, n_terms: int, key: Key) -> None:
        super().__init__(data, n_rows, key)
        self._columns = spread_columns(data.rows.layout, len(self.values), n_terms, key)
        self._machine: Machine | None = None  # the one measured last
        if data.rows.has_missing:  # a model would be sure of its own draws
            observed = self._observed[:, data.rows.layout.edges[:-1]]
            order = np.argsort(generator(key).random(observed.shape) - observed, axis=1)
            turns = np.arange(len(self._columns)) % observed.sum(axis=1, keepdims=True).clip(1)
            self._columns = np.take_along_axis(order, turns, axis=1).T

    def free_energy(self, machine: Machine) -> float:
        return self.average(machine.free_energy(machine.backend.states(self.states)))

    def measure(self, machine: Machine, weights: Array) -> Metrics:
        if machine is not self._machine or self._data.rows.has_missing:
            self.fill(machine)
            self._sent = [machine.backend.states(x) for x in (self.values, self.states)]
        if machine is not self._machine:
            self._machine = machine
            self._repeated = machine.backend.repeat(partial(self._by_row, machine))
        errors, activity, *terms = map(self.average, self._repeated(*self._sent, weights, []))
        pseudo = {"pseudo_log_likelihood": terms[0]} if terms else {}
        return {"reconstruction_error": errors, **pseudo, "hidden_activity": activity}

    def _by_row(
        self, machine: Machine, values: Array, states: Array, weights: Array, _keys: list[Key]
    ) -> tuple[Array, ...]:
        hidden = machine.mean_h_from_v(values)
        found = self.squared_errors(machine.mean_v_from_h(hidden), values), hidden.mean(axis=1)
        if not len(self._columns):
            return found
        return *found, sampled_pseudo_log_likelihood(machine, weights, states, self._columns)


class RBMLearner(Protocol):
    config: TrainingConfig

    @property
    def machine(self) -> Machine: ...

    def metrics(self) -> Metrics:
        """Of its own working, such as a swap rate."""


class RBMMonitor(Monitor):
    """Probes of the training and validation rows, sized to cost little beside an epoch."""

    shown = "reconstruction_error"

    def __init__(
        self, learner: RBMLearner, train: Dataset, validation: Dataset | None, key: Key
    ) -> None:
        self._learner = learner
        n_rows = int(np.clip(len(train) // 8, 100, 500))
        # Other families' terms cost tens of times more, so only early stopping gets some.
        n_terms = (8, 32) if train.rows.layout.only_bernoulli else (0, 4)
        self.validation = None
        if validation is not None:
            n_rows *= 2  # the difference between two samples needs more rows than a trend does
            self.validation = Probe(validation, n_rows, n_terms[1], fold(key, "validation"))
        self.train = Probe(train, n_rows, n_terms[0], fold(key, "train"))

    def before_last_update(self) -> None:
        self._previous_weights = self._weights()

    def measure(self) -> Metrics:
        machine, weights = self._learner.machine, self._weights()
        refuse_overflow([weights, machine.visible.bias, machine.hidden.bias], self._learner.config)
        metrics = self.train.measure(machine, weights)
        change, size = (
            float(np.vecdot(x, x).sum()) for x in (weights - self._previous_weights, weights)
        )
        metrics["update_ratio"] = float(np.sqrt(change / size)) if size else 0.0
        if self.validation is not None:
            held_out = self.validation.measure(machine, weights)
            for name in ("reconstruction_error", "pseudo_log_likelihood"):
                metrics[f"val_{name}"] = held_out[name]
            gap = self.validation.free_energy(machine) - self.train.free_energy(machine)
            metrics["free_energy_gap"] = gap
        return metrics | self._learner.metrics()

    def score(self, metrics: Metrics) -> float:
        return metrics["val_pseudo_log_likelihood"]

    def _weights(self) -> Array:
        machine = self._learner.machine
        return machine.backend.copy_of(machine.weights)


class LikelihoodMonitor(RBMMonitor):
    """Adds the log-likelihood of the last frozen model, from the log Z that training tracks."""

    shown = "log_likelihood"

    def __init__(
        self, learner: TrajectoryLearner, train: Dataset, validation: Dataset | None, key: Key
    ) -> None:
        super().__init__(learner, train, validation, key)
        self._reservoir = learner.reservoir
        self._measured: tuple[Machine, Metrics] | None = None
        sets = {"log_likelihood": train, "val_log_likelihood": validation}
        self._rows = {
            name: MonitoredRows(x, 5000, fold(key, name)) for name, x in sets.items() if x
        }

    def measure(self) -> Metrics:
        machine, log_z = self._reservoir.machine, self._reservoir.log_z
        if self._measured is None or self._measured[0] is not machine:
            self._measured = (
                machine,
                {n: x.log_weight(machine) - log_z for n, x in self._rows.items()},
            )
        return self._measured[1] | super().measure()

    def score(self, metrics: Metrics) -> float:
        return metrics["val_log_likelihood"]


def label_metrics(machine: Machine, rows: MonitoredRows) -> Metrics:
    rows.fill(machine, count_classes(machine))
    return rows.class_metrics(classify(machine, rows.values[:, : -count_classes(machine)]))


class LabelMonitor(LossMonitor[Machine]):
    def __init__(
        self, learner: ContrastiveLearner, train: Dataset, validation: Dataset | None, key: Key
    ) -> None:
        super().__init__(learner.machine, label_metrics, train, validation, learner.config, key)
        self._learner = learner

    def measure(self) -> Metrics:
        return super().measure() | self._learner.metrics()
