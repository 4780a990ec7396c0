"""Check what the caller hands over, and take rows from data of any size without reading it all."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._data.containers import standard_form
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator
from harmonium._estimators.columns import ColumnEstimator
from harmonium._estimators.imputer import rbm_if_imputer


def fitted(model: Estimator, method: str = "save") -> Estimator:
    """The model to draw."""
    if not (isinstance(model, Estimator) and model.__sklearn_is_fitted__()):
        raise ValueError(
            f"This {type(model).__name__} has no weights to draw from. "
            "Pass one of harmonium's models: call fit first."
        )
    model = rbm_if_imputer(model)
    if not hasattr(model, method):
        raise ValueError(
            f"This picture needs a model with {method}, which this {type(model).__name__} lacks."
        )
    return model


def of_columns(model: Estimator) -> ColumnEstimator:
    """The model to draw, for a picture of its weights."""
    model = fitted(model)
    if not isinstance(model, ColumnEstimator):
        raise ValueError(f"An {type(model).__name__} has no picture of its weights.")
    return model


def check_count(name: str, value: object) -> None:
    allow.check(name, value, allow.whole(1))


def as_table(X: Any) -> Any:
    """Give X as an array, a DataFrame or a CSR matrix. A memory-mapped array stays on disk."""
    X = standard_form(X)
    if not (sparse.issparse(X) or isinstance(X, pd.DataFrame)):
        X = np.asarray(X)
    if X.ndim != 2:
        fix = "X.reshape(1, -1) for one sample"
        raise ValueError(f"X must have one sample a row, but its shape is {X.shape}. Use {fix}.")
    if 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}. Pass at least one row and one column.")
    return X.tocsr() if sparse.issparse(X) else X


def some_rows(table: Any, most: int) -> np.ndarray:
    """A fixed random choice, because the first rows of a sorted file are not typical."""
    n_rows = table.shape[0]
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def take_rows(table: Any, rows: slice | np.ndarray) -> Any:
    """Select rows by position. The container is kept, so that a model still sees column names."""
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]


def as_numbers(table: Any) -> np.ndarray:
    """Give a dense float array, with NaN for missing cells."""
    try:
        if isinstance(table, pd.DataFrame):
            return table.to_numpy(float, na_value=np.nan)
        return np.asarray(table.toarray() if sparse.issparse(table) else table, float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Only numbers can be drawn ({error}). Drop or encode the other columns."
        ) from error
