"""What a family of units provides. No code is written for a pair of families."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from harmonium._backends.protocol import Array, Backend, States
from harmonium._common.keys import Key

FamilyParameters = Mapping[str, Array]  # by name, with a value for each unit
NO_PARAMETERS: FamilyParameters = {}


class Parameter(NamedTuple):
    """How a family's own parameter is trained."""

    initial: float  # also its value where annealing starts
    limits: tuple[float, float] | None = None  # if given, it is positive and its log is trained
    is_precision: bool = False  # if so, its statistic is -x**2 / 2, perhaps on one side of zero
    is_scale: bool = False  # if so, a hidden layer leaves it fixed, as the weights can absorb it


@dataclass(frozen=True)
class Family:
    """Units with `p(x) ∝ exp(field · x + Σ parameter · statistic(x))` on their support.

    The *field* is the units' bias plus their input, with one row for each state of the other layer.
    """

    support: ClassVar[tuple[float, float]] = (0, 1)
    binary: ClassVar[bool] = False  # whether states are 0 or 1, so that they can be packed
    two_valued: ClassVar[bool] = False  # whether each unit on its own takes an end of `support`
    continuous: ClassVar[bool] = False
    parameters: ClassVar[Mapping[str, Parameter]] = {}

    backend: Backend
    edges: np.ndarray  # column i has the units from edges[i] to edges[i + 1]
    values: FamilyParameters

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

    def statistics(self, states: Array) -> dict[str, Array]:
        """What each parameter multiplies in the exponent, for each row and unit."""
        return {}

    def mean_statistics(self, field: Array) -> dict[str, Array]:
        """Their means, which are the derivatives of `log_normalizer` by the parameters."""
        return {}

    def gradients(self, states: Array, field: Array) -> dict[str, Array]:
        """The derivatives of `log p(states | field)` by the parameters."""
        means = self.mean_statistics(field)
        return {name: seen - means[name] for name, seen in self.statistics(states).items()}

    def alternatives(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """For a single column: states to sum over, and the log of the width that each stands for.

        The shape is (alternatives, 1 or the rows of `values`, units).
        """
        return self.states(np.arange(self.count_states(self.edges)), self.edges)[:, None], 0.0

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        """A finite field that gives about these means, at the initial parameters."""
        raise NotImplementedError

    @staticmethod
    def count_states(edges: np.ndarray) -> float:
        return np.inf

    @staticmethod
    def states(codes: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The states with these numbers, which are below `count_states` and 2**32."""
        raise NotImplementedError
