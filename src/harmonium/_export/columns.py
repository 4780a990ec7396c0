"""The part of a graph that does the work of `Encoding.encode`."""

from typing import NamedTuple

import numpy as np

from harmonium._common.notices import listed
from harmonium._data.encoding import FARTHEST, Encoding
from harmonium._data.support import Support
from harmonium._export.graph import Graph

_COARSEST = 0.01  # step between float32 numbers, as a share of a column's scale


class Encoded(NamedTuple):
    units: str
    is_unanswerable: str  # for each row: whether a cell other than a category is missing


def refuse_unfit_columns(encoding: Encoding, names: list[str]) -> None:
    texts = _text_columns(encoding)
    if alike := [repr(names[at]) for at, words in texts.items() if len(set(words)) < len(words)]:
        raise ValueError(
            f"An ONNX graph takes the categories of {listed(alike)} as text, and some are then "
            "spelt alike. Convert them with astype(str), and train again."
        )
    typical = encoding.warp.undo(encoding.shift.astype(np.float64))
    steps = np.abs(typical) * np.finfo(np.float32).eps
    if len(blurred := np.flatnonzero(steps > _COARSEST * encoding.slopes)):
        raise ValueError(
            f"An ONNX graph takes float32 numbers, which cannot tell the values of "
            f"{listed(repr(names[at]) for at in blurred)} apart, as they lie so far from zero. "
            "Subtract a typical value, and train again."
        )


def input_names(encoding: Encoding, names: list[str]) -> dict[str, list[str]]:
    """For the metadata: the columns of each input."""
    texts = _text_columns(encoding)
    numbers = {"columns": [name for at, name in enumerate(names) if at not in texts]}
    return numbers | ({"text_columns": [names[at] for at in texts]} if texts else {})


def _text_columns(encoding: Encoding) -> dict[int, list[str]]:
    by_column = sorted(encoding.categories.items())
    return {at: list(map(str, labels)) for at, labels in by_column if not _fit_float32(labels)}


def _fit_float32(labels: list[object]) -> bool:
    if any(isinstance(label, str) for label in labels):
        return False
    return len(np.unique(np.array(labels, np.float32))) == len(labels)


def encoded(graph: Graph, encoding: Encoding) -> Encoded:
    layout, texts = encoding.layout, _text_columns(encoding)
    values = given = _as_numbers(graph, texts, len(layout.sizes))
    if encoding.support and layout.continuous:
        values = _clipped_to(graph, values, encoding.support)
    if encoding.spikes:
        values = _opened(graph, values, encoding)
    if encoding.warp:
        values = _warped(graph, values, encoding)
    if encoding.shift.any() or (encoding.scale != 1).any():
        values = graph("Div", _less(graph, values, encoding.shift), encoding.scale)
    units = _between(graph, values, encoding.unit_ranges.clip(-FARTHEST, FARTHEST))
    is_missing = graph("And", graph("IsNaN", given), layout.families != "categorical")
    if encoding.categories:
        columns = np.arange(len(layout.sizes)).repeat(layout.sizes).tolist()
        codes = encoding.categories | {at: list(range(len(words))) for at, words in texts.items()}
        labels = [codes.get(at, [np.nan]) for at in range(len(layout.sizes))]
        matches = graph("Equal", graph("Gather", given, columns, axis=1), np.hstack(labels))
        one_hot = graph.as_numbers(matches)
        is_grouped = (layout.families == "categorical")[columns]
        units = graph("Where", is_grouped, one_hot, graph("Gather", units, columns, axis=1))
    n_missing = graph("ReduceSum", graph.as_numbers(is_missing), [1])
    return Encoded(units, graph("Greater", n_missing, 0))


def _as_numbers(graph: Graph, texts: dict[int, list[str]], width: int) -> str:
    """The inputs as one table, with each text as its position among its column's categories."""
    numbers = [at for at in range(width) if at not in texts]
    parts = [graph.input("X", len(numbers))] if numbers else []
    if not texts:
        return parts[0]
    text = graph.input("text", len(texts), is_text=True)
    for at, words in enumerate(texts.values()):
        parts.append(graph.positions(graph("Gather", text, [at], axis=1), words))
    order = np.argsort([*numbers, *texts]).tolist()
    return graph("Gather", graph("Concat", *parts, axis=1), order, axis=1)


def _clipped_to(graph: Graph, values: str, support: Support) -> str:
    low, high = support.fences
    is_wild = graph("Or", graph("Less", values, low), graph("Greater", values, high))
    tamed, usual = (_between(graph, values, pair) for pair in (support.bounds, support.reach))
    return graph("Where", is_wild, tamed, usual)


def _opened(graph: Graph, values: str, encoding: Encoding) -> str:
    own, table = encoding.spikes, np.zeros((3, len(encoding.families)))
    table[:, own.columns] = own.values, own.tolerances, own.gaps
    spikes, tolerances, gaps = table
    offsets = graph("Sub", values, spikes)
    moved = graph("Add", values, graph("Mul", graph("Sign", offsets), gaps))
    return graph("Where", graph("Greater", graph("Abs", offsets), tolerances), moved, values)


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
