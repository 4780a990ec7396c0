"""Single-site Gibbs sweeps over coupled units. See `_sampling/sites.py`.

Chains take turns on the columns that start in one tile, whose couplings then stay in the cache.
A flip changes the fields of those columns at once, and the other tiles' when they are all drawn.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES


@inlined
def _add_noise(outside: Any, spans: Any, key: Any, row: int, out: Any) -> None:
    """Logistic noise for two-valued units, and Gumbel noise for categories."""
    for first in range(0, len(spans), LANES):
        u, span = f.uniforms(key, row, first // LANES), v.read(spans, (first,), 1.0)
        below = 1.0 - u
        if v.less(span, 0.5):
            below = v.by_sign(span, below, 0.0 - f.log(u))
        noise = f.log(v.by_sign(span, u, v.splat(1.0)) / below) / v.maximum(span, 1.0)
        v.store(out, (first,), v.read(outside, (first,), 0.0) + noise)


@inlined
def _add_flips(tiles: Any, tile: int, flips: Any, start: int, stop: int, lateral: Any) -> None:
    units, changes = flips
    total = v.read(lateral, (tile * LANES,), 0.0)
    for flip in range(uint64(start), uint64(stop)):
        total += v.load(tiles, (tile, units[flip], 0)) * changes[flip]
    v.write(lateral, (tile * LANES,), total)


@inlined
def _draw_columns(
    tiles: Any, edges: Any, spans: Any, noisy: Any, beta: Any, state: Any, lateral: Any, flips: Any
) -> None:
    (units, changes), n_flips = flips, 0
    first_tile, last_tile = edges[0] // LANES, (edges[-1] - 1) // LANES
    for column in range(len(edges) - 1):
        start, n_before = uint64(edges[column]), n_flips
        best = noisy[start] + beta * lateral[start]
        if spans[start] > 0:
            new = np.float32(1) - spans[start] * np.float32(best <= 0)
            units[n_flips], changes[n_flips] = start, new - state[start]
            n_flips += int(new != state[start])
            state[start] = new
        else:
            chosen = old = start
            for unit in range(start + uint64(1), uint64(edges[column + 1])):
                score = noisy[unit] + beta * lateral[unit]
                if score > best:
                    chosen, best = unit, score
                if state[unit] > 0:
                    old = unit
            units[n_flips], changes[n_flips], state[old] = old, -1, 0
            units[n_flips + 1], changes[n_flips + 1], state[chosen] = chosen, 1, 1
            n_flips += 2 * int(chosen != old)
        if n_flips > n_before:
            for tile in range(first_tile, last_tile + 1):
                _add_flips(tiles, tile, flips, n_before, n_flips, lateral)
    for tile in range(len(tiles) if n_flips else 0):
        if not first_tile <= tile <= last_tile:
            _add_flips(tiles, tile, flips, 0, n_flips, lateral)


@Kernel
def sweeps(
    part: Any,
    tiles: np.ndarray,
    edges: np.ndarray,
    spans: np.ndarray,
    outside: np.ndarray,
    betas: np.ndarray,
    keys: np.ndarray,
    states: np.ndarray,
    lateral: np.ndarray,
) -> None:
    """Changes the last two in place. `outside` has a row for all chains, or one for each."""
    first, last = share(len(states), part)
    n_together = max(32, 4 * len(tiles))  # a large matrix is read from memory once for these
    noisy = native.empty((min(n_together, last - first), len(tiles) * LANES), np.float32)
    flips = native.empty((2 * LANES,), np.uint32), native.empty((2 * LANES,), np.float32)
    for top in range(first, last, n_together):
        rows = range(top, min(top + n_together, last))
        for turn in range(len(keys)):
            key, start = f.stream(keys, turn), 0
            for row in rows:
                _add_noise(outside[row * (len(outside) > 1)], spans, key, row, noisy[row - top])
            for stop in range(1, len(edges)):
                if stop < len(edges) - 1 and edges[stop] // LANES == edges[start] // LANES:
                    continue
                own, start = edges[start : stop + 1], stop
                for row in rows:
                    noise, beta = noisy[row - top], betas[row]
                    _draw_columns(tiles, own, spans, noise, beta, states[row], lateral[row], flips)
