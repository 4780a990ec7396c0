"""A fitted recommender."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.predictor import Predictor
from harmonium._training.run import History, history_from, history_record

# An item is established once it has this share of the ratings that a typical rating's item has.
_ESTABLISHED_SHARE = 0.2
_ESTABLISHED_COUNTS = (2, 20)
_STORED_TRIAL = ("prior", "gain", "merit", "shortfall")


class TrialResult(NamedTuple):
    prior: float  # the weight decay, times the number of rows
    gain: float = 1.0
    lead: float = 0.0  # over the biases alone, on held-out ratings
    shortfall: str = ""  # the figures, if that lead is not clear


@dataclass(frozen=True)
class FittedRatings:
    """See `Fitted`."""

    predictor: Predictor
    history: History
    learning_rate: float
    weight_decay: float
    trial: TrialResult | None  # only a checkpoint is sure to have it

    @property
    def resolved(self) -> Mapping[str, object]:
        rates = {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}
        return {"visible": self.predictor.representation.name, **rates}

    def top(self, user: int | Ratings, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The best items and their predictions, for a user's number or a new user's ratings."""
        predictor = self.predictor
        if isinstance(user, int):
            number = user
        elif len(user):
            prior = self.weight_decay * len(predictor.factors.codes)
            predictor, number = predictor.for_new_user(user, prior), 0
        else:
            number = predictor.seen.shape[0]
        items = predictor.top(number, n, self._established)
        return items, predictor.predict(np.full(len(items), number), items)

    @cached_property
    def _established(self) -> np.ndarray:
        seen = self.predictor.seen
        counts = np.bincount(seen.indices, minlength=seen.shape[1])
        # Popularity is already part of an implicit score.
        share = 0 if self.predictor.is_implicit else _ESTABLISHED_SHARE
        typical = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        return counts >= np.clip(share * typical, *_ESTABLISHED_COUNTS)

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
        trial = record["trial"] and TrialResult(*(record["trial"][x] for x in _STORED_TRIAL))
        predictor, history = (
            Predictor.from_record(record["predictor"]),
            history_from(record["history"]),
        )
        return cls(predictor, history, record["learning_rate"], record["weight_decay"], trial)
