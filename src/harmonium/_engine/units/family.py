"""What a family of units provides. No code is written for a pair of families."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from harmonium._engine.backends.protocol import Array, Backend, States
from harmonium._engine.keys import Key


@dataclass(frozen=True)
class Family:
    """Units with `p(x) ∝ exp(field · x - precision · x² / 2)` on their support.

    The *field* is the units' bias plus their input, with one row for each state of the other layer.
    """

    binary: ClassVar[bool] = False  # whether states are 0 or 1, so that they can be packed
    continuous: ClassVar[bool] = False  # if not, the precision is zero

    backend: Backend
    edges: np.ndarray  # column i has the units from edges[i] to edges[i + 1]
    precision: Array = None

    def mean(self, field: Array) -> Array:
        raise NotImplementedError

    def variance(self, field: Array, means: Array) -> Array:
        """The derivative of each unit's `mean` by its own field."""
        raise NotImplementedError

    def draw(self, field: Array, key: Key) -> States:
        raise NotImplementedError

    def log_normalizer(self, field: Array) -> Array:
        """For each row, the log of the sum over all states. Its derivative is `mean`."""
        raise NotImplementedError

    def alternatives(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """For a single column: states to sum over, and the log of the width that each stands for.

        The shape is (alternatives, 1 or the rows of `values`, units).
        """
        return self.states(np.arange(self.count_states(self.edges)), self.edges)[:, None], 0.0

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        """A finite field that gives about these means, at precision 1."""
        raise NotImplementedError

    @staticmethod
    def count_states(edges: np.ndarray) -> float:
        return np.inf

    @staticmethod
    def states(codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The states with these numbers, which are below `count_states` and 2**32."""
        raise NotImplementedError
