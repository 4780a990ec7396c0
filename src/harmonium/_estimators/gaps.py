"""What fills an estimator's missing cells, and putting the result back into the user's table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.likelihood.completions import Completer
from harmonium._engine.machine import Machine, Parameters
from harmonium._engine.units.layout import Layout
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.runtime import backend_for
from harmonium._estimators.table import as_frame


class GapModel(NamedTuple):
    parameters: Parameters
    layouts: tuple[Layout, Layout]
    base: np.ndarray

    @classmethod
    def of_independent_columns(cls, layout: Layout, base: np.ndarray) -> "GapModel":
        unconnected = np.zeros((layout.width, 1)), base, np.zeros(1), layout.unit_precision()
        return cls(Parameters(*unconnected), (layout, Layout.uniform("bernoulli", 1)), base)

    def on(self, backend: Backend) -> Machine:
        return Machine.on(backend, self.parameters, self.layouts)

    @contextmanager
    def completer(self, model: Any, dtype: Any) -> Iterator[Completer]:
        with backend_for(model, dtype) as own, backend_for(model) as fast:
            yield Completer(self.on(own), self.on(fast), self.base)


def with_gaps_filled(X: Any, values: np.ndarray, encoding: Encoding) -> Any:
    """A copy of `X` whose missing cells, and no others, are taken from decoded `values`."""
    if not isinstance(X, pd.DataFrame) and not encoding.categories:
        given = np.asarray(X.toarray() if sparse.issparse(X) else X, values.dtype)
        return np.where(np.isnan(given), values, given)
    frame = as_frame(X).copy()
    for at in np.flatnonzero(frame.isna().any()).tolist():
        column = frame.iloc[:, at]
        fills = values[column.isna().to_numpy(), at]
        if at in encoding.categories:
            fills = np.array(encoding.categories[at], object)[fills.astype(int)]
        elif encoding.dtypes.get(at) == "bool" or column.dtype.kind == "b":
            fills = fills > 0.5
        frame.isetitem(at, _filled_column(column, fills))
    return frame if isinstance(X, pd.DataFrame) else frame.to_numpy()


def _filled_column(column: pd.Series, fills: np.ndarray) -> Any:
    """Of the column's own type, unless pandas chose that only because it had to hold NaN."""
    cells, dtype = column.to_numpy(dtype=object, copy=True), column.dtype
    cells[column.isna().to_numpy()] = (
        list(map(round, fills.tolist())) if dtype.kind in "iu" else fills
    )
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(fills).unique().difference(dtype.categories)
        return pd.Categorical(cells, [*dtype.categories, *new], dtype.ordered)
    filled = pd.Series(cells, column.index, object).infer_objects()
    keeps_type = dtype.kind != "O" and (filled.dtype.kind in "iuf" or dtype.kind == "b")
    return filled.astype(dtype) if keeps_type or isinstance(dtype, pd.StringDtype) else filled
