"""Between the user's columns and a layer's units. It is learnt once, in `fit`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from harmonium._common.blocks import blocks, gather
from harmonium._data.spikes import Spikes
from harmonium._data.support import Support
from harmonium._data.table import Table
from harmonium._data.tails import Tails
from harmonium._data.warp import Warp
from harmonium._io.model_file import Record
from harmonium._rows import BernoulliRows, FixedRows, Rows, inferred_in
from harmonium._units.layout import Layout

FARTHEST = 1e6  # standard deviations; squares of more lose all meaning in float32
_PARTS: dict[str, Any] = {"warp": Warp, "support": Support, "spikes": Spikes, "tails": Tails}


@dataclass(frozen=True)
class Encoding:
    """A number becomes `(warp(spikes(value)) - shift) / scale`, a category a unit of a group."""

    families: list[str]
    shift: np.ndarray
    scale: np.ndarray
    categories: dict[int, list[Any]] = field(default_factory=dict)
    dtypes: dict[int, str] = field(default_factory=dict)  # "bool", "int", "category" or "ordered"
    warp: Warp = field(default_factory=Warp)
    support: Support | None = None  # clips the values that go in and come out
    spikes: Spikes = field(default_factory=Spikes)
    tails: Tails = field(default_factory=Tails)  # take the place of clipping, in `unbounded`

    @classmethod
    def plain(cls, layout: Layout) -> "Encoding":
        """The identity, for values that are already those of the units."""
        grouped = np.flatnonzero(layout.families == "categorical").tolist()
        categories = {column: list(range(layout.sizes[column])) for column in grouped}
        ones = np.ones(len(layout.sizes))
        return cls(layout.families.tolist(), 0 * ones, ones, categories)

    @classmethod
    def bernoulli(cls, width: int, low: float, high: float) -> "Encoding":
        return cls(["bernoulli"] * width, np.full(width, low), np.full(width, high - low))

    def with_label(self, n_classes: int) -> "Encoding":
        return replace(
            self,
            families=[*self.families, "categorical"],
            shift=np.append(self.shift, 0),
            scale=np.append(self.scale, 1),
            categories=self.categories | {len(self.families): list(range(n_classes))},
            support=self.support and self.support.with_free_column(),
        )

    @cached_property
    def unbounded(self) -> "Encoding":
        """The same without clipping, as a density must fall off beyond the training rows."""
        return replace(self, support=None) if self.layout.continuous else self

    def record(self) -> Record:
        """Parts that it lacks are left out, as checkpoints hold digests of such records."""
        parts = {name: getattr(self, name) for name in _PARTS}
        return {
            "families": self.families,
            "shift": self.shift,
            "scale": self.scale,
            "categories": list(self.categories.items()),
            "dtypes": list(self.dtypes.items()),
        } | {name: part.record() for name, part in parts.items() if part}

    @classmethod
    def from_record(cls, record: Record) -> "Encoding":
        by_column = dict(record["categories"]), dict(record["dtypes"])
        parts = {name: x.from_record(record[name]) for name, x in _PARTS.items() if name in record}
        return cls(record["families"], record["shift"], record["scale"], *by_column, **parts)

    @cached_property
    def layout(self) -> Layout:
        sizes = [len(self.categories.get(column, [0])) for column in range(len(self.families))]
        return Layout(self.families, sizes)

    @cached_property
    def input_range(self) -> tuple[float, float] | None:
        """The values that become 0 and 1 in the Bernoulli columns of numbers."""
        columns = np.flatnonzero(self.layout.families == "bernoulli").tolist()
        if not columns:
            return None
        first = min(columns, key=lambda column: self.dtypes.get(column) == "bool")
        return float(self.shift[first]), float(self.shift[first] + self.scale[first])

    @property
    def slopes(self) -> np.ndarray:
        """The derivative of each column's value by its unit's, at the column's mean."""
        slopes, warped = self.scale.astype(np.float64), self.warp.columns
        slopes[warped] *= np.exp(self.warp.log_slopes(self.shift[warped]))
        return slopes

    def log_jacobians(self, rows: Rows) -> float | np.ndarray:
        """For each row, the log-Jacobian of decoding its observed cells from `unbounded`."""
        if not (rows.has_missing or self.warp or self.tails):
            return float(self._log_scales.sum())
        parts = (rows.read_dense(block, rows.dtype) for block in blocks(len(rows), rows.width))
        return gather(map(self.unbounded.log_jacobians_at, parts), len(rows), rows.dtype)

    def log_jacobians_at(self, units: np.ndarray) -> np.ndarray:
        """The same, for rows that have been read with this very encoding."""
        units, at = units[:, self.layout.edges[:-1]], self.warp.columns
        of_tails = self.tails.undo(units) if self.tails and not self.support else 0
        log_slopes = self.warp.log_slopes(units[:, at] * self.scale[at] + self.shift[at])
        return ~np.isnan(units) @ self._log_scales + np.nansum(log_slopes, axis=1) + of_tails

    @property
    def _log_scales(self) -> np.ndarray:
        return np.log(self.scale) * (self.layout.families == "gaussian")

    def unit_names(self, names: list[str]) -> list[str]:
        return [
            name if label is None else f"{name}={label}"
            for column, name in enumerate(names)
            for label in self.categories.get(column, [None])
        ]

    def rows(self, table: Table) -> Rows:
        """Values that lie outside their column's range are clipped."""
        if self.common_range:
            low, high = self.common_range
            clip = table.lowest < low or table.highest > high
            return BernoulliRows(table.values, low, high, clip, table.has_missing)
        return _Encoded(table, self)

    @cached_property
    def common_range(self) -> tuple[float, float] | None:
        """The input range, if all columns are Bernoulli and share it."""
        is_common = self.layout.only_bernoulli and np.ptp(self.shift) == np.ptp(self.scale) == 0
        return self.input_range if is_common else None

    def encode(self, values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        layout = self.layout
        if self.support and layout.continuous:
            values = self.support.clipped(values)
        numbers = self.standardised(values).clip(*self.unit_ranges.clip(-FARTHEST, FARTHEST))
        numbers = numbers if self.support else self.tails(numbers)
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

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (self.warp(self.spikes(values)) - self.shift) / self.scale

    def decode(self, units: np.ndarray, *, drawn: bool = False) -> np.ndarray:
        """A number for each column; for a categorical one, the position of the likeliest.

        `units` is overwritten. Rows that were `drawn` become possible ones.
        """
        edges = self.layout.edges
        values = units[:, edges[:-1]] if self.categories else units
        for column in self.categories:
            values[:, column] = units[:, edges[column] : edges[column + 1]].argmax(axis=1)
        values *= self.scale
        values += self.shift
        values = self.bounded(self.spikes.undo(self.warp.undo(values))).astype(
            values.dtype, copy=False
        )
        return self.support.nearest(values) if drawn and self.support else values

    def squared_errors(self, units: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each row's error in the user's units, where `units` reconstructs `values`."""
        errors = (units - self.encode(values, units.dtype)) * self.scale.repeat(self.layout.sizes)
        if (is_gaussian := self.layout.families == "gaussian").any():
            differences = self.decode(units) - values
            errors[:, self.layout.units_of("gaussian")] = differences[:, is_gaussian]
        return np.nansum(np.square(errors), axis=1)

    def for_user(
        self, units: np.ndarray, names: list[str] | None = None, *, drawn: bool = False
    ) -> Any:
        """A DataFrame if columns have names, and the rows are drawn or have categories."""
        # Draws have no input to take a precision from, and float32 would blur a large shift.
        widened = drawn and self.layout.continuous
        values = self.decode(units.astype(float) if widened else units, drawn=drawn)
        return self.labelled(values, names, drawn)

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
            own = values[:, column]
            if drawn and dtype == "bool":
                frame.isetitem(column, own.astype(bool))
            # `given` or later training may have brought in fractions.
            elif drawn and dtype == "int" and names and np.all((own % 1 == 0) & (abs(own) < 2**63)):
                frame.isetitem(column, own.astype(np.int64))
        return frame.to_numpy() if names is None else frame

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return (
            values.clip(*self.support.bounds) if self.support and self.layout.continuous else values
        )

    @cached_property
    def unit_ranges(self) -> np.ndarray:
        """The least and greatest mean of each column's unit, shape (2, columns)."""
        families = self.layout.families
        lows = np.select([families == "bernoulli", families == "spin"], [0, -1], -np.inf)
        return np.array([lows, np.where(np.isfinite(lows), 1, np.inf)])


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
        return self.encoding.slopes.repeat(self.layout.sizes)

    def log_jacobians(self, units: np.ndarray) -> np.ndarray:
        return self.encoding.log_jacobians_at(units)

    @property
    def has_missing(self) -> bool:
        return self.table.has_missing

    @property
    def dtype(self) -> type:
        return inferred_in(self.table.values)

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        return self.encoding.encode(self.table.dense(which), dtype)
