"""Missing cells: finding their means, and putting values into them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._backends.protocol import States
from harmonium._baselines.gaussian import JointGaussian
from harmonium._common.notices import literal
from harmonium._data.containers import in_form_of, standard_form
from harmonium._data.encoding import Encoding
from harmonium._data.table import as_frame
from harmonium._likelihood.completions import Completions
from harmonium._machine import Machine
from harmonium._models.inference import Inference
from harmonium._rows import Rows


def with_missing_filled(X: Any, values: np.ndarray, encoding: Encoding) -> Any:
    """A copy of `X` whose missing cells, and no others, are taken from decoded `values`."""
    return in_form_of(X, _filled(standard_form(X), values, encoding))


def _filled(X: Any, values: np.ndarray, encoding: Encoding) -> Any:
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
    """The column keeps its type, unless pandas chose that type only to hold NaN."""
    cells, dtype = column.to_numpy(dtype=object, copy=True), column.dtype
    is_missing = column.isna().to_numpy()
    cells[is_missing] = list(map(round, fills.tolist())) if dtype.kind in "iu" else fills
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(fills).unique().difference(dtype.categories)
        return pd.Categorical(cells, [*dtype.categories, *new], dtype.ordered)
    filled = pd.Series(cells, column.index, object).infer_objects()
    keeps_type = dtype.kind != "O" and (filled.dtype.kind in "iuf" or dtype.kind == "b")
    return filled.astype(dtype) if keeps_type or isinstance(dtype, pd.StringDtype) else filled


def one_row(given: Any, names: list[str] | None, width: int) -> Any:
    """Turn the argument `given` of `RBM.sample` into a table of one row."""
    given = standard_form(given)
    if isinstance(given, Mapping) or (names and isinstance(given, pd.Series)):
        columns = range(width) if names is None else names
        if unknown := [name for name in given.keys() if name not in columns]:  # noqa: SIM118
            name = literal(unknown[0])
            raise ValueError(f"given names {name}, which is no column. Check its spelling.")
        given = [given.get(name, np.nan) for name in columns]
    if not sparse.issparse(given) and np.ndim(given) == 1 and len(given) == width:
        return pd.DataFrame([list(given)], columns=names)
    if np.shape(given) != (1, width):
        raise ValueError(
            f"given must be one row of {width} cells, with NaN where free, but its shape is "
            f"{np.shape(given)}. To fill in many rows, use complete."
        )
    return given


def completed(
    rows: Rows,
    inference: Inference[Machine],
    encoding: Encoding,
    linear: JointGaussian | None = None,
) -> np.ndarray:
    """The rows in the user's units, with means in missing cells. Old imputers blend in `linear`."""
    if not (rows.has_missing and (encoding.warp or encoding.spikes or linear)):
        return encoding.decode(inference.filled(rows))
    means, variances = _moments(rows, inference, encoding)
    if linear:
        is_gaussian, starts = encoding.layout.families == "gaussian", encoding.layout.edges[:-1]
        for block in inference.blocks(rows):
            guesses, theirs = linear.predict(rows.read_dense(block, np.float64))
            # The models' errors are correlated, so each is weighted by its precision squared.
            own, theirs = variances[block] ** 2, theirs[:, starts] ** 2
            share = np.divide(own, own + theirs, np.zeros_like(theirs), where=theirs > 0)
            means[block] += is_gaussian * share * (encoding.decode(guesses) - means[block])
    return means


def _moments(rows: Rows, inference: Inference[Machine], encoding: Encoding) -> list[np.ndarray]:
    """Each cell's decoded mean, and the variance of its unit."""
    starts = encoding.layout.edges[:-1]
    warped = np.union1d(encoding.warp.columns, encoding.spikes.columns)

    def of_whole(machine: Machine, states: States) -> np.ndarray:
        values = encoding.decode(np.array(machine.visible.dense(states)))
        return np.hstack([values, np.zeros_like(values)])

    def of_draws(found: Completions, results: np.ndarray) -> np.ndarray:
        means, centres = encoding.decode(found.means.copy()), found.mean(found.values)
        variances = (found.mean(found.values.astype(np.float64) ** 2) - centres**2)[:, starts]
        # A warp shifts the mean. Only the shift is estimated from draws, which adds less noise.
        means[:, warped] += found.mean(results)[:, warped] - encoding.decode(centres)[:, warped]
        return np.hstack([encoding.bounded(means), variances])

    return np.hsplit(inference.map(rows, of_whole, of_draws), 2)
