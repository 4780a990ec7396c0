"""MATLAB files up to -v7. A struct's fields count as variables."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import scipy.io

from harmonium._io.cells import shown
from harmonium._io.libraries import explained
from harmonium._io.opening import Stream

_MOST_LISTED = 10


def read_matlab(stream: Stream, labels_for: int) -> Any:
    """The file's one array of numbers, or its one matrix among vectors; or else its labels."""
    with explained("MATLAB file"):
        found = dict(_variables(scipy.io.loadmat(stream, spmatrix=False).items()))
    arrays = {name: x for name, x in found.items() if x.dtype.kind in "biufc" and all(x.shape)}
    listed = ", ".join(f"{shown(name)} {_kind(x)}" for name, x in [*found.items()][:_MOST_LISTED])
    listed += ", ..." * (len(found) > _MOST_LISTED)

    vectors = [x for x in arrays.values() if sorted(x.shape) == [1, labels_for]]
    if len(vectors) == 1:
        return vectors[0]
    if labels_for and len(found) > 1:
        raise ValueError(
            f"{len(vectors)} of its variables are vectors of {labels_for:,} labels. Save just one."
        )
    matrices = [x for x in arrays.values() if min(x.shape) > 1 or x.ndim > 2 or len(found) == 1]
    # In a stack, MATLAB's samples are as often on the last axis as on the first.
    if [matrix.ndim for matrix in matrices] != [2]:
        raise ValueError(
            f"its variables are [{listed}]. Save one matrix of numbers, with one sample a row."
        )
    if len(found) > 1:
        warnings.warn(f"Of the variables {listed}, only the matrix was read.", stacklevel=2)
    return matrices[0]


def _variables(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, x in named:
        if name.startswith("_"):
            continue
        if _kind(x) == "(struct)":
            yield from _variables((f"{name}.{field}", x[field].item()) for field in x.dtype.names)
        elif x.dtype == object and x.size == 1 and x.item() is not None:  # a cell around one array
            yield from _variables([(name, x.item())])
        else:
            yield name, x


def _kind(x: Any) -> str:
    if isinstance(x, scipy.io.matlab.MatlabOpaque):
        return "(table or other object)"
    if x.dtype.names:
        return "(struct)" if x.size == 1 else "(struct array)"
    return {"O": "(cell array)", "U": "(text)"}.get(x.dtype.kind, str(x.shape))
