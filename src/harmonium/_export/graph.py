"""Writing down arithmetic as an ONNX graph."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from harmonium._io.atomic import replacing
from harmonium._io.opening import optional

_OPSET = 17
_ML, _ML_OPSET = "ai.onnx.ml", 3  # which has the operator that looks text up
_MOST_BYTES = 2**31 - 2**20  # of constants; a Protocol Buffers message holds 2 GB

# The name of a tensor in the graph, or a constant.
Value: TypeAlias = str | float | list[int] | np.int64 | np.ndarray


class Graph:
    """Calling it adds an operator, as in `graph("Add", x, 1.0)`, and gives the result's name."""

    def __init__(self) -> None:
        self._onnx = optional("onnx", "onnx")
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[str, np.ndarray] = {}

    def __call__(self, operator: str, *inputs: Value, **attributes: object) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        names = list(map(self._named, inputs))
        # The node has a name too, as an older ONNX Runtime cannot fuse several nameless ones.
        self._nodes.append(self._onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def input(self, name: str, width: int, *, is_text: bool = False) -> str:
        kind = self._onnx.TensorProto.STRING if is_text else self._onnx.TensorProto.FLOAT
        self._inputs.append(self._onnx.helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def positions(self, text: str, words: list[str]) -> str:
        """Where each string is among `words`, or -1."""
        table = {"keys_strings": words, "values_floats": list(map(float, range(len(words))))}
        return self("LabelEncoder", text, domain=_ML, default_float=-1.0, **table)

    def as_numbers(self, flags: str) -> str:
        return self("Cast", flags, to=self._onnx.TensorProto.FLOAT)

    def save(
        self,
        path: str | os.PathLike[str],
        result: str,
        name: str,
        width: int,
        metadata: Mapping[str, object],
    ) -> None:
        """`result` becomes the output `name`, of this `width`."""
        if sum(values.nbytes for values in self._constants.values()) > _MOST_BYTES:
            raise ValueError("An ONNX file holds 2 GB, and this model needs more. Use save.")
        onnx, helper = self._onnx, self._onnx.helper
        last = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])
        opsets = {"": _OPSET} | {node.domain: _ML_OPSET for node in self._nodes if node.domain}
        nodes = [*self._nodes, helper.make_node("Identity", [result], [name])]
        constants = [onnx.numpy_helper.from_array(x, n) for n, x in self._constants.items()]
        # With the oldest file version that has this opset, which older runtimes can read.
        model = helper.make_model_gen_version(
            helper.make_graph(nodes, "harmonium", self._inputs, [last], constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            producer_name="harmonium",
        )
        helper.set_model_props(model, {key: json.dumps(x) for key, x in metadata.items()})
        with replacing(path) as scratch:
            scratch.write_bytes(model.SerializeToString())

    def _named(self, value: Value) -> str:
        """A list or an int64 holds positions or axes, and any other constant flags or numbers."""
        if isinstance(value, str):
            return value
        values, name = np.asarray(value), f"constant_{len(self._constants)}"
        is_position = isinstance(value, list | np.int64)
        dtype = np.int64 if is_position else bool if values.dtype == bool else "f4"
        self._constants[name] = values.astype(dtype)
        return name
