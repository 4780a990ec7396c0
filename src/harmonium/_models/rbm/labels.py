"""Classifying with a machine whose last column is the label (Larochelle and Bengio 2008)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.linalg import log_softmax
from harmonium._machine import Machine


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
