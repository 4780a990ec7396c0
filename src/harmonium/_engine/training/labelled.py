"""One update of an RBM whose last visible column is a label, which some rows may lack."""

from typing import Any, NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Array, Phases
from harmonium._engine.keys import Key, fold
from harmonium._engine.labels import class_fields, count_classes, log_posteriors
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.contrastive import ContrastiveLearner

_NEGLIGIBLE = 1e-5  # error in a class's probability; leaving those out saves most of the work


class Objective(NamedTuple):
    """The weights of `log p(features, label)` and of `log p(label | features)`."""

    generative: float = 1.0
    discriminative: float = 0.0


class LabelledLearner(ContrastiveLearner):
    """Its batches hold dense values. An unknown label has no unit on."""

    def __init__(self, *arguments: Any, objective: Objective) -> None:
        super().__init__(*arguments)
        self._objective = objective

    def phases(self, batch: Batch, key: Key) -> Phases:
        machine, backend, objective = self.machine, self._backend, self._objective
        n_classes = count_classes(machine)
        values = batch.states.copy()
        labels = values[:, -n_classes:]
        known = labels.any(axis=1)
        parts = []
        if objective.discriminative or not known.all():
            fields = class_fields(machine, values[:, :-n_classes])
            chances = np.exp(log_posteriors(machine, fields))
            if objective.discriminative:
                errors = (labels - chances) * known[:, None]
                parts.append(self._discriminative(batch, fields, errors))
            edges = np.array([0, n_classes])
            guesses = backend.draw_from_groups(backend.array(chances), edges, fold(key, "labels"))
            labels[~known] = backend.states_to_numpy(guesses, n_classes)[~known]
        if objective.generative:
            states = machine.visible.layout.settle(backend, values, fold(key, "settle"))
            visible, hidden, row_weights = super().phases(batch._replace(states=states), key)
            visible = machine.visible.dense(visible) if parts else visible
            parts.append(Phases(visible, hidden, objective.generative * row_weights))
        else:
            hidden = machine.hidden.mean(fields[np.arange(len(labels)), labels.argmax(axis=1)])
            self._track_activity(hidden, batch.weights / batch.weights.sum())
        return Phases(*map(backend.stack, map(list, zip(*parts, strict=True))))

    def _discriminative(self, batch: Batch, fields: Array, errors: np.ndarray) -> Phases:
        """The exact gradient: each row with each label, weighted by that label's error."""
        counts = np.abs(errors) > _NEGLIGIBLE
        counts[0, 0] = True  # never empty
        rows, classes = np.nonzero(counts)
        n_classes = errors.shape[1]
        visible = batch.states[rows]
        visible[:, -n_classes:] = classes[:, None] == np.arange(n_classes)
        row_weights = self._objective.discriminative * batch.weights[rows] * errors[rows, classes]
        hidden = self.machine.hidden.mean(fields[rows, classes])
        return Phases(visible, hidden, self._backend.array(row_weights))
