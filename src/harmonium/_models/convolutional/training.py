"""CD-1. The work on images runs on the device, and the few parameters stay on the host."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from scipy.special import logit

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.keys import Key, fold, generator
from harmonium._common.process_group import ProcessGroup
from harmonium._machine import Parameters
from harmonium._models.convolutional.fitted import FittedConvolutional
from harmonium._models.convolutional.whitening import Whitening
from harmonium._training.batches import Batch, Batches
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.optimizers import Optimizer, StateDict
from harmonium._training.run import Run

if TYPE_CHECKING:  # PyTorch is optional
    from harmonium._backends.torch.workers import Workers

_SPARSITY_RATE = 0.1  # a hidden bias falls by this times log(activity / target)
_N_MONITORED = 64  # images


class ConvolutionalLearner:
    """Trains a copy of the model. See `Learner`."""

    def __init__(
        self,
        model: FittedConvolutional,
        workers: "Workers",
        config: OptimizerConfig,
        sparsity_target: float,
        channel_means: np.ndarray,
        state: StateDict,
        group: ProcessGroup,
    ) -> None:
        self.model, self.config, self._workers = deepcopy(model), config, workers
        self._target, self._channel_means, self._group = sparsity_target, channel_means, group
        self._optimizer = Optimizer(NumpyBackend(np.float32), config, state)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        model, optimizer, images = self.model, self._optimizer, self.model.images(batch.states)
        sums = model.on(self._workers).contrast(images, batch.weights, cast(int, key))
        self._group.all_reduce(sums)
        of_filters, of_pixels, of_hidden, activity = sums
        filters, visible_bias, hidden_bias, *_ = model.parameters

        # Centring as in `Optimizer`, but of the pixels alone. The gradient is a mean over pools.
        of_filters = of_filters - of_hidden[:, None, None, None] * self._channel_means
        gradient = of_filters / np.prod(model.pooled_shape[:2]) - self.config.weight_decay * filters
        optimizer.begin(rate_factor)
        step = optimizer.move("filters", filters.reshape(-1), gradient.ravel())
        hidden_bias -= (step.reshape(filters.shape) * self._channel_means).sum(axis=(1, 2, 3))
        optimizer.move("visible", visible_bias.reshape(-1), of_pixels.ravel())
        # Far more units than pixels could simply copy the image, so they are held sparse.
        hidden_bias -= _SPARSITY_RATE * rate_factor * np.log(activity / self._target + 0.01)

    def metrics(self, model: FittedConvolutional, rows: MonitoredRows) -> Metrics:
        """The loss is the share of the images' variance that reconstructions leave."""
        images = model.images(rows.values[:: len(rows.values) // _N_MONITORED + 1])
        error = np.square(model.on(self._workers).reconstruct(images) - images).mean()
        return {"loss": float(error / (images.var(axis=0).mean() or 1))}

    def parameters(self) -> Parameters:
        return deepcopy(self.model.parameters)

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict()


def initial_model(
    data: Dataset,
    image_shape: tuple[int, int, int],
    n_filters: int,
    filter_size: int,
    pool_size: int,
    sparsity_target: float,
    key: Key,
) -> FittedConvolutional:
    shape = n_filters, filter_size, filter_size, image_shape[2]
    filters = generator(fold(key, "weights")).standard_normal(shape, np.float32)
    filters *= 1 / math.sqrt(filters[0].size)
    hidden_bias = np.full(n_filters, logit(sparsity_target) - 2 * math.log(pool_size), "f4")
    if data.rows.layout.continuous:
        whitening = Whitening.of(MonitoredRows(data, 2000, 0).values.reshape(-1, *image_shape))
        visible_bias = np.zeros(image_shape, "f4")
    else:
        whitening, visible_bias = None, data.base_field.reshape(image_shape).astype("f4")
    return FittedConvolutional(Parameters(filters, visible_bias, hidden_bias), pool_size, whitening)


def convolutional_task(
    start: FittedConvolutional,
    workers: "Workers",
    data: Dataset,
    validation: Dataset | None,
    config: OptimizerConfig,
    sparsity_target: float,
    n_epochs: int,
    run: Run[FittedConvolutional],
) -> Task[Parameters, FittedConvolutional]:
    def result(now: Snapshot[Parameters]) -> FittedConvolutional:
        return replace(start, parameters=now.parameters, history=now.history)

    images = start.images(MonitoredRows(data, 2000, 0).values)
    means = images.mean(axis=(0, 1, 2), dtype=np.float64).astype(np.float32)
    learner = ConvolutionalLearner(
        start, workers, config, sparsity_target, means, run.progress.learner, run.group
    )
    key = fold(run.key, "monitor")
    monitor = LossMonitor(learner.model, learner.metrics, data, validation, config, key)
    batches = Batches(data, config.batch_size, NumpyBackend(np.float32), drawn=False)
    return Task(learner, monitor, batches, n_epochs, result)
