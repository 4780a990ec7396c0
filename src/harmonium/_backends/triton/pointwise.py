"""Draws and sums over rows, without a product. `plain` says what each function does."""

import triton
import triton.language as tl
from torch import Tensor

from harmonium._backends.triton.launch import USUAL
from harmonium._backends.triton.layout import Stream
from harmonium._backends.triton.stream import LANES, row_keys, uniforms

_HEIGHT = tl.constexpr(16)
_SUMMED_AT_ONCE = tl.constexpr(1024)
_STREAM = ["seeds", "salt", "by_row"]


def _grid(result: Tensor) -> tuple[int, int]:
    return triton.cdiv(len(result), _HEIGHT.value), triton.cdiv(result.shape[1], LANES.value)


def noise(stream: Stream, *, values: Tensor) -> None:
    _noise[_grid(values)](*stream, stream.seeds.ndim, values, *values.shape, **USUAL)


@triton.jit(do_not_specialize=[*_STREAM, "n_rows", "n_units"])
def _noise(
    seeds: tl.tensor,
    salt: tl.int64,
    by_row: tl.tensor,
    values: tl.tensor,
    n_rows: tl.tensor,
    n_units: tl.tensor,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * _HEIGHT + tl.arange(0, _HEIGHT)
    first = tl.program_id(1) * LANES
    points = uniforms(row_keys(seeds, salt, by_row, tl.minimum(rows, n_rows - 1)), first, LANES)
    rows, units = rows[:, None], first + tl.arange(0, LANES)[None, :]
    tl.store(values + rows * n_units + units, points, (rows < n_rows) & (units < n_units))


def draw(source: Tensor, picks: Tensor, stream: Stream, *, drawn: Tensor) -> None:
    given = source, picks, len(picks), *stream, stream.seeds.ndim
    _draw[_grid(drawn)](*given, drawn, source.shape[1], *drawn.shape, **USUAL)


@triton.jit(do_not_specialize=[*_STREAM, "n_picks", "n_units", "n_rows"])
def _draw(
    source: tl.tensor,
    picks: tl.tensor,
    n_picks: tl.tensor,
    seeds: tl.tensor,
    salt: tl.int64,
    by_row: tl.tensor,
    drawn: tl.tensor,
    n_units: tl.tensor,
    n_rows: tl.tensor,
    width: tl.tensor,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * _HEIGHT + tl.arange(0, _HEIGHT)
    read, first = tl.minimum(rows, n_rows - 1), tl.program_id(1) * LANES
    points = uniforms(row_keys(seeds, salt, by_row, read), first, LANES)
    if n_picks:
        read = tl.load(picks + read)
    rows, units = rows[:, None], first + tl.arange(0, LANES)[None, :]
    values = tl.load(source + read[:, None] * n_units + units, units < n_units, -float("inf"))
    if n_picks == 0:
        values = tl.sigmoid(values)
    tl.store(drawn + rows * width + units, (points < values).to(tl.float16), rows < n_rows)


def draw_categories(
    field: Tensor, edges: Tensor, largest: int, stream: Stream, *, drawn: Tensor
) -> None:
    width = max(8, triton.next_power_of_2(largest))
    height = max(1, 1024 // width)
    _draw_categories[(triton.cdiv(len(field), height) * (len(edges) - 1),)](
        *(field, edges, *stream, stream.seeds.ndim, drawn),
        *(*field.shape, drawn.shape[1], len(edges) - 1, height, width),
        **USUAL,
    )


@triton.jit(do_not_specialize=[*_STREAM, "n_rows", "n_units", "n_groups"])
def _draw_categories(
    field: tl.tensor,
    edges: tl.tensor,
    seeds: tl.tensor,
    salt: tl.int64,
    by_row: tl.tensor,
    drawn: tl.tensor,
    n_rows: tl.tensor,
    n_units: tl.tensor,
    width: tl.tensor,
    n_groups: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    group = tl.program_id(0) % n_groups
    rows = (tl.program_id(0) // n_groups).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)
    read, start, stop = (
        tl.minimum(rows, n_rows - 1),
        tl.load(edges + group),
        tl.load(edges + group + 1),
    )
    points = uniforms(row_keys(seeds, salt, by_row, read), group, 1)
    rows, units = rows[:, None], start + tl.arange(0, WIDTH)[None, :]
    inputs = tl.load(field + read[:, None] * n_units + units, units < stop, -float("inf"))
    terms = tl.exp(inputs - tl.max(inputs, 1)[:, None])
    is_passed = (tl.cumsum(terms, 1) < points * tl.sum(terms, 1)[:, None]) & (units < stop - 1)
    is_on = units == start + tl.sum(is_passed.to(tl.int32), 1)[:, None]
    tl.store(drawn + rows * width + units, is_on.to(tl.float16), (rows < n_rows) & (units < stop))


def dot(states: Tensor, vector: Tensor, *, sums: Tensor) -> None:
    _dot[(len(sums),)](states, vector, sums, len(vector), states.shape[1], **USUAL)


@triton.jit(do_not_specialize=["n_units"])
def _dot(
    states: tl.tensor, vector: tl.tensor, sums: tl.tensor, n_units: tl.tensor, width: tl.tensor
) -> None:
    row, totals = tl.program_id(0).to(tl.int64), tl.zeros((_SUMMED_AT_ONCE,), tl.float64)
    for first in range(0, n_units, _SUMMED_AT_ONCE):
        units = first + tl.arange(0, _SUMMED_AT_ONCE)
        is_on = tl.load(states + row * width + units, units < n_units, 0) > 0
        totals += tl.where(is_on, tl.load(vector + units, units < n_units, 0), 0).to(tl.float64)
    tl.store(sums + row, tl.sum(totals))


def softplus_sum(field: Tensor, *, sums: Tensor) -> None:
    _softplus_sum[(len(sums),)](field, sums, field.shape[1], **USUAL)


@triton.jit(do_not_specialize=["n_units"])
def _softplus_sum(field: tl.tensor, sums: tl.tensor, n_units: tl.tensor) -> None:
    row, totals = tl.program_id(0).to(tl.int64), tl.zeros((_SUMMED_AT_ONCE,), tl.float64)
    for first in range(0, n_units, _SUMMED_AT_ONCE):
        units = first + tl.arange(0, _SUMMED_AT_ONCE)
        x = tl.load(field + row * n_units + units, units < n_units, -float("inf"))
        totals += (tl.maximum(x, 0) + tl.log(1 + tl.exp(-tl.abs(x)))).to(tl.float64)
    tl.store(sums + row, tl.sum(totals))
