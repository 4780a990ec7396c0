"""Users' rows, read in blocks so that no large copy of the whole is made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from harmonium._backends.protocol import Array, Backend, States, is_sparse
from harmonium._common.blocks import blocks, positions
from harmonium._common.keys import Key
from harmonium._units.layout import Layout

_MOST_PACKED = 2**28  # cells, of a bit each


class Rows:
    """Rows as the values of a layer's units. The units of a missing cell are NaN."""

    @property
    def layout(self) -> Layout:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> States:
        """Some rows, as an array or CSR matrix."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def scales(self) -> float | np.ndarray:
        """How many of the user's units make one of each unit's."""
        return 1.0

    def log_jacobians(self, units: np.ndarray) -> np.ndarray:
        """What the energy of each of these rows gains when its density is in the user's units."""
        return np.zeros(len(units))

    @property
    def has_missing(self) -> bool:
        return False

    @property
    def dtype(self) -> type:
        """The precision in which these rows are inferred."""
        return np.float32

    def read_dense(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        block = self.read(which, dtype)
        return block.toarray() if is_sparse(block) else np.ascontiguousarray(block)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        """States for some rows, with each grey Bernoulli value taken as a probability."""
        return self.layout.binarize(backend, self.fetch(which), key)

    def fetch(self, which: np.ndarray) -> Array:
        """`read_dense`, or the same from a device."""
        return self.read_dense(which)

    def cached_on(self, backend: Backend, span: range) -> "Rows":
        """For training on the rows in `span`, from a copy of the back end's if that pays."""
        return self


class FixedRows(Rows):
    """Rows that are the same at each reading."""

    def cached_on(self, backend: Backend, span: range) -> Rows:
        if not backend.has_room(4 * len(span) * self.width):
            return self
        copy = backend.empty(len(span), self.width)
        for block in blocks(len(span), self.width):
            copy[block] = self.read_dense(slice(span[block].start, span[block].stop))
        return _Copied(self, copy, span.start)


@dataclass(frozen=True)
class DerivedRows(Rows):
    """Another form of the rows of `source`."""

    source: Rows

    def __len__(self) -> int:
        return len(self.source)

    @property
    def layout(self) -> Layout:
        return self.source.layout


@dataclass(frozen=True)
class _Copied(DerivedRows):
    copy: Array
    first: int

    def fetch(self, which: np.ndarray) -> Array:
        return self.copy[which - self.first]

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        if self.layout.binary:
            return backend.draw_from_rows(self.copy, which - self.first, key)
        return super().draw(backend, which, key)


@dataclass(frozen=True)
class _Packed(DerivedRows):
    """Binary rows, which then need neither reading nor drawing in each epoch."""

    bits: States
    first: int

    def fetch(self, which: np.ndarray) -> Array:
        return self.source.fetch(which)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        return self.bits.take(which - self.first, axis=0)


@dataclass(frozen=True)
class BernoulliRows(FixedRows):
    """An array (perhaps memory-mapped) or CSR matrix whose `low` means off and `high` on."""

    values: States
    low: float = 0.0
    high: float = 1.0
    clip: bool = False  # whether some values lie outside that range
    has_missing: bool = False

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def layout(self) -> Layout:
        return Layout.uniform("bernoulli", self.values.shape[1])

    @property
    def scales(self) -> float:
        return self.high - self.low

    @property
    def dtype(self) -> type:
        return inferred_in(self.values)

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> States:
        """Sparse rows stay sparse where zero means off."""
        block = self.values[which].astype(dtype, copy=False)
        if is_sparse(block) and (self.low or self.clip):
            block = block.toarray()
        if self.low:
            block = block - self.low
        if is_sparse(block):
            # SciPy would multiply by the reciprocal, which rounds differently.
            scaled = block.data / (self.high - self.low)
            return sparse.csr_array((scaled, block.indices, block.indptr), block.shape)
        if self.high - self.low != 1:
            block = block / (self.high - self.low)
        return block.clip(0, 1) if self.clip else block

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        if (self.low, self.high) == (0, 1):
            return backend.draw_from_rows(self.values, which, key)
        return super().draw(backend, which, key)

    def cached_on(self, backend: Backend, span: range) -> Rows:
        if not backend.is_on_host:
            return super().cached_on(backend, span)
        if len(span) * max(self.width, 64) > _MOST_PACKED:
            return self
        parts = []
        for block in blocks(len(span), self.width):
            parts.append(backend.packed(self.read(slice(span[block].start, span[block].stop))))
            if parts[-1] is None:  # grey rows are as quick to read where they are
                return self
        return _Packed(self, backend.stack(parts), span.start)


@dataclass(frozen=True)
class RowStack(Rows):
    """The rows of one source, then those of another with the same columns."""

    first: Rows
    second: Rows

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    @property
    def layout(self) -> Layout:
        return self.first.layout

    @property
    def scales(self) -> float | np.ndarray:
        return self.first.scales

    @property
    def has_missing(self) -> bool:
        return self.first.has_missing or self.second.has_missing

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        rows = positions(which, len(self))
        later = rows >= len(self.first)
        block = np.empty((len(rows), self.width), dtype)
        block[~later] = self.first.read_dense(rows[~later], dtype)
        block[later] = self.second.read_dense(rows[later] - len(self.first), dtype)
        return block


@dataclass(frozen=True)
class ColumnStack(Rows):
    """The columns of one source, then those of another with the same rows."""

    left: Rows
    right: Rows

    def __len__(self) -> int:
        return len(self.left)

    @cached_property
    def layout(self) -> Layout:
        return self.left.layout + self.right.layout

    @property
    def scales(self) -> np.ndarray:
        return np.concatenate(
            [side.scales * np.ones(side.width) for side in (self.left, self.right)]
        )

    @property
    def has_missing(self) -> bool:
        return self.left.has_missing

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        return np.hstack([side.read_dense(which, dtype) for side in (self.left, self.right)])

    def fetch(self, which: np.ndarray) -> Array:
        return np.hstack([side.fetch(which) for side in (self.left, self.right)])

    def cached_on(self, backend: Backend, span: range) -> Rows:
        return ColumnStack(*(side.cached_on(backend, span) for side in (self.left, self.right)))


def inferred_in(values: States) -> type:
    return np.float32 if values.dtype == np.float32 else np.float64
