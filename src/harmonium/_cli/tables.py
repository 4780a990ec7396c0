"""For the tasks that learn from a table: the arguments of `fit`, and what to say after it."""

from typing import TYPE_CHECKING, Any

from harmonium._cli import facts
from harmonium._cli.matching import read_like
from harmonium._cli.options import Sources

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator

_MOST_ROWS_SCORED = 10_000


def inputs(model: "Estimator", sources: Sources) -> tuple[Any, Any, dict[str, Any]]:
    read, targets = sources.read, sources.targets
    rows, y = read(sources.data, targets)
    others = {}
    if sources.validation:
        others["X_val"], y_val = read_like(rows, sources.validation, read, targets)
        if targets:
            others["y_val"] = as_target(model, y_val)
    if sources.unlabeled:
        others["X_unlabeled"], _ = read_like(rows, sources.unlabeled, read, targets, required=False)
    return rows, as_target(model, y) if targets else None, others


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


def _refuse_text(table: Any) -> None:
    from harmonium._io.cells import is_number, shown

    for name, column in table.select_dtypes(exclude="number").items():
        example = min(column.dropna(), key=is_number)
        raise ValueError(
            f"The target {name!r} holds {shown(example)}, which is not a number. Correct it, or "
            "use --task classify."
        )
