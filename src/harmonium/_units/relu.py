"""Rectified units: Gaussians cut off below zero, so that a likelihood is defined.

The mean is a smooth `max(field, 0)`.
"""

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._units.gaussian import Gaussian


class Relu(Gaussian):
    support = (0, np.inf)

    def mean(self, field: Array) -> Array:
        return self.backend.rectified_mean(field, self.spread)

    def variance(self, field: Array, means: Array) -> Array:
        return np.maximum((1 + field * means) / self.precision - means * means, 0)

    def draw(self, field: Array, key: Key) -> States:
        return self.backend.rectified_draw(field, self.spread, key)

    def log_normalizer(self, field: Array) -> Array:
        widths = np.log(2 * np.pi / self.precision).sum(axis=-1, dtype=np.float64)
        return self.backend.rectified_log_mass(field, self.spread) + widths / 2

    def alternatives(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        grid, log_spacing = super().alternatives(values)
        # The cut at zero needs midpoints, and more of them.
        steps = np.arange(8 * len(grid))[:, None, None] + 0.5
        return steps * np.exp(log_spacing) / 8, log_spacing - np.log(8)

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        return means - 2 / np.pi / np.maximum(means, 0.01)  # right at zero, and for large means
