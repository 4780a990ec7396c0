"""`train --set NAME=VALUE`: any parameter of the estimator."""

import ast
from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

import harmonium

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
_WORDS = {"true": True, "false": False, "none": None}


def parsed(texts: Sequence[str]) -> dict[str, object]:
    found = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value):
            problem = f"give a name and a value, as in momentum=0.9, not {text!r}."
            raise BadParameter(problem, param_hint="'--set'")
        found[name.replace("-", "_")] = _value(value)
    return found


def check_names(model: "Estimator", names: Sequence[str]) -> None:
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
