"""Noticing that a model predicts its targets no better than a constant does."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.blocks import block_length, blocks
from harmonium._common.keys import generator
from harmonium._rows import ColumnStack
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import LossMonitor, M, Metrics, MonitoredRows
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_LEAST_GAIN = 0.01  # as a share of the constant answer's loss
_N_ROWS = 1000
_FEWEST_TELLING = 10  # validation rows beside those of the commonest class


def check_against_constant(
    monitor: LossMonitor[M], model: M, targets: Layout, config: OptimizerConfig
) -> Iterator[str]:
    """The monitor's rows end in the targets."""
    train, validation = monitor.datasets
    measure = partial(monitor.metrics_of, model)
    sample, balanced = _samples(train, targets)
    field = targets.base_field(sample.means[-targets.width :], train.n_observations)
    constant = Layer.on(NumpyBackend(), targets, field)
    if _is_no_better(measure, constant, sample, balanced):
        yield (
            "The model is no better than a constant answer, even on its training rows. Raise "
            f"n_iter, try another learning_rate than {config.learning_rate:g}, or check that the "
            "columns bear on the target."
        )
    elif validation:
        sample, balanced = _samples(validation, targets)
        counts = sample.values[:, -targets.width :].sum(axis=0)
        is_telling = balanced is None or counts.sum() - counts.max() >= _FEWEST_TELLING
        if is_telling and _is_no_better(measure, constant, sample, balanced):
            yield (
                "On validation rows the model is no better than a constant answer. Raise "
                "weight_decay, or check that the columns bear on the target."
            )


def _samples(data: Dataset, targets: Layout) -> tuple[MonitoredRows, MonitoredRows | None]:
    """Rows that stand for all; and with classes, the same with each class weighing alike.

    Each class gives its own share of rows, since a random sample may miss a rare one.
    """
    if targets.continuous or not isinstance(data.rows, ColumnStack):
        return MonitoredRows(data, _N_ROWS, 0), None
    labels = data.rows.right
    codes = np.concatenate(
        [labels.read_dense(block).argmax(axis=1) for block in blocks(len(labels), labels.width)]
    )
    members = generator(0).permutation(data.positions(np.arange(len(data))))
    most = max(1, min(_N_ROWS, block_length(data.rows.width)) // labels.width)
    natural, balanced = np.zeros((2, len(labels)))
    for code in np.unique(codes[members]):
        own = members[codes[members] == code]
        weights = data.weights_at(own)
        balanced[own[:most]] = weights[:most] / weights[:most].sum()
        natural[own[:most]] = balanced[own[:most]] * weights.sum()
    chosen = replace(data, members=np.flatnonzero(natural))
    first, second = (
        MonitoredRows(replace(chosen, weights=weights), len(chosen), 0)
        for weights in (natural, balanced)
    )
    return first, second


def _is_no_better(
    measure: Callable[[MonitoredRows], Metrics],
    constant: Layer,
    sample: MonitoredRows,
    balanced: MonitoredRows | None,
) -> bool:
    metrics = measure(sample)
    targets = sample.values[:, -constant.layout.width :].astype(np.float64)
    field = np.tile(constant.bias, (len(targets), 1))
    loss = -sample.average(constant.log_probability(targets, field))
    if metrics["loss"] < (1 - _LEAST_GAIN) * loss:
        return False
    # An overconfident classifier can have a high loss and few errors, and the loss of grey values
    # is mostly their own entropy.
    share = 1 - 10 * _LEAST_GAIN
    if balanced:
        return measure(balanced)["error_rate"] >= share * (1 - 1 / targets.any(axis=0).sum())
    error = sample.squared_error(constant.mean(field))
    return metrics.get("reconstruction_error", np.inf) >= share * error
