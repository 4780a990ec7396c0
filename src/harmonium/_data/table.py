"""Users' data as checked numbers, with a way to name a bad cell."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from harmonium._backends.protocol import States, is_sparse
from harmonium._common.blocks import block_length
from harmonium._common.keys import generator
from harmonium._common.notices import literal, warn
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._data.containers import standard_form

Categories = Mapping[int, list[Any]]  # by the column's position

ROUNDING = 1e-6  # of a range's width: scalers overshoot by about this much
_ARRAY_CHECKS = {"accept_sparse": "csr", "ensure_all_finite": False}


class Table:
    """Numbers in an array or CSR matrix. A category stands as its position in a list.

    They are finite, except that with `allow_missing` a missing one is NaN.
    """

    def __init__(
        self,
        values: States,
        name: str = "X",
        columns: Sequence[Hashable] | None = None,
        *,
        allow_missing: bool = False,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        if is_sparse(values) and not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        self.values, self._name, self._columns, self.group = values, name, columns, group
        extremes = self._gather_extremes()
        self.lowest, self.highest = min(extremes), max(extremes)
        self.has_missing = any(map(math.isnan, extremes))
        if self.has_missing:
            if not allow_missing:
                self.refuse_missing("Fill it in, or drop the row.")
            lows, highs = self.column_ranges()
            self.lowest, self.highest = float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))
        if math.isinf(self.lowest) or math.isinf(self.highest):
            self.refuse(np.isinf, "Replace it with a finite number, or drop the row.")

    def _gather_extremes(self) -> list[float]:
        values, group = self.values, self.group
        if len(set(group.all_gather(values.shape))) > 1:
            raise ValueError(
                f"The processes of this run were given {self._name} in different shapes. Give "
                "each the whole of it: each reads only its own share."
            )
        if group.size > 1:
            own = group.shard(values.shape[0])
            values = values[own.start : own.stop]
        found = [float(values.min()), float(values.max())] if values.shape[0] else []
        return [extreme for each in group.all_gather(found) for extreme in each]

    def total(self, per_column: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum of a function's results on all blocks of rows."""
        own = sum(map(per_column, self._own_blocks()))
        return cast(np.ndarray, sum(self.group.all_gather(own)))

    def count(self, is_counted: Callable[[np.ndarray], np.ndarray]) -> int:
        return int(self.total(lambda x: is_counted(x).sum()))

    def sample(self, n_rows: int) -> np.ndarray:
        """A fixed random choice of at most so many rows, and at most a block."""
        total, width = self.values.shape
        rows = generator(0).choice(total, min(total, n_rows, block_length(width)), replace=False)
        own = self.group.shard(total)
        part = self.dense(np.sort(rows[(own.start <= rows) & (rows < own.stop)]))
        return np.concatenate(self.group.all_gather(part))

    def _own_blocks(self) -> Iterator[np.ndarray]:
        return map(self.dense, self.group.shard_blocks(*self.values.shape))

    def column_ranges(self, of: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The least and greatest values, shape (2, columns); NaN for a column without any."""
        lows, highs = ranges = np.full((2, self.values.shape[1]), np.nan)
        for values in map(of, self._own_blocks()):
            np.fmin(lows, np.fmin.reduce(values), out=lows)
            np.fmax(highs, np.fmax.reduce(values), out=highs)
        everyone = np.array(self.group.all_gather(ranges))
        return np.array([np.fmin.reduce(everyone[:, 0]), np.fmax.reduce(everyone[:, 1])])

    def dense(self, which: slice | np.ndarray) -> np.ndarray:
        values = self.values[which]
        return values.toarray() if is_sparse(values) else values

    def find(self, is_bad: Callable[[np.ndarray], np.ndarray]) -> str | None:
        """A phrase that names the first bad cell, if there is one. A missing one is not bad."""
        return self._first(lambda x: is_bad(x) & ~np.isnan(x) if self.has_missing else is_bad(x))

    def _first(self, is_bad: Callable[[np.ndarray], np.ndarray]) -> str | None:
        blocks = self.group.shard_blocks(*self.values.shape)
        masks = ((is_bad(self.dense(block)), block.start) for block in blocks)
        own = next((self.name_first(bad, start) for bad, start in masks if bad.any()), None)
        return next(filter(None, self.group.all_gather(own)), None)

    def name_first(self, mask: np.ndarray, first_row: int = 0) -> str:
        row, column = divmod(first_row * mask.shape[1] + int(mask.argmax()), mask.shape[1])
        value = f"{float(self.values[row, column]):.7g}".replace("nan", "NaN")
        return f"{self._name} has {value} in row {row}, column {self.label(column)}"

    def with_values(self, values: np.ndarray) -> "Table":
        return Table(values, self._name, self._columns, allow_missing=True, group=self.group)

    def refuse(self, is_bad: Callable[[np.ndarray], np.ndarray], advice: str) -> None:
        if cell := self.find(is_bad):
            raise ValueError(f"{cell}. {advice}")

    def refuse_missing(self, advice: str) -> None:
        if self.has_missing:
            raise ValueError(f"{self._first(np.isnan)}. {advice}")

    def refuse_empty_columns(self) -> None:
        if self.has_missing and (empty := np.isnan(self.column_ranges()[0])).any():
            raise ValueError(
                f"Column {self.label(empty.argmax())} of {self._name} has only missing values, "
                "so nothing can be learnt about it. Leave it out."
            )

    def label(self, column: int | np.integer) -> str:
        return str(column) if self._columns is None else literal(self._columns[int(column)])

    def lies_in(self, low: float, high: float) -> bool:
        slack = ROUNDING * (high - low)
        return not (self.lowest < low - slack or self.highest > high + slack)


def checked_numbers(
    X: Any, categories: Categories, name: str, validate: Callable[..., States]
) -> States:
    """For a `Table`. `validate` is scikit-learn's `validate_data`, for the expected columns."""
    if categories or _has_objects(X):
        frame = as_frame(X)
        validate(frame, skip_check_array=True)
        numbers = _as_numbers(frame, categories, name)
        return _numeric(check_array(numbers, input_name=name, **_ARRAY_CHECKS))
    try:
        return _numeric(validate(X, **_ARRAY_CHECKS))
    except ValueError as error:
        if "string" not in str(error):
            raise
        raise ValueError(f"{error}. Give a table with text as a DataFrame.") from None


def table_of(
    values: Any, name: str, width: int | None = None, group: ProcessGroup = SINGLE_PROCESS
) -> Table:
    """An array other than the estimator's input."""
    values = standard_form(values)
    given = _as_numbers(values, {}, name) if _has_objects(values) else values
    numbers = _numeric(check_array(given, input_name=name, **_ARRAY_CHECKS))
    if width is not None and numbers.shape[1] != width:
        raise ValueError(f"{name} must have {width} columns, not {numbers.shape[1]}.")
    columns = values.columns.tolist() if hasattr(values, "columns") else None
    return Table(numbers, name, columns, group=group)


def as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    values = X.toarray() if is_sparse(X) else X if isinstance(X, list) else np.asarray(X)
    if np.ndim(values) != 2:
        raise ValueError(f"X must have one sample a row, but its shape is {np.shape(values)}.")
    return pd.DataFrame(values)


def code_column(values: np.ndarray, labels: list[Any], name: str) -> tuple[np.ndarray, str | None]:
    """Each value's position in `labels`, or NaN; and a phrase that names the first unknown one."""
    codes = pd.Index(labels, dtype=object).get_indexer(values.astype(object))
    unknown = [
        f"{name} has {literal(values[row])} in row {row}, a category that the model has not seen"
        for row in np.flatnonzero((codes < 0) & pd.notna(values))[:1]
    ]
    return np.where(codes < 0, np.nan, codes).astype(np.float32), next(iter(unknown), None)


def _has_objects(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and any(dtype.kind in "OMm" for dtype in set(X.dtypes))


def _as_numbers(frame: pd.DataFrame, categories: Categories, name: str) -> pd.DataFrame:
    numbers = frame.copy(deep=False)
    for at, (label, column) in enumerate(frame.items()):
        place = f"Column {literal(label)} of {name}"
        if at in categories:
            codes, unknown = code_column(column.to_numpy(dtype=object), categories[at], place)
            numbers.isetitem(at, codes)
            if unknown:
                n_unknown = int(np.isnan(codes).sum() - column.isna().sum())
                warn(f"{unknown}. Such cells ({n_unknown:,} in all) count as missing.")
        elif isinstance(column.dtype, pd.SparseDtype):  # beside text, so the result is dense
            numbers.isetitem(at, column.to_numpy(np.float64))
        elif column.dtype.kind in "OMm":
            try:
                cells = np.where(column.isna(), np.nan, column.to_numpy(dtype=object))
                numbers.isetitem(at, cells.astype(np.float64))
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{place} is not numeric ({error}). Correct it, or leave it out."
                ) from None
    return numbers


def _numeric(values: States) -> States:
    return values.astype(np.float64) if values.dtype == object else values
