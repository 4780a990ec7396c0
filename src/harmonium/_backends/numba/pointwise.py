"""Kernels that treat each unit alone: sigmoid, softplus, draws, noise and tempering."""

from typing import Any

import numpy as np
from numba import prange

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.launch import Kernel, compiled, inlined, share
from harmonium._common.keys import LANES, Key


@Kernel
def sigmoid(n_parts: int, field: np.ndarray, out: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            for unit in range(0, field.shape[1], LANES):
                v.write(out, (row, unit), f.sigmoid(v.read(field, (row, unit), 0.0)))


@Kernel
def softplus_sum(n_parts: int, field: np.ndarray, out: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            total = 0.0
            for unit in range(0, field.shape[1], LANES):
                total += v.total(f.softplus(v.read(field, (row, unit), -f.SATURATED)))
            out[row] = total


@Kernel
def draw_from_field(n_parts: int, field: np.ndarray, key: Key, words: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            for word in range(words.shape[1]):
                lanes = v.read(field, (row, word * LANES), -f.SATURATED)
                words[row, word] = f.draw(f.odds_against(lanes), key, row, word)


@inlined
def _draw_bits(probability: Any, key: Key, row: int, word: int) -> int:
    on = v.less(0.0, probability)
    # Only grey values need random numbers.
    return v.less(f.uniforms(key, row, word), probability) if on & v.less(probability, 1.0) else on


@Kernel
def draw_from_rows(
    n_parts: int, probabilities: np.ndarray, rows: np.ndarray, key: Key, words: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(rows), part, n_parts)
        for row in range(first, last):
            upcoming = rows[min(row + 2, last - 1)]
            for word in range(words.shape[1]):
                v.prefetch(probabilities, (upcoming, word * LANES))
                probability = v.read(probabilities, (rows[row], word * LANES), 0.0)
                words[row, word] = _draw_bits(probability, key, row, word)


@compiled
def pack(values: np.ndarray, words: np.ndarray) -> bool:
    """Gives whether every value was 0 or 1."""
    for row in range(len(values)):
        for word in range(words.shape[1]):
            lanes = v.read(values, (row, word * LANES), 0.0)
            words[row, word] = on = v.differs(lanes, 0.0)
            if on & v.differs(lanes, 1.0):
                return False
    return True


@compiled
def draw_from_csr(
    starts: np.ndarray, units: np.ndarray, probabilities: np.ndarray, key: Key, words: np.ndarray
) -> None:
    spread = np.zeros(words.shape[1] * LANES, np.float32)
    for row in range(len(words)):
        for at in range(starts[row], starts[row + 1]):
            spread[units[at]] += probabilities[at]
        for word in range(words.shape[1]):
            words[row, word] = _draw_bits(v.load(spread, (word * LANES,)), key, row, word)
            v.store(spread, (word * LANES,), v.splat(0.0))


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


@Kernel
def noise(n_parts: int, key: Key, normal: bool, out: np.ndarray) -> None:
    for part in prange(n_parts):
        first, last = share(len(out), part, n_parts)
        for row in range(first, last):
            for unit in range(0, out.shape[1], LANES):
                lanes = f.uniforms(key, row, unit // LANES)
                v.write(out, (row, unit), f.normal_quantile(lanes) if normal else lanes)
