"""How matrices and binary states are stored.

A matrix is cut into tiles 64 columns wide, shape (tiles, rows, 64), with rows and columns padded
with zeros to a multiple of 64. Binary states are uint64 words, shape (rows, words), with unit
`64 * word + i` in bit `i`.
"""

import numpy as np

from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import compiled, inner
from harmonium._common.keys import LANES

MOST_CACHED = 2**19  # weights; those of a larger model leave a core's cache between steps
_WORD = np.dtype(np.uint64)


def n_words(n_units: int) -> int:
    return -(-n_units // LANES)


@inner
def room_for(n_rows: int) -> np.ndarray:
    """Uninitialised rows of one tile."""
    return native.empty((n_rows, LANES), np.float32)


def allocate(n_tiles: int, n_rows: int) -> np.ndarray:
    """Tiles that start on a cache line. NumPy asks for huge pages, which speed up a large model."""
    size = n_tiles * n_rows * LANES
    raw = np.empty(size + 16, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(n_tiles, n_rows, LANES)


def to_tiles(matrix: np.ndarray) -> np.ndarray:
    n_rows, n_columns = matrix.shape
    tiles = allocate(n_words(n_columns), n_words(n_rows) * LANES)
    tiles[:, n_rows:] = tiles[-1:] = 0
    for tile, first in zip(tiles, range(0, n_columns, LANES), strict=True):
        tile[:n_rows, : n_columns - first] = matrix[:, first : first + LANES]
    return tiles


def from_tiles(tiles: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    matrix = np.empty(shape, np.float32)
    for tile, first in zip(tiles, range(0, shape[1], LANES), strict=True):
        matrix[:, first : first + LANES] = tile[: shape[0], : shape[1] - first]
    return matrix


def transposed(tiles: np.ndarray) -> np.ndarray:
    result = allocate(tiles.shape[1] // LANES, len(tiles) * LANES)
    _transpose(tiles, result)
    return result


@compiled
def _transpose(tiles: np.ndarray, result: np.ndarray) -> None:
    for tile in range(len(tiles)):
        for other in range(len(result)):
            v.transpose(tiles, (tile, other * LANES, 0), result, (other, tile * LANES, 0))


def is_packed(states: np.ndarray) -> bool:
    return states.dtype == _WORD


def unpack(words: np.ndarray, n_units: int) -> np.ndarray:
    octets = np.ascontiguousarray(words, "<u8").view(np.uint8)
    return np.unpackbits(octets, axis=1, count=n_units, bitorder="little").astype(np.float32)
