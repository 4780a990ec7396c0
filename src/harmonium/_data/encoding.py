"""Between the user's columns and a layer's units. It is learnt once, in `fit`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from harmonium._common.blocks import blocks, gather
from harmonium._data.table import Table
from harmonium._io.model_file import Record
from harmonium._rows import BernoulliRows, FixedRows, Rows, inferred_in
from harmonium._units.layout import Layout

_FARTHEST = 1e6  # standard deviations; squares of more lose all meaning in float32


@dataclass(frozen=True)
class Encoding:
    """A number becomes `(value - shift) / scale`, and a category one unit of a group."""

    families: list[str]
    shift: np.ndarray
    scale: np.ndarray
    categories: dict[int, list[Any]] = field(default_factory=dict)
    dtypes: dict[int, str] = field(default_factory=dict)  # "bool", "category" or "ordered"

    @classmethod
    def plain(cls, layout: Layout) -> "Encoding":
        """For values that are in the units' own terms already."""
        grouped = np.flatnonzero(layout.families == "categorical").tolist()
        categories = {column: list(range(layout.sizes[column])) for column in grouped}
        ones = np.ones(len(layout.sizes))
        return cls(layout.families.tolist(), 0 * ones, ones, categories)

    @classmethod
    def bernoulli(cls, width: int, low: float, high: float) -> "Encoding":
        return cls(["bernoulli"] * width, np.full(width, low), np.full(width, high - low))

    def with_label(self, n_classes: int) -> "Encoding":
        return Encoding(
            [*self.families, "categorical"],
            np.append(self.shift, 0),
            np.append(self.scale, 1),
            self.categories | {len(self.families): list(range(n_classes))},
            self.dtypes,
        )

    def record(self) -> Record:
        return {
            "families": self.families,
            "shift": self.shift,
            "scale": self.scale,
            "categories": list(self.categories.items()),
            "dtypes": list(self.dtypes.items()),
        }

    @classmethod
    def from_record(cls, record: Record) -> "Encoding":
        by_column = dict(record["categories"]), dict(record["dtypes"])
        return cls(record["families"], record["shift"], record["scale"], *by_column)

    @cached_property
    def layout(self) -> Layout:
        sizes = [len(self.categories.get(column, [0])) for column in range(len(self.families))]
        return Layout(self.families, sizes)

    @property
    def input_range(self) -> tuple[float, float] | None:
        """What all Bernoulli columns of numbers are mapped from."""
        columns = np.flatnonzero(self.layout.families == "bernoulli").tolist()
        if not columns:
            return None
        first = min(columns, key=lambda column: column in self.dtypes)
        return float(self.shift[first]), float(self.shift[first] + self.scale[first])

    @property
    def unit_scales(self) -> np.ndarray:
        return self.scale.repeat(self.layout.sizes)

    @property
    def unit_log_jacobians(self) -> np.ndarray:
        """What the energy of a row gains when its density is taken in the user's units."""
        is_density = self.layout.families == "gaussian"
        return (np.log(self.scale) * is_density).repeat(self.layout.sizes)

    @property
    def log_jacobian(self) -> float:
        return float(self.unit_log_jacobians.sum())

    def log_jacobians(self, rows: Rows) -> float | np.ndarray:
        """Of each row's observed cells."""
        if not rows.has_missing:
            return self.log_jacobian
        parts = (rows.read_dense(block) for block in blocks(len(rows), rows.width))
        terms = (~np.isnan(part) @ self.unit_log_jacobians for part in parts)
        return gather(terms, len(rows), rows.dtype)

    def unit_names(self, names: list[str]) -> list[str]:
        return [
            name if label is None else f"{name}={label}"
            for column, name in enumerate(names)
            for label in self.categories.get(column, [None])
        ]

    def rows(self, table: Table) -> Rows:
        """Values that lie outside a Bernoulli column's range are clipped."""
        if self.layout.only_bernoulli and np.ptp(self.shift) == np.ptp(self.scale) == 0:
            low, high = float(self.shift[0]), float(self.shift[0] + self.scale[0])
            clip = table.lowest < low or table.highest > high
            return BernoulliRows(table.values, low, high, clip, table.has_missing)
        return _Encoded(table, self)

    def encode(self, values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        layout = self.layout
        numbers = ((values - self.shift) / self.scale).clip(*self._limits)
        if not self.categories:
            return numbers.astype(dtype)
        units = np.zeros((len(values), layout.width), dtype)
        grouped, starts = layout.families == "categorical", layout.edges[:-1]
        units[:, starts[~grouped]] = numbers[:, ~grouped]
        codes = np.nan_to_num(values[:, grouped]).astype(np.int64)
        np.put_along_axis(units, starts[grouped] + codes, 1, axis=1)
        if (missing := np.isnan(numbers)).any():
            units[missing.repeat(layout.sizes, axis=1)] = np.nan
        return units

    def decode(self, units: np.ndarray) -> np.ndarray:
        """A number for each column; for a categorical one, the position of the likeliest."""
        edges = self.layout.edges
        values = units[:, edges[:-1]] if self.categories else units
        for column in self.categories:
            values[:, column] = units[:, edges[column] : edges[column + 1]].argmax(axis=1)
        values *= self.scale
        values += self.shift
        return values

    def for_user(
        self, units: np.ndarray, names: list[str] | None = None, *, drawn: bool = False
    ) -> Any:
        """A DataFrame if columns have names, and the rows are drawn or have categories."""
        # Draws have no input to take a precision from, and float32 would blur a large shift.
        widened = drawn and self.layout.continuous
        return self.labelled(self.decode(units.astype(float) if widened else units), names, drawn)

    def labelled(self, values: np.ndarray, names: list[str] | None, drawn: bool) -> Any:
        """`for_user`, from decoded values."""
        if not self.categories and (names is None or not drawn):
            return values
        frame = pd.DataFrame(values, columns=names)
        for column, labels in self.categories.items():
            ordered = self.dtypes.get(column) == "ordered"
            picked = pd.Categorical.from_codes(values[:, column].astype(int), labels, ordered)
            frame.isetitem(column, picked if column in self.dtypes else np.asarray(picked))
        for column, dtype in self.dtypes.items():
            if drawn and dtype == "bool":
                frame.isetitem(column, values[:, column].astype(bool))
        return frame.to_numpy() if names is None else frame

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        is_bernoulli = self.layout.families == "bernoulli"
        return np.where(is_bernoulli, 0, -_FARTHEST), np.where(is_bernoulli, 1, _FARTHEST)


@dataclass(frozen=True)
class _Encoded(FixedRows):
    table: Table
    encoding: Encoding

    def __len__(self) -> int:
        return self.table.values.shape[0]

    @property
    def layout(self) -> Layout:
        return self.encoding.layout

    @property
    def scales(self) -> np.ndarray:
        return self.encoding.unit_scales

    @property
    def has_missing(self) -> bool:
        return self.table.has_missing

    @property
    def dtype(self) -> type:
        return inferred_in(self.table.values)

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        return self.encoding.encode(self.table.dense(which), dtype)
