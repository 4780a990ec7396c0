"""Other libraries' containers, as the arrays and pandas objects that the rest of `_data` reads."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd


def standard_form(X: Any) -> Any:
    """Turn masked cells into NaN, a stack of images into rows, and any table into a DataFrame."""
    if isinstance(X, list | tuple) and X and (np.ndim(X[0]) > 1 or np.ma.isMaskedArray(X[0])):
        X = np.ma.stack(X)
    if isinstance(X, np.ma.MaskedArray):
        X = _unmasked(X)
    if getattr(X, "ndim", 0) > 2:
        return np.asarray(X).reshape(X.shape[0], np.prod(X.shape[1:]))
    found = _foreign(X)
    if isinstance(found, nw.LazyFrame):
        raise ValueError("The table is lazy: it has no rows yet. Call its collect() first.")
    if isinstance(found, nw.DataFrame):
        return pd.DataFrame({column.name: _as_series(column) for column in found.iter_columns()})
    return _as_series(found) if isinstance(found, nw.Series) else X


def in_form_of(X: Any, filled: Any) -> Any:
    """Undo `standard_form`: put the `filled` cells into the kind of container that `X` is."""
    if isinstance(found := _foreign(X), nw.DataFrame):
        columns = [_refilled(column, filled[column.name]) for column in found.iter_columns()]
        return found.with_columns(columns).to_native()
    return filled.reshape(X.shape) if getattr(X, "ndim", 0) > 2 else filled


def _foreign(X: Any) -> object:
    if isinstance(X, np.ndarray | pd.DataFrame | pd.Series):
        return None
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        X = arrow.table(X)
    return nw.from_native(X, allow_series=True, pass_through=True)


def _unmasked(X: np.ma.MaskedArray) -> np.ndarray:
    if not np.ma.is_masked(X):
        return X.data
    return np.where(X.mask, np.nan, X.data if X.dtype.kind in "biuf" else X.data.astype(object))


def _as_series(column: nw.Series[Any]) -> pd.Series:
    """It avoids `to_pandas`, for which polars needs pyarrow."""
    column = column.cast(nw.Float64) if column.dtype.is_decimal() else column
    dtype, name = column.dtype, column.name or None
    if dtype.is_float() or (dtype.is_integer() and not column.null_count()):
        return pd.Series(column.to_numpy(), name=name)
    cells = pd.Series(column.to_list(), name=name, dtype="Int64" if dtype.is_integer() else None)
    if isinstance(dtype, nw.Enum):
        return cells.astype(pd.CategoricalDtype(dtype.categories))
    return cells.astype("category") if dtype == nw.Categorical else cells


def _refilled(column: nw.Series[Any], cells: pd.Series) -> nw.Series[Any]:
    if not (column.null_count() or column.dtype.is_float()):
        return column
    filled = nw.new_series(column.name, cells.tolist(), backend=column.implementation)
    if column.dtype.is_decimal() or column.dtype == nw.Unknown:  # the latter had only nulls
        return filled
    return filled.cast(column.dtype)
