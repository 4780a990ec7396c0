"""Implicit feedback: a row for each user, with a Bernoulli unit for each item.

The user's items are on. A few others, drawn afresh at each use, are off, and the rest are absent.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key, generator
from harmonium._models.ratings.biases import Biases
from harmonium._models.ratings.data import PresentRows, Ratings
from harmonium._models.ratings.machine import VisibleUnits
from harmonium._models.ratings.representation import (
    Factors,
    Representation,
    paired_products,
    recoded,
)
from harmonium._training.dataset import Dataset
from harmonium._units.bernoulli import Bernoulli

_OFF_FOR_EACH_ON = 4
# Popular items are drawn more often, as passing them over says more.
_POPULARITY_POWER = 0.75
_MEAN_TICKETS = 32  # an item is drawn in proportion to its share of the tickets
_CREDITED_USES = 0.5


class ImplicitFeedback(Representation):
    """An item's bias is the log of its share of the feedback, and a prediction has no limits."""

    name = "implicit"

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        shares = (np.append(ratings.item_counts, 0) + _CREDITED_USES) / len(ratings)
        biases = Biases(0.0, np.zeros(ratings.shape[0] + 1), np.log(shares), 1.0, 1.0)
        return cls(biases, np.array([-np.inf, np.inf]))

    def units(self, ratings: Ratings) -> VisibleUnits:
        """At the odds that a unit is on, given that it is present."""
        tickets = _count_tickets(ratings)
        odds = self.biases.items[:-1] - np.log(_OFF_FOR_EACH_ON * tickets / tickets.sum())
        return VisibleUnits(Bernoulli, odds.astype(np.float32))

    def states(self, ratings: Ratings) -> sparse.csr_array:
        return ratings.by_user(np.ones(len(ratings), np.float32))

    def dataset(self, ratings: Ratings) -> Dataset:
        tickets = np.arange(ratings.shape[1], dtype=np.int32).repeat(_count_tickets(ratings))
        # Otherwise the few users with very long rows would decide the weights.
        weights = np.maximum(ratings.user_counts, 1) ** -0.5
        return Dataset(RowsWithOthersOff(self.states(ratings), tickets), weights)

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return paired_products(factors.weights[items], factors.codes[users])

    def interaction_with_all(self, factors: Factors, users: np.ndarray) -> np.ndarray:
        return factors.codes[users] @ factors.weights.T

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        return self, recoded(factors, self.states(ratings))


def _count_tickets(ratings: Ratings) -> np.ndarray:
    appeal = (ratings.item_counts + 1.0) ** _POPULARITY_POWER
    return np.ceil(_MEAN_TICKETS * appeal / appeal.mean()).astype(np.int64)


@dataclass(frozen=True)
class RowsWithOthersOff(PresentRows):
    tickets: np.ndarray  # the item on each, sorted

    @property
    def n_cells(self) -> int:
        return super().n_cells * (1 + _OFF_FOR_EACH_ON)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> sparse.csr_array:
        on = self.values[which]
        starts = on.indptr.astype(np.int64) * _OFF_FOR_EACH_ON
        lengths = np.diff(starts)
        # One draw from each of a row's equal stretches of the tickets, so they come out sorted.
        stretches = np.arange(starts[-1]) - starts[:-1].repeat(lengths)
        places = stretches * len(self.tickets)
        places += generator(key).integers(len(self.tickets), size=len(places))
        items = self.tickets[places // lengths.repeat(lengths)]
        drawn = sparse.csr_array((np.ones(len(items), bool), items, starts), on.shape)
        drawn.sum_duplicates()
        present = 2 * on + drawn
        present.data = (present.data > 1).astype(np.float32)
        return present
