"""Real-valued units. Given the other layer, they have a variance each, or a full covariance."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from harmonium._backends.protocol import Array, Backend, States
from harmonium._common.keys import Key
from harmonium._common.linalg import blas_threads
from harmonium._units.family import Family, Parameter

FULL = "precision_matrix"  # of the Gaussian units; if a layer has it, it has no "precision"
_REACH = 8.0  # standardised values lie within this of zero, or of the row's own value


class Gaussian(Family):
    support = (-np.inf, np.inf)
    continuous = True
    # Of standardised values. The upper limit keeps a constant column's variance above zero.
    parameters: ClassVar = {
        "precision": Parameter(1.0, (0.1, 400.0), is_precision=True, is_scale=True)
    }

    @property
    def precision(self) -> Array:
        return self.values["precision"]

    @property
    def spread(self) -> Array:
        return self.precision**-0.5

    def mean(self, field: Array) -> Array:
        return field / self.precision

    def variance(self, field: Array, means: Array) -> Array:
        return np.broadcast_to(1 / self.precision, field.shape)

    def draw(self, field: Array, key: Key) -> States:
        return self.backend.gaussian_draw(field, self.spread, key)

    def log_normalizer(self, field: Array) -> Array:
        terms = field * field / self.precision + np.log(2 * np.pi / self.precision)
        return terms.sum(axis=1, dtype=np.float64) / 2

    def statistics(self, states: Array) -> dict[str, Array]:
        return {"precision": states**2 / -2}

    def mean_statistics(self, field: Array) -> dict[str, Array]:
        means = self.mean(field)
        return {"precision": (means**2 + self.variance(field, means)) / -2}

    def gradients(self, states: Array, field: Array) -> dict[str, Array]:
        means = self.mean(field)  # the squares cancel first, so that a small variance is not lost
        return {"precision": (states**2 - means**2 - self.variance(field, means)) / -2}

    def alternatives(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        # On a mixture of Gaussians, a grid of this spacing errs by less than 1e-8.
        return grid_around(values, float(self.precision[0]) ** -0.5)

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        return means


class Covariance:
    """The inverse of `precision = LL'`, on one back end. The units `z = xL` are independent."""

    def __init__(self, backend: Backend, precision: np.ndarray) -> None:
        self._backend, self.precision = backend, np.array(precision, np.float64)
        with blas_threads(1):
            factor = np.linalg.cholesky(self.precision)
            inverse = np.linalg.inv(factor)
        self._matrices = [backend.matrix(x) for x in (factor, inverse.T, inverse)]
        self._zeros = backend.array(np.zeros(len(factor)))
        self.log_jacobian = float(np.log(factor.diagonal()).sum())
        self.variances = np.square(inverse).sum(axis=0)

    def whitened(self, states: Array) -> Array:
        return self._times(states, 0)

    def whitened_fields(self, fields: Array) -> Array:
        return self._times(fields, 1)

    def unwhitened(self, states: Array) -> Array:
        return self._times(states, 2)

    def _times(self, rows: Array, which: int) -> Array:
        return self._backend.project(self._backend.array(rows), self._matrices[which], self._zeros)


@dataclass(frozen=True)
class CorrelatedGaussian(Gaussian):
    """Units whose whitened forms are `Gaussian` ones, with a "precision" that stays at 1."""

    covariance: Covariance

    def mean(self, field: Array) -> Array:
        return self.covariance.unwhitened(self.covariance.whitened_fields(field))

    def variance(self, field: Array, means: Array) -> Array:
        return 0 * field + self.backend.array(self.covariance.variances)

    def draw(self, field: Array, key: Key) -> States:
        drawn = super().draw(self.covariance.whitened_fields(field), key)
        return self.covariance.unwhitened(drawn)

    def log_normalizer(self, field: Array) -> Array:
        of_whitened = super().log_normalizer(self.covariance.whitened_fields(field))
        return of_whitened - self.covariance.log_jacobian

    def statistics(self, states: Array) -> dict[str, Array]:
        return super().statistics(self.covariance.whitened(states))


def grid_around(values: np.ndarray, spacing: float) -> tuple[np.ndarray, float]:
    """See `Family.alternatives`."""
    # Far values are clipped so that one outlier cannot make the grid endless.
    near = values.clip(-10 * _REACH, 10 * _REACH)
    steps = np.arange((np.abs(near).max() + 2 * _REACH) // spacing + 1)
    grid = np.minimum(near, 0) - _REACH + spacing * steps[:, None, None]
    return grid, float(np.log(spacing))
