"""A fitted recommender, in which the RBM works beside two baselines.

    rating = biases + gain * the RBM's interaction of user and item
    score  = asinh(2 * EASE's score) + blend * rating / the spread of the biases' residuals

Items are ranked by the score, which EASE mostly decides.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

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
from harmonium._training.run import History, history_from, history_record

NO_ITEM = -1  # in the places of a user who has no more unrated items
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))  # of the first ten places
_SPARE = 5  # candidates, in case rounding has misplaced some
# An item is established once it has this share of the ratings that a typical rating's item has.
_ESTABLISHED_SHARE = 0.2
_ESTABLISHED_COUNTS = (2, 20)
_STORED_TRIAL = ("prior", "gain", "penalty", "blend", "n_ratings", "figures")


@dataclass(frozen=True)
class Predictor:
    """A user or an item numbered past the last is unknown, and gets the biases' answer.

    A file of format 1 has no `ease`, and its `seen` says only who rated what.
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
        """For users x items, in the same order as `scores` but for rounding."""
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
        """An unknown user has none."""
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
        """In which the one user of `ratings` is user 0."""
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
        weights, hidden_bias, hidden_means = self.factors
        return {
            "form": self.representation.record(),
            "factors": {"weights": weights, "hidden_bias": hidden_bias, "codes": hidden_means},
            "seen": {
                "items": self.seen.indices,
                "starts": self.seen.indptr,
                "ratings": self.seen.data,
            },
            "gain": self.gain,
            "picks": self.ease and self.ease.record(),
            "blend": self.blend,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        representation = REPRESENTATIONS[record["form"]["name"]].from_record(record["form"])
        factors = Factors(*(record["factors"][x] for x in ("weights", "hidden_bias", "codes")))
        items, starts = record["seen"]["items"], record["seen"]["starts"]
        shape = len(starts) - 1, len(representation.biases.items) - 1
        seen = sparse.csr_array((record["seen"]["ratings"], items, starts), shape)
        ease = EASE.from_record(record["picks"]) if record["picks"] else None
        return cls(representation, factors, seen, record["gain"], ease, record["blend"])


def _signed_log(scores: np.ndarray) -> np.ndarray:
    """A score of `EASE` is like a probability, but may be negative. Their spread is about 1."""
    return np.arcsinh(2 * scores)


def by_score(
    predictor: Predictor, users: np.ndarray, n: int, excused: sparse.csr_array | None = None
) -> np.ndarray:
    """Each user's unrated items, best first, as users x n. Those `excused` count as unrated."""
    n_items = predictor.seen.shape[1]
    result, n_candidates = np.empty((len(users), min(n, n_items)), int), min(n + _SPARE, n_items)
    for block in blocks(len(users), n_items):
        own = users[block]
        is_out = predictor.rated_by(own)
        if excused is not None:
            is_out &= excused[own][:, :n_items].toarray() == 0
        # A matrix product finds them, but its rounding varies with the other users in the block.
        rough = predictor.scores_of_all(own)
        rough[is_out] = -np.inf
        items = np.argpartition(rough, -n_candidates)[:, -n_candidates:]
        scores = predictor.scores(own.repeat(n_candidates), items.ravel()).reshape(items.shape)
        is_out = np.take_along_axis(is_out, items, 1)
        order = np.lexsort((items, -scores, is_out))[:, :n]
        result[block] = np.take_along_axis(np.where(is_out, NO_ITEM, items), order, 1)
    return result


def by_rating(predictor: Predictor, users: np.ndarray, n: int, is_rare: np.ndarray) -> np.ndarray:
    """The same by the predicted rating alone, with the rare items last."""
    items = np.arange(len(is_rare))
    result = np.empty((len(users), min(n, len(items))), int)
    for row, user in zip(result, users[:, None], strict=True):
        ratings = predictor.unclipped_ratings(user.repeat(len(items)), items)
        (is_out,) = predictor.rated_by(user)
        row[:] = np.where(is_out, NO_ITEM, items)[np.lexsort((-ratings, is_rare, is_out))[:n]]
    return result


def ndcgs(predictor: Predictor, wanted: Ratings) -> np.ndarray:
    """Each user's NDCG at 10, in a ranking that leaves out their other items.

    The values of `wanted` are the gains, which are above zero.
    """
    users, gains = np.unique(wanted.users), wanted.by_user(wanted.values)
    if predictor.is_implicit:  # a repeated row counts once
        gains.data[:] = 1
    best = by_score(predictor, users, len(_DISCOUNTS), gains)
    found = gains[users.repeat(best.shape[1]), best.clip(min=0).ravel()].reshape(best.shape)
    discounted = found * (best != NO_ITEM) * _DISCOUNTS[: best.shape[1]]
    return discounted.sum(axis=1) / _ideal(gains[users])


def _ideal(gains: sparse.csr_array) -> np.ndarray:
    owners = np.arange(gains.shape[0]).repeat(np.diff(gains.indptr))
    descending = gains.data[np.lexsort((-gains.data, owners))]
    places = np.arange(len(owners)) - gains.indptr[owners]
    return np.bincount(owners, descending * np.append(_DISCOUNTS, 0).take(places, mode="clip"))


def quality(predictor: Predictor, ratings: Ratings) -> float:
    """NDCG at 10, or RMSE."""
    if predictor.is_implicit:
        return float(ndcgs(predictor, ratings).mean())
    return float(np.sqrt(predictor.squared_errors(ratings).mean()))


class TrialResult(NamedTuple):
    """What tuning chose, which `partial_fit` and a resumed run go on with."""

    prior: float  # the weight decay, times the number of rows
    gain: float = 1.0
    penalty: float = 3.0  # of `EASE`
    blend: float = 0.25
    n_ratings: int = 0  # on which it was run
    # On held-out ratings: the model's figure, that of its biases alone, and the least clear lead.
    figures: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class FittedRatings:
    """See `Fitted`."""

    predictor: Predictor
    history: History
    learning_rate: float
    weight_decay: float
    trial: TrialResult | None  # a model of format 1 may lack it

    @property
    def resolved(self) -> Mapping[str, object]:
        rates = {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}
        return {"visible": self.predictor.representation.name, **rates}

    def best_items(self, users: np.ndarray, n: int, rank_by: str) -> np.ndarray:
        """See `by_score`."""
        return self._ranked(self.predictor, users, n, rank_by)

    def top(self, user: int | Ratings, n: int, rank_by: str) -> tuple[np.ndarray, np.ndarray]:
        """The best items and their predictions, for a user's number or a new user's ratings."""
        predictor = self.predictor
        if isinstance(user, int):
            number = user
        elif len(user):
            prior = self.weight_decay * len(predictor.factors.hidden_means)
            predictor, number = predictor.for_new_user(user, prior), 0
        else:
            number = predictor.seen.shape[0]
        (items,) = self._ranked(predictor, np.array([number]), n, rank_by)
        items = items[items != NO_ITEM]
        return items, predictor.predict(np.full(len(items), number), items)

    def _ranked(self, predictor: Predictor, users: np.ndarray, n: int, rank_by: str) -> np.ndarray:
        if predictor.ease and (rank_by == "auto" or predictor.is_implicit):
            return by_score(predictor, users, n)
        return by_rating(predictor, users, n, self._is_rare)

    @cached_property
    def _is_rare(self) -> np.ndarray:
        """Such an item's predicted rating is too unsure to head a list."""
        counts, typical = self.predictor.item_counts()
        # Popularity is already part of an implicit score.
        share = 0 if self.predictor.is_implicit else _ESTABLISHED_SHARE
        return counts < np.clip(share * typical, *_ESTABLISHED_COUNTS)

    def record(self) -> Record:
        return {
            "predictor": self.predictor.record(),
            "history": history_record(self.history),
            "learning_rate": self.learning_rate,
            "weight_decay": self.weight_decay,
            "trial": self.trial and dict(zip(_STORED_TRIAL, self.trial, strict=True)),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        trial = record["trial"] and TrialResult(
            *(record["trial"][x] for x in _STORED_TRIAL if x in record["trial"])
        )
        predictor = Predictor.from_record(record["predictor"])
        history = history_from(record["history"])
        return cls(predictor, history, record["learning_rate"], record["weight_decay"], trial)
