"""What is measured after each epoch, on a fixed sample of rows.

Monitoring has keys of its own, so it never changes a run.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from harmonium._engine.backends.numpy import NumpyBackend
from harmonium._engine.backends.protocol import Array
from harmonium._engine.blocks import block_length
from harmonium._engine.keys import Key, fold, generator
from harmonium._engine.labels import classify, count_classes
from harmonium._engine.likelihood.pseudo import sampled_pseudo_log_likelihood, spread_columns
from harmonium._engine.machine import Machine
from harmonium._engine.sampling.gaps import fill_quickly
from harmonium._engine.training.batches import Dataset


class Sample:
    """Some rows of a data set, held in memory. Gaps hold their column's mean until `fill`."""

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
        self.values, self.states = values, layout.settle(backend, values, fold(self._key, "draw"))

    def fill(self, machine: Machine, n_ignored: int = 0) -> None:
        """Draw the gaps afresh, from the model as it now stands."""
        if (data := self._data).rows.has_gaps:
            base = data.rows.layout.base_field(data.means, data.n_observations)
            key = fold(self._key, "gaps")
            self._hold(fill_quickly(machine, base, self._given, key, n_ignored))

    def average(self, per_row: np.ndarray) -> float:
        return float((np.asarray(per_row) * self._weights).sum() / self._weights.sum())

    @property
    def means(self) -> np.ndarray:
        return np.average(self.values, axis=0, weights=self._weights)

    def squared_error(self, guesses: np.ndarray) -> float:
        """Of guesses at the last columns or all of them, in the user's units."""
        last = slice(-guesses.shape[1], None)
        errors = (guesses - self.values[:, last]) * self._scales[last] * self._observed[:, last]
        return self.average(np.square(errors).sum(axis=1))

    def class_metrics(self, log_chances: np.ndarray) -> dict[str, float]:
        """For rows that end in a label."""
        truth = self.values[:, -log_chances.shape[1] :].argmax(axis=1)
        return {
            "loss": -self.average(log_chances[np.arange(len(truth)), truth]),
            "error_rate": self.average(log_chances.argmax(axis=1) != truth),
        }


class Probe(Sample):
    """And for each row, `n_terms` columns on which to test the pseudo-likelihood."""

    def __init__(self, data: Dataset, n_rows: int, n_terms: int, key: Key) -> None:
        super().__init__(data, n_rows, key)
        self._columns = spread_columns(data.rows.layout, len(self.values), n_terms, key)
        if data.rows.has_gaps:  # a model would be sure of its own draws
            observed = self._observed[:, data.rows.layout.edges[:-1]]
            order = np.argsort(generator(key).random(observed.shape) - observed, axis=1)
            turns = np.arange(len(self._columns)) % observed.sum(axis=1, keepdims=True).clip(1)
            self._columns = np.take_along_axis(order, turns, axis=1).T

    def free_energy(self, machine: Machine) -> float:
        return self.average(machine.free_energy(machine.backend.states(self.states)))

    def measure(self, machine: Machine, weights: Array) -> dict[str, float]:
        self.fill(machine)
        hidden = machine.mean_h_from_v(machine.backend.states(self.values))
        metrics = {"reconstruction_error": self.squared_error(machine.mean_v_from_h(hidden))}
        if len(self._columns):
            terms = sampled_pseudo_log_likelihood(machine, weights, self.states, self._columns)
            metrics["pseudo_log_likelihood"] = self.average(terms)
        return metrics | {"hidden_activity": self.average(hidden.mean(axis=1))}


class Monitor:
    """Probes of the training and validation rows, sized to cost little beside an epoch."""

    shown = "reconstruction_error"

    def __init__(self, train: Dataset, validation: Dataset | None, key: Key) -> None:
        n_rows = int(np.clip(len(train) // 8, 100, 500))
        # Other families' terms cost tens of times more, so only early stopping gets some.
        n_terms = (8, 32) if train.rows.layout.only_bernoulli else (0, 4)
        self.validation = None
        if validation is not None:
            n_rows *= 2  # the gap between two samples needs more rows than a trend does
            self.validation = Probe(validation, n_rows, n_terms[1], fold(key, "validation"))
        self.train = Probe(train, n_rows, n_terms[0], fold(key, "train"))

    def measure(
        self, machine: Machine, weights: Array, previous_weights: Array
    ) -> dict[str, float]:
        """The metrics, given the weights after and before the latest update."""
        metrics = self.train.measure(machine, weights)
        change, size = (np.vecdot(x, x).sum() for x in (weights - previous_weights, weights))
        metrics["update_ratio"] = float(np.sqrt(change / size)) if size else 0.0
        if self.validation is not None:
            held_out = self.validation.measure(machine, weights)
            for name in ("reconstruction_error", "pseudo_log_likelihood"):
                metrics[f"val_{name}"] = held_out[name]
            gap = self.validation.free_energy(machine) - self.train.free_energy(machine)
            metrics["free_energy_gap"] = gap
        return metrics

    def merit(self, metrics: dict[str, float]) -> float:
        return metrics["val_pseudo_log_likelihood"]


class LossMonitor:
    """The same metrics on training and validation rows, of which one is a "loss"."""

    shown = "loss"

    def __init__(
        self,
        metrics_of: Callable[[Any, Sample], dict[str, float]],
        train: Dataset,
        validation: Dataset | None,
        key: Key,
    ) -> None:
        self._metrics_of = metrics_of
        self.train = Sample(train, int(np.clip(len(train) // 8, 200, 1000)), fold(key, "train"))
        self.validation = validation and Sample(validation, 5000, fold(key, "validation"))

    def measure(self, model: Any, *_: Any) -> dict[str, float]:
        held_out = self._metrics_of(model, self.validation) if self.validation else {}
        return self._metrics_of(model, self.train) | {f"val_{n}": x for n, x in held_out.items()}

    def merit(self, metrics: dict[str, float]) -> float:
        # A classifier's loss rises with its confidence while its errors still fall.
        if "val_error_rate" in metrics:
            return -metrics["val_error_rate"] - metrics["val_loss"] / 1000
        return -metrics["val_loss"]


def label_metrics(machine: Machine, sample: Sample) -> dict[str, float]:
    sample.fill(machine, count_classes(machine))
    return sample.class_metrics(classify(machine, sample.values[:, : -count_classes(machine)]))
