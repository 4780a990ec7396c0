"""Each hidden family's mean and log-normaliser, as operators of a graph.

Log-normalisers are those of single units, but for a constant.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harmonium._export.graph import Graph
from harmonium._units.family import FamilyParameters
from harmonium._units.layout import Layout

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


def _double_rectified(values: FamilyParameters) -> Formulas:
    spreads = values["precision_above"] ** -0.5, values["precision_below"] ** -0.5

    def sides(graph: Graph, field: str) -> tuple[list[str], list[str]]:
        """Above zero and below it: the standardised fields, and the logs of the masses."""
        signed = zip((field, graph("Neg", field)), spreads, strict=True)
        fields = [graph("Mul", graph("Sub", x, values["kink"]), spread) for x, spread in signed]
        pairs = zip(fields, np.log(spreads), strict=True)
        return fields, [graph("Add", _rectified_log_mass(graph, x), log) for x, log in pairs]

    def mean(graph: Graph, field: str) -> str:
        fields, log_masses = sides(graph, field)
        shares = (graph("Sigmoid", graph("Sub", *x)) for x in (log_masses, log_masses[::-1]))
        above, below = (
            graph("Mul", graph("Mul", _rectified_mean(graph, own), spread), share)
            for own, spread, share in zip(fields, spreads, shares, strict=True)
        )
        return graph("Sub", above, below)

    def log_normalizer(graph: Graph, field: str) -> str:
        both = sides(graph, field)[1]
        larger, smaller = graph("Max", *both), graph("Min", *both)
        return graph("Add", larger, graph("Softplus", graph("Sub", smaller, larger)))

    return Formulas(mean, log_normalizer)


def formulas_of(layout: Layout, learnt: FamilyParameters) -> Formulas:
    if layout.family == "drelu":
        return _double_rectified({**layout.initial_parameters(), **learnt})
    return _WITHOUT_PARAMETERS[layout.family]


_WITHOUT_PARAMETERS = {
    "bernoulli": Formulas(
        lambda graph, field: graph("Sigmoid", field), lambda graph, field: graph("Softplus", field)
    ),
    "spin": Formulas(lambda graph, field: graph("Tanh", field), _log_cosh),
    "gaussian": Formulas(lambda graph, field: field, _half_square),
    "relu": Formulas(_rectified_mean, _rectified_log_mass),
}
