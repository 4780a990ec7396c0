"""Applying a fitted model to rows, a block at a time, with missing cells integrated out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.protocol import Array, Backend, States
from harmonium._common.blocks import blocks, gather
from harmonium._common.keys import Key, fold
from harmonium._likelihood.completions import (
    TEMPERATURES_FOR_LIKELIHOODS,
    TEMPERATURES_FOR_MEANS,
    Completer,
    Completions,
)
from harmonium._machine import Machine, Parameters
from harmonium._rows import Rows
from harmonium._training.run import Fitted
from harmonium._units.layout import Layout

_FEWEST_FOR_KERNELS = 256  # rows; for fewer, laying out the weights takes longer than NumPy

E = TypeVar("E")
E_co = TypeVar("E_co", covariant=True)


class MissingValueModel(NamedTuple):
    """The RBM from which a model's missing cells are drawn."""

    parameters: Parameters
    layouts: tuple[Layout, Layout]
    base: np.ndarray

    @classmethod
    def of_independent_columns(cls, layout: Layout, base: np.ndarray) -> Self:
        unconnected = Parameters(np.zeros((layout.width, 1)), base, np.zeros(1))
        return cls(unconnected, (layout, Layout.uniform("bernoulli", 1)), base)

    def on(self, backend: Backend) -> Machine:
        return Machine.on(backend, self.parameters, self.layouts)


class FittedOnColumns(Fitted, Protocol[E_co]):
    """A fitted model of rows with fixed columns."""

    @property
    def hidden(self) -> Sequence[Layout]:
        """The hidden layers, lowest first."""

    @property
    def first_weights(self) -> np.ndarray:
        """Those that leave the data, as visible x hidden."""

    def on(self, backend: Backend) -> E_co:
        """The model in the form that computes."""

    def missing_value_model(self, device: Device) -> MissingValueModel: ...


@dataclass(frozen=True)
class Inference(Generic[E]):
    fitted: FittedOnColumns[E]
    device: Device

    @property
    def widest(self) -> int:
        """The most numbers that are held for one row."""
        return max(len(self.fitted.first_weights), *(layer.width for layer in self.fitted.hidden))

    def blocks(self, rows: Rows) -> Iterator[slice]:
        return blocks(len(rows), self.widest)

    def map(
        self,
        rows: Rows,
        compute: Callable[[E, States], Array],
        combine: Callable[[Completions, np.ndarray], np.ndarray] = Completions.mean,
    ) -> np.ndarray:
        """`compute` on each block of rows, in the precision of the input.

        A row with missing cells gets `combine` of the results of its completions. Here and in
        `filled`, nothing waits for the compiler.
        """
        if len(rows) < _FEWEST_FOR_KERNELS and not rows.has_missing:
            return self._map(self.device.without_kernels(), rows, compute, combine)
        return self.device.without_compiling(
            lambda device: self._map(device, rows, compute, combine)
        )

    def log_likelihoods(self, rows: Rows, compute: Callable[[E, States], Array]) -> np.ndarray:
        """Of the observed cells, where `compute` gives those of whole rows."""
        return self._map(
            self.device, rows, compute, Completions.marginal, TEMPERATURES_FOR_LIKELIHOODS
        )

    def filled(self, rows: Rows, key: Key | None = None) -> np.ndarray:
        """The units, with each missing cell at its mean; or drawn, if there is a key."""
        return self.device.without_compiling(lambda device: self._filled(device, rows, key))

    def draw(
        self, rows: Rows, draw: Callable[[E, States, Key], States], width: int, key: Key
    ) -> np.ndarray:
        """`draw` on each block of rows, whose missing cells are drawn first."""
        read = self.filled(rows, fold(key, "gaps")).__getitem__ if rows.has_missing else rows.read
        with self.device.backend() as backend:
            model = self.fitted.on(backend)
            parts = (
                draw(model, backend.states(read(block)), fold(key, block.start))
                for block in self.blocks(rows)
            )
            return gather((backend.dense(part, width) for part in parts), len(rows), rows.dtype)

    def _map(
        self,
        device: Device,
        rows: Rows,
        compute: Callable[[E, States], Array],
        combine: Callable[[Completions, np.ndarray], np.ndarray],
        n_temperatures: int = TEMPERATURES_FOR_MEANS,
    ) -> np.ndarray:
        with device.backend(rows.dtype) as backend:
            model = self.fitted.on(backend)

            def of_whole(values: States) -> np.ndarray:
                return compute(model, backend.states(values))

            if rows.has_missing:
                return self._completed(
                    device,
                    rows,
                    of_whole,
                    lambda c: combine(c, of_whole(c.values)),
                    None,
                    n_temperatures,
                )
            if len(rows) == 1:  # which a server may ask for many times a second
                return np.asarray(of_whole(rows.read(slice(1), rows.dtype)), rows.dtype)
            parts = (of_whole(rows.read(block, rows.dtype)) for block in self.blocks(rows))
            return gather(parts, len(rows), rows.dtype)

    def _filled(self, device: Device, rows: Rows, key: Key | None) -> np.ndarray:
        if key is None:
            return self._completed(device, rows, np.asarray, lambda completions: completions.means)
        keys = (fold(fold(key, "choice"), turn) for turn in count())
        return self._completed(device, rows, np.asarray, lambda found: found.draw(next(keys)), key)

    def _completed(
        self,
        device: Device,
        rows: Rows,
        of_whole: Callable[[np.ndarray], np.ndarray],
        of_incomplete: Callable[[Completions], np.ndarray],
        key: Key | None = None,
        n_temperatures: int = TEMPERATURES_FOR_MEANS,
    ) -> np.ndarray:
        source = self.fitted.missing_value_model(device)
        with device.backend(rows.dtype) as own, device.backend() as fast:
            completer = Completer(source.on(own), source.on(fast), source.base, n_temperatures)
            parts = (
                completer.map(
                    rows.read_dense(block, rows.dtype),
                    of_whole,
                    of_incomplete,
                    self.widest,
                    None if key is None else fold(key, block.start),
                )
                for block in self.blocks(rows)
            )
            return gather(parts, len(rows), rows.dtype)
