"""A row for each user, with a softmax unit for each item (Salakhutdinov, Mnih and Hinton 2007)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from harmonium._engine.ratings.biases import Biases
from harmonium._engine.ratings.data import Ratings
from harmonium._engine.ratings.form import Factors, Form, paired_products, recoded
from harmonium._engine.ratings.machine import VisibleUnits
from harmonium._engine.units.categorical import Categorical

_CREDITED_RATINGS = 20  # spread over an item's levels as all ratings are


@dataclass(frozen=True)
class SoftmaxForm(Form):
    """`scale` holds every level. Level `k` of item `i` is unit `i * len(scale) + k`."""

    name = "softmax"

    level_bias: np.ndarray  # items x levels

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        scale, levels = np.unique(ratings.values, return_inverse=True)
        counts = np.zeros((ratings.shape[1], len(scale)))
        np.add.at(counts, (ratings.items, levels), 1)
        counts += _CREDITED_RATINGS * counts.sum(axis=0) / len(ratings)
        return cls(Biases.of(ratings), scale, np.log(counts).astype(np.float32))

    def units(self, ratings: Ratings) -> VisibleUnits:
        return VisibleUnits(Categorical, self.level_bias.reshape(-1), len(self.scale))

    def states(self, ratings: Ratings) -> sparse.csr_array:
        """A rating between two levels counts as the nearer."""
        levels = ratings.by_user(
            np.searchsorted((self.scale[1:] + self.scale[:-1]) / 2, ratings.values)
        )
        one_hot = np.eye(len(self.scale), dtype=np.float32)[levels.data, None]
        shape = ratings.shape[0], self.level_bias.size
        return sparse.bsr_array((one_hot, levels.indices, levels.indptr), shape).tocsr()

    def departure(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        weights = factors.weights.reshape(*self.level_bias.shape, -1)
        field = self.level_bias[items] + paired_products(weights[items], factors.codes[users])
        expected = (special.softmax(field, axis=1) * self.scale).sum(axis=1)
        return expected - self.biases.at(users, items)

    def for_newcomer(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        form = replace(self, biases=self.biases.for_newcomer(ratings))
        return form, recoded(factors, self.states(ratings))

    def record(self) -> dict[str, Any]:
        return super().record() | {"level_bias": self.level_bias}
