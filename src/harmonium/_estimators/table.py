"""Users' data as checked numbers, with a way to name a bad cell."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from harmonium._engine.rows import blocks

Categories = Mapping[int, list[Any]]  # by the column's position

ROUNDING = 1e-6  # of a range's width: scalers overshoot by about this much
_ARRAY_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}


class Table:
    """Finite numbers in an array or CSR matrix. A category stands as its position in a list."""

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

    def dense(self, which: slice | np.ndarray) -> np.ndarray:
        values = self.values[which]
        return values.toarray() if sparse.issparse(values) else values

    def find(self, is_bad: Callable[[np.ndarray], np.ndarray]) -> str | None:
        """A phrase that names the first bad cell, if there is one."""
        for block in blocks(*self.values.shape):
            values = self.dense(block)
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
        slack = ROUNDING * (high - low)
        return low - slack <= self.lowest and self.highest <= high + slack


def table_for(
    estimator: Any, X: Any, categories: Categories, *, reset: bool = False, name: str = "X"
) -> Table:
    """`X`, checked against the columns that `estimator` knows, or setting them if `reset`."""
    if categories:
        frame = as_frame(X)
        validate_data(estimator, frame, reset=reset, skip_check_array=True)
        values = table_of(_coded(frame, categories, name), name).values
    else:
        _refuse_text_columns(X, name)
        values = _numeric(validate_data(estimator, X, reset=reset, **_ARRAY_CHECKS))
    return Table(values, name, getattr(estimator, "feature_names_in_", None))


def table_of(values: Any, name: str, width: int | None = None) -> Table:
    """An array other than the estimator's input."""
    _refuse_text_columns(values, name)
    numbers = _numeric(check_array(values, input_name=name, **_ARRAY_CHECKS))
    if width is not None and numbers.shape[1] != width:
        raise ValueError(f"{name} must have {width} columns, not {numbers.shape[1]}.")
    return Table(numbers, name, values.columns.tolist() if hasattr(values, "columns") else None)


def as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    values = X.toarray() if sparse.issparse(X) else X
    if np.ndim(values) != 2:
        raise ValueError(f"X must have one sample a row, but its shape is {np.shape(values)}.")
    return pd.DataFrame(values)


def code_column(values: np.ndarray, labels: list[Any], name: str) -> np.ndarray:
    """Each value's position in `labels`, or NaN where it is missing."""
    codes = pd.Index(labels, dtype=object).get_indexer(values.astype(object))
    if len(unknown := np.flatnonzero((codes < 0) & pd.notna(values))):
        raise ValueError(
            f"{name} has {values.tolist()[unknown[0]]!r} in row {unknown[0]}, a category that the "
            "model has not seen. Correct it, or drop the row."
        )
    return np.where(codes < 0, np.nan, codes).astype(np.float32)


def _coded(frame: pd.DataFrame, categories: Categories, name: str) -> pd.DataFrame:
    coded, columns = frame.copy(deep=False), frame.columns.tolist()
    for at, labels in categories.items():
        values = frame.iloc[:, at].to_numpy(dtype=object)
        coded.isetitem(at, code_column(values, labels, f"Column {columns[at]!r} of {name}"))
    return coded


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
                    "Correct it, or leave it out."
                ) from None
