"""From `--task` and the other flags of `train` to an estimator."""

from enum import StrEnum
from typing import Any

import harmonium


class Task(StrEnum):
    rbm = "rbm"
    dbn = "dbn"
    autoencoder = "autoencoder"
    classify = "classify"
    regress = "regress"


_KINDS = {
    "rbm": "RBM",
    "dbn": "DBN",
    "autoencoder": "DeepAutoencoder",
    "classify": "DBNClassifier",
    "regress": "DBNRegressor",
}
_FOR_THE_TEMPLATE = ("algorithm", "visible", "input_range", "batch_size", "rbm__n_iter")
_FLAGS = {"rbm__n_iter": "pretrain-epochs"}


def build(task: Task | None, hidden: Any, targets: list[str], **flags: Any) -> Any:
    """`flags` are named after parameters, and None where they were not given."""
    task = task or (Task.dbn if hidden and len(hidden) > 1 else Task.rbm)
    _check_targets(task, targets)
    given = {name: value for name, value in flags.items() if value is not None}
    kind = "RBMClassifier" if task == "classify" and "objective" in given else _KINDS[task]
    model = getattr(harmonium, kind)()
    own = model.get_params()
    if hidden and "n_components" in own and len(hidden) > 1:
        raise ValueError(f"An {kind} has one hidden layer. Give --hidden one number.")
    if hidden:
        given |= {"hidden_layer_sizes": hidden} if "rbm" in own else {"n_components": hidden[0]}
    if kind == "DBN" and "n_iter" in given:
        given["n_wake_sleep_iter"] = given.pop("n_iter")

    params = {}
    for name, value in given.items():
        if name in own:
            params[name] = value
        elif "rbm" in own and name in _FOR_THE_TEMPLATE:
            params[f"rbm__{name.removeprefix('rbm__')}"] = value
        else:
            flag = _FLAGS.get(name, name.replace("_", "-"))
            raise ValueError(f"--{flag} does not apply to this task ({kind}). Leave it out.")
    return model.set_params(**params)


def as_target(model: Any, table: Any) -> Any:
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
    from harmonium._files.cells import is_number, shown

    for name, column in table.select_dtypes(exclude="number").items():
        example = min(column.dropna(), key=is_number)
        raise ValueError(
            f"The target {name!r} holds {shown(example)}, which is not a number. Correct it, or "
            "use --task classify."
        )


def _check_targets(task: Task, targets: list[str]) -> None:
    if task in ("classify", "regress") and not targets:
        raise ValueError(f"--task {task} needs the column to predict. Name it with --target.")
    if task == "classify" and len(targets) > 1:
        raise ValueError("--task classify predicts one column. Give --target once.")
    if task not in ("classify", "regress") and targets:
        raise ValueError(
            "--target needs --task classify or --task regress. To leave a column out, use --drop."
        )
