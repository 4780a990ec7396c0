"""Noticing a model that is no better than word frequencies, and naming the likely cause."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from harmonium._engine.topics.documents import Corpus
from harmonium._engine.topics.monitor import Halves
from harmonium._engine.training.recipe import Recipe
from harmonium._estimators.notices import warn
from harmonium._estimators.topics import scoring

_LEAST_GAIN = 0.01  # nats a word
_FEW_UPDATES = 300
_LOW_RATE, _HIGH_RATE = 1e-3, 0.05


def warn_if_useless(
    model: Any, corpus: Corpus, samples: dict[str, Halves], recipe: Recipe, n_updates: int
) -> None:
    # Cheap beside the run. A short AIS errs low, which flatters the model: few false alarms.
    partition = scoring.estimate_partition(model, int(np.clip(n_updates // 10, 20, 500)), 32)
    for prefix, sample in samples.items():
        documents = sample.whole
        ours, unigram = (
            np.average(values, weights=sample.weights)
            for values in (
                scoring.log_probabilities(model, documents, partition),
                documents.read(slice(None), np.float64) @ np.log(corpus.unigram),
            )
        )
        if ours < unigram + _LEAST_GAIN:
            where, cause = "The model", _likely_cause(recipe, n_updates)
            if prefix:
                where = "On validation documents the model"
                cause = "It has overfitted: raise weight_decay, or use fewer words or hidden units."
            warn(
                f"{where} is no better than word frequencies alone (about {ours:.4g} nats a word, "
                f"against {unigram:.4g} for the unigram model). {cause}",
                ConvergenceWarning,
            )
            return


def _likely_cause(recipe: Recipe, n_updates: int) -> str:
    rate = recipe.learning_rate
    if rate > _HIGH_RATE:
        return f"learning_rate={rate:g} is probably too high: leave it at 'auto'."
    if n_updates < _FEW_UPDATES:
        return f"It had only {n_updates} updates: raise n_iter, or leave it at 'auto'."
    if rate < _LOW_RATE:
        return f"learning_rate={rate:g} is probably too low: leave it at 'auto'."
    return "The documents may be too few, too short or too alike, or weight_decay too strong."
