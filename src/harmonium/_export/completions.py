"""The part of a graph that sums over missing categories, as `Completer` does by listing them."""

from typing import NamedTuple

import numpy as np

from harmonium._export.graph import Graph
from harmonium._export.units import formulas_of
from harmonium._likelihood.completions import MOST_LISTED
from harmonium._models.inference import MissingValueModel
from harmonium._units.layout import Layout


class Completed(NamedTuple):
    """Every way to complete each row. A whole row has one."""

    units: str
    rows: str  # the row that each one completes
    weights: str
    counts: str  # for each row; it is left as it is if that is above `MOST_LISTED`

    def mean(self, graph: Graph, results: str, width: int) -> str:
        zeros = graph("Expand", 0.0, graph("Max", graph("Shape", self.counts), [0, width]))
        targets = graph("Expand", graph("Unsqueeze", self.rows, [1]), graph("Shape", results))
        weighted = graph("Mul", results, self.weights)
        return graph("ScatterElements", zeros, targets, weighted, reduction="add")


def completed(graph: Graph, units: str, layout: Layout, source: MissingValueModel) -> Completed:
    """In `units`, a missing category has none of its column's units on."""
    columns = np.arange(len(layout.sizes)).repeat(layout.sizes)
    is_grouped = layout.families == "categorical"
    n_on = graph("CumSum", graph("Where", is_grouped[columns], units, 0.0), np.int64(1))
    n_on = graph("Pad", n_on, [0, 1, 0, 0])
    edges = layout.edges.tolist()
    before, after = (graph("Gather", n_on, x, axis=1) for x in (edges[:-1], edges[1:]))
    is_missing = graph("And", is_grouped, graph("Equal", before, after))

    # A completion's number has a digit for each missing cell.
    radices = graph("Where", is_missing, layout.sizes, 1.0)
    counts = graph("ReduceProd", radices, axes=[1])
    log_strides = graph("CumSum", graph("Log", radices), np.int64(1), exclusive=1)
    strides = graph("Round", graph("Exp", log_strides))
    listed = graph("Where", graph("Greater", counts, MOST_LISTED), 1.0, counts)
    most = graph(
        "ReduceMax", graph("Pad", listed, [0, 0, 1, 0], 1.0), keepdims=0
    )  # even of no rows
    is_listed = graph("Less", graph("Range", 0.0, most, 1.0), listed)
    places = graph("Transpose", graph("NonZero", is_listed))
    rows = graph("Gather", places, np.int64(0), axis=1)
    numbers = graph.as_numbers(graph("Gather", places, [1], axis=1))
    shifted = graph("Floor", graph("Div", numbers, graph("Gather", strides, rows)))
    digits = graph("Mod", shifted, graph("Gather", radices, rows), fmod=1)
    digits = graph("Where", graph("Gather", is_missing, rows), digits, -1.0)
    positions = np.arange(layout.width) - layout.edges[columns]
    is_chosen = graph("Equal", graph("Gather", digits, columns.tolist(), axis=1), positions)
    units = graph("Add", graph("Gather", units, rows), graph.as_numbers(is_chosen))

    nothing = graph("Expand", -np.inf, graph("Shape", is_listed))
    scores = graph("ScatterND", nothing, places, _scores(graph, units, layout.width, source))
    weights = graph("Unsqueeze", graph("GatherND", graph("Softmax", scores), places), [1])
    return Completed(units, rows, weights, counts)


def _scores(graph: Graph, units: str, width: int, source: MissingValueModel) -> str:
    """Minus the free energies, but for terms that no category changes.

    Units of `source` beyond `width` are a classifier's labels, which are summed over.
    """
    weights, bias, hidden_bias, _, of_hidden = source.parameters
    labels = (weights[width:], bias[width:]) if len(bias) > width else (0 * weights[:1], 0.0)
    field = graph("Unsqueeze", graph("Gemm", units, weights[:width], hidden_bias), [1])
    log_normalizer = formulas_of(source.layouts[1], of_hidden).log_normalizer
    terms = log_normalizer(graph, graph("Add", field, labels[0]))
    by_label = graph("Add", graph("ReduceSum", terms, [2], keepdims=0), labels[1])
    own = graph("MatMul", units, bias[:width, None])
    return graph("ReduceLogSumExp", graph("Add", by_label, own), axes=[1], keepdims=0)
