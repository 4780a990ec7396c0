"""For the tasks that learn from a table: the arguments of `fit`, and what to say after it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from harmonium._cli import facts
from harmonium._cli.labels import of_folders, read_labels
from harmonium._cli.matching import read_like
from harmonium._cli.options import Sources
from harmonium._io.cells import shown, to_number

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator

_MOST_ROWS_SCORED = 10_000


def inputs(model: "Estimator", sources: Sources) -> tuple[Any, Any, dict[str, Any]]:
    read, labels = sources.read, iter(sources.labels)
    targets = [] if sources.labels else sources.targets  # those among the columns of the data

    def y_of(path: Path, rows: Any, table: Any) -> Any:
        if not hasattr(model, "predict"):
            return None
        if file := next(labels, None):
            table = read_labels(file, read, sources.targets, rows, path)
        elif table is None:
            table = of_folders(rows, path, model)
        return as_target(model, table, file or path)

    rows, table = read(sources.data, targets)
    y, others = y_of(sources.data, rows, table), {}
    if sources.validation:
        others["X_val"], table = read_like(rows, sources.validation, read, targets)
        if y is not None:
            others["y_val"] = y_of(sources.validation, others["X_val"], table)
    if sources.unlabeled:
        others["X_unlabeled"], _ = read_like(rows, sources.unlabeled, read, targets, required=False)
    return rows, y, others


def summary(model: "Estimator", rows: Any, y: Any) -> dict[str, Any]:
    """Scoring also leaves log Z in the model, so that it is saved."""
    from sklearn.utils import resample

    n_scored = min(rows.shape[0], _MOST_ROWS_SCORED)
    scored, truth = (
        None if x is None else resample(x, replace=False, n_samples=n_scored, random_state=0)
        for x in (rows, y)
    )
    scores = facts.scores(model, scored, truth)
    scores.pop("std_error", None)
    return {"rows": rows.shape[0], **facts.sizes(model), "epochs": model.n_iter_, **scores}


def as_target(model: "Estimator", table: Any, path: Path) -> Any:
    """`y`, from the table of targets that the file at `path` gave, if it gave one."""
    if table is None:
        raise ValueError(
            f"The model needs the column to predict in {path}. Name it with --target, or give a "
            "file of its own with --labels."
        )
    if not hasattr(model, "predict_proba"):
        table = table.apply(_as_numbers)
    elif table.shape[1] > 1:
        raise ValueError(
            f"{path} has {table.shape[1]:,} columns, but a classifier predicts one. Name the "
            "column of labels with --target."
        )
    for name, column in table.items():
        if column.isna().any():
            raise ValueError(
                f"The target {name!r} is missing in row {column.isna().argmax()}. Leave that row "
                "out, or to train on it, move it to a file for --unlabeled."
            )
    return table.iloc[:, 0] if table.shape[1] == 1 else table


def _as_numbers(column: Any) -> Any:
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
