"""One layer's response to binary states: product, bias, sigmoid and draw in one launch."""

import triton
import triton.language as tl
from torch import Tensor

from harmonium._backends.triton import layout
from harmonium._backends.triton.launch import halves, overlap, own_tile, wait_for_turn
from harmonium._backends.triton.stream import LANES, row_keys, uniforms


def half_step(
    states: Tensor,
    matrix: Tensor,
    bias: Tensor,
    stream: layout.Stream,
    row_weights: Tensor,
    *,
    field: Tensor,
    means: Tensor,
    pulls: Tensor,
    drawn: Tensor,
) -> None:
    """See `plain.half_step`."""
    (n_rows, depth), width = states.shape, matrix.shape[1]
    tiles, results = layout.half_step_tiles(n_rows, width), (field, means, pulls, drawn)
    # For small tiles, one version gives any results, to save compiling. Large ones get their own.
    is_general = tiles.width <= LANES.value
    _half_step[(triton.cdiv(n_rows, tiles.height) * (width // tiles.width),)](
        *(states, matrix, bias, *stream, stream.seeds.ndim, row_weights),
        *(x if is_general or len(x) else None for x in results),
        *map(len, results),
        *(n_rows, len(bias), depth, width),
        TRANSPOSED=not matrix.is_contiguous(),
        **tiles.options_on(layout.card_of(states.device)),
        **overlap(states),
    )


_VARYING = "seeds salt by_row row_weights n_fields n_means n_pulls n_drawn n_rows n_units"


@triton.jit(do_not_specialize=_VARYING.split())
def _half_step(
    states: tl.tensor,
    matrix: tl.tensor,
    bias: tl.tensor,
    seeds: tl.tensor,
    salt: tl.int64,
    by_row: tl.tensor,
    row_weights: tl.tensor,
    field: tl.tensor,
    means: tl.tensor,
    pulls: tl.tensor,
    drawn: tl.tensor,
    n_fields: tl.tensor,
    n_means: tl.tensor,
    n_pulls: tl.tensor,
    n_drawn: tl.tensor,
    n_rows: tl.tensor,
    n_units: tl.tensor,
    depth: tl.tensor,
    width: tl.tensor,
    TRANSPOSED: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    down, across = own_tile(tl.cdiv(n_rows, HEIGHT), width // WIDTH)
    rows = down.to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)
    units, terms = across * WIDTH + tl.arange(0, WIDTH), tl.arange(0, DEPTH)
    # Rows beyond the end repeat the last one, and are not stored.
    read = tl.minimum(rows, n_rows - 1)
    left = states + read[:, None] * depth + terms[None, :]
    if TRANSPOSED:
        right, stride = matrix + terms[:, None] + units[None, :].to(tl.int64) * depth, DEPTH
    else:
        right, stride = matrix + terms[:, None] * width + units[None, :], DEPTH * width

    wait_for_turn(OVERLAP)
    shift = tl.load(bias + units, units < n_units, -float("inf"))  # padding is never on
    keys = row_keys(seeds, salt, by_row, read)
    inputs = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for _ in range(depth // DEPTH):
        inputs = tl.dot(tl.load(left), tl.load(right), inputs)
        left += DEPTH
        right += stride
    wanted = (field, n_fields), (means, n_means), (pulls, n_pulls), (drawn, n_drawn)
    weights = tl.load(row_weights + read, read < n_pulls)[:, None]
    of_rows = down.to(tl.int64) * HEIGHT, keys, weights
    _respond(inputs + shift[None, :], of_rows, across * WIDTH, n_units, width, wanted)


@triton.jit
def _respond(
    inputs: tl.tensor,
    of_rows: tl.tuple,
    first_unit: tl.tensor,
    n_units: tl.tensor,
    width: tl.tensor,
    wanted: tl.tuple,
) -> None:
    WIDTH: tl.constexpr = inputs.shape[1]
    if WIDTH > LANES:
        left, right = halves(inputs)
        _respond(left, of_rows, first_unit, n_units, width, wanted)
        _respond(right, of_rows, first_unit + WIDTH // 2, n_units, width, wanted)
    else:
        first_row, keys, weights = of_rows
        chances = tl.sigmoid(inputs)
        _store(wanted[0], inputs, first_row, first_unit, n_units)
        _store(wanted[1], chances, first_row, first_unit, n_units)
        _store(wanted[2], chances * weights, first_row, first_unit, width)
        _store(wanted[3], uniforms(keys, first_unit, WIDTH) < chances, first_row, first_unit, width)


@triton.jit
def _store(
    target: tl.tuple, tile: tl.tensor, first_row: tl.tensor, first_unit: tl.tensor, width: tl.tensor
) -> None:
    """The part of a tile that lies within a result of so many rows."""
    result, n_rows = target
    if result is not None:  # noqa: SIM102 (this test is made while compiling)
        if first_row < n_rows:
            rows = tl.arange(0, tile.shape[0])[:, None]
            units = first_unit + tl.arange(0, tile.shape[1])[None, :]
            is_inside = (rows < (n_rows - first_row).to(tl.int32)) & (units < width)
            tl.store(result + first_row * width + (rows * width + units), tile, is_inside)
