"""Checking that users' values suit their units, and their row weights."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from harmonium._common.blocks import blocks
from harmonium._common.notices import literal, warn
from harmonium._common.process_group import ProcessGroup
from harmonium._data.column_types import PIXEL_RANGE, UNIT_RANGE
from harmonium._data.containers import standard_form
from harmonium._data.encoding import Encoding
from harmonium._data.support import Support
from harmonium._data.table import ROUNDING, Table, table_of
from harmonium._io.variables import other_than_numbers
from harmonium._rows import Rows
from harmonium._training.dataset import Dataset
from harmonium._units.layout import Layout

_FEW_CELLS = 3  # so few say nothing of a table's scale


def rows_to_learn(table: Table, encoding: Encoding) -> Rows:
    _check_spins(table, encoding)
    if cell := _outside(table, encoding):
        low, high = encoding.input_range or UNIT_RANGE
        needed = f"({min(table.lowest, low):g}, {max(table.highest, high):g})"
        raise ValueError(
            f"{cell}. If all columns share one scale, set input_range={needed} (--input-range); "
            "otherwise use visible='gaussian'."
        )
    return encoding.rows(table)


def rows_to_infer(table: Table, encoding: Encoding, *, strict: bool = False) -> Rows:
    """Values out of range are clipped, unless the whole scale is wrong.

    A `strict` reading is for likelihoods: it refuses what has none, and clips nothing.
    """
    if strict:
        _check_spins(table, encoding)
        encoding = encoding.unbounded
    if cell := _outside(table, encoding):
        if strict or _is_on_another_scale(table, encoding):
            raise ValueError(f"{cell}. Scale it like the training data.")
        warn(f"{cell}. Such values are clipped.")
    if encoding.support and encoding.layout.continuous:
        _warn_of_far_values(table, encoding.support)
    if encoding.input_range == PIXEL_RANGE and 0 < table.highest <= 1:
        warn(
            "The model was trained on values from 0 to 255, but none here is above 1. "
            "If these run from 0 to 1, multiply them by 255."
        )
    return encoding.rows(table)


def hidden_rows(H: Any, layout: Layout) -> Rows:
    table = table_of(H, "H", width=layout.width)
    low, high = layout.blocks[0].family.support
    if table.lowest < low - ROUNDING or table.highest > high + ROUNDING:
        advice = f"Hidden units take values from {low} to {high}."
        table.refuse(lambda h: (h < low - ROUNDING) | (h > high + ROUNDING), advice)
    return Encoding.plain(layout).rows(table)


def held_hidden(hidden: Any, layout: Layout) -> np.ndarray:
    """From a dict of some hidden units' values, a row that is NaN where a unit is free."""
    held, (low, high) = np.full(layout.width, np.nan), layout.blocks[0].family.support
    if not isinstance(hidden, Mapping | None):
        raise ValueError("hidden must be a dict from units to their values, such as {0: 1.0}.")
    if hidden and not layout.width:
        raise ValueError("This model has no hidden units to hold. Leave hidden out.")
    for unit, value in (hidden or {}).items():
        if not (isinstance(unit, Integral) and 0 <= int(unit) < layout.width):
            raise ValueError(
                f"hidden names the unit {literal(unit)}. Give one from 0 to {layout.width - 1}."
            )
        is_number = isinstance(value, Real | np.bool_) and np.isfinite(float(value))
        if not (is_number and low <= value <= high):
            raise ValueError(
                f"hidden holds unit {unit} at {literal(value)}. Give a finite number from {low} "
                f"to {high}."
            )
        held[int(unit)] = value
    return held


