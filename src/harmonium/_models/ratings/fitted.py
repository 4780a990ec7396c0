"""A fitted recommender: its predictor, and what the trials chose."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.predictor import Predictor
from harmonium._models.ratings.ranking import NO_ITEM, by_rating, by_score
from harmonium._training.run import History, history_from, history_record

# An item is established once it has this share of the ratings that a typical rating's item has.
_ESTABLISHED_SHARE = 0.2
_ESTABLISHED_COUNTS = (2, 20)
_STORED_TRIAL = ("prior", "gain", "penalty", "blend", "n_ratings", "figures")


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
    trial: TrialResult | None = None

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
        trial = record["trial"] and TrialResult(**record["trial"])
        predictor = Predictor.from_record(record["predictor"])
        history = history_from(record["history"])
        return cls(predictor, history, record["learning_rate"], record["weight_decay"], trial)
