"""A joint Gaussian of all units, which imputers of formats 1 and 2 blend with their RBM."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonium._common.blocks import blocks
from harmonium._io.model_file import Record


@dataclass(frozen=True)
class JointGaussian:
    mean: np.ndarray
    precision: np.ndarray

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
