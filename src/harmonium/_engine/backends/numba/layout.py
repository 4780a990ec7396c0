"""How matrices and binary states are stored.

A matrix is cut into tiles 64 columns wide, shape (tiles, rows, 64), with rows and columns padded
with zeros to a multiple of 64. Binary states are uint64 words, shape (rows, words), with unit
`64 * word + i` in bit `i`.
"""

import numpy as np

from harmonium._engine.backends.numba import vector as v
from harmonium._engine.backends.numba.launch import compiled, inner
from harmonium._engine.keys import LANES


def n_words(n_units: int) -> int:
    return -(-n_units // LANES)


@inner
def aligned(n_tiles: int, n_rows: int) -> np.ndarray:
    """Uninitialised tiles that start on a cache line, so that no load straddles two."""
    size = n_tiles * n_rows * LANES
    raw = np.empty(size + 16, np.float32)
    start = (64 - np.int64(raw.ctypes.data) % 64) % 64 // 4
    return raw[start : start + size].reshape(n_tiles, n_rows, LANES)


@compiled
def to_tiles(matrix: np.ndarray) -> np.ndarray:
    n_rows, n_columns = matrix.shape
    tiles = aligned(-(-n_columns // LANES), -(-n_rows // LANES) * LANES)
    for row in range(tiles.shape[1]):
        for tile in range(len(tiles)):
            lanes = v.read(matrix, (row, tile * LANES), 0.0) if row < n_rows else v.splat(0.0)
            v.store(tiles, (tile, row, 0), lanes)
    return tiles


def from_tiles(tiles: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    padded = tiles.transpose(1, 0, 2).reshape(tiles.shape[1], -1)
    return padded[: shape[0], : shape[1]].copy()


@compiled
def transposed(tiles: np.ndarray) -> np.ndarray:
    result = aligned(tiles.shape[1] // LANES, len(tiles) * LANES)
    for tile in range(len(tiles)):
        for other in range(len(result)):
            v.transpose(tiles, (tile, other * LANES, 0), result, (other, tile * LANES, 0))
    return result


def is_packed(states: np.ndarray) -> bool:
    return states.dtype == np.uint64


def unpack(words: np.ndarray, n_units: int) -> np.ndarray:
    octets = np.ascontiguousarray(words, "<u8").view(np.uint8)
    return np.unpackbits(octets, axis=1, count=n_units, bitorder="little").astype(np.float32)
