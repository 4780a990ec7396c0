"""The encoding that suits a series, and the bounds on its future."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from harmonium._common.notices import listed, literal, warn
from harmonium._data.column_types import standardised
from harmonium._data.encoding import Encoding
from harmonium._data.support import Support
from harmonium._data.table import Table
from harmonium._data.validation import rows_to_infer
from harmonium._training.windows import Lags, Windows

_ROOM = 2  # spans of the values seen
_STEADY_FALL = -0.8  # a column's correlation with time
_SLACK = 0.02  # standard deviations, by which a bound may move a result without a warning


def series_encoding(encoding: Encoding, table: Table) -> Encoding:
    """Encode a table that has no wild cells left, without a warp: it would bend the dynamics."""
    no_fences = Support.unlimited(len(encoding.families))
    return with_room_for(standardised(encoding, table, warped=False, earlier=no_fences), table)


def with_room_for(encoding: Encoding, table: Table) -> Encoding:
    """A trend soon leaves the values seen so far, so results may pass them by twice their span.

    A column that has never been negative stays so.
    """
    assert encoding.support is not None
    lows, highs = table.column_ranges()
    room = _ROOM * (highs - lows)
    bounds = np.array([np.where(lows < 0, lows - room, (lows - room).clip(0)), highs + room])
    fences = np.full_like(bounds, np.inf) * [[-1], [1]]
    wider = replace(encoding.support, bounds=bounds, fences=fences)
    return replace(encoding, support=encoding.support | wider)


def windows_of(table: Table, encoding: Encoding, ages: np.ndarray, lags: Lags = ()) -> Windows:
    rows = rows_to_infer(table, encoding, strict=True)
    windows = Windows.of(rows.read_dense(slice(None), rows.dtype), encoding.layout, ages, lags)
    has_floor = cast(Support, encoding.support).bounds[0] >= 0
    floors = np.where(has_floor, -encoding.shift / encoding.scale, -np.inf)
    return replace(windows, floors=floors.repeat(encoding.layout.sizes))


@dataclass(frozen=True)
class Bounds:
    """On the frames that follow one series. They widen with each step, so a trend can go on."""

    encoding: Encoding
    units: np.ndarray  # steps x 2 x Gaussian units

    @classmethod
    def after(cls, past: np.ndarray, encoding: Encoding, n_steps: int) -> Self:
        """`past` is the series so far as the values of units, and may be empty."""
        is_real = encoding.layout.families == "gaussian"
        shift, scale = encoding.shift[is_real], encoding.scale[is_real]
        lows, highs = cast(Support, encoding.support).bounds[:, is_real]
        values = past[:, encoding.layout.units_of("gaussian")] * scale + shift
        pace, has_floor = np.zeros(len(scale)), lows >= 0
        if len(values) > 1:
            pace = _ROOM * np.ptp(values, axis=0) / len(values)
            has_floor = (lows >= 0) & ~_is_falling(values, scale)
            lows = np.where(has_floor, lows, lows.clip(max=values.min(axis=0) - pace * len(values)))
        growth = pace * np.arange(n_steps)[:, None]
        lows = np.where(has_floor, (lows - growth).clip(0), lows - growth)
        return cls(encoding, (np.stack([lows, highs + growth], axis=1) - shift) / scale)

    @property
    def farthest(self) -> float:
        """Far outside them: where a path is held so that it cannot overflow."""
        return 10 * float(np.abs(self.units).max(initial=1))

    def clip(self, frames: np.ndarray) -> np.ndarray:
        """Clip frames of shape (results, steps, units) in place. Gives which columns that moved."""
        layout = self.encoding.layout
        given = frames[..., layout.units_of("gaussian")]
        frames[..., layout.units_of("gaussian")] = held = given.clip(*self.units.swapaxes(0, 1))
        has_moved = np.zeros(len(layout.sizes), bool)
        has_moved[layout.families == "gaussian"] = (np.abs(held - given) > _SLACK).any(axis=(0, 1))
        return has_moved


def _is_falling(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Whether each column heads for zero like a balance, and has not come to rest like a count."""
    time = np.arange(len(values)) - (len(values) - 1) / 2
    has_rested = (np.abs(values) < 1e-5 * scale).sum(axis=0) > 1
    trend = (time[:, None] * values).mean(axis=0)
    return (trend < _STEADY_FALL * time.std() * values.std(axis=0) - 1e-6 * scale) & ~has_rested


def without_bounds(encoding: Encoding) -> Encoding:
    """To decode what `Bounds` has clipped. Draws are still rounded to possible values."""
    support = cast(Support, encoding.support)
    free = Support.unlimited(len(encoding.families)).bounds
    return replace(encoding, support=replace(support, bounds=free))


def warn_of_bounds(has_moved: np.ndarray, names: list[str] | None) -> None:
    if has_moved.any():
        columns = listed(literal(names[at]) if names else str(at) for at in has_moved.nonzero()[0])
        warn(
            f"Some results in column {columns} were held at a bound: at 0 if the column has never "
            "been negative, or else far beyond its values so far. The model alone would pass it."
        )
