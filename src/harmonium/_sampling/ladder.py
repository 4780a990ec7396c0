"""A ladder of distributions over the same states, on which AIS and tempering are written."""

from typing import Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold

Rung: TypeAlias = float | Array  # a place on a ladder: one for all chains, or one for each


class ChainStates(Protocol):
    def take(self, rows: np.ndarray) -> Self: ...


C = TypeVar("C", bound=ChainStates)


class Ladder(Generic[C]):
    def log_ratio(self, chains: C, old: Rung, new: Rung) -> Array:
        """How much each chain's unnormalised log-probability gains from one rung to another."""
        raise NotImplementedError

    def sweep(self, chains: C, rung: Rung, key: Key) -> C:
        """A Markov step that keeps the rung's distribution, and is its own reverse."""
        raise NotImplementedError

    def advance(self, chains: C, old: float, new: float, step: int, key: Key) -> tuple[Array, C]:
        """Step number `step` of annealing: the gain in log-weight, and the moved chains."""
        return self.log_ratio(chains, old, new), self.sweep(chains, new, fold(key, step + 1))
