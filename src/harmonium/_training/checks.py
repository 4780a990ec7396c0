"""Noticing that a model predicts its targets no better than a constant does."""

from collections.abc import Iterator

import numpy as np

from harmonium._backends.numpy import NumpyBackend
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import LossMonitor, M, Metrics, MonitoredRows
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_LEAST_GAIN = 0.01  # as a share of the constant answer's loss


def check_against_constant(
    monitor: LossMonitor[M], model: M, targets: Layout, data: Dataset, config: OptimizerConfig
) -> Iterator[str]:
    """The rows of `data` end in the targets."""
    metrics = monitor.measure_on(model)
    means = monitor.train.means[-targets.width :]
    constant = Layer.on(NumpyBackend(), targets, targets.base_field(means, data.n_observations))
    if _is_no_better(metrics, "", monitor.train, constant):
        yield (
            "The model is no better than a constant answer, even on its training rows. Raise "
            f"n_iter, try another learning_rate than {config.learning_rate:g}, or check that the "
            "columns bear on the target."
        )
    elif monitor.validation and _is_no_better(metrics, "val_", monitor.validation, constant):
        yield (
            "On validation rows the model is no better than a constant answer. Raise "
            "weight_decay, or check that the columns bear on the target."
        )


def _is_no_better(metrics: Metrics, prefix: str, sample: MonitoredRows, constant: Layer) -> bool:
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
