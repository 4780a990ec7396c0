"""The rows that a model with targets or layers learns from: labelled, unlabelled and held out."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from harmonium._backends.protocol import Backend
from harmonium._common.blocks import positions
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._models.inference import MissingValueModel
from harmonium._rows import ColumnStack, DerivedRows, Rows, RowStack
from harmonium._sampling.missing import fill_quickly
from harmonium._training.dataset import Dataset
from harmonium._units.layout import Layout

_MOST_UNLABELLED_A_LABEL = 3  # in a batch; with more, the labels would hardly be seen


@dataclass(frozen=True)
class Examples:
    train: Dataset
    targets: Rows | None = None
    unlabelled: Rows | None = None
    validation: Dataset | None = None
    validation_targets: Rows | None = None

    def with_rows_held_out(self, key: Key) -> "Examples":
        if self.validation is not None:
            return self
        train, validation = self.train.hold_out(key)
        return replace(self, train=train, validation=validation, validation_targets=self.targets)

    def filled(self, source: Callable[[], MissingValueModel], backend: Backend) -> "Examples":
        """With missing cells drawn as the rows are read."""

        def fill(rows: Rows) -> Rows:
            missing = source()
            return _Filled(rows, missing.on(backend), missing.base)

        return self.wrapped(lambda rows: fill(rows) if rows.has_missing else rows)

    def filled_by_column(self, backend: Backend) -> tuple["Examples", np.ndarray]:
        """For a model with no RBM of the data: from independent columns, with the biases given."""
        layout, base = self.train.rows.layout, self.features().base_field
        source = partial(MissingValueModel.of_independent_columns, layout, base)
        return self.filled(source, backend), base

    def wrapped(self, wrap: Callable[[Rows], Rows]) -> "Examples":
        train, validation = self.train, self.validation
        return replace(
            self,
            train=replace(train, rows=wrap(train.rows)),
            validation=replace(validation, rows=wrap(validation.rows)) if validation else None,
            unlabelled=wrap(self.unlabelled) if self.unlabelled else None,
        )

    def features(self) -> Dataset:
        """Of labelled and unlabelled rows alike."""
        return self._and_unlabelled(self.train, self.unlabelled, n_copies=1)

    def labelled(self) -> Dataset:
        """Each row with its target after it, if there are targets."""
        return _with_targets(self.train, self.targets)

    def held_out(self) -> Dataset | None:
        return _with_targets(self.validation, self.validation_targets) if self.validation else None

    def partly_labelled(self) -> Dataset:
        """`labelled`, and the unlabelled rows with no label unit on."""
        if self.unlabelled is None or self.targets is None:
            return self.labelled()
        n_more = len(self.unlabelled)
        more = ColumnStack(self.unlabelled, _Blank(n_more, self.targets.layout))
        n_copies = max(1, n_more // (_MOST_UNLABELLED_A_LABEL * len(self.train)))
        return self._and_unlabelled(self.labelled(), more, n_copies)

    @staticmethod
    def _and_unlabelled(data: Dataset, more: Rows | None, n_copies: int) -> Dataset:
        if more is None:
            return data
        own = data.positions(np.arange(len(data))).repeat(n_copies)
        members = np.append(own, len(data.rows) + np.arange(len(more)))
        usual = np.full(len(more), data.total_weight / len(data))
        weights = None if data.weights is None else np.append(data.weights, usual)
        return Dataset(RowStack(data.rows, more), weights, members, data.group)


def _with_targets(data: Dataset, targets: Rows | None) -> Dataset:
    return data if targets is None else replace(data, rows=ColumnStack(data.rows, targets))


@dataclass(frozen=True)
class _Filled(DerivedRows):
    """Missing cells are drawn afresh for each choice of rows, and so in each epoch."""

    machine: Machine
    base: np.ndarray

    @property
    def scales(self) -> float | np.ndarray:
        return self.source.scales

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        key = fold(0, zlib.crc32(positions(which, len(self)).astype("<i8").tobytes()))
        return fill_quickly(self.machine, self.base, self.source.read_dense(which, dtype), key)


class _Blank(Rows):
    def __init__(self, n_rows: int, layout: Layout) -> None:
        self._zeros = np.broadcast_to(np.float32(0), (n_rows, layout.width))
        self._layout = layout

    def __len__(self) -> int:
        return len(self._zeros)

    @property
    def layout(self) -> Layout:
        return self._layout

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        return self._zeros[which].astype(dtype)
