"""Units that are off (0) or on (1)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from harmonium._engine.backends.protocol import Array, Backend, States
from harmonium._engine.keys import Key


@dataclass(frozen=True)
class Bernoulli:
    """`U(x) = -bias · x`. See `Units`."""

    backend: Backend
    bias: Array

    def self_energy(self, states: States) -> Array:
        return -self.backend.dot(states, self.bias)

    def mean(self, field: Array) -> Array:
        return self.backend.sigmoid(field)

    def draw(self, field: Array, key: Key) -> States:
        return self.backend.draw_from_field(field, key)

    def log_normalizer(self, field: Array) -> Array:
        return self.backend.softplus_sum(field)


def base_rate_field(means: np.ndarray, n_rows: float) -> np.ndarray:
    """The log-odds of independent columns, with a row of each value added to keep them finite."""
    return logit((np.asarray(means, np.float64) * n_rows + 1) / (n_rows + 2))
