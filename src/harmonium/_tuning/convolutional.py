"""Training a convolutional RBM, with defaults that follow the images' size and statistics."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.keys import fold, generator
from harmonium._io.limits import check_memory, check_weights
from harmonium._machine import Parameters
from harmonium._models.convolutional.fitted import FittedConvolutional
from harmonium._models.convolutional.learner import ConvolutionalLearner
from harmonium._models.convolutional.whitening import Whitening
from harmonium._training.batches import Batches
from harmonium._training.config import Auto, OptimizerConfig, UpdateBudget, resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.run import Run

_RUN = UpdateBudget(12, 1000, 4000)
_PIXELS_A_BATCH, _BATCH_SIZES = 2**14, (4, 16)
_RATE = 0.1  # over the root of a filter's number of weights
_SPARSITY, _DECAY = 0.05, 1e-4
_MOST_OF_VARIANCE = 0.9  # that reconstructions may leave
_N_MONITORED = 64
_SPREAD = 1.0  # of the first weights, over the same root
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
    sample, target = (
        MonitoredRows(data, 2000, 0),
        float(resolve(settings.sparsity_target, _SPARSITY)),
    )
    start = run.start or _initial_model(settings, data, sample.values, target, run.key)
    config = _config(settings, start, len(data))
    resolved = {"filter_size": start.parameters.weights.shape[1], "sparsity_target": target}
    means = start.images(sample.values).mean(axis=(0, 1, 2), dtype=np.float64).astype(np.float32)

    with run.device.convolution() as convolution:
        learner = ConvolutionalLearner(
            start, convolution, config, target, means, run.progress.learner, run.group
        )

        def metrics(model: FittedConvolutional, rows: MonitoredRows) -> Metrics:
            model.load_into(convolution)
            images = model.images(rows.values[:: len(rows.values) // _N_MONITORED + 1])
            error = np.square(convolution.reconstruct(images) - images).mean()
            return {"loss": float(error / (images.var(axis=0).mean() or 1))}

        def result(snapshot: Snapshot[Parameters]) -> FittedConvolutional:
            parameters, history, *_ = snapshot
            own = resolved | config.resolved()
            return replace(start, parameters=parameters, history=history, resolved=own)

        def check(model: FittedConvolutional) -> Iterator[str]:
            if (share := metrics(model, monitor.train)["loss"]) > _MOST_OF_VARIANCE:
                yield (
                    f"The filters have learnt little: reconstructions leave {share:.0%} of the "
                    f"images' variance. Check that they are {model.image_shape} in height, width "
                    "and channels; or raise n_iter or n_filters, or leave learning_rate at 'auto'."
                )

        monitor = LossMonitor(
            learner.model, metrics, data, validation, config, fold(run.key, "monitor")
        )
        batches = Batches(data, config.batch_size, NumpyBackend(np.float32), drawn=False)
        n_epochs = _RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
        train(Task(learner, monitor, batches, n_epochs, result, check), run)


def _initial_model(
    settings: ConvolutionalSettings, data: Dataset, sample: np.ndarray, target: float, key: int
) -> FittedConvolutional:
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
    is_gaussian = data.rows.layout.continuous
    whitening = Whitening.of(sample.reshape(-1, *shape)) if is_gaussian else None
    filters = generator(fold(key, "weights")).standard_normal(
        (settings.n_filters, size, size, shape[2]), np.float32
    )
    filters *= _SPREAD / math.sqrt(filters[0].size)
    visible_bias = (np.zeros(shape) if is_gaussian else data.base_field.reshape(shape)).astype("f4")
    hidden_bias = np.full(len(filters), logit(target) - 2 * math.log(settings.pool_size), "f4")
    parameters = Parameters(filters, visible_bias, hidden_bias)
    return FittedConvolutional(parameters, settings.pool_size, whitening)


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
