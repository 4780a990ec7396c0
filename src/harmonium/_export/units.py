"""Each hidden family's mean and log-normaliser, as operators of a graph.

A hidden layer's precision is 1. Log-normalisers are those of single units, but for a constant.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from harmonium._export.graph import Graph

_TAIL = -2.0  # below this field, float32's error function is too coarse for a rectified unit
_N_TERMS = 24  # of the continued fraction that takes its place
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class Formulas(NamedTuple):
    mean: Callable[[Graph, str], str]
    log_normalizer: Callable[[Graph, str], str]


def _half_square(graph: Graph, field: str) -> str:
    return graph("Mul", graph("Mul", field, field), 0.5)


def _log_cosh(graph: Graph, field: str) -> str:
    return graph("Sub", graph("Softplus", graph("Mul", field, 2)), field)


def _normal_cdf(graph: Graph, field: str) -> str:
    return graph("Mul", graph("Add", graph("Erf", graph("Mul", field, 0.5**0.5)), 1), 0.5)


def _tail_mean(graph: Graph, field: str) -> str:
    """`1 / (t + 2 / (t + 3 / (t + ...)))` for `t = -field`, from Laplace's continued fraction."""
    distance = denominator = graph("Neg", field)
    for term in range(_N_TERMS, 1, -1):
        denominator = graph("Add", distance, graph("Div", term, denominator))
    return graph("Reciprocal", denominator)


def _rectified_mean(graph: Graph, field: str) -> str:
    density = graph("Div", graph("Exp", graph("Neg", _half_square(graph, field))), _ROOT_TWO_PI)
    usual = graph("Add", field, graph("Div", density, _normal_cdf(graph, field)))
    return graph("Where", graph("Less", field, _TAIL), _tail_mean(graph, field), usual)


def _rectified_log_mass(graph: Graph, field: str) -> str:
    usual = graph("Add", _half_square(graph, field), graph("Log", _normal_cdf(graph, field)))
    hazard = graph("Sub", _tail_mean(graph, field), field)
    tail = graph("Neg", graph("Log", graph("Mul", hazard, _ROOT_TWO_PI)))
    return graph("Where", graph("Less", field, _TAIL), tail, usual)


FORMULAS = {
    "bernoulli": Formulas(
        lambda graph, field: graph("Sigmoid", field), lambda graph, field: graph("Softplus", field)
    ),
    "spin": Formulas(lambda graph, field: graph("Tanh", field), _log_cosh),
    "gaussian": Formulas(lambda graph, field: field, _half_square),
    "relu": Formulas(_rectified_mean, _rectified_log_mass),
}
