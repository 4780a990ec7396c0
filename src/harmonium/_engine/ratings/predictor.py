"""Predictions and rankings from a trained machine, and how good they are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from harmonium._engine.blocks import blocks
from harmonium._engine.ratings.biases import Biases
from harmonium._engine.ratings.data import Ratings
from harmonium._engine.ratings.form import Factors, Form
from harmonium._engine.ratings.gaussian import GaussianForm
from harmonium._engine.ratings.implicit import ImplicitForm
from harmonium._engine.ratings.softmax import SoftmaxForm

FORMS: dict[str, Any] = {form.name: form for form in (GaussianForm, SoftmaxForm, ImplicitForm)}

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))  # of the first ten places


@dataclass(frozen=True)
class Predictor:
    """A user or an item numbered past the last is unknown, and gets the biases' answer."""

    form: Form
    factors: Factors
    seen: sparse.csr_array  # users x items
    gain: float = 1.0  # multiplies the departure from the biases

    @property
    def is_implicit(self) -> bool:
        return isinstance(self.form, ImplicitForm)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        guesses = self.form.biases.at(users, items) + self.gain * self.departure(users, items)
        return guesses.clip(self.form.scale[0], self.form.scale[-1])

    def departure(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        known = np.flatnonzero((users < self.seen.shape[0]) & (items < self.seen.shape[1]))
        result = np.zeros(len(users))
        for block in blocks(len(known), len(self.form.scale) * len(self.factors.hidden_bias)):
            pairs = known[block]
            result[pairs] = self.form.departure(self.factors, users[pairs], items[pairs])
        return result

    def top(self, user: int, n: int, established: np.ndarray) -> np.ndarray:
        """The best items that the user has not rated, the established ones first."""
        items = np.arange(self.seen.shape[1])
        if user < self.seen.shape[0]:
            items = np.delete(items, self.seen[[user]].indices)
        users = np.full(len(items), user)
        # Not clipped to the scale, which would tie the best items.
        guesses = self.form.biases.at(users, items) + self.gain * self.departure(users, items)
        return items[np.lexsort((-guesses, ~established[items]))[:n]]

    def for_newcomer(self, ratings: Ratings, prior: float) -> "Predictor":
        """In which the one user of `ratings` is user 0."""
        form, factors = self.form.for_newcomer(self.factors, ratings, prior)
        return replace(self, form=form, factors=factors, seen=seen_in(ratings))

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
            scores = self.form.biases.items[:-1] + (self.factors.codes[known] * is_known) @ weights
            scores[self.seen[known].toarray() & is_known & ~hits] = -np.inf
            best = np.argpartition(-scores, n_places - 1)[:, :n_places]
            order = np.argsort(-np.take_along_axis(scores, best, 1), kind="stable")
            found = np.take_along_axis(hits, np.take_along_axis(best, order, 1), 1)
            gains[block] = (found * _DISCOUNTS[:n_places]).sum(axis=1)
        return gains / _DISCOUNTS.cumsum()[np.diff(wanted.indptr).clip(max=len(_DISCOUNTS)) - 1]

    def record(self) -> dict[str, Any]:
        return {
            "form": self.form.record(),
            "factors": self.factors._asdict(),
            "seen": {"items": self.seen.indices, "starts": self.seen.indptr},
            "gain": self.gain,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Predictor":
        fields = record["form"] | {"biases": Biases(**record["form"]["biases"])}
        form = FORMS[fields.pop("name")](**fields)
        items, starts = record["seen"]["items"], record["seen"]["starts"]
        shape = len(starts) - 1, len(form.biases.items) - 1
        seen = sparse.csr_array((np.ones(len(items), bool), items, starts), shape)
        return cls(form, Factors(**record["factors"]), seen, record["gain"])


def seen_in(ratings: Ratings) -> sparse.csr_array:
    return ratings.by_user(np.ones(len(ratings), bool))
