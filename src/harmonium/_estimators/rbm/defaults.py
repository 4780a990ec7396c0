"""What "auto" resolves to. The values follow the data's size and statistics alone."""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from harmonium._engine.blocks import block_length
from harmonium._engine.keys import generator
from harmonium._engine.training.batches import Dataset
from harmonium._engine.training.recipe import Recipe
from harmonium._estimators.rbm.job import RESOLVED
from harmonium._estimators.settings import is_auto, resolved

_BATCH_SIZE = 128
_CHEAP_MODEL = 2**15  # weights; such a model can afford chains that mix better
_RATES = {"rmsprop": 0.01, "adam": 0.01, "sgd": 0.2}
# Weight decay is a Gaussian prior on each weight, of this precision times the root of the width.
_PRIOR_PRECISION = 0.35
_MOST_OF_ERASING_DECAY = 0.2
_FEW_PATTERNS = 50


def resolve_recipe(model: Any, data: Dataset, n_observations: float, *, streaming: bool) -> Recipe:
    setting = partial(resolved, model)
    textbook = _is_textbook(model)
    tempered = model.algorithm == "pt"
    optimizer = setting("optimizer", "sgd" if textbook else "rmsprop")
    momentum = setting("momentum", 0.9 if optimizer == "adam" else 0.0)
    asked_batch_size = batch_size(model)

    rate = _RATES[optimizer] * rate_scale(optimizer, min(asked_batch_size / _BATCH_SIZE, 1))
    if optimizer != "adam":
        rate *= 1 - momentum
    if model.hidden in ("gaussian", "relu"):
        # Unbounded units feed back on the visible ones as the weights' largest singular value.
        rate *= 0.3 * min(1, 10 / (math.sqrt(data.rows.width) + math.sqrt(model.n_components)))
    n_gibbs_steps = 10 if model.n_components * data.rows.width <= _CHEAP_MODEL else 5
    weight_decay = model.weight_decay
    if is_auto(weight_decay):
        weight_decay = 0.0 if textbook else _weight_decay(data, n_observations)
    return Recipe(
        **_as_given(model),
        n_gibbs_steps=int(setting("n_gibbs_steps", 1 if textbook or tempered else n_gibbs_steps)),
        n_chains=int(setting("n_chains", min(asked_batch_size, 64 if tempered else 1024))),
        optimizer=optimizer,
        learning_rate=float(setting("learning_rate", rate)),
        schedule=setting("schedule", "constant" if textbook else "linear"),
        momentum=float(momentum),
        weight_decay=float(weight_decay),
        batch_size=asked_batch_size if streaming else min(asked_batch_size, len(data)),
    )


def recipe_used(model: Any) -> Recipe:
    return Recipe(**_as_given(model), **{name: getattr(model, f"{name}_") for name in RESOLVED})


def _as_given(model: Any) -> dict[str, Any]:
    return {
        "algorithm": model.algorithm,
        "centered": bool(model.centered),
        "l1": float(model.l1),
        "sparsity_target": None if model.sparsity_target is None else float(model.sparsity_target),
        "jumps": not _is_textbook(model),
    }


def _is_textbook(model: Any) -> bool:
    """A bare number for the rate asks for the textbook algorithm, as in `BernoulliRBM`."""
    return is_auto(model.optimizer) and not is_auto(model.learning_rate)


def batch_size(model: Any) -> int:
    return int(resolved(model, "batch_size", _BATCH_SIZE))


def rate_scale(optimizer: str, batch_share: float) -> float:
    """How much to shrink the rate for a smaller batch, so that a row keeps its influence."""
    return batch_share if optimizer == "sgd" else math.sqrt(batch_share)


def resolve_epochs(model: Any, data: Dataset, batches_per_epoch: int) -> int:
    if not is_auto(model.n_iter):
        return int(model.n_iter)
    n_updates = np.clip(90 * math.sqrt(len(data)), 5000, 50_000)
    return math.ceil(n_updates / batches_per_epoch)


def _weight_decay(data: Dataset, n_observations: float) -> float:
    precision = _PRIOR_PRECISION * math.sqrt(data.rows.width)
    decay = min(precision / n_observations, _MOST_OF_ERASING_DECAY * _erasing_decay(data))
    return float(f"{decay * _novelty(data):.2g}")


def _novelty(data: Dataset) -> float:
    """Below 1 where a few patterns repeat, so that little is unseen and overfitting is no risk.

    The share of rows seen only once estimates the chance of a new pattern (Good 1953).
    """
    positions = data.pick(min(500, block_length(data.rows.width)), 0)
    counts: defaultdict[bytes, float] = defaultdict(float)
    for row, weight in zip(data.read_sample(positions), data.weights_at(positions), strict=True):
        counts[row.tobytes()] += weight
    seen_once = sum(count for count in counts.values() if count < 2) / sum(counts.values())
    return max(seen_once, min(len(counts) / _FEW_PATTERNS, 1))


def _erasing_decay(data: Dataset) -> float:
    """The decay above which all weights shrink to zero.

    Small weights grow at a quarter of the largest eigenvalue of the covariance between different
    columns. This finds it by power iteration, without BLAS so that threads cannot change it.
    """
    positions = data.pick(min(500, block_length(data.rows.width)), 0)
    shares = data.weights_at(positions) / data.weights_at(positions).sum()
    values = data.with_means(data.read_sample(positions))
    values = values - np.einsum("r,ru->u", shares, values).astype(np.float32)
    values *= np.sqrt(shares, dtype=np.float32)[:, None]
    variances = np.square(values).sum(axis=0)
    direction = generator(0).standard_normal(len(variances), np.float32)
    for _ in range(12):
        direction /= np.sqrt(np.square(direction).sum()) or 1
        scores = np.einsum("ru,u->r", values, direction)
        excess = np.square(scores).sum() - (variances * direction**2).sum()
        direction = np.einsum("ru,r->u", values, scores)
    return max(float(excess), 0.0) / 4
