"""A ladder of distributions over the same states, on which AIS and tempering are written."""

from collections.abc import Iterator
from typing import Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold

Rung: TypeAlias = float | Array  # a place on a ladder: one for all chains, or one for each


class ChainStates(Protocol):
    def take(self, rows: np.ndarray) -> Self: ...


C = TypeVar("C", bound=ChainStates)


class Ladder(Generic[C]):
    stride = 1  # the most steps that `advance` takes at once

    def log_ratio(self, chains: C, old: Rung, new: Rung) -> Array:
        """How much each chain's unnormalised log-probability gains from one rung to another."""
        raise NotImplementedError

    def sweep(self, chains: C, rung: Rung, key: Key) -> C:
        """A Markov step that keeps the rung's distribution, and is its own reverse."""
        raise NotImplementedError

    def advance(self, chains: C, rungs: np.ndarray, first_step: int, key: Key) -> tuple[Array, C]:
        """Anneal from the first rung to the last. Gives each step's gains, and the moved chains."""
        old, new = rungs
        gain = self.log_ratio(chains, old, new)
        return gain[None], self.sweep(chains, new, fold(key, first_step + 1))

    def stretches(self, rungs: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """The arguments of the calls of `advance` that go through all of `rungs`."""
        firsts = range(0, len(rungs) - 1, self.stride)
        return ((rungs[first : first + self.stride + 1], first) for first in firsts)
