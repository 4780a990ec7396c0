"""What is measured after each epoch, on a fixed sample of rows.

Monitoring has keys of its own, so it never changes a run.
"""

import numpy as np

from harmonium._engine.keys import Key, fold, generator, uniforms
from harmonium._engine.likelihood.pseudo import conditional_terms
from harmonium._engine.machine import Machine
from harmonium._engine.rows import block_length
from harmonium._engine.training.batches import Dataset


class Probe:
    """Some rows of a data set, and for each the units on which to test the pseudo-likelihood."""

    def __init__(self, data: Dataset, n_rows: int, n_terms: int, key: Key) -> None:
        width = data.rows.width
        positions = data.pick(min(n_rows, block_length(width)), key)
        self.values = data.rows.read_dense(positions)
        self.binary = (uniforms(fold(key, "draw"), *self.values.shape) < self.values).astype("f4")
        self._weights = data.weights_at(positions)
        self._squared_scale = (data.rows.high - data.rows.low) ** 2
        # Cycling through the columns tests each about equally often.
        columns = generator(fold(key, "units")).permutation(width)
        self._units = np.resize(columns, (len(positions), min(n_terms, width))).T

    def average(self, per_row: np.ndarray) -> float:
        return float((per_row * self._weights).sum() / self._weights.sum())

    def free_energy(self, machine: Machine) -> float:
        return self.average(machine.free_energy(machine.backend.states(self.binary)))

    def measure(self, machine: Machine, weights: np.ndarray) -> dict[str, float]:
        hidden = machine.mean_h_from_v(machine.backend.states(self.values))
        errors = np.square(machine.mean_v_from_h(hidden) - self.values).sum(axis=1)
        terms = conditional_terms(machine, weights, self.binary, self._units)
        return {
            "reconstruction_error": self.average(errors) * self._squared_scale,
            "pseudo_log_likelihood": self.average(terms) * machine.n_visible / len(self._units),
            "hidden_activity": self.average(hidden.mean(axis=1)),
        }


class Monitor:
    """Probes of the training and validation rows, sized to cost little beside an epoch."""

    def __init__(self, train: Dataset, validation: Dataset | None, key: Key) -> None:
        n_rows = int(np.clip(len(train) // 8, 100, 500))
        self.validation = None
        if validation is not None:
            n_rows *= 2  # the gap between two samples needs more rows than a trend does
            self.validation = Probe(validation, n_rows, 32, fold(key, "validation"))
        self.train = Probe(train, n_rows, 8, fold(key, "train"))

    def measure(
        self, machine: Machine, weights: np.ndarray, previous_weights: np.ndarray
    ) -> dict[str, float]:
        """The metrics, given the weights after and before the latest update."""
        metrics = self.train.measure(machine, weights)
        change, size = (np.square(x).sum() for x in (weights - previous_weights, weights))
        metrics["update_ratio"] = float(np.sqrt(change / size)) if size else 0.0
        if self.validation is not None:
            held_out = self.validation.measure(machine, weights)
            for name in ("reconstruction_error", "pseudo_log_likelihood"):
                metrics[f"val_{name}"] = held_out[name]
            gap = self.validation.free_energy(machine) - self.train.free_energy(machine)
            metrics["free_energy_gap"] = gap
        return metrics
