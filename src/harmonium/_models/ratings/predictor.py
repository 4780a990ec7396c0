"""Predicted ratings, and the scores by which items are ranked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from harmonium._common.blocks import blocks
from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.gaussian import GaussianRatings
from harmonium._models.ratings.implicit import ImplicitFeedback
from harmonium._models.ratings.picks import Picks
from harmonium._models.ratings.representation import Factors, Representation, paired_products
from harmonium._models.ratings.softmax import SoftmaxRatings

REPRESENTATIONS: dict[str, type[Representation]] = {
    kind.name: kind for kind in (GaussianRatings, SoftmaxRatings, ImplicitFeedback)
}


@dataclass(frozen=True)
class Predictor:
    """A user or an item numbered past the last is unknown, and gets the biases' answer.

    A file of format 1 has no `picks`, and its `seen` says only who rated what.
    """

    representation: Representation
    factors: Factors
    seen: sparse.csr_array  # users x items: the ratings
    gain: float = 1.0  # multiplies the interaction
    picks: Picks | None = None
    blend: float = 0.0  # the weight of `guess`, over its spread, beside the picks

    @property
    def is_implicit(self) -> bool:
        return isinstance(self.representation, ImplicitFeedback)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.is_implicit:
            return self.appeal(users, items)
        return self.guess(users, items).clip(*self.representation.scale[[0, -1]])

    def guess(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The machine's answer. It is not clipped to the scale, which would tie the best items."""
        biases = self.representation.biases.at(users, items)
        return biases + self.gain * self.interaction(users, items)

    def appeal(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Scores that order one user's items by how likely they are to be picked and liked."""
        if self.picks is None:
            return self.guess(users, items)
        scores, weights = np.zeros(len(users)), self.picks.item_weights
        known = np.flatnonzero(items < len(weights))
        known = known[users[known].argsort(kind="stable")]
        for block in blocks(len(known), weights.shape[1]):
            pairs = known[block]
            own, places = np.unique(users[pairs], return_inverse=True)
            codes = self.picks.codes(self.ratings_of(own))
            scores[pairs] = paired_products(weights[items[pairs]], codes[places])
        return _like_a_log(scores) + self._guess_weight * self.guess(users, items)

    def appeal_of_all(self, users: np.ndarray) -> np.ndarray:
        """For users x items, in the same order as `appeal` but for rounding."""
        last = self.seen.shape[0] - 1
        guesses = self.representation.interaction_with_all(self.factors, users.clip(max=last))
        guesses *= np.float32(self.gain) * (users <= last)[:, None]
        guesses += self.representation.biases.items[:-1].astype(np.float32)
        if self.picks is None:
            return guesses
        scores = self.picks.codes(self.ratings_of(users)) @ self.picks.item_weights.T
        return _like_a_log(scores) + self._guess_weight * guesses

    @property
    def _guess_weight(self) -> float:
        return self.blend / self.representation.biases.spread

    def ratings_of(self, users: np.ndarray) -> sparse.csr_array:
        """An unknown user has none."""
        return self._with_a_stranger[users.clip(max=self.seen.shape[0])]

    def rated_by(self, users: np.ndarray) -> np.ndarray:
        rows = self.ratings_of(users)
        rows.data = np.ones(rows.nnz, bool)
        return rows.toarray()

    @cached_property
    def _with_a_stranger(self) -> sparse.csr_array:
        seen, (n_users, n_items) = self.seen, self.seen.shape
        starts = np.append(seen.indptr, seen.indptr[-1:])
        return sparse.csr_array((seen.data, seen.indices, starts), (n_users + 1, n_items))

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

    def for_new_user(self, ratings: Ratings, prior: float) -> "Predictor":
        """In which the one user of `ratings` is user 0."""
        representation, factors = self.representation.for_new_user(self.factors, ratings, prior)
        counts = np.bincount(self.seen.indices, minlength=self.seen.shape[1])
        picks = self.picks and self.picks.for_stated_taste(ratings.values, counts)
        seen = seen_in(ratings)
        return replace(self, representation=representation, factors=factors, seen=seen, picks=picks)

    def squared_errors(self, ratings: Ratings) -> np.ndarray:
        return np.square(self.predict(ratings.users, ratings.items) - ratings.values)

    def record(self) -> Record:
        weights, hidden_bias, codes = self.factors
        return {
            "form": self.representation.record(),
            "factors": {"weights": weights, "hidden_bias": hidden_bias, "codes": codes},
            "seen": {
                "items": self.seen.indices,
                "starts": self.seen.indptr,
                "ratings": self.seen.data,
            },
            "gain": self.gain,
            "picks": self.picks and self.picks.record(),
            "blend": self.blend,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        representation = REPRESENTATIONS[record["form"]["name"]].from_record(record["form"])
        factors = Factors(*(record["factors"][x] for x in ("weights", "hidden_bias", "codes")))
        items, starts = record["seen"]["items"], record["seen"]["starts"]
        shape = len(starts) - 1, len(representation.biases.items) - 1
        values = record["seen"].get("ratings", np.ones(len(items)))
        seen = sparse.csr_array((values, items, starts), shape)
        picks = Picks.from_record(record["picks"]) if record.get("picks") else None
        return cls(representation, factors, seen, record["gain"], picks, record.get("blend", 0.0))


def seen_in(ratings: Ratings) -> sparse.csr_array:
    return ratings.by_user(ratings.values)


def _like_a_log(scores: np.ndarray) -> np.ndarray:
    """A score of `Picks` is like a probability, but may be negative. Their spread is about 1."""
    return np.arcsinh(2 * scores)
