"""A fitted convolutional RBM, which can be loaded without PyTorch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from harmonium._backends.device import Device
from harmonium._common.blocks import blocks, gather
from harmonium._io.model_file import Record
from harmonium._machine import Parameters
from harmonium._models.convolutional.whitening import Whitening
from harmonium._rows import Rows
from harmonium._training.run import History, history_from, history_record
from harmonium._units.layout import Layout

if TYPE_CHECKING:  # PyTorch is optional
    from harmonium._backends.torch.workers import Workers
    from harmonium._models.convolutional.machine import ConvolutionalMachine


@dataclass(frozen=True)
class FittedConvolutional:
    """The weights are filters x height x width x channels, and each pixel has its own bias."""

    parameters: Parameters
    pool_size: int
    whitening: Whitening | None  # with it, visible units are Gaussian
    resolved: Mapping[str, object] = field(default_factory=dict)
    history: History = field(default_factory=dict)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.parameters.visible_bias.shape

    @property
    def pooled_shape(self) -> tuple[int, ...]:
        n_filters, size, *_ = self.parameters.weights.shape
        return *((side - size) // self.pool_size + 1 for side in self.image_shape[:2]), n_filters

    @property
    def hidden(self) -> Sequence[Layout]:
        return [Layout.uniform("bernoulli", len(self.parameters.weights))]

    @property
    def first_weights(self) -> np.ndarray:
        return self.parameters.weights.reshape(len(self.parameters.weights), -1).T

    def on(self, workers: "Workers") -> "ConvolutionalMachine":
        from harmonium._models.convolutional.machine import ConvolutionalMachine

        return ConvolutionalMachine(workers, self.parameters, self.pool_size, bool(self.whitening))

    def images(self, rows: np.ndarray) -> np.ndarray:
        """As the visible units have them."""
        images = rows.reshape(-1, *self.image_shape)
        return self.whitening.apply(images) if self.whitening else images

    def map(
        self,
        device: Device,
        rows: Rows,
        compute: Callable[["ConvolutionalMachine", np.ndarray, int], np.ndarray],
        *,
        gives_images: bool = False,
    ) -> np.ndarray:
        """`compute` takes the machine, a block of images and its first row's number."""

        def of_block(block: slice) -> np.ndarray:
            images = rows.read_dense(block).reshape(-1, *self.image_shape)
            results = compute(machine, self.images(images), block.start)
            if gives_images and self.whitening:
                results = self.whitening.undo(results, images)
            return results.reshape(len(results), -1)

        with device.workers() as workers:
            machine, width = self.on(workers), max(rows.width, math.prod(self.pooled_shape))
            return gather(map(of_block, blocks(len(rows), width)), len(rows), rows.dtype)

    def record(self) -> Record:
        return {
            "parameters": self.parameters.record(),
            "pool_size": self.pool_size,
            "whitening": self.whitening and self.whitening.record(),
            "resolved": self.resolved,
            "history": history_record(self.history),
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            Parameters.from_record(record["parameters"]),
            record["pool_size"],
            record["whitening"] and Whitening.from_record(record["whitening"]),
            record["resolved"],
            history_from(record["history"]),
        )
