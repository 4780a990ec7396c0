"""The part of a graph that does the work of `Encoding.encode`."""

from typing import NamedTuple

import numpy as np

from harmonium._data.encoding import FARTHEST, Encoding
from harmonium._data.support import Support
from harmonium._data.table import listed
from harmonium._export.graph import Graph

_COARSEST = 0.01  # step between float32 numbers, as a share of a column's scale


class Encoded(NamedTuple):
    units: str
    is_unanswerable: str  # for each row: whether a cell is missing, or of an unknown category


def refuse_unfit_columns(encoding: Encoding, names: list[str]) -> None:
    """The graph's input is one array of float32."""
    is_unfit = {at: not _fit_float32(labels) for at, labels in encoding.categories.items()}
    if text := [repr(names[at]) for at, unfit in is_unfit.items() if unfit]:
        raise ValueError(
            f"An ONNX graph takes float32 numbers, which the categories of {listed(text)} are not. "
            "Replace them with small whole numbers, name those columns in visible as "
            "'categorical', and train again."
        )
    typical = encoding.warp.undo(encoding.shift.astype(np.float64))
    steps = np.abs(typical) * np.finfo(np.float32).eps
    if len(blurred := np.flatnonzero(steps > _COARSEST * encoding.slopes)):
        raise ValueError(
            f"An ONNX graph takes float32 numbers, which cannot tell the values of "
            f"{listed(repr(names[at]) for at in blurred)} apart, as they lie so far from zero. "
            "Subtract a typical value, and train again."
        )


def _fit_float32(labels: list[object]) -> bool:
    if any(isinstance(label, str) for label in labels):
        return False
    return len(np.unique(np.array(labels, np.float32))) == len(labels)


def encoded(graph: Graph, encoding: Encoding) -> Encoded:
    values, layout = graph.input, encoding.layout
    if encoding.support and layout.continuous:
        values = _clipped_to(graph, values, encoding.support)
    if encoding.warp:
        values = _warped(graph, values, encoding)
    if encoding.shift.any() or (encoding.scale != 1).any():
        values = graph("Div", _less(graph, values, encoding.shift), encoding.scale)
    units = _between(graph, values, encoding.unit_ranges.clip(-FARTHEST, FARTHEST))
    faults = _row_sums(graph, graph.as_numbers(graph("IsNaN", graph.input)))
    if encoding.categories:
        columns = np.arange(len(layout.sizes)).repeat(layout.sizes).tolist()
        labels = [encoding.categories.get(at, [np.nan]) for at in range(len(layout.sizes))]
        matches = graph("Equal", graph("Gather", graph.input, columns, axis=1), np.hstack(labels))
        one_hot = graph.as_numbers(matches)
        is_grouped = (layout.families == "categorical")[columns]
        units = graph("Where", is_grouped, one_hot, graph("Gather", units, columns, axis=1))
        n_unknown = graph("Sub", len(encoding.categories), _row_sums(graph, one_hot))
        faults = graph("Add", faults, n_unknown)
    return Encoded(units, graph("Greater", faults, 0))


def _clipped_to(graph: Graph, values: str, support: Support) -> str:
    low, high = support.fences
    is_wild = graph("Or", graph("Less", values, low), graph("Greater", values, high))
    tamed, usual = (_between(graph, values, pair) for pair in (support.bounds, support.reach))
    return graph("Where", is_wild, tamed, usual)


def _warped(graph: Graph, values: str, encoding: Encoding) -> str:
    warp, n_columns = encoding.warp, len(encoding.families)
    centres, widths = np.zeros(n_columns), np.ones(n_columns)
    centres[warp.columns], widths[warp.columns] = warp.centres, warp.widths
    drawn_in = graph("Asinh", graph("Div", _less(graph, values, centres), widths))
    is_warped = np.isin(np.arange(n_columns), warp.columns)
    return graph("Where", is_warped, graph("Mul", drawn_in, widths), values)


def _less(graph: Graph, values: str, shift: np.ndarray) -> str:
    """Subtract in two steps, as float32 would round a shift much larger than the spread."""
    rounded = shift.astype(np.float32)
    return graph("Sub", graph("Sub", values, rounded), shift - rounded)


def _between(graph: Graph, values: str, limits: np.ndarray) -> str:
    return graph("Min", graph("Max", values, limits[0]), limits[1])


def _row_sums(graph: Graph, values: str) -> str:
    return graph("ReduceSum", values, [1])
