"""Kernels for Gaussian and rectified units. Each has a `spread` for all rows, or one for each."""

import math
from typing import Any

import numpy as np

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES

_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density
# Least-squares polynomials, for `_excess` and `_shortfall`.
_EXCESS = (
    *(0.0027121315, -0.0012042458, -0.015274091, 0.0076773555, 0.053329818),
    *(-0.025395362, -0.1854673, 0.017156727, 0.84152683, 1.6985921),
)
_SHORTFALL = (
    0.006672836,
    -0.01074066,
    -0.0008448841,
    0.006318815,
    0.0004647429,
    -0.001054252,
    -0.01228973,
    0.1583315,
    1.076128,
)


@inlined
def _excess(t: Any) -> Any:
    """How far a normal lies beyond `t` on average, given that it does. For t >= 0, to 1e-6."""
    inverse = 1.0 / (t + 3.0)
    return v.polynomial(inverse * 6.0 - 1.0, _EXCESS) * inverse


@inlined
def _shortfall(w: Any) -> Any:
    """`w - y`, where a normal lies beyond `y >= 0` with probability `exp(-w**2 / 2)`."""
    inverse = 1.0 / w
    return (v.polynomial(inverse * 2.3548 - 1.0, _SHORTFALL) + f.log(w)) * inverse


@inlined
def _tail(z: Any) -> Any:
    """At `t = |z|`: the excess, the normal density, and the tail's probability over the density."""
    t = v.absolute(z)
    excess = _excess(t)
    return excess, f.exp(v.maximum(t * t * -0.5, -f.SATURATED)) * _PEAK, 1.0 / (t + excess)


@inlined
def _standard(field: np.ndarray, spreads: np.ndarray, row: int, unit: int) -> Any:
    spread = v.read(spreads, (row * (len(spreads) > 1), unit), 0.0)
    return v.read(field, (row, unit), 0.0) * spread, spread


@Kernel
def gaussian_draw(
    part: Any, field: np.ndarray, spreads: np.ndarray, key: Any, out: np.ndarray
) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        for unit in range(0, field.shape[1], LANES):
            z, spread = _standard(field, spreads, row, unit)
            noise = f.normal_quantile(f.uniforms(key, row, unit // LANES))
            v.write(out, (row, unit), (z + noise) * spread)


@Kernel
def rectified_mean(part: Any, field: np.ndarray, spreads: np.ndarray, out: np.ndarray) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        for unit in range(0, field.shape[1], LANES):
            z, spread = _standard(field, spreads, row, unit)
            excess, density, ratio = _tail(z)
            above = z + density / (1.0 - density * ratio)
            v.write(out, (row, unit), v.by_sign(z, above, excess) * spread)


@Kernel
def rectified_draw(
    part: Any, field: np.ndarray, spreads: np.ndarray, key: Any, out: np.ndarray
) -> None:
    """`z` less the normal quantile of `u Φ(z)`.

    Far below zero that probability underflows and the difference cancels, so there the factor
    `exp(-z**2 / 2)` is kept out of both.
    """
    first, last = share(len(field), part)
    for row in range(first, last):
        for unit in range(0, field.shape[1], LANES):
            z, spread = _standard(field, spreads, row, unit)
            _, density, ratio = _tail(z)
            u, depth = f.uniforms(key, row, unit // LANES), v.maximum(0.0 - z, 0.0)
            lost = u * density * ratio
            lower, upper = u - lost, (1.0 - u) + lost
            gap = f.log(v.by_sign(z, v.minimum(lower, upper), u * ratio * _PEAK)) * -2.0
            w = v.sqrt(depth * depth + gap)
            reach = gap / (w + depth) - _shortfall(w)
            drawn = v.by_sign(z, z + v.by_sign(upper - lower, reach, 0.0 - reach), reach)
            v.write(out, (row, unit), v.maximum(drawn, 0.0) * spread)


@Kernel
def rectified_log_mass(part: Any, field: np.ndarray, spreads: np.ndarray, out: np.ndarray) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        total = 0.0
        for unit in range(0, field.shape[1], LANES):
            z, spread = _standard(field, spreads, row, unit)
            _, density, ratio = _tail(z)
            above = v.maximum(z, 0.0)
            terms = above * above * 0.5 + f.log(v.by_sign(z, 1.0 - density * ratio, ratio * _PEAK))
            total += v.total(v.by_sign(spread, terms, v.splat(0.0)))
        out[row] = total


@inlined
def _side(field: np.ndarray, spreads: np.ndarray, row: int, unit: int) -> Any:
    """A rectified unit's mean and the log of its mass; and its spread, which is 0 past the last."""
    z, spread = _standard(field, spreads, row, unit)
    excess, density, ratio = _tail(z)
    above, kept = v.maximum(z, 0.0), 1.0 - density * ratio
    log_mass = above * above * 0.5 + f.log(v.by_sign(z, kept * (1 / _PEAK), ratio) * spread)
    return v.by_sign(z, z + density / kept, excess) * spread, log_mass, spread


@Kernel
def rectified_pair(part: Any, fields: Any, spreads: Any, sides: Any) -> None:
    shares, means_above, means_below, log_masses = sides
    first, last = share(len(shares), part)
    for row in range(first, last):
        total = 0.0
        for unit in range(0, shares.shape[1], LANES):
            mean_above, above, spread = _side(fields[0], spreads[0], row, unit)
            mean_below, below, _ = _side(fields[1], spreads[1], row, unit)
            v.write(shares, (row, unit), f.sigmoid(above - below))
            v.write(means_above, (row, unit), mean_above)
            v.write(means_below, (row, unit), mean_below)
            both = v.maximum(above, below) + f.softplus(0.0 - v.absolute(above - below))
            total += v.total(v.by_sign(spread, both, v.splat(0.0)))
        log_masses[row] = total
