"""What is measured after each epoch, on a fixed sample of rows.

Monitoring has keys of its own, so it never changes a run.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Array
from harmonium._common.blocks import block_length
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._sampling.missing import fill_quickly
from harmonium._training.config import OptimizerConfig, refuse_overflow
from harmonium._training.dataset import Dataset

Metrics = dict[str, float]
M = TypeVar("M")


class Monitor:
    """Measures the model that a learner is updating."""

    shown = ""  # the metric on the progress bar

    def before_last_update(self) -> None:
        """Called in each epoch."""

    def measure(self) -> Metrics:
        return {}

    def score(self, metrics: Metrics) -> float:
        """What early stopping maximises."""
        raise NotImplementedError


class MonitoredRows:
    """Some rows of a data set, in memory. A missing cell holds its column's mean until `fill`."""

    def __init__(self, data: Dataset, n_rows: int, key: Key) -> None:
        self.positions = data.pick(min(n_rows, block_length(data.rows.width)), key)
        self._given = data.read_sample(self.positions)
        self._observed = ~np.isnan(self._given)
        self._data, self._key = data, key
        self._hold(data.with_means(self._given))
        self._weights = data.weights_at(self.positions)
        self._scales = np.full(data.rows.width, data.rows.scales, np.float32)

    def _hold(self, values: np.ndarray) -> None:
        backend, layout = NumpyBackend(np.float32), self._data.rows.layout
        self.values, self.states = values, layout.binarize(backend, values, fold(self._key, "draw"))

    def fill(self, machine: Machine, n_ignored: int = 0) -> None:
        """Draw the missing cells afresh, from the model as it now stands."""
        if (data := self._data).rows.has_missing:
            base = data.base_field
            key = fold(self._key, "gaps")
            self._hold(np.asarray(fill_quickly(machine, base, self._given, key, n_ignored)))

    def average(self, per_row: np.ndarray) -> float:
        return float((np.asarray(per_row) * self._weights).sum() / self._weights.sum())

    @property
    def means(self) -> np.ndarray:
        return np.average(self.values, axis=0, weights=self._weights)

    def log_weight(self, machine: Machine) -> float:
        """The mean of `-F` in the user's units. A missing cell counts as one draw of it."""
        self.fill(machine)
        energies = np.asarray(machine.free_energy(machine.backend.states(self.states)))
        return -self.average(energies + self._data.rows.log_jacobians(self.states))

    def squared_error(self, guesses: np.ndarray) -> float:
        """Of guesses at the last columns or all of them, in the user's units."""
        return self.average(self.squared_errors(guesses, self.values))

    def squared_errors(self, guesses: Array, values: Array) -> Array:
        """For each row, given its `values` on a device or on the host."""
        last = slice(-guesses.shape[1], None)
        errors = (guesses - values[:, last]) * self._scales[last]
        if self._data.rows.has_missing:
            errors *= self._observed[:, last]
        return np.square(errors).sum(axis=1)

    def class_metrics(self, log_probabilities: np.ndarray) -> Metrics:
        """For rows that end in a label."""
        truth = self.values[:, -log_probabilities.shape[1] :].argmax(axis=1)
        return {
            "loss": -self.average(log_probabilities[np.arange(len(truth)), truth]),
            "error_rate": self.average(log_probabilities.argmax(axis=1) != truth),
        }


class LossMonitor(Monitor, Generic[M]):
    """The same metrics on training and validation rows, of which one is a "loss"."""

    shown = "loss"

    def __init__(
        self,
        model: M,
        metrics_of: Callable[[M, MonitoredRows], Metrics],
        train: Dataset,
        validation: Dataset | None,
        config: OptimizerConfig,
        key: Key,
    ) -> None:
        self._model, self.metrics_of, self._config = model, metrics_of, config
        self.datasets = train, validation
        n_rows = int(np.clip(len(train) // 8, 200, 1000))
        self.train = MonitoredRows(train, n_rows, fold(key, "train"))
        self.validation = (
            MonitoredRows(validation, 5000, fold(key, "validation")) if validation else None
        )

    def measure(self) -> Metrics:
        metrics = self.measure_on(self._model)
        refuse_overflow(np.array(metrics["loss"]), self._config)
        return metrics

    def measure_on(self, model: M) -> Metrics:
        held_out = self.metrics_of(model, self.validation) if self.validation else {}
        return self.metrics_of(model, self.train) | {f"val_{n}": x for n, x in held_out.items()}

    def score(self, metrics: Metrics) -> float:
        # A classifier's loss rises with its confidence while its errors still fall.
        if "val_error_rate" in metrics:
            return -metrics["val_error_rate"] - metrics["val_loss"] / 1000
        return -metrics["val_loss"]
