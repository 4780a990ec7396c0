"""A recommender's predictions, in which the RBM works beside two baselines.

    rating = biases + gain * the RBM's interaction of user and item
    score  = asinh(2 * EASE's score) + blend * rating / the spread of the biases' residuals

Items are ranked by the score, which EASE mostly decides.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from harmonium._baselines.ease import EASE
from harmonium._common.blocks import blocks
from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.representations import (
    REPRESENTATIONS,
    Factors,
    ImplicitFeedback,
    Representation,
    paired_products,
)


@dataclass(frozen=True)
class Predictor:
    """A user or an item numbered past the last is unknown, and gets the biases' answer.

    Without `ease`, items are ranked by their ratings.
    """

    representation: Representation
    factors: Factors
    seen: sparse.csr_array  # users x items: the ratings
    gain: float = 1.0  # multiplies the interaction
    ease: EASE | None = None
    blend: float = 0.0  # the RBM's weight in a ranking

    @property
    def is_implicit(self) -> bool:
        return isinstance(self.representation, ImplicitFeedback)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.is_implicit:
            return self.scores(users, items)
        return self.unclipped_ratings(users, items).clip(*self.representation.scale[[0, -1]])

    def unclipped_ratings(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For ranking, where clipping to the scale would tie the best items."""
        biases = self.representation.biases.at(users, items)
        return biases + self.gain * self.interaction(users, items)

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Scores that order one user's items by how likely they are to be picked and liked."""
        if self.ease is None:
            return self.unclipped_ratings(users, items)
        scores, weights = np.zeros(len(users)), self.ease.item_factors
        known = np.flatnonzero(items < len(weights))
        known = known[users[known].argsort(kind="stable")]
        for block in blocks(len(known), weights.shape[1]):
            pairs = known[block]
            own, places = np.unique(users[pairs], return_inverse=True)
            user_factors = self.ease.user_factors(self.ratings_of(own))
            scores[pairs] = paired_products(weights[items[pairs]], user_factors[places])
        return _signed_log(scores) + self._rating_weight * self.unclipped_ratings(users, items)

    def scores_of_all(self, users: np.ndarray) -> np.ndarray:
        """For users x items. Apart from rounding, they rank the items as `scores` does."""
        last = self.seen.shape[0] - 1
        ratings = self.representation.interaction_with_all(self.factors, users.clip(max=last))
        ratings *= np.float32(self.gain) * (users <= last)[:, None]
        ratings += self.representation.biases.items[:-1].astype(np.float32)
        if self.ease is None:
            return ratings
        scores = self.ease.user_factors(self.ratings_of(users)) @ self.ease.item_factors.T
        return _signed_log(scores) + self._rating_weight * ratings

    @property
    def _rating_weight(self) -> float:
        return self.blend / self.representation.biases.spread

    def ratings_of(self, users: np.ndarray) -> sparse.csr_array:
        """A row for each user. That of an unknown one is empty."""
        return self._with_unknown_user[users.clip(max=self.seen.shape[0])]

    def rated_by(self, users: np.ndarray) -> np.ndarray:
        rows = self.ratings_of(users)
        rows.data = np.ones(rows.nnz, bool)
        return rows.toarray()

    @cached_property
    def _with_unknown_user(self) -> sparse.csr_array:
        seen, (n_users, n_items) = self.seen, self.seen.shape
        starts = np.append(seen.indptr, seen.indptr[-1:])
        return sparse.csr_array((seen.data, seen.indices, starts), (n_users + 1, n_items))

    def interaction(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        known = np.flatnonzero((users < self.seen.shape[0]) & (items < self.seen.shape[1]))
        result = np.zeros(len(users))
        width = len(self.representation.scale) * len(self.factors.hidden_bias)
        for block in blocks(len(known), width):
            pairs = known[block]
            result[pairs] = self.representation.interaction(
                self.factors, users[pairs], items[pairs]
            )
        return result

    def for_new_user(self, ratings: Ratings, prior: float) -> "Predictor":
        """A predictor whose user 0 is the one user of `ratings`."""
        representation, factors = self.representation.for_new_user(self.factors, ratings, prior)
        counts, typical = self.item_counts()
        ease = self.ease and self.ease.with_popularity_discount(ratings.values, counts / typical)
        seen = ratings.matrix()
        return replace(self, representation=representation, factors=factors, seen=seen, ease=ease)

    def item_counts(self) -> tuple[np.ndarray, float]:
        """Each item's number of ratings, and that of the median rating's item."""
        counts = np.bincount(self.seen.indices, minlength=self.seen.shape[1])
        return counts, np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")

    def squared_errors(self, ratings: Ratings) -> np.ndarray:
        return np.square(self.predict(ratings.users, ratings.items) - ratings.values)

    def record(self) -> Record:
        weights, hidden_bias, means = self.factors
        return {
            "representation": self.representation.record(),
            "factors": {"weights": weights, "hidden_bias": hidden_bias, "hidden_means": means},
            "seen": {
                "items": self.seen.indices,
                "starts": self.seen.indptr,
                "ratings": self.seen.data,
            },
            "gain": self.gain,
            "ease": self.ease and self.ease.record(),
            "blend": self.blend,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        kind = REPRESENTATIONS[record["representation"]["name"]]
        representation = kind.from_record(record["representation"])
        factors = Factors(**record["factors"])
        items, starts = record["seen"]["items"], record["seen"]["starts"]
        shape = len(starts) - 1, len(representation.biases.items) - 1
        seen = sparse.csr_array((record["seen"]["ratings"], items, starts), shape)
        ease = record["ease"] and EASE.from_record(record["ease"])
        return cls(representation, factors, seen, record["gain"], ease, record["blend"])


def _signed_log(scores: np.ndarray) -> np.ndarray:
    """A logarithm for the scores of `EASE`, which are like probabilities but may be negative."""
    return np.arcsinh(2 * scores)
