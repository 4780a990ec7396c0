"""The tasks that predict a target: classification and regression."""

import math
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from harmonium import DBNRegressor
from harmonium._cli import outputs, terminal
from harmonium._cli.labels import of_folders, read_labels
from harmonium._cli.matching import matched_targets, read_for, read_like, target_names
from harmonium._cli.options import Sources
from harmonium._cli.tasks.base import Inputs
from harmonium._cli.tasks.tables import TableTask
from harmonium._cli.terminal import Facts
from harmonium._common.notices import shown, warn
from harmonium._estimators.supervised import Classifier, Supervised
from harmonium._io.cells import to_number

S = TypeVar("S", bound=Supervised)


class SupervisedTask(TableTask[S]):
    own_flags: ClassVar[tuple[str, ...]] = ("labels",)

    def scores(self, sources: Sources, method: str) -> Facts:
        rows, table = self._read(sources)
        if not (sources.targets or sources.labels):
            classes = of_folders(rows, sources.data, self._classes)
            table = table if classes is None else classes
        path = sources.labels_of_data or sources.data
        table = None if table is None else matched_targets(self.model, table, path)
        return {**self._metric(rows, self._as_y(table, path), method), "rows": rows.shape[0]}

    def predict(self, sources: Sources, out: Path | None) -> None:
        self._write_predictions(self.model.predict, target_names(self.model), sources, out)

    def _inputs(self, sources: Sources) -> Inputs:
        read, labels = sources.read, iter(sources.labels)
        targets = [] if sources.labels else sources.targets  # those among the columns of the data

        def y_of(path: Path, rows: Any, table: pd.DataFrame | None) -> Any:
            if file := next(labels, None):
                table = read_labels(file, read, sources.targets, rows, path)
            elif table is None:
                table = of_folders(rows, path)
            return self._as_y(table, file or path)

        rows, table = read(sources.data, targets)
        y, more = y_of(sources.data, rows, table), {}
        if sources.validation:
            more["X_val"], table = read_like(rows, sources.validation, read, targets)
            more["y_val"] = y_of(sources.validation, more["X_val"], table)
        if sources.unlabeled:
            more["X_unlabeled"], _ = read_like(rows, sources.unlabeled, read, targets, False)
        return Inputs(rows, y, more)

    def _as_y(self, table: pd.DataFrame | None, path: Path) -> Any:
        """`y`, from the table of targets that the file at `path` gave, if it gave one."""
        if table is None:
            raise ValueError(
                f"The model needs the column to predict in {path}. Name it with --target, or give "
                "a file of its own with --labels."
            )
        table = self._checked_targets(table, path)
        for name, column in table.items():
            if column.isna().any():
                raise ValueError(
                    f"The target {name!r} is missing in row {column.isna().argmax()}. Leave that "
                    "row out, or to train on it, move it to a file for --unlabeled."
                )
        return table.iloc[:, 0] if table.shape[1] == 1 else table

    @abstractmethod
    def _checked_targets(self, table: pd.DataFrame, path: Path) -> pd.DataFrame: ...

    def _settings(self) -> Facts:
        params = self.model.get_params()
        return super()._settings() | {
            "targets": target_names(self.model) or None,
            "classes": self._classes or None,
            **{name: params.get(name) for name in ("fine_tune", "objective")},
        }

    def _write_predictions(
        self, method: Callable[[Any], Any], names: list[str], sources: Sources, out: Path | None
    ) -> None:
        self.check_flags(columns=sources.columns)
        rows, _ = read_for(self.model, sources.data, sources.read)
        results = (x.reshape(len(x), -1) for x in self._in_blocks(method, rows))
        outputs.write_for(rows, results, out, names or None, stem="label")


class RegressorTask(SupervisedTask[DBNRegressor]):
    def _checked_targets(self, table: pd.DataFrame, path: Path) -> pd.DataFrame:
        return table.apply(_as_numbers)

    def _metric(self, rows: Any, y: Any, method: str) -> Facts:
        return {"r2": float(self.model.score(rows, y))}


class ClassifierTask(SupervisedTask[Classifier]):
    own_flags: ClassVar = ("labels", "label")

    def predict_probabilities(self, sources: Sources, out: Path | None) -> None:
        names = list(map(str, self.model.classes_))
        self._write_predictions(self.model.predict_proba, names, sources, out)

    def _checked_targets(self, table: pd.DataFrame, path: Path) -> pd.DataFrame:
        if table.shape[1] > 1:
            raise ValueError(
                f"{path} has {table.shape[1]:,} columns, but a classifier predicts one. Name the "
                "column of labels with --target."
            )
        return table

    def _metric(self, rows: Any, y: Any, method: str) -> Facts:
        labels, known = y.tolist(), set(map(_meaning, self._classes))
        if unknown := [label for label in labels if _meaning(label) not in known]:
            warn(
                f"{len(unknown):,} of {len(labels):,} rows count as errors, as the model "
                f"was not trained on their labels: {terminal.listed(list(dict.fromkeys(unknown)))}."
                f" Its classes are {terminal.listed(self._classes)}."
            )
        meanings = pd.Series(map(_meaning, [*self._classes, *labels]), dtype=object)
        classes, truth = np.split(meanings.factorize()[0], [len(self._classes)])
        logs = self.model.predict_log_proba(rows)
        are_right = pd.Series(classes[logs.argmax(axis=1)] == truth)
        areas = [
            roc_auc_score(truth == code, own)
            for code, own in zip(classes, np.nan_to_num(logs.T), strict=True)
            if 0 < np.sum(truth == code) < len(truth)
        ]
        return {
            "accuracy": float(are_right.mean()),
            "balanced_accuracy": float(are_right.groupby(truth).mean().mean()),
            "roc_auc": float(np.mean(areas)) if areas else None,
        }

    def _cannot_sample(self) -> ValueError:
        return self.cannot("draw rows", "Train with --fine-tune wake_sleep or --objective hybrid.")

    @property
    def _classes(self) -> list[Any]:
        return self.model.classes_.tolist()


def _as_numbers(column: pd.Series) -> pd.Series:
    """Folders' names and ARFF's categories are text, even where they spell numbers."""
    if column.dtype.kind in "iuf":
        return column
    texts = column.astype(object).map(str, na_action="ignore")
    for text in texts.dropna().unique():
        if to_number(text) is None:
            raise ValueError(
                f"The target {column.name!r} holds {shown(text)}, which is not a number. Correct "
                "it, or use --task classify."
            )
    return texts.map(to_number, na_action="ignore").astype(float)


def _meaning(label: Any) -> float | str:
    """One file's labels may all be read as numbers where another's are read as text."""
    number = to_number(str(label))
    return str(label) if number is None or math.isnan(number) else number
