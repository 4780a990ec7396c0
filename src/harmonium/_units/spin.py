"""Units that are -1 or +1."""

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.family import Family


class Spin(Family):
    support = (-1, 1)
    two_valued = True

    def mean(self, field: Array) -> Array:
        return 2 * self.backend.sigmoid(2 * field) - 1

    def variance(self, field: Array, means: Array) -> Array:
        return 1 - means * means

    def draw(self, field: Array, key: Key) -> States:
        bits = self.backend.draw_from_field(2 * field, key)
        return 2 * self.backend.dense(bits, field.shape[1]) - 1

    def log_normalizer(self, field: Array) -> Array:
        return self.backend.softplus_sum(2 * field) - field.sum(axis=1, dtype=np.float64)

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        return Bernoulli.base_field((means + 1) / 2, n_rows, edges) / 2

    @staticmethod
    def count_states(edges: np.ndarray) -> float:
        return Bernoulli.count_states(edges)

    @staticmethod
    def states(codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        return 2.0 * Bernoulli.states(codes, edges) - 1
