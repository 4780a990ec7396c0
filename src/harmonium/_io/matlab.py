"""MATLAB files. A struct's fields count as variables."""

from collections.abc import Iterable, Iterator
from typing import Any

import scipy.io

from harmonium._io.hdf5 import read_hdf5
from harmonium._io.libraries import explained
from harmonium._io.opening import Stream
from harmonium._io.request import Request
from harmonium._io.variables import Array, Variable, other_than_numbers, read_variable


def read_matlab(stream: Stream, request: Request) -> Any:
    if stream.peek(8).startswith(b"MATLAB 7"):
        matrix = read_hdf5(stream, request, is_matlab=True)
    else:
        with explained("MATLAB file"):
            found = dict(_variables(scipy.io.loadmat(stream, spmatrix=False).items()))
        matrix = read_variable(found, request)
    if matrix.ndim > 2:  # MATLAB's samples are as often on the last axis as on the first
        raise ValueError(
            f"the array has shape {matrix.shape}, and its samples could lie along either end. "
            "Save a matrix, with one sample a row."
        )
    return matrix


def _variables(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Variable]]:
    for name, x in named:
        if name.startswith("_"):
            continue
        if _kind(x) == "struct":
            yield from _variables((f"{name}.{field}", x[field].item()) for field in x.dtype.names)
        elif x.dtype == object and x.size == 1 and x.item() is not None:  # a cell around one array
            yield from _variables([(name, x.item())])
        else:
            yield name, _kind(x) or _loaded(x)


def _loaded(x: Any) -> Array:
    return Array(x.shape, lambda: x)


def _kind(x: Any) -> str | None:
    if isinstance(x, scipy.io.matlab.MatlabOpaque):
        return "table or other object"
    if x.dtype.names:
        return "struct" if x.size == 1 else "struct array"
    return "cell array" if x.dtype == object else other_than_numbers(x.dtype)
