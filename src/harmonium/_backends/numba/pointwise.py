"""Kernels that treat each unit alone: sigmoid, softplus, draws, noise and tempering."""

from typing import Any

import numpy as np

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import compiled, inlined
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES


@Kernel
def sigmoid(part: Any, field: np.ndarray, out: np.ndarray) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        for unit in range(0, field.shape[1], LANES):
            v.write(out, (row, unit), f.sigmoid(v.read(field, (row, unit), 0.0)))


@Kernel
def softplus_sum(part: Any, field: np.ndarray, out: np.ndarray) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        total = 0.0
        for unit in range(0, field.shape[1], LANES):
            total += v.total(f.softplus(v.read(field, (row, unit), -f.SATURATED)))
        out[row] = total


@Kernel
def draw_from_field(part: Any, field: np.ndarray, key: Any, words: np.ndarray) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        for word in range(words.shape[1]):
            lanes = v.read(field, (row, word * LANES), -f.SATURATED)
            words[row, word] = f.draw(f.odds_against(lanes), key, row, word)


@inlined
def _draw_bits(probability: Any, key: Any, row: int, word: int) -> int:
    on = v.less(0.0, probability)
    # Only grey values need random numbers.
    return v.less(f.uniforms(key, row, word), probability) if on & v.less(probability, 1.0) else on


@Kernel
def draw_from_rows(
    part: Any, probabilities: np.ndarray, rows: np.ndarray, key: Any, words: np.ndarray
) -> None:
    first, last = share(len(rows), part)
    for row in range(first, last):
        upcoming = rows[min(row + 2, last - 1)]
        for word in range(words.shape[1]):
            v.prefetch(probabilities, (upcoming, word * LANES))
            probability = v.read(probabilities, (rows[row], word * LANES), 0.0)
            words[row, word] = _draw_bits(probability, key, row, word)


@compiled
def pack(values: np.ndarray, off: float, words: np.ndarray) -> bool:
    """Gives whether every value was `off` or 1."""
    for row in range(len(values)):
        for word in range(words.shape[1]):
            lanes = v.read(values, (row, word * LANES), off)
            words[row, word] = on = v.differs(lanes, off)
            if on & v.differs(lanes, 1.0):
                return False
    return True


@compiled
def draw_from_csr(
    starts: np.ndarray,
    units: np.ndarray,
    probabilities: np.ndarray,
    key: Any,
    spread: np.ndarray,
    words: np.ndarray,
) -> None:
    """`spread` is zeros, for one padded row."""
    for row in range(len(words)):
        for at in range(starts[row], starts[row + 1]):
            spread[units[at]] += probabilities[at]
        for word in range(words.shape[1]):
            words[row, word] = _draw_bits(v.load(spread, (word * LANES,)), key, row, word)
            v.store(spread, (word * LANES,), v.splat(0.0))


@Kernel
def temper(
    part: Any, field: np.ndarray, base: np.ndarray, betas: np.ndarray, out: np.ndarray
) -> None:
    first, last = share(len(out), part)
    for row in range(first, last):
        for unit in range(0, field.shape[1], LANES):
            start = v.read(base, (unit,), 0.0)
            pull = v.read(field, (row * (len(field) > 1), unit), 0.0) - start
            v.write(out, (row, unit), start + betas[row] * pull)


@Kernel
def noise(part: Any, key: Any, out: np.ndarray) -> None:
    first, last = share(len(out), part)
    for row in range(first, last):
        for unit in range(0, out.shape[1], LANES):
            v.write(out, (row, unit), f.uniforms(key, row, unit // LANES))
