"""What "auto" resolves to. The values follow the corpus's size and statistics alone."""

import math
from typing import Any

import numpy as np

from harmonium._engine.topics.documents import Corpus
from harmonium._engine.training.recipe import Recipe
from harmonium._estimators.settings import resolved

_BATCH_SIZE = 128
_RATE = 0.02
_PRIOR_PRECISION = 8.0  # of the Gaussian prior on each weight


def resolve_recipe(model: Any, corpus: Corpus, n_documents: int) -> Recipe:
    asked_batch_size = int(resolved(model, "batch_size", _BATCH_SIZE))
    batch_size = min(asked_batch_size, n_documents)
    rate = _RATE * math.sqrt(min(asked_batch_size / _BATCH_SIZE, 1))
    decay = _PRIOR_PRECISION / corpus.evidence
    return Recipe(
        algorithm="pt",
        n_gibbs_steps=1,
        n_chains=48,
        optimizer="rmsprop",
        learning_rate=float(resolved(model, "learning_rate", float(f"{rate:.2g}"))),
        schedule="linear",
        momentum=0.0,
        weight_decay=float(resolved(model, "weight_decay", float(f"{decay:.2g}"))),
        batch_size=batch_size,
        centered=True,
        # A tenth of the gradient from one sighting of a word.
        epsilon=0.1 / (batch_size * corpus.typical_variety),
    )


def resolve_epochs(model: Any, n_documents: int, batches_per_epoch: int) -> int:
    n_updates = np.clip(40 * math.sqrt(n_documents), 1500, 30_000)
    return int(resolved(model, "n_iter", math.ceil(n_updates / batches_per_epoch)))
