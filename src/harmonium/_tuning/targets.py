"""Noticing that a model predicts its targets no better than a constant does."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.blocks import block_length, blocks
from harmonium._common.keys import generator
from harmonium._rows import ColumnStack, Rows
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import LossMonitor, M, MonitoredRows
from harmonium._tuning.checks import Baseline, check_baseline
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_LEAST_GAIN = 0.01  # as a share of the constant answer's loss
_LEAST_ERROR_GAIN = 0.1  # as a share of its errors
_N_ROWS = 1000
_FEWEST_TELLING = 10  # validation rows beside those of the commonest class

_Samples = tuple[MonitoredRows, MonitoredRows | None]


def check_against_constant(
    monitor: LossMonitor[M], model: M, targets: Layout, config: OptimizerConfig, n_updates: int
) -> Iterator[str]:
    """The monitor's rows end in the targets."""
    data, held_out = monitor.datasets
    train, validation = _samples(data, targets), _samples(held_out, targets) if held_out else None
    last, measure = slice(-targets.width, None), partial(monitor.metrics_of, model)
    field = targets.base_field(train[0].means[last], data.n_observations)
    constant = Layer.on(NumpyBackend(), targets, field)

    def scores(samples: _Samples) -> tuple[float, float]:
        rows = samples[0]
        truth = rows.values[:, last].astype(np.float64)
        theirs = constant.log_probability(truth, np.tile(constant.bias, (len(truth), 1)))
        return -measure(rows)["loss"], rows.average(theirs)

    def errs_less(samples: _Samples) -> bool:
        """An overconfident classifier has a high loss, and so do grey values by their entropy."""
        rows, balanced = samples
        if balanced:
            ours, theirs = (
                measure(balanced)["error_rate"],
                1 - 1 / rows.values[:, last].any(axis=0).sum(),
            )
        else:
            ours = measure(rows).get("reconstruction_error", np.inf)
            theirs = rows.squared_error(constant.mean(constant.bias[None]))
        return ours < (1 - _LEAST_ERROR_GAIN) * theirs

    if validation and validation[1]:
        counts = validation[0].values[:, last].sum(axis=0)
        validation = validation if counts.sum() - counts.max() >= _FEWEST_TELLING else None
    cause = "The columns may not bear on the target, or weight_decay may be too strong."
    baseline = Baseline("a constant answer", "nats a row", scores, cause, _LEAST_GAIN, errs_less)
    return check_baseline(baseline, train, validation, config, n_updates)


def class_codes(labels: Rows) -> np.ndarray:
    parts = blocks(len(labels), labels.width)
    return np.concatenate([labels.read_dense(block).argmax(axis=1) for block in parts])


def _samples(data: Dataset, targets: Layout) -> _Samples:
    """Rows that stand for all; and with classes, the same with each class weighing alike.

    Each class gives its own share of rows, since a random sample may miss a rare one.
    """
    if targets.continuous or not isinstance(data.rows, ColumnStack):
        return MonitoredRows(data, _N_ROWS, 0), None
    labels = data.rows.right
    codes = class_codes(labels)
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
