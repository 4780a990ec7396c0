"""Predictions and rankings from a trained machine, and how good they are."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from harmonium._common.blocks import blocks
from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.gaussian import GaussianRatings
from harmonium._models.ratings.implicit import ImplicitFeedback
from harmonium._models.ratings.representation import Factors, Representation
from harmonium._models.ratings.softmax import SoftmaxRatings

REPRESENTATIONS: dict[str, type[Representation]] = {
    kind.name: kind for kind in (GaussianRatings, SoftmaxRatings, ImplicitFeedback)
}

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))  # of the first ten places


@dataclass(frozen=True)
class Predictor:
    """A user or an item numbered past the last is unknown, and gets the biases' answer."""

    representation: Representation
    factors: Factors
    seen: sparse.csr_array  # users x items
    gain: float = 1.0  # multiplies the interaction

    @property
    def is_implicit(self) -> bool:
        return isinstance(self.representation, ImplicitFeedback)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        guesses = self.representation.biases.at(users, items) + self.gain * self.interaction(
            users, items
        )
        return guesses.clip(self.representation.scale[0], self.representation.scale[-1])

    def interaction(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        known = np.flatnonzero((users < self.seen.shape[0]) & (items < self.seen.shape[1]))
        result = np.zeros(len(users))
        for block in blocks(
            len(known), len(self.representation.scale) * len(self.factors.hidden_bias)
        ):
            pairs = known[block]
            result[pairs] = self.representation.interaction(
                self.factors, users[pairs], items[pairs]
            )
        return result

    def top(self, user: int, n: int, established: np.ndarray) -> np.ndarray:
        """The best items that the user has not rated, the established ones first."""
        items = np.arange(self.seen.shape[1])
        if user < self.seen.shape[0]:
            items = np.delete(items, self.seen[[user]].indices)
        users = np.full(len(items), user)
        # Not clipped to the scale, which would tie the best items.
        guesses = self.representation.biases.at(users, items) + self.gain * self.interaction(
            users, items
        )
        return items[np.lexsort((-guesses, ~established[items]))[:n]]

    def for_new_user(self, ratings: Ratings, prior: float) -> "Predictor":
        """In which the one user of `ratings` is user 0."""
        representation, factors = self.representation.for_new_user(self.factors, ratings, prior)
        return replace(self, representation=representation, factors=factors, seen=seen_in(ratings))

    def squared_errors(self, ratings: Ratings) -> np.ndarray:
        return np.square(self.predict(ratings.users, ratings.items) - ratings.values)

    def ndcgs(self, feedback: Ratings) -> np.ndarray:
        """Each user's NDCG at 10, in a ranking that leaves out their other items."""
        users, rows = np.unique(feedback.users, return_inverse=True)
        n_users, n_items = self.seen.shape
        wanted = sparse.csr_array(
            (np.ones(len(rows), bool), (rows, feedback.items)), (len(users), feedback.shape[1])
        )
        weights = self.gain * self.factors.weights.T.astype(np.float64)
        gains, n_places = np.empty(len(users)), min(len(_DISCOUNTS), n_items)
        for block in blocks(len(users), n_items):
            is_known = users[block, None] < n_users
            known, hits = users[block] * is_known[:, 0], wanted[block][:, :n_items].toarray()
            scores = (
                self.representation.biases.items[:-1]
                + (self.factors.codes[known] * is_known) @ weights
            )
            scores[self.seen[known].toarray() & is_known & ~hits] = -np.inf
            best = np.argpartition(-scores, n_places - 1)[:, :n_places]
            order = np.argsort(-np.take_along_axis(scores, best, 1), kind="stable")
            found = np.take_along_axis(hits, np.take_along_axis(best, order, 1), 1)
            gains[block] = (found * _DISCOUNTS[:n_places]).sum(axis=1)
        return gains / _DISCOUNTS.cumsum()[np.diff(wanted.indptr).clip(max=len(_DISCOUNTS)) - 1]

    def quality(self, ratings: Ratings) -> float:
        """NDCG at 10, or RMSE."""
        if self.is_implicit:
            return float(self.ndcgs(ratings).mean())
        return math.sqrt(self.squared_errors(ratings).mean())

    def record(self) -> Record:
        weights, hidden_bias, codes = self.factors
        return {
            "form": self.representation.record(),
            "factors": {"weights": weights, "hidden_bias": hidden_bias, "codes": codes},
            "seen": {"items": self.seen.indices, "starts": self.seen.indptr},
            "gain": self.gain,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        representation = REPRESENTATIONS[record["form"]["name"]].from_record(record["form"])
        factors = Factors(*(record["factors"][x] for x in ("weights", "hidden_bias", "codes")))
        items, starts = record["seen"]["items"], record["seen"]["starts"]
        shape = len(starts) - 1, len(representation.biases.items) - 1
        seen = sparse.csr_array((np.ones(len(items), bool), items, starts), shape)
        return cls(representation, factors, seen, record["gain"])


def seen_in(ratings: Ratings) -> sparse.csr_array:
    return ratings.by_user(np.ones(len(ratings), bool))
