"""Gradients and the optimiser. `plain` says what each function does.

No kernel uses atomics. Each sum has a fixed order, so a seed gives one model.
"""

import triton
import triton.language as tl
from torch import Tensor

from harmonium._backends import numpy
from harmonium._backends.triton import layout
from harmonium._backends.triton.launch import USUAL, halves, overlap, own_tile, wait_for_turn
from harmonium._backends.triton.layout import Rule, Trained

_FLOOR = tl.constexpr(numpy.FLOOR)
_UPDATED_AT_ONCE = tl.constexpr(1024)
_MOVED_AT_ONCE = tl.constexpr(32)  # columns of a tile of weights
_UNITS = tl.constexpr(16)  # of a layer, for each program that moves biases
_RULE = ["rate", "epsilon", "constants", "has_velocity", "has_squares"]


def _rule_of(rule: Rule, trained: Trained) -> tuple:
    return *rule, min(trained.velocity.numel(), 1), min(trained.mean_square.numel(), 1)


@triton.jit
def _move(
    trained: tl.tuple,
    rule: tl.tuple,
    at: tl.tensor,
    mask: tl.tensor,
    gradient: tl.tensor,
    PENALISED: tl.constexpr,
) -> tl.tensor:
    """Apply an `UpdateRule` at some places. Gives the new values, and the step."""
    values, velocity, mean_square = trained
    rate, epsilon, constants, has_velocity, has_squares = rule
    old = tl.load(values + at, mask, 0)
    if PENALISED:
        sign = (old > 0).to(tl.float32) - (old < 0).to(tl.float32)
        gradient -= tl.load(constants + 2) * old + tl.load(constants + 3) * sign
    step = gradient
    if has_velocity:
        step = tl.load(constants) * tl.load(velocity + at, mask, 0) + gradient + _FLOOR
        tl.store(velocity + at, step, mask)
    step *= tl.load(rate)
    if has_squares:
        beta2 = tl.load(constants + 1)
        squares = beta2 * tl.load(mean_square + at, mask, 0)
        squares += (1 - beta2) * gradient * gradient + _FLOOR
        tl.store(mean_square + at, squares, mask)
        step /= tl.sqrt(squares) + tl.load(epsilon)
    step = tl.where(mask, step, 0)
    tl.store(values + at, old + step, mask)
    return old + step, step


def update(gradient: Tensor, rule: Rule, *, trained: Trained, step: Tensor) -> None:
    grid = (triton.cdiv(step.numel(), _UPDATED_AT_ONCE.value),)
    _update[grid](gradient, *_rule_of(rule, trained), *trained, step, step.numel(), **USUAL)


@triton.jit(do_not_specialize=[*_RULE, "size"])
def _update(
    gradient: tl.tensor,
    rate: tl.tensor,
    epsilon: tl.tensor,
    constants: tl.tensor,
    has_velocity: tl.tensor,
    has_squares: tl.tensor,
    values: tl.tensor,
    velocity: tl.tensor,
    mean_square: tl.tensor,
    step: tl.tensor,
    size: tl.tensor,
) -> None:
    at = tl.program_id(0).to(tl.int64) * _UPDATED_AT_ONCE + tl.arange(0, _UPDATED_AT_ONCE)
    rule, own = (rate, epsilon, constants, has_velocity, has_squares), at < size
    _, taken = _move(
        (values, velocity, mean_square), rule, at, own, tl.load(gradient + at, own), True
    )
    tl.store(step + at, taken, own)


def move_biases(
    visible: Tensor,
    pulls: Tensor,
    row_weights: Tensor,
    scale: Tensor,
    rule: Rule,
    decay: float,
    *,
    biases: tuple[Trained, Trained],
    activity: Tensor,
    sums: tuple[Tensor, Tensor],
) -> None:
    sizes = [len(x) for x in sums]
    _move_biases[(sum(triton.cdiv(n, _UNITS.value) for n in sizes),)](
        *(visible, pulls, row_weights, scale, *_rule_of(rule, biases[0]), decay),
        *(*biases[0], *biases[1], activity, len(activity), *sums),
        *(len(visible), *sizes, visible.shape[1], pulls.shape[1]),
        HEIGHT=256 if len(visible) <= 1024 else 1024,
        **overlap(visible),
    )


_SIZES = ["n_rows", "n_visible", "n_hidden"]


