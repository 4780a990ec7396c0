"""Checking constructor arguments, with one clear message for a bad one."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

import harmonium
from harmonium._common.notices import literal
from harmonium._units.layout import FAMILIES


class Allowed(NamedTuple):
    """A set of values, and how to say so. Join two with `|`."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def one_of(*options: str) -> Allowed:
    return Allowed(" or ".join(map(repr, options)), lambda x: isinstance(x, str) and x in options)


def number(description: str, accepts: Callable[[Any], bool], kind: type = Real) -> Allowed:
    return Allowed(description, lambda x: _is_finite(x, kind) and accepts(x))


def whole(least: int) -> Allowed:
    return number(f"a whole number of at least {least}", lambda x: x >= least, Integral)


def _is_finite(value: Any, kind: type = Real) -> bool:
    return not isinstance(value, bool) and isinstance(value, kind) and math.isfinite(value)  # type: ignore[arg-type]


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(map(_is_finite, value)) and value[0] < value[1]


def _are_sizes(sizes: object) -> bool:
    each = sizes if isinstance(sizes, tuple | list | np.ndarray) else [sizes]
    return len(each) > 0 and all(map(whole(1).accepts, each))


AUTO = one_of("auto")
NONE = Allowed("None", lambda x: x is None)
FLAG = Allowed("True or False", lambda x: isinstance(x, bool | np.bool_))
PROBABILITY = number("a number from 0 to 1", lambda x: 0 <= x <= 1)
POSITIVE = number("a number above 0", lambda x: x > 0)
NOT_NEGATIVE = number("a number of at least 0", lambda x: x >= 0)
BELOW_ONE = number("a number from 0 to below 1", lambda x: 0 <= x < 1)
SHARE = number("a number between 0 and 1", lambda x: 0 < x < 1)
RANGE = Allowed("a pair (low, high) with low below high", _is_range)
FAMILY = one_of("auto", "bernoulli", "spin", "gaussian", "categorical")
VISIBLE = FAMILY | Allowed(
    "a dict from columns to those",
    lambda x: isinstance(x, Mapping) and all(map(FAMILY.accepts, x.values())),
)
DEVICE = Allowed(
    "'cpu', 'cuda', 'cuda:N', 'mps' or 'torch:cpu'",
    lambda x: isinstance(x, str) and bool(re.fullmatch("(torch:)?cpu|cuda(:[0-9]+)?|mps", x)),
)
HIDDEN = Allowed(
    " or ".join(repr(name) for name in FAMILIES if name != "categorical"),
    lambda x: isinstance(x, str) and x in FAMILIES and x != "categorical",
)
CALLABLE = Allowed("a function", callable)
WEIGHTS_OF_CLASSES = Allowed("a dict from classes to weights", lambda x: isinstance(x, dict))
RANDOM_STATE = (
    NONE
    | whole(0)
    | Allowed(
        "a NumPy Generator or RandomState",
        lambda x: isinstance(x, np.random.Generator | np.random.RandomState),
    )
)

# A name allows the same values in every estimator, unless its `_allowed` says otherwise.
PARAMETERS = {
    "n_components": whole(1),
    "visible": VISIBLE,
    "hidden": HIDDEN,
    "covariance_type": one_of("auto", "full", "diag"),
    "input_range": AUTO | RANGE,
    "algorithm": one_of("auto", "pcd", "cd", "pt", "ptt"),
    "n_gibbs_steps": AUTO | whole(1),
    "n_chains": AUTO | whole(1),
    "centered": FLAG,
    "optimizer": one_of("auto", "sgd", "rmsprop", "adam"),
    "learning_rate": AUTO | POSITIVE,
    "schedule": one_of("auto", "constant", "linear", "cosine"),
    "momentum": AUTO | BELOW_ONE,
    "weight_decay": AUTO | NOT_NEGATIVE,
    "l1": AUTO | NOT_NEGATIVE,
    "l1_squared": AUTO | NOT_NEGATIVE,
    "sparsity_target": AUTO | NONE | SHARE,
    "batch_size": AUTO | whole(1),
    "n_iter": AUTO | whole(1),
    "early_stopping": FLAG,
    "warm_start": FLAG,
    "hidden_layer_sizes": Allowed("whole numbers of at least 1, as in (256, 64)", _are_sizes),
    "rbm": NONE | Allowed("an RBM", lambda x: isinstance(x, harmonium.RBM)),
    "pretrain": FLAG,
    "dropout": AUTO | BELOW_ONE,
    "class_weight": NONE | one_of("balanced") | WEIGHTS_OF_CLASSES,
    "device": DEVICE,
    "n_threads": NONE | whole(1),
    "random_state": RANDOM_STATE,
    "verbose": whole(0) | FLAG,
}


def check(name: str, value: Any, allowed: Allowed) -> None:
    if not allowed.accepts(value):
        raise ValueError(f"{name} must be {allowed.description}, not {literal(value)}.")
