"""An RBM whose last visible column is a label (Larochelle and Bengio 2008).

With the label's weights `U` and bias `d`: `p(y | x) ∝ exp(d_y) Π_j (1 + exp(c_j + U_yj + x'W_j))`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from harmonium._backends.protocol import Array, Phases, States
from harmonium._common.keys import Key, fold
from harmonium._common.linalg import log_softmax
from harmonium._machine import Machine
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._sampling.missing import fill_quickly
from harmonium._training.batches import Batch

_NEGLIGIBLE = 1e-5  # probability of a wrong label; leaving such rows out saves most work


def count_classes(machine: Machine) -> int:
    return int(machine.visible.layout.sizes[-1])


def class_fields(machine: Machine, features: Array) -> Array:
    """The hidden field with each label on, shape (rows, classes, hidden units)."""
    backend, n_rows, n_classes = machine.backend, len(features), count_classes(machine)
    # The extra rows pick out each label's weights.
    states = backend.empty(n_rows + n_classes, machine.n_visible)
    states[:] = 0
    states[:n_rows, :-n_classes] = features
    states[n_rows:, -n_classes:] = np.eye(n_classes)
    inputs = backend.project(states, machine.weights.up, 0 * machine.hidden.bias)
    return inputs[:n_rows, None] + (inputs[n_rows:] + machine.hidden.bias)


def log_posteriors(machine: Machine, fields: Array) -> Array:
    """`log p(label | features)`, from `class_fields`."""
    n_rows, n_classes, n_hidden = fields.shape
    hidden = machine.hidden.log_normalizer(fields.reshape(-1, n_hidden))
    return log_softmax(hidden.reshape(n_rows, -1) + machine.visible.bias[-n_classes:])


def classify(machine: Machine, features: States) -> np.ndarray:
    """The same, for any number of rows."""
    return _in_parts(machine, features, partial(log_posteriors, machine))


def hidden_means(machine: Machine, features: States) -> np.ndarray:
    """With the label summed out."""

    def mixed(fields: Array) -> Array:
        means = machine.hidden.mean(fields.reshape(-1, machine.n_hidden)).reshape(fields.shape)
        return (means * np.exp(log_posteriors(machine, fields))[:, :, None]).sum(axis=1)

    return _in_parts(machine, features, mixed)


def _in_parts(
    machine: Machine, features: States, of_fields: Callable[[Array], Array]
) -> np.ndarray:
    features = machine.backend.dense(features, machine.n_visible - count_classes(machine))
    length = max(1, 2**19 // (count_classes(machine) * machine.n_hidden))  # stays in the cache
    parts = (features[first : first + length] for first in range(0, len(features), length))
    return np.concatenate([np.asarray(of_fields(class_fields(machine, x))) for x in parts])


class Objective(NamedTuple):
    """The weights of `log p(features, label)` and of `log p(label | features)`."""

    generative: float = 1.0
    discriminative: float = 0.0


class LabelledLearner(ContrastiveLearner):
    """Its batches hold dense values. An unknown label has no unit on."""

    _is_replayable = False

    def __init__(self, *arguments: Any, objective: Objective) -> None:
        super().__init__(*arguments)
        self._objective = objective

    def phases(self, batch: Batch, key: Key) -> Phases:
        machine, backend, objective = self.machine, self._backend, self._objective
        n_classes = count_classes(machine)
        given = values = batch.states
        if batch.has_missing:
            values = fill_quickly(machine, self._base, given, fold(key, "blind"), n_classes)
        batch, values = batch._replace(states=values), values.copy()
        labels = values[:, -n_classes:]
        known = labels.max(axis=1) > 0
        parts = []
        if objective.discriminative or len(backend.rows_where(~known)):
            fields = class_fields(machine, values[:, :-n_classes])
            probabilities = np.exp(log_posteriors(machine, fields))
            if objective.discriminative:
                parts.append(
                    self._discriminative(batch, fields, probabilities, fold(key, "rivals"))
                )
            drawn = self._draw_labels(probabilities, fold(key, "labels"))
            labels[:] = np.where(known[:, None], labels, drawn)
        if objective.generative:
            if batch.has_missing:  # to be drawn again, now given the label
                states = np.where(known[:, None], given, values)
            else:
                states = machine.visible.layout.binarize(backend, values, fold(key, "settle"))
            visible, hidden, row_weights = super().phases(batch._replace(states=states), key)
            visible = machine.visible.dense(visible) if parts else visible
            parts.append(Phases(visible, hidden, objective.generative * row_weights))
        else:
            hidden = machine.hidden.mean(fields[np.arange(len(labels)), labels.argmax(axis=1)])
            self._track_activity(hidden, batch.weights / batch.weights.sum())
        return Phases(*map(backend.stack, map(list, zip(*parts, strict=True))))

    def _discriminative(
        self, batch: Batch, fields: Array, probabilities: Array, key: Key
    ) -> Phases:
        """Each row with its label, less the same with a wrong one that the model draws.

        The mean is the exact gradient, and the cost does not grow with the number of classes.
        """
        n_classes = probabilities.shape[1]
        labels = batch.states[:, -n_classes:]
        wrong = probabilities * (1 - labels)
        errors = wrong.sum(axis=1) * labels.any(axis=1)
        rows = self._backend.rows_where(errors >= np.minimum(errors.max(), _NEGLIGIBLE))
        rivals = self._draw_labels(wrong[rows] / np.maximum(errors[rows, None], 1e-30), key)
        both = np.tile(rows, 2)
        visible = batch.states[both]
        visible[len(rows) :, -n_classes:] = rivals
        hidden = self.machine.hidden.mean(fields[both, visible[:, -n_classes:].argmax(axis=1)])
        pulls = self._objective.discriminative * batch.weights[rows] * errors[rows]
        return Phases(visible, hidden, self._backend.array(np.concatenate([pulls, -pulls])))

    def _draw_labels(self, probabilities: Array, key: Key) -> Array:
        backend, n_classes = self._backend, probabilities.shape[1]
        drawn = backend.draw_from_groups(
            backend.array(probabilities), np.array([0, n_classes]), key
        )
        return backend.dense(drawn, n_classes)
