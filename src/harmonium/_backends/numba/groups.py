"""The softmax of groups of neighbouring units, of which exactly one is on."""

import math
from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES


@inlined
def _exponentiate(field: np.ndarray, edges: np.ndarray, terms: np.ndarray) -> float:
    """Each group, less its largest field. Gives the sum of those."""
    shift = 0.0
    for group in range(len(edges) - 1):
        units = range(uint64(edges[group]), uint64(edges[group + 1]))
        largest = field[units.start]
        for unit in units:
            largest = field[unit] if field[unit] > largest else largest
        for unit in units:
            terms[unit] = field[unit] - largest
        shift += largest
    for first in range(0, len(terms), LANES):
        v.write(terms, (first,), f.exp(v.maximum(v.read(terms, (first,), 0.0), -f.SATURATED)))
    return shift


@Kernel
def softmax(
    part: Any, field: np.ndarray, edges: np.ndarray, means: np.ndarray, sums: np.ndarray
) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        sums[row], product = _exponentiate(field[row], edges, means[row]), 1.0
        for group in range(len(edges) - 1):
            units, total = range(uint64(edges[group]), uint64(edges[group + 1])), 0.0
            for unit in units:
                total += means[row, unit]
            scale = np.float32(1 / total)
            for unit in units:
                means[row, unit] *= scale
            product *= total  # one logarithm serves many groups
            if product > 1e200 or group == len(edges) - 2:
                sums[row], product = sums[row] + math.log(product), 1.0
