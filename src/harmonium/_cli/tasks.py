"""What each `--task` trains, and from the other flags of `train` to its estimator."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

import harmonium
from harmonium._cli import documents, ratings, series, settings, tables
from harmonium._cli.options import Sources


class Task(StrEnum):
    rbm = "rbm"
    dbn = "dbn"
    dbm = "dbm"
    autoencoder = "autoencoder"
    classify = "classify"
    regress = "regress"
    impute = "impute"
    recommend = "recommend"
    topics = "topics"
    series = "series"
    convolution = "convolution"


class Steps(NamedTuple):
    kind: str
    # From the model and the files to `X`, `y` and the other arguments of `fit`.
    inputs: Callable[[Any, Sources], tuple[Any, Any, dict[str, Any]]] = tables.inputs
    # From the fitted model, `X` and `y` to the facts that `train` prints.
    summary: Callable[[Any, Any, Any], dict[str, Any]] = tables.summary


STEPS = {
    Task.rbm: Steps("RBM"),
    Task.dbn: Steps("DBN"),
    Task.dbm: Steps("DBM"),
    Task.autoencoder: Steps("DeepAutoencoder"),
    Task.classify: Steps("DBNClassifier"),
    Task.regress: Steps("DBNRegressor"),
    Task.impute: Steps("RBMImputer"),
    Task.recommend: Steps("RBMRecommender", ratings.inputs, ratings.summary),
    Task.topics: Steps("RBMTopicModel", documents.inputs, documents.summary),
    Task.series: Steps("ConditionalRBM", series.inputs, series.summary),
    Task.convolution: Steps("ConvolutionalRBM"),
}
_FOR_THE_TEMPLATE = ("algorithm", "visible", "input_range", "batch_size", "rbm__n_iter")
_FLAGS = {"rbm__n_iter": "pretrain-epochs"}


def default(hidden: Any) -> Task:
    return Task.dbn if hidden and len(hidden) > 1 else Task.rbm


def build(
    task: Task, hidden: Any, sources: Sources, chosen: dict[str, object], **flags: Any
) -> Any:
    """`chosen` is from `--set`. `flags` are named after parameters, and None if not given."""
    _check_sources(task, sources)
    given = {name: value for name, value in flags.items() if value is not None}
    is_one_rbm = task == "classify" and "objective" in given | chosen
    kind = "RBMClassifier" if is_one_rbm else STEPS[task].kind
    model = getattr(harmonium, kind)()
    own = model.get_params()
    if hidden and "rbm" not in own and len(hidden) > 1:
        raise ValueError(f"This task ({kind}) has one hidden layer. Give --hidden one number.")
    if hidden:
        width = "n_filters" if "n_filters" in own else "n_components"
        given |= {"hidden_layer_sizes": hidden} if "rbm" in own else {width: hidden[0]}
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
    settings.check_names(model, list(chosen))
    if twice := next((name for name in chosen if name in params), None):
        raise ValueError(f"{twice} is given both by --set and by a flag of its own. Leave one out.")
    return model.set_params(**params, **chosen)


def _check_sources(task: Task, sources: Sources) -> None:
    targets, labels = sources.targets, sources.labels
    is_supervised = task in ("classify", "regress")
    if sources.columns and task != "recommend":
        raise ValueError("--columns needs --task recommend. To leave a column out, use --drop.")
    if sources.series and task != "series":
        raise ValueError("--series needs --task series. Add that, or leave it out.")
    if targets and task == "recommend":
        raise ValueError("--target does not apply to ratings. To choose columns, use --columns.")
    if labels and not is_supervised:
        raise ValueError("--labels needs --task classify or --task regress. Add one of them.")
    if labels and len(labels) != 1 + bool(sources.validation):
        raise ValueError(
            "Give --labels once for DATA and, if there is a --validation file, a second time for "
            "that."
        )
    if task == "classify" and len(targets) > 1:
        raise ValueError("--task classify predicts one column. Give --target once.")
    if targets and not is_supervised:
        raise ValueError(
            "--target needs --task classify or --task regress. To leave a column out, use --drop."
        )
    if sources.unlabeled and not is_supervised:
        raise ValueError("--unlabeled needs --task classify or --task regress. Leave it out.")
