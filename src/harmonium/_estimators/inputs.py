"""Checking users' data, and finding the range that it is mapped from."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from harmonium._engine.rows import Rows, blocks
from harmonium._engine.training.batches import Dataset
from harmonium._estimators.settings import is_auto

UNIT_RANGE, PIXEL_RANGE = (0.0, 1.0), (0.0, 255.0)
_ROUNDING = 1e-6  # of a range's width: scalers overshoot by about this much
_ARRAY_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}


class Table:
    """Finite numbers in an array or CSR matrix, with their extremes and a way to name a cell."""

    def __init__(self, values: Any, name: str = "X", columns: Any = None) -> None:
        if sparse.issparse(values) and not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        self.values, self._name, self._columns = values, name, columns
        self.lowest, self.highest = float(values.min()), float(values.max())
        if np.isnan(self.lowest):
            self.refuse(np.isnan, "Missing values are not supported: fill them in or drop the row.")
        if np.isinf([self.lowest, self.highest]).any():
            self.refuse(np.isinf, "Replace it with a finite number, or drop the row.")

    def find(self, is_bad: Callable[[np.ndarray], np.ndarray]) -> str | None:
        """A phrase that names the first bad cell, if there is one."""
        for block in blocks(*self.values.shape):
            values = self.values[block]
            values = values.toarray() if sparse.issparse(values) else values
            if (bad := is_bad(values)).any():
                row, column = np.unravel_index(bad.argmax(), bad.shape)
                label = column if self._columns is None else repr(self._columns[column])
                value = f"{float(values[row, column]):.7g}".replace("nan", "NaN")
                return f"{self._name} has {value} in row {block.start + row}, column {label}"
        return None

    def refuse(self, is_bad: Callable[[np.ndarray], np.ndarray], advice: str) -> None:
        if cell := self.find(is_bad):
            raise ValueError(f"{cell}. {advice}")

    def lies_in(self, low: float, high: float) -> bool:
        slack = _ROUNDING * (high - low)
        return low - slack <= self.lowest and self.highest <= high + slack


def table_for(estimator: Any, X: Any, *, reset: bool = False, name: str = "X") -> Table:
    """`X`, checked against the columns that `estimator` knows, or setting them if `reset`."""
    _refuse_text_columns(X, name)
    values = validate_data(estimator, X, reset=reset, **_ARRAY_CHECKS)
    return Table(_numeric(values), name, getattr(estimator, "feature_names_in_", None))


def table_of(values: Any, name: str, width: int | None = None) -> Table:
    """An array other than the estimator's input."""
    _refuse_text_columns(values, name)
    table = Table(_numeric(check_array(values, input_name=name, **_ARRAY_CHECKS)), name)
    if width is not None and table.values.shape[1] != width:
        raise ValueError(f"{name} must have {width} columns, not {table.values.shape[1]}.")
    return table


def _numeric(values: Any) -> Any:
    return values.astype(np.float64) if values.dtype == object else values


def _refuse_text_columns(X: Any, name: str) -> None:
    for position, dtype in enumerate(X.dtypes if hasattr(X, "columns") else ()):
        if getattr(dtype, "kind", "f") in "OMm":
            try:
                np.asarray(X.iloc[:, position].to_numpy(dtype=object), dtype=np.float64)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"Column {X.columns[position]!r} of {name} is not numeric ({error}). "
                    "Leave it out, or encode it as 0/1 columns."
                ) from None


def resolve_range(table: Table | None, input_range: Any) -> tuple[float, float]:
    if not is_auto(input_range):
        return float(input_range[0]), float(input_range[1])
    if table is None or (table.lowest, table.highest) != PIXEL_RANGE:
        return UNIT_RANGE
    whole = table.values.dtype.kind in "iu" or not table.find(lambda x: x != np.rint(x))
    return PIXEL_RANGE if whole else UNIT_RANGE


def rows_to_learn(table: Table, input_range: tuple[float, float]) -> Rows:
    low, high = input_range
    if not table.lies_in(low, high):
        needed = f"({min(table.lowest, low):g}, {max(table.highest, high):g})"
        raise ValueError(
            f"{_outside(table, low, high)}. If all columns share one scale, set "
            f"input_range={needed} (--input-range); otherwise scale each column to 0..1 first."
        )
    return Rows(table.values, low, high, clip=table.lowest < low or table.highest > high)


def rows_to_infer(table: Table, input_range: tuple[float, float], *, strict: bool = False) -> Rows:
    """A scaler may overshoot on new rows, so unless `strict` a little excess is clipped."""
    low, high = input_range
    if not table.lies_in(low, high):
        if strict or not table.lies_in(low - (high - low) / 2, high + (high - low) / 2):
            raise ValueError(f"{_outside(table, low, high)}. Scale it like the training data.")
        warnings.warn(f"{_outside(table, low, high)}. Such values are clipped.", stacklevel=4)
    if input_range == PIXEL_RANGE and 0 < table.highest <= 1:
        warnings.warn(
            "The model was trained on values from 0 to 255, but none here is above 1. "
            "If these run from 0 to 1, multiply them by 255.",
            stacklevel=4,
        )
    return Rows(table.values, low, high, clip=table.lowest < low or table.highest > high)


def _outside(table: Table, low: float, high: float) -> str:
    slack = _ROUNDING * (high - low)
    cell = table.find(lambda x: (x < np.float64(low - slack)) | (x > np.float64(high + slack)))
    return f"{cell}, outside the Bernoulli units' range of {low:g} to {high:g}"


def weighted(rows: Rows, sample_weight: Any) -> Dataset:
    """Rows of weight zero are left out altogether."""
    if sample_weight is None:
        return Dataset(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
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
    return Dataset(rows, weights, None if weights.all() else np.flatnonzero(weights))


def float_type(rows: Rows) -> type:
    """The precision in which these rows are inferred."""
    return np.float32 if rows.values.dtype == np.float32 else np.float64


def binary_blocks(rows: Rows, needed_by: str) -> Iterator[np.ndarray]:
    for block in blocks(len(rows), rows.width):
        values = rows.read_dense(block)
        if len(grey := np.argwhere(values != values.round())):
            raise ValueError(
                f"{needed_by} needs rows that are only on or off, but row "
                f"{block.start + grey[0, 0]}, column {grey[0, 1]} is in between. Draw or "
                "threshold binary values first."
            )
        yield values.astype(np.uint8)


def finite_floats(values: Any, name: str) -> np.ndarray:
    """A copy, in float32 if it is already and otherwise in float64."""
    array = np.asarray(values)
    array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or inf. Give finite numbers.")
    return array
