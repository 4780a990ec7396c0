"""Rectified units: Gaussians cut off below zero, so that a likelihood is defined.

The mean is a smooth `max(field, 0)`. Far below zero the formulas cancel, so they use float64.
"""

import numpy as np
from scipy import special

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._units.gaussian import Gaussian


class Relu(Gaussian):
    support = (0, np.inf)

    def mean(self, field: Array) -> Array:
        z = self._standard(field)
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
        return self.backend.array((z + hazard) * self.precision**-0.5)

    def variance(self, field: Array, means: Array) -> Array:
        return np.maximum((1 + field * means) / self.precision - means * means, 0)

    def draw(self, field: Array, key: Key) -> States:
        z = self._standard(field)
        log_tail = np.log(self.backend.uniforms(key, *field.shape)) + special.log_ndtr(z)
        values = np.maximum(z - special.ndtri_exp(log_tail), 0)
        return self.backend.array(values * self.precision**-0.5)

    def log_normalizer(self, field: Array) -> Array:
        z = self._standard(field)
        terms = z * z / 2 + special.log_ndtr(z) + np.log(2 * np.pi / self.precision) / 2
        return terms.sum(axis=1)

    def alternatives(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        grid, log_spacing = super().alternatives(values)
        # The cut at zero needs midpoints, and more of them.
        steps = np.arange(8 * len(grid))[:, None, None] + 0.5
        return steps * np.exp(log_spacing) / 8, log_spacing - np.log(8)

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        return means - 2 / np.pi / np.maximum(means, 0.01)  # right at zero, and for large means

    def _standard(self, field: Array) -> np.ndarray:
        return field.astype(np.float64) * self.precision**-0.5
