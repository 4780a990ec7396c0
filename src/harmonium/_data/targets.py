"""What a model predicts: classes, or real values."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from harmonium._common.notices import listed, literal, warn
from harmonium._common.process_group import ProcessGroup
from harmonium._data.column_types import standardised
from harmonium._data.encoding import Encoding
from harmonium._data.table import Table, code_column, table_of
from harmonium._io.model_file import Record
from harmonium._rows import Rows
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class Classes:
    labels: np.ndarray  # sorted
    names: list[str]  # the column's, if it had one

    @classmethod
    def of(cls, y: Any, group: ProcessGroup) -> Self:
        return cls(_classes_in(column_or_1d(y, warn=True)), _names_of(y))

    def following(self, state: Record) -> Self:
        return self

    @property
    def layout(self) -> Layout:
        return Layout(["categorical"], [len(self.labels)])

    def rows(self, y: Any, name: str, group: ProcessGroup) -> Rows:
        return Encoding.plain(self.layout).rows(Table(self.codes(y, name)[:, None], name))

    def codes(self, y: Any, name: str) -> np.ndarray:
        codes, unknown = code_column(column_or_1d(y), self.labels.tolist(), name)
        if unknown:
            raise ValueError(f"{unknown}. Correct it, or drop the row.")
        return codes

    def warn_of_unknown(self, y: Any) -> None:
        classes = self.labels.tolist()
        if unknown := [x for x in pd.unique(column_or_1d(y)).tolist() if x not in classes]:
            warn(
                f"y has labels that the model was not trained on: {listed(map(repr, unknown))}. "
                f"Their rows count as errors. Its classes are {listed(map(repr, classes))}."
            )

    def code_of(self, label: Hashable, name: str) -> int:
        classes = self.labels.tolist()
        if label not in classes:
            raise ValueError(
                f"{name} names {literal(label)}, which is no class. Choose from {classes}."
            )
        return int(classes.index(label))

    def record(self) -> Record:
        return {"classes": (self.labels.tolist(), self.labels.dtype.str)}

    @classmethod
    def from_record(cls, record: Record, names: list[str]) -> Self:
        return cls(np.array(*record["classes"]), names)


@dataclass(frozen=True)
class RealTargets:
    encoding: Encoding
    is_flat: bool  # whether `y` had one dimension
    names: list[str]

    @classmethod
    def of(cls, y: Any, group: ProcessGroup) -> Self:
        table = table_of(_as_columns(y), "y", group=group)
        plain = Encoding.plain(Layout.uniform("gaussian", table.values.shape[1]))
        # Unwarped, since errors are to be small in the user's units.
        return cls(standardised(plain, table, warped=False), np.asarray(y).ndim == 1, _names_of(y))

    def following(self, state: Record) -> Self:
        """Use the encoding in a checkpoint's state, if that has as many targets."""
        theirs = Encoding.from_record(state["targets"])
        return replace(self, encoding=theirs) if theirs.families == self.encoding.families else self

    @property
    def layout(self) -> Layout:
        return self.encoding.layout

    def rows(self, y: Any, name: str, group: ProcessGroup) -> Rows:
        if self.names and set(getattr(y, "columns", ())) == set(self.names):
            y = y[self.names]
        return self.encoding.rows(table_of(_as_columns(y), name, self.layout.width, group))

    def decode(self, units: np.ndarray) -> np.ndarray:
        values = self.encoding.unbounded.decode(units.astype(np.float64))
        return values[:, 0] if self.is_flat else values

    def record(self) -> Record:
        return {"targets": self.encoding.record(), "is_flat": self.is_flat}

    @classmethod
    def from_record(cls, record: Record, names: list[str]) -> Self:
        return cls(Encoding.from_record(record["targets"]), record["is_flat"], names)


def _names_of(y: Any) -> list[str]:
    names = getattr(y, "columns", [getattr(y, "name", None)])
    return list(names) if all(isinstance(name, str) for name in names) else []


def _as_columns(y: Any) -> Any:
    values = y if hasattr(y, "columns") else np.asarray(y)
    return values[:, None] if values.ndim == 1 else values


def _classes_in(labels: np.ndarray) -> np.ndarray:
    if len(missing := np.flatnonzero(pd.isna(labels))):
        raise ValueError(
            f"y has NaN, not a label, in row {missing[0]}. Give rows without one as X_unlabeled."
        )
    labels = labels if labels.dtype != object else pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        raise ValueError("Unknown label type: y mixes text with other values. Make them all text.")
    if labels.dtype.kind not in "biufUO":
        raise ValueError(f"Unknown label type: y holds {labels.dtype}. Give numbers or text.")
    if labels.dtype.kind == "f" and len(real := labels[labels != labels.round()]):
        raise ValueError(
            f"Unknown label type: y holds continuous values, such as {real[0]:g}. To predict "
            "numbers, use DBNRegressor (--task regress). If they are classes, give them as text."
        )
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. Give two or more.")
    return classes
