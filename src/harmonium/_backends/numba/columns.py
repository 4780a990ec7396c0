"""Draws of categories, and of layers that mix families.

A column has too few units to fill a vector. So 64 rows are transposed, and each lane is a row.
"""

from typing import Any

import numpy as np
from numba import uint64

from harmonium._backends.numba import functions as f
from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inlined, inner
from harmonium._backends.numba.dense import add_products
from harmonium._backends.numba.layout import room_for
from harmonium._backends.numba.listing import transposed_bits
from harmonium._backends.numba.threads import Kernel, share
from harmonium._backends.protocol import MIXABLE
from harmonium._common.keys import LANES

_SPIN, _GAUSSIAN, _CATEGORICAL = map(MIXABLE.index, ("spin", "gaussian", "categorical"))
_UNITS_AT_ONCE = 32  # whose fields stay in the first-level cache


@inner
def _transpose(values: np.ndarray, top: int, square: np.ndarray, by_unit: np.ndarray) -> None:
    """The rows from `top` on. The last row stands for any beyond it."""
    for first in range(0, values.shape[1], LANES):
        for lane in range(LANES):
            row = min(top + lane, len(values) - 1)
            v.store(square, (lane, 0), v.read(values, (row, first), 0.0))
        v.transpose(square, (0, 0), by_unit, (first, 0))


@inner
def _fill_points(key: Any, top: int, n_rows: int, word: int, square: Any, points: Any) -> None:
    """A uniform number for each of 64 columns, in each row."""
    for lane in range(min(LANES, n_rows - top)):
        v.store(square, (lane, 0), f.uniforms(key, top + lane, word))
    v.transpose(square, (0, 0), points, (0, 0))


@inlined
def _choose(terms: Any, start: int, stop: int, are_fields: bool, point: Any, on: Any) -> None:
    """Turn on the unit at which the running sum passes that share of the total."""
    units, largest, total = (
        range(uint64(start), uint64(stop)),
        v.load(terms, (start, 0)),
        v.splat(0.0),
    )
    for unit in units:
        largest = v.maximum(largest, v.load(terms, (unit, 0)))
    for unit in units:
        term = v.load(terms, (unit, 0))
        if are_fields:
            term = f.exp(v.maximum(term - largest, -f.SATURATED))
        total = v.add_apart(total, term)
        v.store(terms, (unit, 0), total)
    point, undecided = point * total, ~uint64(0)
    for unit in range(uint64(start), uint64(stop - 1)):
        short = v.less(v.load(terms, (unit, 0)), point) & undecided
        on[unit, 0], undecided = undecided & ~short, short
    on[stop - 1, 0] = undecided


@inner
def _draw_band(
    by_unit: np.ndarray, are_fields: bool, edges: np.ndarray, key: Any, top: int, words: np.ndarray
) -> None:
    square, points, on = room_for(LANES), room_for(LANES), native.empty((edges[-1], 1), np.uint64)
    for group in range(len(edges) - 1):
        if group % LANES == 0:
            _fill_points(key, top, len(words), group // LANES, square, points)
        point = v.load(points, (group % LANES, 0))
        _choose(by_unit, edges[group], edges[group + 1], are_fields, point, on)
    by_row = transposed_bits(on)
    for lane in range(min(LANES, len(words) - top)):
        for word in range(words.shape[1]):
            words[top + lane, word] = by_row[lane, word]


@Kernel
def draw_groups(
    part: Any, values: np.ndarray, are_fields: bool, edges: np.ndarray, key: Any, words: np.ndarray
) -> None:
    """From the fields, or else from the probabilities."""
    first, last = share(-(-len(values) // LANES), part)
    square, by_unit = room_for(LANES), room_for(words.shape[1] * LANES)
    for top in range(first * LANES, last * LANES, LANES):
        _transpose(values, top, square, by_unit)
        _draw_band(by_unit, are_fields, edges, key, top, words)


@Kernel
def draw_groups_given(
    part: Any,
    hidden: np.ndarray,
    up: np.ndarray,
    tempering: Any,
    edges: np.ndarray,
    key: Any,
    words: np.ndarray,
) -> None:
    """The field is made transposed. `tempering` is the bias, the base and each row's beta."""
    (first, last), (bias, base, betas) = share(-(-len(hidden) // LANES), part), tempering
    square, of_hidden, by_unit = room_for(LANES), room_for(len(up) * LANES), room_for(len(bias))
    for top in range(first * LANES, last * LANES, LANES):
        _transpose(hidden, top, square, of_hidden)
        beta = v.read(betas, (top,), 0.0)
        for start in range(0, len(bias), _UNITS_AT_ONCE):
            own = by_unit[start : start + _UNITS_AT_ONCE]
            for unit in range(len(own)):
                v.store(own, (unit, 0), v.splat(bias[start + unit]))
            for tile in range(len(up)):
                weights = up[tile][start : start + len(own), : hidden.shape[1] - tile * LANES]
                add_products(weights, of_hidden[tile * LANES :], own)
            for unit in range(len(own)):
                warm = v.splat(base[start + unit])
                v.store(own, (unit, 0), warm + beta * (v.load(own, (unit, 0)) - warm))
        _draw_band(by_unit, True, edges, key, top, words)


@Kernel
def draw_mixed(
    part: Any,
    field: np.ndarray,
    spans: np.ndarray,
    limits: np.ndarray,
    precisions: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    """See `Backend.draw_mixed`. `precisions` has a row for all states, or one for each."""
    (first, last), n_padded = (
        share(-(-len(field) // LANES), part),
        -(-field.shape[1] // LANES) * LANES,
    )
    square, points = room_for(LANES), room_for(LANES)
    by_unit, of_units = room_for(n_padded), room_for(n_padded)
    on = native.empty((field.shape[1], 1), np.uint64)
    for top in range(first * LANES, last * LANES, LANES):
        _transpose(field, top, square, by_unit)
        if top == first * LANES or len(precisions) > 1:
            _transpose(precisions, top, square, of_units)
        for family in range(len(limits) - 1):
            key = f.stream(keys, family)
            for column in range(limits[family + 1] - limits[family]):
                if column % LANES == 0:
                    _fill_points(key, top, len(field), column // LANES, square, points)
                start, stop = spans[limits[family] + column, 0], spans[limits[family] + column, 1]
                point, lanes = v.load(points, (column % LANES, 0)), v.load(by_unit, (start, 0))
                if family == _GAUSSIAN:
                    spread = 1.0 / v.sqrt(v.load(of_units, (start, 0)))
                    v.store(
                        by_unit, (start, 0), (lanes * spread + f.normal_quantile(point)) * spread
                    )
                    continue
                span = 2.0 if family == _SPIN else 1.0
                if family == _CATEGORICAL:
                    _choose(by_unit, start, stop, True, point, on)
                else:
                    on[start, 0] = v.less(point, f.sigmoid(lanes * span))
                for unit in range(start, stop):
                    v.store(by_unit, (unit, 0), v.by_bit(on[unit, 0], 1.0, 1 - span))
        for unit in range(0, n_padded, LANES):
            v.transpose(by_unit, (unit, 0), square, (0, 0))
            for lane in range(min(LANES, len(field) - top)):
                v.write(out, (top + lane, unit), v.load(square, (lane, 0)))
