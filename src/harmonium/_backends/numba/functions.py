"""Sigmoid, softplus and random draws, on one vector."""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined, inner
from harmonium._common.keys import GOLDEN_64, MIX_64

SATURATED = 40.0  # beyond this a sigmoid is 0 or 1, and going on would only make slow denormals
ROUNDER = 1.5 * 2**23  # adding and subtracting this rounds a float32 to a whole number
_EXP = 8.29031e-3, 4.189793e-2, 0.16667636, 0.4999915, 0.9999997, 1.0
_LOG_RATIO = tuple(2 / odd for odd in range(13, 0, -2))
_QUANTILE = (
    *(0.06577022, -0.03659597, -0.27283178, 0.16576554, 0.48989076, -0.36286488, -0.49713866),
    *(0.53876046, 0.28831301, -0.80010597, 0.63908712, 2.5834949, 2.6287017),
)


@inlined
def exp(x: Any) -> Any:
    """e**x for x within ±40, to about 2e-7. Numba's own `exp` does not vectorise."""
    whole = (x * 1.442695041 + ROUNDER) - ROUNDER
    rest = (x - whole * 0.693359375) + whole * 2.12194440e-4  # ln 2, in two parts
    return v.polynomial(rest, _EXP) * v.power_of_two(whole)


@inlined
def odds_against(field: Any) -> Any:
    return exp(v.minimum(v.maximum(0.0 - field, -SATURATED), SATURATED))


@inlined
def log_ratio(z: Any) -> Any:
    """log((1 + z) / (1 - z)) for z within ±1/3, where its series converges fast."""
    return z * v.polynomial(z * z, _LOG_RATIO)


@inlined
def log(x: Any) -> Any:
    whole = ((v.raw_bits(x) * 2.0**-23 - 127.0) + ROUNDER) - ROUNDER
    rest = x * v.power_of_two(0.0 - whole)
    return whole * 0.693147181 + log_ratio((rest - 1.0) / (rest + 1.0))


@inlined
def softplus(x: Any) -> Any:
    small = exp(v.maximum(0.0 - v.absolute(x), -SATURATED))
    return v.maximum(x, 0.0) + log_ratio(small / (small + 2.0))


@inlined
def normal_quantile(u: Any) -> Any:
    """To 1e-5, for the u that `uniforms` gives: a least-squares polynomial in a tail variable."""
    t = v.sqrt(v.absolute(log(u * (1.0 - u) * 4.0))) * 0.5 - 1.0
    return v.polynomial(t, _QUANTILE) * (u * 2.0 - 1.0)


@inner
def stream(keys: Any, turn: int) -> Any:
    """The key of one turn. Each turn has a row of `keys`: one key, or one for each state."""
    own = keys[turn]
    return (np.int64(own[0]), own[:0]) if len(own) == 1 else (0, own)


@inlined
def seed(key: Any, row: int, word: int) -> int:
    """64 random bits. `key` is a number, and an array that overrides it."""
    shared, by_row = key
    x = by_row[row] if len(by_row) else uint64(shared) + uint64(row << 32) * uint64(GOLDEN_64)
    x += uint64(word) * uint64(GOLDEN_64)
    x = (x ^ x >> uint64(30)) * uint64(MIX_64[0])
    x = (x ^ x >> uint64(27)) * uint64(MIX_64[1])
    return x ^ x >> uint64(31)


@inlined
def uniforms(key: Any, row: int, word: int) -> Any:
    """The same numbers as `keys.uniforms`."""
    return v.uniforms(seed(key, row, word))


@inlined
def sigmoid(field: Any) -> Any:
    return 1.0 / (1.0 + odds_against(field))


@inlined
def draw(odds: Any, key: Any, row: int, word: int) -> Any:
    """The bits of `u < 1 / (1 + odds)`, without the division. A saturated lane never turns on."""
    return v.less(uniforms(key, row, word) * (1.0 + odds), 1.0)
