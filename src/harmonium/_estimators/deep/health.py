"""Noticing that a supervised model, or an autoencoder, has learnt nothing."""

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


def _is_no_better(metrics: dict[str, float], prefix: str, sample: Sample, constant: Layer) -> bool:
    targets = sample.values[:, -constant.layout.width :].astype(np.float64)
    field = np.tile(constant.bias, (len(targets), 1))
    loss = -sample.average(constant.log_probability(targets, field))
    if metrics[f"{prefix}loss"] < (1 - _LEAST_GAIN) * loss:
        return False
    # An overconfident classifier can have a high loss and few errors.
    error_rate = sample.average(targets.argmax(axis=1) != constant.bias.argmax())
    return metrics.get(f"{prefix}error_rate", np.inf) >= (1 - 10 * _LEAST_GAIN) * error_rate
