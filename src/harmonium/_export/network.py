"""A model's pass from a row to its answer, as plain arrays and as an ONNX file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from harmonium._data.encoding import Encoding
from harmonium._export.columns import encoded, input_names, refuse_unfit_columns
from harmonium._export.completions import completed
from harmonium._export.graph import Graph
from harmonium._export.units import Formulas, formulas_of
from harmonium._likelihood.completions import MOST_LISTED
from harmonium._machine import Parameters
from harmonium._models.deep.link import LinkParameters
from harmonium._models.inference import MissingValueModel
from harmonium._units.layout import Layout

_OUTPUT_NAMES = {
    "features": "features",
    "values": "predictions",
    "softmax": "probabilities",
    "free energy": "probabilities",
}


@dataclass(frozen=True)
class ForwardPass:
    """A link to each hidden layer; and unless the answer is features, one to the output.

    With "free energy", that link is the weights and biases of an RBM's label units.
    """

    links: Sequence[LinkParameters]
    hidden: Sequence[Layout]
    answer: Literal["features", "values", "softmax", "free energy"] = "features"

    @classmethod
    def with_label_units(
        cls, up: Sequence[LinkParameters], top: Parameters, hidden: Sequence[Layout], n_classes: int
    ) -> Self:
        of_features = LinkParameters(top.weights[:-n_classes], top.hidden_bias, top.of_hidden)
        of_labels = LinkParameters(top.weights[-n_classes:].T, top.visible_bias[-n_classes:])
        return cls([*up, of_features, of_labels], hidden, "free energy")

    def save_onnx(
        self,
        path: str | os.PathLike[str],
        encoding: Encoding,
        names: list[str],
        metadata: Mapping[str, object],
        source: MissingValueModel | None,
    ) -> None:
        """Missing categories follow `source`, which a model without categories does not need."""
        refuse_unfit_columns(encoding, names)
        graph = Graph()
        units, is_unanswerable = encoded(graph, encoding)
        width = len(self.links[-1].bias)
        if source:
            ways = completed(graph, units, encoding.layout, source)
            answer = ways.mean(graph, self._answer(graph, ways.units), width)
            are_too_many = graph("Greater", ways.counts, MOST_LISTED)
            is_unanswerable = graph("Or", is_unanswerable, are_too_many)
        else:
            answer = self._answer(graph, units)
        result = graph("Where", is_unanswerable, np.nan, answer)
        notes = {**input_names(encoding, names), **metadata}
        graph.save(path, result, _OUTPUT_NAMES[self.answer], width, notes)

    def _answer(self, graph: Graph, units: str) -> str:
        field = graph("Gemm", units, *self.links[0][:2])
        *lower, top = (
            formulas_of(x, link.learnt) for x, link in zip(self.hidden, self.links, strict=False)
        )
        for formulas, link in zip(lower, self.links[1:], strict=False):
            field = graph("Gemm", formulas.mean(graph, field), *link[:2])
        if self.answer == "free energy":
            return graph("Softmax", self._label_scores(graph, field, top))
        features = top.mean(graph, field)
        if self.answer == "features":
            return features
        output = graph("Gemm", features, *self.links[-1][:2])
        return graph("Softmax", output) if self.answer == "softmax" else output

    def _label_scores(self, graph: Graph, field: str, top: Formulas) -> str:
        """Minus each label's free energy, less a shared part that would swamp float32."""
        log_normalizer, labels = top.log_normalizer, self.links[-1]
        field = graph("Unsqueeze", field, [1])
        with_label = log_normalizer(graph, graph("Add", field, labels.weights.T))
        gains = graph("Sub", with_label, log_normalizer(graph, field))
        return graph("Add", graph("ReduceSum", gains, [2], keepdims=0), labels.bias)
