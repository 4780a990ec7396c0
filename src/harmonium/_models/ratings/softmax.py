"""A row for each user, with a softmax unit for each item (Salakhutdinov, Mnih and Hinton 2007).

The paper trains a bias for each level of each item. Here the user's and the item's biases tilt the
levels' overall frequencies, which leaves the hidden units free to model taste.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse, special

from harmonium._io.model_file import Record
from harmonium._models.ratings.biases import Biases
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.machine import VisibleUnits
from harmonium._models.ratings.representation import (
    Factors,
    Representation,
    paired_products,
    recoded,
)
from harmonium._units.categorical import Categorical


@dataclass(frozen=True)
class SoftmaxRatings(Representation):
    """`scale` holds every level. Level `k` of item `i` is unit `i * len(scale) + k`."""

    name = "softmax"

    level_bias: np.ndarray
    tilt: np.ndarray  # the change of field that raises the mean rating by about 1

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        values = ratings.values
        scale, counts = np.unique(values, return_counts=True)
        tilt = (scale - values.mean()) / (values.var() or 1)
        return cls(Biases.of(ratings), scale, np.log(counts / len(values)), tilt)

    def units(self, ratings: Ratings) -> VisibleUnits:
        users, items = (
            np.outer(bias[:-1], self.tilt) for bias in (self.biases.users, self.biases.items)
        )
        return VisibleUnits(Categorical, (self.level_bias + items).reshape(-1), users)

    def states(self, ratings: Ratings) -> sparse.csr_array:
        """A rating between two levels counts as the nearer."""
        borders = (self.scale[1:] + self.scale[:-1]) / 2
        levels = ratings.by_user(np.searchsorted(borders, ratings.values))
        one_hot = np.eye(len(self.scale), dtype=np.float32)[levels.data, None]
        shape = ratings.shape[0], ratings.shape[1] * len(self.scale)
        return sparse.bsr_array((one_hot, levels.indices, levels.indptr), shape).tocsr()

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How far the hidden means move the mean rating."""
        weights = factors.weights.reshape(-1, len(self.scale), len(factors.hidden_bias))
        bias = self.level_bias + np.outer(
            self.biases.at(users, items) - self.biases.mean, self.tilt
        )
        field = bias + paired_products(weights[items], factors.codes[users])
        change = special.softmax(field, axis=1) - special.softmax(bias, axis=1)
        return (change * self.scale).sum(axis=1)

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        form = replace(self, biases=self.biases.for_new_user(ratings))
        return form, recoded(factors, self.states(ratings))

    def record(self) -> Record:
        return super().record() | {"level_bias": self.level_bias, "tilt": self.tilt}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        biases = Biases.from_record(record["biases"])
        return cls(biases, record["scale"], record["level_bias"], record["tilt"])
