"""Writing down arithmetic as an ONNX graph."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from harmonium._io.atomic import replacing
from harmonium._io.libraries import optional

_OPSET = 17
_MOST_BYTES = 2**31 - 2**20  # of constants; a Protocol Buffers message holds 2 GB

# The name of a tensor in the graph, or a constant.
Value: TypeAlias = str | float | list[int] | np.ndarray


class Graph:
    """Calling it adds an operator, as in `graph("Add", x, 1.0)`, and gives the result's name."""

    input = "X"

    def __init__(self) -> None:
        self._onnx = optional("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: dict[str, np.ndarray] = {}

    def __call__(self, operator: str, *inputs: Value, **attributes: object) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        names = list(map(self._named, inputs))
        self._nodes.append(self._onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def as_numbers(self, flags: str) -> str:
        return self("Cast", flags, to=self._onnx.TensorProto.FLOAT)

    def save(
        self,
        path: str | os.PathLike[str],
        result: str,
        name: str,
        widths: tuple[int, int],
        metadata: Mapping[str, object],
    ) -> None:
        """`result` becomes the output `name`. `widths` are those of the input and the output."""
        if sum(values.nbytes for values in self._constants.values()) > _MOST_BYTES:
            raise ValueError("An ONNX file holds 2 GB, and this model needs more. Use save.")
        onnx, helper = self._onnx, self._onnx.helper
        first, last = (
            helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, ["rows", width])
            for end, width in zip((self.input, name), widths, strict=True)
        )
        nodes = [*self._nodes, helper.make_node("Identity", [result], [name])]
        constants = [onnx.numpy_helper.from_array(x, n) for n, x in self._constants.items()]
        # With the oldest file version that has this opset, which older runtimes can read.
        model = helper.make_model_gen_version(
            helper.make_graph(nodes, "harmonium", [first], [last], constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            producer_name="harmonium",
        )
        helper.set_model_props(model, {key: json.dumps(x) for key, x in metadata.items()})
        with replacing(path) as scratch:
            scratch.write_bytes(model.SerializeToString())

    def _named(self, value: Value) -> str:
        """A list holds positions or axes, and any other constant flags or numbers."""
        if isinstance(value, str):
            return value
        values, name = np.asarray(value), f"constant_{len(self._constants)}"
        dtype = np.int64 if isinstance(value, list) else bool if values.dtype == bool else "f4"
        self._constants[name] = values.astype(dtype)
        return name
