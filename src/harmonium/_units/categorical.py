"""Softmax units: a group for each column, with one unit for each category and exactly one on."""

import math

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._units.family import Family


class Categorical(Family):
    binary = True

    def mean(self, field: Array) -> Array:
        return self.backend.softmax(field, self.edges)[0]

    def variance(self, field: Array, means: Array) -> Array:
        return means * (1 - means)

    def draw(self, field: Array, key: Key) -> States:
        return self.backend.draw_categories(field, self.edges, key)

    def log_normalizer(self, field: Array) -> Array:
        return self.backend.softmax(field, self.edges)[1]

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        sizes = np.diff(edges)
        return np.log((means * n_rows + 1) / (n_rows + sizes.repeat(sizes)))

    @staticmethod
    def count_states(edges: np.ndarray) -> float:
        return math.prod(np.diff(edges).tolist())

    @staticmethod
    def states(codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        states = np.zeros((len(codes), edges[-1]), np.uint8)
        for start, size in zip(edges, np.diff(edges), strict=False):
            codes, category = np.divmod(codes, size)
            states[np.arange(len(codes)), start + category] = 1
        return states
