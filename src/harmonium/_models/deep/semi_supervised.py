"""Back-propagation that also learns from rows without a label.

Such a row should keep its class when it is moved a little, in the direction that changes the answer
most: virtual adversarial training (Miyato et al. 2018). The answers should also be confident, and
the classes about as common as among the labels (Hu et al. 2017).
"""

import math

import numpy as np
from scipy.spatial.distance import cdist

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold, generator
from harmonium._models.deep.feed_forward import (
    Activations,
    BackpropLearner,
    Dropout,
    FeedForwardNetwork,
)
from harmonium._training.batches import Batch
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import MonitoredRows
from harmonium._training.optimizers import StateDict

_N_UNLABELLED = 128  # rows in each update
ENTROPY_WEIGHT, BALANCE_WEIGHT = 0.1, 0.4
_PROBE = 0.05  # a random step that finds the direction, as a share of the radius
_RADIUS = 0.5  # as a share of the distance between classes, or to the nearest label if that is less
_TINY = 1e-20


class SemiSupervisedLearner(BackpropLearner):
    """Each update also takes random rows of `pool`, which has the labelled ones and the others."""

    def __init__(
        self,
        model: FeedForwardNetwork,
        config: OptimizerConfig,
        dropout: Dropout,
        state: StateDict,
        labelled: Dataset,
        pool: Dataset,
    ) -> None:
        super().__init__(model, config, dropout, state, pool.group)
        self._pool, self._own = pool, pool.group.shard(len(pool))
        self._n_rows = max(1, len(pool.group.shard(_N_UNLABELLED)))
        sample = MonitoredRows(labelled, 2000, 0).values.astype(np.float64)
        rows, labels = np.hsplit(sample, [pool.rows.width])
        counts = labels.sum(axis=0) + 1  # whatever the rows' weights, which the pool lacks
        self._log_shares = model.backend.array(np.log(counts / counts.sum()))
        reach = _nearest_distance(MonitoredRows(pool, 1000, 0).values.astype(np.float64), rows)
        self._radius = _RADIUS * min(_class_distance(rows, labels.argmax(axis=1)), reach)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        backend, (inputs, targets) = self.model.backend, self.model.split(batch.states)
        chosen = generator(fold(key, "rows")).integers(
            self._own.start, self._own.stop, self._n_rows
        )
        rows = backend.states(self._pool.rows.fetch(self._pool.positions(chosen)))

        labelled, plain = self.forward(inputs, key), self.forward(rows)
        moved = self.forward(rows + self.worst_moves(rows, plain.output, fold(key, "probe")))
        errors = (
            targets - labelled.output,
            self._entropy_gradient(plain.output),
            plain.output - moved.output,
        )
        weights = np.append(batch.weights, np.full(2 * self._n_rows, 1 / _N_UNLABELLED))
        every = Activations.stacked(backend, [labelled, plain, moved])
        self.backward(every, backend.stack(list(errors)), weights, rate_factor)

    def worst_moves(self, rows: Array, answers: Array, key: Key) -> Array:
        """By one step of power iteration on the curvature of the answers' divergence."""
        noise = _of_unit_length(self.model.backend.uniforms(key, *rows.shape) - 0.5)
        probed = self.forward(rows + _PROBE * self._radius * noise)
        errors = _of_unit_length(probed.output - answers)
        for depth in reversed(range(len(self.model.links))):
            errors = self.errors_below(depth, errors, probed)
        return self._radius * _of_unit_length(errors)

    def _entropy_gradient(self, answers: Array) -> Array:
        """By the output's field, of each answer's entropy and the divergence of their mean."""
        imbalance = np.log(answers.mean(axis=0) + _TINY) - self._log_shares
        costs = BALANCE_WEIGHT * imbalance - ENTROPY_WEIGHT * np.log(answers + _TINY)
        return answers * ((answers * costs).sum(axis=1)[:, None] - costs)


def _class_distance(rows: np.ndarray, codes: np.ndarray) -> float:
    """The root mean square distance between the classes' means, less what chance adds to it."""
    classes = [rows[codes == code] for code in np.unique(codes)]
    within = sum(len(own) * own.var(axis=0).sum() for own in classes)
    n_rows, n_free = len(rows), len(rows) - len(classes)
    if not n_free or len(classes) == 1:
        return 0.0
    # As in the analysis of variance, with random effects.
    between = n_rows * rows.var(axis=0).sum() - within - (len(classes) - 1) * within / n_free
    weight = n_rows - sum(len(own) ** 2 for own in classes) / n_rows
    return math.sqrt(2 * max(between, 0) / weight)


def _nearest_distance(rows: np.ndarray, others: np.ndarray) -> float:
    """The median distance from a row to the nearest different one among `others`."""
    distances = cdist(rows, others)
    return float(np.median(np.where(distances > 0, distances, np.inf).min(axis=1)))


def _of_unit_length(rows: Array) -> Array:
    return rows / np.sqrt((rows * rows).sum(axis=1)[:, None] + _TINY**1.5)