def _outside(table: Table, encoding: Encoding) -> str | None:
    """Names the first value that a Bernoulli or spin unit cannot have even as its mean."""
    if encoding.input_range is None and "spin" not in encoding.families:
        return None
    if (both := encoding.common_range) and both[0] <= table.lowest <= table.highest <= both[1]:
        return None
    lows, highs = _ranges(encoding, ROUNDING)
    if lows.max() <= table.lowest and table.highest <= highs.min():
        return None
    cell = table.find(lambda x: (x < lows) | (x > highs))
    if encoding.input_range is None or "spin" in encoding.families:
        return cell and f"{cell}, outside the range of its units"
    low, high = encoding.input_range
    return cell and f"{cell}, outside the Bernoulli units' range of {low:g} to {high:g}"


def _ranges(encoding: Encoding, slack: float) -> np.ndarray:
    lows, highs = encoding.shift + encoding.scale * encoding.unit_ranges
    return np.array([lows - slack * (highs - lows), highs + slack * (highs - lows)])


def _is_on_another_scale(table: Table, encoding: Encoding) -> bool:
    """Whether most values are out of range, and some far. Zeros are the same on any scale."""
    lows, highs = _ranges(encoding, ROUNDING)
    far_below, far_above = _ranges(encoding, 0.5)
    n_outside = table.count(lambda x: (x < lows) | (x > highs))
    n_telling = table.count(lambda x: np.isfinite(lows) & (np.abs(x) > 0))
    is_far = table.find(lambda x: (x < far_below) | (x > far_above)) is not None
    return is_far and n_outside > max(n_telling / 2, _FEW_CELLS)


def _warn_of_far_values(table: Table, support: Support) -> None:
    """Warn of a wild cell, or of a column whose values are mostly far from training's."""
    lows, highs = support.reach
    n_outside = table.total(lambda x: np.sum((x < lows) | (x > highs), axis=0))
    has_moved = n_outside > max(table.values.shape[0] / 2, _FEW_CELLS)
    if n_outside.any() and (
        cell := table.find(lambda x: support.is_wild(x) | has_moved & ((x < lows) | (x > highs)))
    ):
        warn(
            f"{cell}, beyond the values that the column had in training. Such values are clipped. "
            "Check their units, or train on rows like these."
        )


def _check_spins(table: Table, encoding: Encoding) -> None:
    if (is_spin := encoding.layout.families == "spin").any():
        table.refuse(
            lambda x: is_spin & (np.abs(x) != 1),
            "Spin units are -1 or +1. Correct it, or train with another family in visible.",
        )


def weighted(rows: Rows, sample_weight: Any, group: ProcessGroup) -> Dataset:
    """Rows of weight zero are left out altogether."""
    if sample_weight is None:
        return Dataset(rows, group=group)
    weights = np.asarray(standard_form(sample_weight), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(len(rows), weights)
    if weights.shape != (len(rows),):
        raise ValueError(
            f"sample_weight must have one value for each of the {len(rows)} rows, "
            f"not shape {weights.shape}."
        )
    Table(weights[:, None], "sample_weight").refuse(lambda w: w < 0, "Use weights of 0 or more.")
    if not weights.any():
        raise ValueError("Every sample weight is zero. Give at least one row a positive weight.")
    return Dataset(rows, weights, None if weights.all() else np.flatnonzero(weights), group)


def state_blocks(rows: Rows, needed_by: str) -> Iterator[np.ndarray]:
    """The rows in blocks, as discrete states. Grey values are refused."""
    units = rows.layout.units_of("bernoulli")
    for block in blocks(len(rows), rows.width):
        values = rows.read_dense(block)
        if len(grey := np.argwhere(values[:, units] % 1)):
            column = np.searchsorted(rows.layout.edges, units[grey[0, 1]])
            raise ValueError(
                f"{needed_by} needs rows that are only on or off, but row "
                f"{block.start + grey[0, 0]}, column {column} is in between. Draw or "
                "threshold binary values first."
            )
        yield values


def finite_floats(values: Any, name: str) -> np.ndarray:
    """A copy, in float32 if it is already and otherwise in float64."""
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} holds {other_than_numbers(array.dtype)}. Give real numbers.")
    array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or inf. Give finite numbers.")
    return array
