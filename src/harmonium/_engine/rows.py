"""Users' rows, read in blocks so that no copy of the whole is ever made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from harmonium._engine.backends.protocol import Backend, States
from harmonium._engine.keys import Key

BLOCK_CELLS = 2**22


def block_length(width: int) -> int:
    """How many rows of this width are held at once."""
    return max(1, BLOCK_CELLS // max(width, 16))


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    length = block_length(width)
    return (slice(first, min(first + length, n_rows)) for first in range(0, n_rows, length))


def gather(parts: Iterable[np.ndarray], n_rows: int, dtype: Any) -> np.ndarray:
    """Concatenate blocks as they come, so that they are never all held beside the result."""
    result, filled = np.empty(0), 0
    for part in parts:
        if not filled:
            result = np.empty((n_rows, *part.shape[1:]), dtype)
        result[filled : filled + len(part)] = part
        filled += len(part)
    return result


@dataclass(frozen=True)
class Rows:
    """An array (perhaps memory-mapped) or CSR matrix whose `low` means off and `high` on."""

    values: Any
    low: float = 0.0
    high: float = 1.0
    clip: bool = False  # whether some values lie outside that range

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def read(self, which: slice | np.ndarray, dtype: Any = np.float32) -> Any:
        """Some rows as probabilities. Sparse rows stay sparse where zero means off."""
        block = self.values[which].astype(dtype, copy=False)
        if sparse.issparse(block) and (self.low or self.clip):
            block = block.toarray()
        if self.low:
            block = block - self.low
        if sparse.issparse(block):
            # SciPy would multiply by the reciprocal, which rounds differently.
            scaled = block.data / (self.high - self.low)
            return sparse.csr_array((scaled, block.indices, block.indptr), block.shape)
        if self.high - self.low != 1:
            block = block / (self.high - self.low)
        return block.clip(0, 1) if self.clip else block

    def read_dense(self, which: slice | np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        block = self.read(which, dtype)
        return block.toarray() if sparse.issparse(block) else np.ascontiguousarray(block)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> States:
        """Binary states for some rows, with each grey value taken as a chance of being on."""
        if (self.low, self.high) == (0, 1):
            return backend.draw_from_rows(self.values, which, key)
        return backend.draw_from_rows(self.read(which), np.arange(len(which)), key)