@triton.jit(do_not_specialize=[*_RULE, *_SIZES, "row_weights", "scale", "n_tracked"])
def _move_biases(
    visible: tl.tensor,
    pulls: tl.tensor,
    row_weights: tl.tensor,
    scale: tl.tensor,
    rate: tl.tensor,
    epsilon: tl.tensor,
    constants: tl.tensor,
    has_velocity: tl.tensor,
    has_squares: tl.tensor,
    decay: tl.tensor,
    bias: tl.tensor,
    velocity: tl.tensor,
    mean_square: tl.tensor,
    hidden_bias: tl.tensor,
    hidden_velocity: tl.tensor,
    hidden_mean_square: tl.tensor,
    activity: tl.tensor,
    n_tracked: tl.tensor,
    sums: tl.tensor,
    hidden_sums: tl.tensor,
    n_rows: tl.tensor,
    n_visible: tl.tensor,
    n_hidden: tl.tensor,
    width: tl.tensor,
    hidden_width: tl.tensor,
    HEIGHT: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    wait_for_turn(OVERLAP)
    rule = rate, epsilon, constants, has_velocity, has_squares
    units = tl.program_id(0) * _UNITS + tl.arange(0, _UNITS)
    n_before = tl.cdiv(n_visible, _UNITS) * _UNITS
    if tl.program_id(0) * _UNITS < n_before:
        total, _, _ = _add_rows(visible, row_weights, n_rows, width, units, True, HEIGHT)
        total *= tl.load(scale)
        tl.store(sums + units, total, units < n_visible)
        _move((bias, velocity, mean_square), rule, units, units < n_visible, total, False)
    else:
        own = units - n_before
        total, of_data, mass = _add_rows(
            pulls, row_weights, n_rows, hidden_width, own, False, HEIGHT
        )
        total *= tl.load(scale)
        tl.store(hidden_sums + own, total, own < n_hidden)
        before = tl.load(activity + own, own < n_tracked)
        tl.store(activity + own, before + (1 - decay) * (of_data / mass - before), own < n_tracked)
        trained = hidden_bias, hidden_velocity, hidden_mean_square
        _move(trained, rule, own, own < n_hidden, total, False)


@triton.jit
def _add_rows(
    values: tl.tensor,
    row_weights: tl.tensor,
    n_rows: tl.tensor,
    width: tl.tensor,
    units: tl.tensor,
    WEIGH: tl.constexpr,
    HEIGHT: tl.constexpr,
) -> tl.tensor:
    """The sum of all rows, that of the data's rows, and the weight of those."""
    total, of_data = tl.zeros((HEIGHT, _UNITS), tl.float32), tl.zeros((HEIGHT, _UNITS), tl.float32)
    mass = tl.zeros((HEIGHT, 1), tl.float32)
    for first in range(0, n_rows, HEIGHT):
        rows = first + tl.arange(0, HEIGHT).to(tl.int64)[:, None]
        weights = tl.load(row_weights + rows, rows < n_rows, 0)
        part = tl.load(values + rows * width + units[None, :], rows < n_rows, 0).to(tl.float32)
        total += weights * part if WEIGH else part
        of_data += tl.where(weights > 0, part, 0)
        mass += tl.maximum(weights, 0)
    return tl.sum(total, 0), tl.sum(of_data, 0), tl.sum(mass, 0)


def move_weights(
    visible: Tensor,
    pulls: Tensor,
    scale: Tensor,
    rule: Rule,
    offsets: tuple[Tensor, Tensor],
    sums: tuple[Tensor, Tensor],
    *,
    weights: Trained,
    short: Tensor,
    biases: tuple[Tensor, Tensor],
) -> None:
    tiles, sizes = layout.gradient_tiles(short.numel()), weights.values.shape
    counts = short.shape[0] // tiles.height, short.shape[1] // tiles.width
    # Each tile has slots of its own for what it adds to the biases' shifts.
    shifts = [sums[0].new_empty(n, size) for n, size in zip(counts[::-1], sizes, strict=True)]
    _move_weights[(counts[0] * counts[1],)](
        *(
            visible,
            pulls,
            scale,
            *_rule_of(rule, weights),
            min(len(offsets[0]), 1),
            *offsets,
            *sums,
        ),
        *(*weights, short, *shifts, len(visible), *sizes, *short.shape),
        **tiles.options_on(layout.card_of(short.device)),
        **overlap(short),
    )
    if len(offsets[0]):
        grid = (sum(triton.cdiv(n, _UNITS.value) for n in sizes),)
        _shift_biases[grid](*shifts, *biases, *sizes, *counts, num_warps=1, **overlap(short))


@triton.jit(do_not_specialize=[*_RULE, "scale", "is_centred", "n_rows", "n_visible"])
def _move_weights(
    visible: tl.tensor,
    pulls: tl.tensor,
    scale: tl.tensor,
    rate: tl.tensor,
    epsilon: tl.tensor,
    constants: tl.tensor,
    has_velocity: tl.tensor,
    has_squares: tl.tensor,
    is_centred: tl.tensor,
    visible_offsets: tl.tensor,
    hidden_offsets: tl.tensor,
    visible_sums: tl.tensor,
    hidden_sums: tl.tensor,
    weights: tl.tensor,
    velocity: tl.tensor,
    mean_square: tl.tensor,
    short: tl.tensor,
    visible_shifts: tl.tensor,
    hidden_shifts: tl.tensor,
    n_rows: tl.tensor,
    n_visible: tl.tensor,
    n_hidden: tl.tensor,
    visible_width: tl.tensor,
    hidden_width: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    down, across = own_tile(visible_width // HEIGHT, hidden_width // WIDTH)
    v, h = down * HEIGHT + tl.arange(0, HEIGHT), across * WIDTH + tl.arange(0, WIDTH)
    rows = tl.arange(0, DEPTH)
    left = visible + rows[None, :] * visible_width + v[:, None]
    right = pulls + rows[:, None] * hidden_width + h[None, :]

    wait_for_turn(OVERLAP)
    gradient = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for first in range(0, n_rows, DEPTH):
        is_row = rows < n_rows - first
        seen = tl.load(left, is_row[None, :], 0)
        gradient = tl.dot(seen, tl.load(right, is_row[:, None], 0), gradient)
        left += DEPTH * visible_width
        right += DEPTH * hidden_width

    n_offsets = n_hidden * is_centred
    is_v = v < n_visible * is_centred
    of_visible = tl.load(visible_offsets + v, is_v, 0), tl.load(visible_sums + v, is_v, 0)
    of_hidden = hidden_offsets, hidden_sums, hidden_shifts + down * n_hidden, n_offsets
    first = down.to(tl.int64) * HEIGHT
    trained = (
        weights + first * n_hidden,
        velocity + first * n_hidden,
        mean_square + first * n_hidden,
    )
    shifts = _move_tile(
        gradient * tl.load(scale),
        across * WIDTH,
        (trained, short + first * hidden_width, n_visible - down * HEIGHT, n_hidden, hidden_width),
        (rate, epsilon, constants, has_velocity, has_squares),
        of_visible,
        of_hidden,
    )
    tl.store(visible_shifts + across * n_visible + v, shifts, is_v)


@triton.jit
def _move_tile(
    gradient: tl.tensor,
    first: tl.tensor,
    target: tl.tuple,
    rule: tl.tuple,
    of_visible: tl.tuple,
    of_hidden: tl.tuple,
) -> tl.tensor:
    """Stores the shifts of the hidden biases from `first` on, and gives those of the visible."""
    WIDTH: tl.constexpr = gradient.shape[1]
    if WIDTH > _MOVED_AT_ONCE:
        left, right = halves(gradient)
        shifts = _move_tile(left, first, target, rule, of_visible, of_hidden)
        shifts += _move_tile(right, first + WIDTH // 2, target, rule, of_visible, of_hidden)
    else:
        trained, short, n_visible, n_hidden, hidden_width = target
        v_offsets, v_sums = of_visible
        offsets, sums, hidden_shifts, n_offsets = of_hidden
        v, h = tl.arange(0, gradient.shape[0])[:, None], first + tl.arange(0, WIDTH)
        h_offsets = tl.load(offsets + h, h < n_offsets, 0)[None, :]
        gradient -= v_offsets[:, None] * tl.load(sums + h, h < n_offsets, 0)[None, :]
        gradient -= v_sums[:, None] * h_offsets
        is_weight = (v < n_visible) & (h[None, :] < n_hidden)
        new, step = _move(trained, rule, v * n_hidden + h[None, :], is_weight, gradient, True)
        tl.store(short + (v * hidden_width + h[None, :]), new)
        shifts = tl.zeros_like(v_sums)
        if n_offsets:
            tl.store(hidden_shifts + h, tl.sum(step * v_offsets[:, None], 0), h < n_offsets)
            shifts = tl.sum(step * h_offsets, 1)
    return shifts


@triton.jit(do_not_specialize=["n_visible", "n_hidden", "n_down", "n_across"])
def _shift_biases(
    shifts: tl.tensor,
    hidden_shifts: tl.tensor,
    bias: tl.tensor,
    hidden_bias: tl.tensor,
    n_visible: tl.tensor,
    n_hidden: tl.tensor,
    n_down: tl.tensor,
    n_across: tl.tensor,
    OVERLAP: tl.constexpr,
) -> None:
    wait_for_turn(OVERLAP)
    first, n_units, n_slots = tl.program_id(0) * _UNITS, n_visible, n_across
    if first >= n_visible:
        first -= tl.cdiv(n_visible, _UNITS) * _UNITS
        shifts, bias, n_units, n_slots = hidden_shifts, hidden_bias, n_hidden, n_down
    units = first + tl.arange(0, _UNITS)
    values = tl.load(bias + units, units < n_units)
    for start in range(0, n_slots, 16):
        slots = start + tl.arange(0, 16)[:, None]
        is_held = (slots < n_slots) & (units[None, :] < n_units)
        values -= tl.sum(tl.load(shifts + slots * n_units + units[None, :], is_held, 0), 0)
    tl.store(bias + units, values, units < n_units)
