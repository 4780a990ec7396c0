"""One update, by CD-1. The few parameters stay on the host, and only the images' work does not."""

from copy import deepcopy
from typing import Any

import numpy as np

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.keys import Key
from harmonium._common.process_group import ProcessGroup
from harmonium._machine import Parameters
from harmonium._models.convolutional.fitted import FittedConvolutional
from harmonium._training.batches import Batch
from harmonium._training.config import OptimizerConfig
from harmonium._training.optimizers import Optimizer, StateDict

_STEERING = 0.1  # of a hidden bias, for each unit by which the log of its activity is off


class ConvolutionalLearner:
    """Trains a copy of the model. See `Learner`."""

    def __init__(
        self,
        model: FittedConvolutional,
        convolution: Any,
        config: OptimizerConfig,
        sparsity_target: float,
        channel_means: np.ndarray,
        state: StateDict,
        group: ProcessGroup,
    ) -> None:
        self.model, self.config, self._convolution = deepcopy(model), config, convolution
        self._target, self._channel_means, self._group = sparsity_target, channel_means, group
        self._optimizer = Optimizer(NumpyBackend(np.float32), config, state)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        model, optimizer, convolution = self.model, self._optimizer, self._convolution
        model.load_into(convolution)
        sums = convolution.contrast(model.images(batch.states), batch.weights, key)
        self._group.all_reduce(sums)
        of_filters, of_pixels, of_hidden, activity = sums
        filters, visible_bias, hidden_bias, *_ = model.parameters

        # A step in the model whose pixels are centred, and a mean over the filter's places.
        of_filters = of_filters - of_hidden[:, None, None, None] * self._channel_means
        gradient = of_filters / np.prod(model.pooled_shape[:2]) - self.config.weight_decay * filters
        optimizer.begin(rate_factor)
        step = optimizer.move("filters", filters.reshape(-1), gradient.ravel())
        hidden_bias -= (step.reshape(filters.shape) * self._channel_means).sum(axis=(1, 2, 3))
        optimizer.move("visible", visible_bias.reshape(-1), of_pixels.ravel())
        # Far more units than pixels could simply copy the image, so they are held sparse.
        hidden_bias -= _STEERING * rate_factor * np.log(activity / self._target + 0.01)

    def parameters(self) -> Parameters:
        return deepcopy(self.model.parameters)

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict()
