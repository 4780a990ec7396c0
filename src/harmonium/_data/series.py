"""Checking users' series, and the encoding that suits them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harmonium._data.column_types import standardised
from harmonium._data.containers import standard_form
from harmonium._data.encoding import Encoding
from harmonium._data.support import Support
from harmonium._data.table import Table
from harmonium._data.validation import rows_to_infer
from harmonium._training.windows import Windows

_NO_MISSING = (
    "A series can have no missing cell or unknown category. Interpolate it, or cut the series "
    "there and give the parts' lengths."
)


def as_frames(X: Any) -> Any:
    """A flat series is one column. A stack of series is refused, as it would pass for images."""
    is_nested = isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1
    if is_nested or getattr(X, "ndim", 0) > 2:
        raise ValueError(
            "X must have one frame a row. Join several series with np.concatenate, and give "
            "their lengths. Flatten frames that are images."
        )
    X = standard_form(X)
    if isinstance(X, pd.Series):
        return X.to_frame()
    return np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X


def ages_in(table: Table, lengths: Any) -> np.ndarray:
    """How many frames of its own series come before each."""
    table.refuse_missing(_NO_MISSING)
    counts = _checked(lengths, table.values.shape[0])
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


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
    room = 2 * (highs - lows)
    bounds = np.array([np.where(lows < 0, lows - room, (lows - room).clip(0)), highs + room])
    fences = np.full_like(bounds, np.inf) * [[-1], [1]]
    wider = replace(encoding.support, bounds=bounds, fences=fences)
    return replace(encoding, support=encoding.support | wider)


def windows_of(table: Table, encoding: Encoding, ages: np.ndarray, n_lags: int = 0) -> Windows:
    rows = rows_to_infer(table, encoding, strict=True)
    return Windows(rows.read_dense(slice(None), rows.dtype), encoding.layout, ages, n_lags)


def unit_limits(encoding: Encoding) -> np.ndarray:
    """The least and greatest value of each unit, shape (2, units)."""
    assert encoding.support is not None
    limits = (encoding.support.bounds - encoding.shift) / encoding.scale
    return limits.repeat(encoding.layout.sizes, axis=1)


def _checked(lengths: Any, n_frames: int) -> np.ndarray:
    given = np.asarray([n_frames] if lengths is None else standard_form(lengths))
    are_counts = given.dtype.kind in "iuf" and given.ndim == 1 and (given == given // 1).all()
    if not (are_counts and (given > 0).all() and given.sum() == n_frames):
        raise ValueError(
            "lengths must give the number of frames in each series: whole numbers above 0 that "
            f"add up to the {n_frames} rows. For one series, leave it out. A Pipeline passes its y "
            "as lengths, so call fit and transform outside one."
        )
    return given.astype(np.int64)
