"""A joint Gaussian of all units, fitted to rows with missing cells by expectation-maximisation.

Where columns all but determine each other, Gibbs chains hardly move, so an RBM cannot learn that.
The imputer blends this model's answers with the RBM's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonium._common.blocks import block_length, blocks
from harmonium._common.keys import Key
from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record
from harmonium._training.dataset import Dataset

MOST_UNITS = 300  # a row costs the cube of its missing ones
_MOST_ROWS = 10_000
_N_STEPS = 20
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class JointGaussian:
    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, data: Dataset, key: Key) -> Self:
        """With a prior of independent columns that is worth `units / sqrt(rows)` rows."""
        width = data.rows.width
        positions = data.pick(min(_MOST_ROWS, block_length(width)), key)
        given, weights = data.read_sample(positions).astype(np.float64), data.weights_at(positions)
        shares, prior = weights / weights.sum(), width / math.pow(len(given), 1.5)
        with blas_threads(1):
            variances = shares @ (data.with_means(given) - data.means) ** 2 + _LEAST_VARIANCE
            model = cls(data.means, np.diag(1 / variances))
            for _ in range(_N_STEPS):
                filled, scatter = given.copy(), np.diag(prior * variances)
                for rows, units, means, covariances in model._conditionals(given):
                    filled[rows, units] = means
                    pairs = units[:, :, None], units[:, None]
                    np.add.at(scatter, pairs, shares[rows, None] * covariances)
                mean = shares @ filled
                scatter += (shares * (filled - mean).T) @ (filled - mean)
                model = cls(mean, np.linalg.inv(scatter / (1 + prior)))
        return model

    def predict(self, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's mean and variance, given those of its row that are not NaN."""
        filled, variances = given.copy(), np.zeros_like(given)
        for rows, units, means, covariances in self._conditionals(given):
            filled[rows, units], variances[rows, units] = means, np.einsum("rii->ri", covariances)
        return filled, variances

    def _conditionals(self, given: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For rows with as many missing: the rows, those units, their means and covariances."""
        missing = np.isnan(given)
        pulls = np.einsum("ru,uv->rv", np.where(missing, 0, given - self.mean), self.precision)
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for block in blocks(len(alike), count**2):
                rows, units = (
                    alike[block, None],
                    missing[alike[block]].nonzero()[1].reshape(-1, count),
                )
                covariances = np.linalg.inv(self.precision[units[:, :, None], units[:, None]])
                means = self.mean[units] - np.einsum("rij,rj->ri", covariances, pulls[rows, units])
                yield rows, units, means, covariances

    def record(self) -> Record:
        return {"mean": self.mean, "precision": self.precision}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["mean"], record["precision"])
