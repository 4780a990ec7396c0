"""Kernels that treat each unit alone: sigmoid, softplus, draws and tempering."""

from typing import Any

import numpy as np
from numba import prange, uint64

from harmonium._engine.backends.numba import vector as v
from harmonium._engine.backends.numba.launch import Kernel, inlined, share
from harmonium._engine.keys import GOLDEN_64, LANES, MIX_64, Key

_SATURATED = 40.0  # beyond this a sigmoid is 0 or 1, and going on would only make slow denormals
_ROUNDER = 1.5 * 2**23  # adding and subtracting this rounds a float32 to a whole number


@inlined
def _exp(x: Any) -> Any:
    """e**x for x within ±40, to about 2e-7. Numba's own `exp` does not vectorise."""
    whole = (x * 1.442695041 + _ROUNDER) - _ROUNDER
    rest = (x - whole * 0.693359375) + whole * 2.12194440e-4  # ln 2, in two parts
    series = ((rest * 8.29031e-3 + 4.189793e-2) * rest + 0.16667636) * rest + 0.4999915
    return ((series * rest + 0.9999997) * rest + 1.0) * v.power_of_two(whole)


@inlined
def _odds_against(field: Any) -> Any:
    return _exp(v.minimum(v.maximum(0.0 - field, -_SATURATED), _SATURATED))


@inlined
def _softplus(x: Any) -> Any:
    small = _exp(v.maximum(0.0 - v.absolute(x), -_SATURATED))
    # log(1 + small) = 2 atanh(z), whose series converges fast as z is at most 1/3.
    z = small / (small + 2.0)
    z2 = z * z
    series = (((z2 * (2 / 13) + 2 / 11) * z2 + 2 / 9) * z2 + 2 / 7) * z2 + 2 / 5
    return v.maximum(x, 0.0) + z * ((series * z2 + 2 / 3) * z2 + 2.0)


@inlined
def _uniforms(key: Key, row: int, word: int) -> Any:
    """The same numbers as `keys.uniforms`."""
    if isinstance(key, int):
        x = uint64(key) + uint64((row << 32) + word) * uint64(GOLDEN_64)
    else:
        x = key[row] + uint64(word) * uint64(GOLDEN_64)
    x = (x ^ x >> uint64(30)) * uint64(MIX_64[0])
    x = (x ^ x >> uint64(27)) * uint64(MIX_64[1])
    return v.uniforms(x ^ x >> uint64(31))


@Kernel
def sigmoid(n_parts: int, field: np.ndarray, out: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            for unit in range(0, field.shape[1], LANES):
                odds = _odds_against(v.read(field, (row, unit), 0.0))
                v.write(out, (row, unit), 1.0 / (1.0 + odds))


@Kernel
def softplus_sum(n_parts: int, field: np.ndarray, out: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            total = 0.0
            for unit in range(0, field.shape[1], LANES):
                total += v.total(_softplus(v.read(field, (row, unit), -_SATURATED)))
            out[row] = total


@Kernel
def draw_from_field(n_parts: int, field: np.ndarray, key: Key, words: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            for word in range(words.shape[1]):
                # u < 1 / (1 + odds), without the division. Lanes past the end never turn on.
                odds = _odds_against(v.read(field, (row, word * LANES), -_SATURATED))
                words[row, word] = v.less(_uniforms(key, row, word) * (1.0 + odds), 1.0)


@Kernel
def draw_from_rows(
    n_parts: int, chances: np.ndarray, rows: np.ndarray, key: Key, words: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(rows), part, n_parts)
        for row in range(first, last):
            for word in range(words.shape[1]):
                chance = v.read(chances, (rows[row], word * LANES), 0.0)
                words[row, word] = v.less(_uniforms(key, row, word), chance)


@Kernel
def temper(
    n_parts: int, field: np.ndarray, base: np.ndarray, betas: np.ndarray, out: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            for unit in range(0, field.shape[1], LANES):
                start = v.read(base, (unit,), 0.0)
                pull = v.read(field, (row, unit), 0.0) - start
                v.write(out, (row, unit), start + betas[row] * pull)
