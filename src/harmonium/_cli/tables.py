"""For the tasks that learn from a table: the arguments of `fit`, and what to say after it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from harmonium._cli import facts
from harmonium._cli.labels import read_labels
from harmonium._cli.matching import read_like
from harmonium._cli.options import Sources

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator

_MOST_ROWS_SCORED = 10_000


def inputs(model: "Estimator", sources: Sources) -> tuple[Any, Any, dict[str, Any]]:
    read, labels = sources.read, sources.labels
    targets = [] if labels else sources.targets  # those among the columns of the data
    rows, y = read(sources.data, targets)
    if labels:
        y = read_labels(labels[0], read, sources.targets, rows, sources.data)
        _refuse_several_labels(model, y, labels[0])
    others = {}
    if sources.validation:
        held_out, y_val = read_like(rows, sources.validation, read, targets)
        others["X_val"] = held_out
        if labels:
            y_val = read_labels(labels[1], read, sources.targets, held_out, sources.validation)
            _refuse_several_labels(model, y_val, labels[1])
        if y_val is not None:
            others["y_val"] = as_target(model, y_val)
    if sources.unlabeled:
        others["X_unlabeled"], _ = read_like(rows, sources.unlabeled, read, targets, required=False)
    return rows, None if y is None else as_target(model, y), others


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


def as_target(model: "Estimator", table: Any) -> Any:
    """`y`, from the table of targets that a file gave."""
    if not hasattr(model, "predict_proba"):
        _refuse_text(table)
    for name, column in table.items():
        if column.isna().any():
            raise ValueError(
                f"The target {name!r} is missing in row {column.isna().argmax()}. Leave that row "
                "out, or to train on it, move it to a file for --unlabeled."
            )
    return table.iloc[:, 0] if table.shape[1] == 1 else table


def _refuse_several_labels(model: "Estimator", table: Any, path: Path) -> None:
    if hasattr(model, "predict_proba") and table.shape[1] > 1:
        raise ValueError(
            f"{path} has {table.shape[1]:,} columns, but a classifier predicts one. Name the "
            "column of labels with --target."
        )


def _refuse_text(table: Any) -> None:
    from harmonium._io.cells import is_number, shown

    for name, column in table.select_dtypes(exclude="number").items():
        example = min(column.dropna(), key=is_number)
        raise ValueError(
            f"The target {name!r} holds {shown(example)}, which is not a number. Correct it, or "
            "use --task classify."
        )
