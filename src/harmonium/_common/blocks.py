"""Working through many rows a block at a time, so that memory stays bounded."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike

from harmonium._common.limits import check_result

BLOCK_CELLS = 2**22


def block_length(width: int) -> int:
    """How many rows of this width are held at once."""
    return max(1, BLOCK_CELLS // max(width, 16))


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    length = block_length(width)
    return (slice(first, min(first + length, n_rows)) for first in range(0, n_rows, length))


def positions(which: slice | np.ndarray, n_rows: int) -> np.ndarray:
    return np.arange(*which.indices(n_rows)) if isinstance(which, slice) else which


def gather(parts: Iterable[np.ndarray], n_rows: int, dtype: DTypeLike) -> np.ndarray:
    """Concatenate blocks as they come, so that they are never all held beside the result."""
    result, filled = np.empty(0), 0
    for part in parts:
        if not filled:
            check_result(n_rows, math.prod(part.shape[1:]), np.dtype(dtype).itemsize)
            if len(part) == n_rows:
                return np.asarray(part, dtype)
            result = np.empty((n_rows, *part.shape[1:]), dtype)
        result[filled : filled + len(part)] = part
        filled += len(part)
    return result
