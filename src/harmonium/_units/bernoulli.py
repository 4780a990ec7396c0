"""Units that are off (0) or on (1)."""

import numpy as np
from scipy.special import logit

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._units.family import Family


class Bernoulli(Family):
    binary = two_valued = True

    def mean(self, field: Array) -> Array:
        return self.backend.sigmoid(field)

    def variance(self, field: Array, means: Array) -> Array:
        return means * (1 - means)

    def draw(self, field: Array, key: Key) -> States:
        return self.backend.draw_from_field(field, key)

    def log_normalizer(self, field: Array) -> Array:
        return self.backend.softplus_sum(field)

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        return logit((means * n_rows + 1) / (n_rows + 2))

    @staticmethod
    def count_states(edges: np.ndarray) -> float:
        return 2 ** int(edges[-1])

    @staticmethod
    def states(codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        octets = codes.astype("<u4").view(np.uint8).reshape(-1, 4)
        return np.unpackbits(octets, axis=1, count=edges[-1], bitorder="little")
