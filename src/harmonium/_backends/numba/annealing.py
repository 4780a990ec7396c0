"""Steps of annealing and tempering, on rounded weights and units with two values.

A band of chains takes all of its steps on one thread. Unlike training's, these chains are
independent: they draw the numbers of `keys.uniforms`. See `chains` for what a side is.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native, sums
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.chains import room_for_sums
from harmonium._backends.numba.compiling import inlined
from harmonium._backends.numba.threads import Kernel, share
from harmonium._common.keys import LANES


@inlined
def _beta(betas: np.ndarray, step: int, row: int) -> float:
    return betas[step, row * (betas.shape[1] > 1)]


@inlined
def _unlikely(logit: Any) -> Any:
    """The odds of a unit's less likely value."""
    return f.exp(v.maximum(0.0 - v.absolute(logit), -f.SATURATED))


@inlined
def _gain(field: np.ndarray, off: float, old: float, new: float) -> float:
    """How much the log-normaliser of one row of the hidden layer grows."""
    span, linear, rest = np.float32(1 - off), 0.0, 0.0
    for unit in range(0, len(field), LANES):
        lanes = v.read(field, (unit,), 0.0)
        before, after = _unlikely(lanes * (old * span)), _unlikely(lanes * (new * span))
        linear += v.total(v.maximum(lanes, lanes * off))
        rest += v.total(f.log_ratio((after - before) / (after + before + 2.0)))
    return (np.float64(new) - old) * linear + rest


@inlined
def _dot(words: np.ndarray, off: float, vector: np.ndarray) -> float:
    total = v.splat(0.0)
    for word in range(len(words)):
        total += v.by_bit(words[word], 1.0, off) * v.read(vector, (word * LANES,), 0.0)
    return v.total(total)


@inlined
def _draw(logit: Any, width: int, key: Any, row: int, word: int) -> int:
    n_beyond = max((word + 1) * LANES - width, 0)
    return f.draw(f.odds_against(logit), key, row, word) & ~uint64(0) >> uint64(n_beyond)


@Kernel
def steps(
    part: Any,
    chains: Any,
    sides: Any,
    base: np.ndarray,
    betas: np.ndarray,
    keys: np.ndarray,
    gains: np.ndarray,
    moved: Any,
) -> None:
    """See `Annealing`. `chains` and `moved` are each words and a field. The up side comes first."""
    (up, down), (first, last), n_sweeps = sides, share(len(chains[0]), part), len(keys) // 2
    n_visible, n_hidden, tilt = len(base), len(up[2]), native.empty(base.shape, np.float32)
    for unit in range(n_visible):
        tilt[unit] = down[2][unit] - base[unit]
    kept = room_for_sums(sides, min(last - first, sums.ROWS_IN_A_BAND), 3 * (n_sweeps > 0))
    n_bands = -(-(last - first) // sums.ROWS_IN_A_BAND)
    for band in range(n_bands):
        top, bottom = sums.band_of(first, last, band, n_bands)
        visible, field = chains[0][top:bottom], chains[1]
        seen_visible = seen_hidden = visible[:0]
        for step in range(len(betas) - 1):
            for row in range(top, bottom if len(gains) else top):
                old, new = _beta(betas, step, row), _beta(betas, step + 1, row)
                of_visible = (np.float64(new) - old) * _dot(visible[row - top], up[3], tilt)
                gains[step, row] = of_visible + _gain(field[row], up[4], old, new)
            if step == n_sweeps:
                break

            hidden = native.empty((bottom - top, len(up[0])), np.uint64)
            key = f.stream(keys, 2 * step)
            for row in range(top, bottom):
                factor = _beta(betas, step + 1, row) * (1 - up[4])
                for word in range(len(up[0])):
                    logit = v.read(field, (row, word * LANES), 0.0) * factor
                    hidden[row - top, word] = _draw(logit, n_hidden, key, row, word)

            visible = native.empty(visible.shape, np.uint64)
            key, planned = f.stream(keys, 2 * step + 1), sums.plan(hidden, seen_hidden)
            for tile in range(len(down[0])):
                totals = kept[1][tile][: bottom - top]
                sums.add_up(planned, down[0], tile, totals)
                (slope, start), warm = sums.line(down, tile), v.read(base, (tile * LANES,), 0.0)
                for row in range(top, bottom):
                    pull = v.raw_bits(v.load(totals, (row - top, 0))) * slope + (start - warm)
                    logit = (warm + pull * _beta(betas, step + 1, row)) * (1 - down[4])
                    visible[row - top, tile] = _draw(logit, n_visible, key, row, tile)

            field, planned = moved[1], sums.plan(visible, seen_visible)
            for tile in range(len(up[0])):
                totals = kept[0][tile][: bottom - top]
                sums.add_up(planned, up[0], tile, totals)
                slope, start = sums.line(up, tile)
                for row in range(top, bottom):
                    lanes = v.raw_bits(v.load(totals, (row - top, 0))) * slope + start
                    v.write(field, (row, tile * LANES), lanes)
            seen_visible, seen_hidden = visible, hidden
        for row in range(top, bottom if n_sweeps else top):
            for word in range(visible.shape[1]):
                moved[0][row, word] = visible[row - top, word]
