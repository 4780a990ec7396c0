"""Noticing that fine-tuning has learnt nothing, or has done harm."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from harmonium._engine.backends.numpy import NumpyBackend
from harmonium._engine.training.batches import Dataset
from harmonium._engine.training.monitor import LossMonitor, Sample
from harmonium._engine.units.layer import Layer
from harmonium._engine.units.layout import Layout
from harmonium._estimators.notices import warn

_LEAST_GAIN = 0.01  # as a share of the constant answer's loss
_MOST_RISE = 0.2  # as a share of the loss, beyond one nat


def warn_if_useless(
    monitor: LossMonitor, engine: Any, targets: Layout, data: Dataset, learning_rate: float
) -> None:
    """The rows of `data` end in the targets."""
    metrics = monitor.measure(engine)
    means = monitor.train.means[-targets.width :]
    constant = Layer.on(NumpyBackend(), targets, targets.base_field(means, data.n_observations))
    if _is_no_better(metrics, "", monitor.train, constant):
        warn(
            "The model is no better than a constant answer, even on its training rows. Raise "
            f"n_iter, try another learning_rate than {learning_rate:g}, or check that the columns "
            "bear on the target.",
            ConvergenceWarning,
        )
    elif monitor.validation and _is_no_better(metrics, "val_", monitor.validation, constant):
        warn(
            "On validation rows the model is no better than a constant answer. Raise "
            "weight_decay, or check that the columns bear on the target.",
            ConvergenceWarning,
        )


def warn_if_worse(monitor: LossMonitor, before: Any, after: Any, learning_rate: float) -> None:
    old, new = (monitor.measure(engine)["loss"] for engine in (before, after))
    if new > old + _MOST_RISE * abs(old) + 1:
        warn(
            f"Wake-sleep raised the loss from {old:.3g} to {new:.3g}, so the model is worse than "
            f"its pre-trained layers. Lower learning_rate from {learning_rate:g}.",
            ConvergenceWarning,
        )


def _is_no_better(metrics: dict[str, float], prefix: str, sample: Sample, constant: Layer) -> bool:
    targets = sample.values[:, -constant.layout.width :].astype(np.float64)
    field = np.tile(constant.bias, (len(targets), 1))
    loss = -sample.average(constant.log_probability(targets, field))
    if metrics[f"{prefix}loss"] < (1 - _LEAST_GAIN) * loss:
        return False
    # An overconfident classifier can have a high loss and few errors, and the loss of grey values
    # is mostly their own entropy.
    errors = {
        "error_rate": sample.average(targets.argmax(axis=1) != constant.bias.argmax()),
        "reconstruction_error": sample.squared_error(constant.mean(field)),
    }
    share = 1 - 10 * _LEAST_GAIN
    return all(metrics.get(prefix + name, np.inf) >= share * x for name, x in errors.items())
