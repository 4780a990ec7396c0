"""From the flags of `train` to an estimator. `--set NAME=VALUE` reaches any of its parameters."""

import ast
from collections.abc import Sequence
from difflib import get_close_matches
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import harmonium
from harmonium._cli.options import Sources

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator

Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Any parameter of the estimator, as momentum=0.9 or rbm__l1=1e-4. Repeatable.",
    ),
]
_ESTIMATORS = {
    "rbm": "RBM",
    "boltzmann": "BoltzmannMachine",
    "dbn": "DBN",
    "dbm": "DBM",
    "autoencoder": "DeepAutoencoder",
    "classify": "DBNClassifier",
    "regress": "DBNRegressor",
    "impute": "RBMImputer",
    "recommend": "RBMRecommender",
    "topics": "RBMTopicModel",
    "series": "ConditionalRBM",
    "convolution": "ConvolutionalRBM",
}
_FOR_THE_TEMPLATE = ("algorithm", "visible", "input_range", "batch_size", "rbm__n_iter")
_FLAGS = {"rbm__n_iter": "pretrain-epochs"}
_WORDS = {"true": True, "false": False, "none": None}

TaskName = StrEnum("TaskName", list(_ESTIMATORS))  # type: ignore[misc]


def parsed(texts: Sequence[str]) -> dict[str, object]:
    found = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value):
            problem = f"give a name and a value, as in momentum=0.9, not {text!r}."
            raise BadParameter(problem, param_hint="'--set'")
        found[name.replace("-", "_")] = _value(value)
    return found


def build(
    task: str | None,
    hidden: Sequence[int] | None,
    sources: Sources,
    chosen: dict[str, object],
    **flags: Any,
) -> "Estimator":
    """`chosen` is from `--set`. `flags` are named after parameters, and None if not given."""
    task = task or ("dbn" if hidden and len(hidden) > 1 else "rbm")
    _check_sources(task, sources)
    given = {name: value for name, value in flags.items() if value is not None}
    is_one_rbm = task == "classify" and "objective" in given | chosen
    kind = "RBMClassifier" if is_one_rbm else _ESTIMATORS[task]
    model = getattr(harmonium, kind)()
    own = model.get_params()
    if hidden and 0 in hidden and task != "boltzmann":
        raise ValueError("Only --task boltzmann can have no hidden units. Give --hidden 1 or more.")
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
    _check_names(model, list(chosen))
    if twice := next((name for name in chosen if name in params), None):
        raise ValueError(f"{twice} is given both by --set and by a flag of its own. Leave one out.")
    return model.set_params(**params, **chosen)


def _check_sources(task: str, sources: Sources) -> None:
    targets, labels = sources.targets, sources.labels
    is_supervised = task in ("classify", "regress")
    if sources.columns and task != "recommend":
        raise ValueError("--columns needs --task recommend. To leave a column out, use --drop.")
    if (sources.series or sources.time) and task != "series":
        flag = "--series" if sources.series else "--time"
        raise ValueError(f"{flag} needs --task series. Add that, or leave it out.")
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


def _check_names(model: "Estimator", names: Sequence[str]) -> None:
    known = list(model.get_params(deep=False))
    if "rbm" in known:  # an estimator, which no word on a command line can give
        known.remove("rbm")
        known += [f"rbm__{name}" for name in harmonium.RBM().get_params()]
    for name in names:
        if name not in known:
            meant = [other for other in known if other in (f"rbm__{name}", name[len("rbm__") :])]
            closest = meant or get_close_matches(name, known, n=1)
            fix = f"Did you mean {closest[0]}?" if closest else f"It has {', '.join(known)}."
            raise ValueError(f"--set: {type(model).__name__} has no parameter {name!r}. {fix}")


def _value(text: str) -> object:
    """A Python literal, or else a bare word such as adam."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)
