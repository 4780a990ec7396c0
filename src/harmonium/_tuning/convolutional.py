"""The defaults and the check of a convolutional RBM."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from harmonium._common.limits import check_memory, check_weights
from harmonium._models.convolutional.fitted import FittedConvolutional
from harmonium._models.convolutional.training import convolutional_task, initial_model
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import LossMonitor, MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning.auto import Auto, UpdateBudget, resolve
from harmonium._tuning.checks import Baseline, check_baseline

_RUN = UpdateBudget(12, 1000, 4000)
_PIXELS_A_BATCH, _BATCH_SIZES = 2**14, (4, 16)
_RATE = 0.1  # over the root of a filter's number of weights
_SPARSITY, _DECAY = 0.05, 1e-4
_LEAST_GAIN = 0.1  # over the mean image, whose signal-to-noise ratio is 1
_LEAST_BYTES_A_UNIT = 16  # its mean for the data, and three arrays on the way to the next


@dataclass(frozen=True, kw_only=True)
class ConvolutionalSettings:
    """See `ConvolutionalRBM`."""

    image_shape: tuple[int, int, int]
    n_filters: int
    filter_size: int | Auto
    pool_size: int
    sparsity_target: float | Auto
    n_iter: int | Auto
    learning_rate: float | Auto
    weight_decay: float | Auto
    batch_size: int | Auto


def fit_convolutional(
    settings: ConvolutionalSettings,
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedConvolutional],
) -> None:
    target = float(resolve(settings.sparsity_target, _SPARSITY))
    sizes = settings.image_shape, settings.n_filters, _filter_size(settings), settings.pool_size
    start = run.start or initial_model(data, *sizes, target, run.key)
    config = _config(settings, start, len(data))
    resolved = {"filter_size": start.parameters.weights.shape[1], "sparsity_target": target}
    start = replace(start, resolved=resolved | config.resolved())
    n_epochs = _RUN.n_epochs(settings.n_iter, len(data), config.batch_size)

    with run.device.workers() as workers:
        task = convolutional_task(start, workers, data, validation, config, target, n_epochs, run)
        monitor = cast(LossMonitor[FittedConvolutional], task.monitor)

        def check(model: FittedConvolutional) -> Iterator[str]:
            def ratios(rows: MonitoredRows) -> tuple[float, float]:
                return 1 / (monitor.metrics_of(model, rows)["loss"] or 1e-30), 1

            baseline = Baseline(
                "the mean image",
                "in the signal-to-noise ratio of reconstructions",
                ratios,
                f"Check that the images are {model.image_shape} in height, width and channels, or "
                "raise n_filters.",
                _LEAST_GAIN,
            )
            return check_baseline(baseline, monitor.train, None, config, run.progress.step)

        train(replace(task, check=check), run)


def _filter_size(settings: ConvolutionalSettings) -> int:
    """Refuses a model that does not fit the images, or the memory."""
    shape, side = settings.image_shape, min(settings.image_shape[:2])
    size = int(resolve(settings.filter_size, min(round(1.3 * math.sqrt(side)), side)))
    if size > side:
        raise ValueError(f"filter_size={size} is more than the images' side of {side}. Lower it.")
    check_weights(int(settings.n_filters) * size**2 * shape[2])
    n_hidden = int(settings.n_filters) * (shape[0] - size + 1) * (shape[1] - size + 1)
    check_memory(
        n_hidden * _LEAST_BYTES_A_UNIT,
        f"Training {n_hidden:,} hidden units an image",
        "Use fewer filters (--hidden) or smaller images.",
    )
    return size


def _config(
    settings: ConvolutionalSettings, start: FittedConvolutional, n_rows: int
) -> OptimizerConfig:
    batch_size = np.clip(_PIXELS_A_BATCH // math.prod(start.image_shape[:2]), *_BATCH_SIZES)
    rate = _RATE / math.sqrt(len(start.first_weights))
    return OptimizerConfig(
        optimizer="adam",
        learning_rate=float(resolve(settings.learning_rate, float(f"{rate:.2g}"))),
        schedule="linear",
        momentum=0.9,
        weight_decay=float(resolve(settings.weight_decay, _DECAY)),
        batch_size=min(int(resolve(settings.batch_size, batch_size)), n_rows),
        centered=True,
        epsilon=1e-5,
    )
