"""Kernels for Gaussian and rectified units. Each has a `spread` for all rows, or one for each."""

import math
from typing import Any

import numpy as np

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES

_PEAK = 1 / math.sqrt(2 * math.pi)  # of the normal density
# Least-squares polynomials, for `_excess`, `_mills_ratio` and `_shortfall`.
_EXCESS = (
    *(0.0027121315, -0.0012042458, -0.015274091, 0.0076773555, 0.053329818),
    *(-0.025395362, -0.1854673, 0.017156727, 0.84152683, 1.6985921),
)
_MILLS = (
    *(-0.00030873764, -0.00032005723, 0.0025761443, 0.0023405687, -0.017476836),
    *(-0.026151995, 0.11847503, 0.57656055, 1.2767054, 1.8275419),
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
def _mills_ratio(t: Any) -> Any:
    """A normal's probability beyond `t` over its density there. For t >= 0, to 1e-6."""
    inverse = 1.0 / (t + 3.0)
    return v.polynomial(inverse * 6.0 - 1.0, _MILLS) * inverse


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


@inlined
def _rectified(z: Any, u: Any) -> Any:
    """`z` less the normal quantile of `u Φ(z)`.

    Far below zero that probability underflows and the difference cancels, so there the factor
    `exp(-z**2 / 2)` is kept out of both.
    """
    ratio, depth = _mills_ratio(v.absolute(z)) * _PEAK, v.maximum(0.0 - z, 0.0)
    lost = u * f.exp(v.maximum(z * z * -0.5, -f.SATURATED)) * ratio
    lower, upper = u - lost, (1.0 - u) + lost
    gap = f.log(v.by_sign(z, v.minimum(lower, upper), u * ratio)) * -2.0
    w = v.sqrt(depth * depth + gap)
    reach = gap / (w + depth) - _shortfall(w)
    return v.maximum(v.by_sign(z, z + v.by_sign(upper - lower, reach, 0.0 - reach), reach), 0.0)


@Kernel
def rectified_draw(
    part: Any, field: np.ndarray, spreads: np.ndarray, key: Any, out: np.ndarray
) -> None:
    first, last = share(len(field), part)
    for row in range(first, last):
        for unit in range(0, field.shape[1], LANES):
            z, spread = _standard(field, spreads, row, unit)
            v.write(out, (row, unit), _rectified(z, f.uniforms(key, row, unit // LANES)) * spread)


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


@inlined
def _masses(above: Any, below: Any) -> Any:
    """For two standardised fields: `exp(z**2 / 2) Φ(z)` over a common factor, and its log."""
    high, low = v.maximum(above, 0.0), v.maximum(below, 0.0)
    excess = (high - low) * (high + low) * 0.5
    top = v.maximum(high, low)
    shift = top * top * 0.5
    tails = f.exp(v.maximum(0.0 - shift, -f.SATURATED)) * _PEAK
    lesser, one = f.exp(v.maximum(0.0 - v.absolute(excess), -f.SATURATED)), v.splat(1.0)
    tail_above = _mills_ratio(v.absolute(above)) * tails
    tail_below = _mills_ratio(v.absolute(below)) * tails
    return (
        v.by_sign(above, v.by_sign(excess, one, lesser) - tail_above, tail_above),
        v.by_sign(below, v.by_sign(excess, lesser, one) - tail_below, tail_below),
        shift,
    )


@Kernel
def double_relu(
    part: Any, field: np.ndarray, shape: Any, keys: Any, drawn: np.ndarray, log_masses: np.ndarray
) -> None:
    """Fills whichever of the last two is not empty.

    `shape` is the kinks and both precisions, and `keys` is one for the side and one for the size.
    """
    (first, last), (kinks, of_above, of_below) = share(len(field), part), shape
    n_padded = -(-field.shape[1] // LANES) * LANES
    own = native.empty((4, n_padded), np.float32)
    for row in range(first, last):
        for unit in range(0, n_padded if row == first or len(kinks) > 1 else 0, LANES):
            at = row * (len(kinks) > 1), unit
            v.store(own, (0, unit), v.read(kinks, at, 0.0))
            v.store(own, (1, unit), 1.0 / v.sqrt(v.read(of_above, at, 1.0)))
            v.store(own, (2, unit), 1.0 / v.sqrt(v.read(of_below, at, 1.0)))
            v.store(own, (3, unit), v.read(of_above, at, 0.0))  # which is zero past the last unit
        total = 0.0
        for unit in range(0, n_padded, LANES):
            lanes, kink = v.read(field, (row, unit), 0.0), v.load(own, (0, unit))
            upper, lower = v.load(own, (1, unit)), v.load(own, (2, unit))
            above, below = (lanes - kink) * upper, (0.0 - lanes - kink) * lower
            mass_above, mass_below, shift = _masses(above, below)
            mass = mass_above * upper + mass_below * lower
            if len(log_masses):
                terms = shift + f.log(mass * (1 / _PEAK))
                total += v.total(v.by_sign(v.load(own, (3, unit)), terms, v.splat(0.0)))
                continue
            side = mass_above * upper - mass * f.uniforms(keys[0], row, unit // LANES)
            u = f.uniforms(keys[1], row, unit // LANES)
            size = _rectified(v.by_sign(side, above, below), u)
            v.write(drawn, (row, unit), size * v.by_sign(side, upper, 0.0 - lower))
        if len(log_masses):
            log_masses[row] = total
