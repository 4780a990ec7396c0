"""Kernels for groups of neighbouring units, of which exactly one is on."""

import numpy as np
from numba import prange, uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.launch import Kernel, compiled, inner, share
from harmonium._common.keys import LANES


@inner
def _softmax_row(field: np.ndarray, edges: np.ndarray, means: np.ndarray) -> float:
    log_normalizer = 0.0
    for group in range(len(edges) - 1):
        units = range(uint64(edges[group]), uint64(edges[group + 1]))
        largest = field[edges[group]]
        for unit in units:
            largest = max(largest, field[unit])
        for unit in units:
            means[unit] = field[unit] - largest
        log_normalizer += largest
    for first in range(0, len(means), LANES):
        v.write(means, (first,), f.exp(v.maximum(v.read(means, (first,), 0.0), -f.SATURATED)))
    for group in range(len(edges) - 1):
        units = range(uint64(edges[group]), uint64(edges[group + 1]))
        total = 0.0
        for unit in units:
            total += means[unit]
        scale = np.float32(1 / total)
        for unit in units:
            means[unit] *= scale
        log_normalizer += np.log(total)
    return log_normalizer


@Kernel
def softmax(
    n_parts: int, field: np.ndarray, edges: np.ndarray, means: np.ndarray, sums: np.ndarray
) -> None:
    for part in prange(n_parts):
        first, last = share(len(field), part, n_parts)
        for row in range(first, last):
            sums[row] = _softmax_row(field[row], edges, means[row])


@compiled
def choose(means: np.ndarray, edges: np.ndarray, uniforms: np.ndarray, words: np.ndarray) -> None:
    """Turn on, in each group, the unit at which the running sum passes that group's uniform."""
    for row in range(len(means)):
        for group in range(len(edges) - 1):
            chosen, running = edges[group], np.float32(0)
            for unit in range(uint64(edges[group]), uint64(edges[group + 1] - 1)):
                running += means[row, unit]
                chosen += running < uniforms[row, group]
            words[row, chosen // LANES] |= uint64(1) << uint64(chosen % LANES)
