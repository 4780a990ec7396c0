"""Choosing among the named parts of a file: its arrays, or a workbook's sheets."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from harmonium._common.notices import listed, shown, warn
from harmonium._io.request import Request, positions_named

_NOT_NUMBERS = {"c": "complex numbers", "V": "records with named fields"}
_NOT_NUMBERS |= dict.fromkeys("SU", "text") | dict.fromkeys("Mm", "dates or times")


class Array(NamedTuple):
    """Of real numbers. Only the chosen one is loaded."""

    shape: tuple[int, ...]
    load: Callable[[], Any]


Variable = Array | str  # one that is no array of numbers is just described, as in "text"


def other_than_numbers(dtype: np.dtype) -> str | None:
    return None if dtype.kind in "biuf" else _NOT_NUMBERS.get(dtype.kind, "Python objects")


def read_variable(found: Mapping[str, Variable], request: Request) -> Any:
    """The one asked for; or the labels; or the file's one array, or one matrix among vectors."""
    choices = listed(
        f"{shown(name)} {x.shape if isinstance(x, Array) else f'({x})'}"
        for name, x in found.items()
    )
    if request.variable is not None:
        name = named(request.variable.lstrip("/"), list(found), "variable", choices)
        if isinstance(chosen := found[name], str):
            raise ValueError(f"{shown(name)} ({chosen}) is not read. Choose an array of numbers.")
        return chosen.load()

    arrays = [x for x in found.values() if isinstance(x, Array) and all(x.shape)]
    n_labels = request.labels_for
    vectors = [x for x in arrays if sorted(x.shape) in ([n_labels], [1, n_labels])]
    if len(vectors) == 1:
        return vectors[0].load()
    if n_labels and len(found) > 1:
        raise ValueError(
            f"{len(vectors)} of its variables are vectors of {n_labels:,} labels. Save just one."
        )
    matrices = [x for x in arrays if sum(n > 1 for n in x.shape) > 1 or len(found) == 1]
    if len(matrices) != 1:
        fix = "Choose one with variable (--variable)" if arrays else "Save a matrix of numbers"
        raise ValueError(f"its variables are [{choices}]. {fix}, with one sample a row.")
    if len(found) > 1:
        warn(f"Of the variables {choices}, only the matrix was read.")
    return matrices[0].load()


def named(wanted: str, names: list[str], part: str, choices: str | None = None) -> str:
    if len(matches := positions_named(wanted, names)) != 1:
        raise ValueError(
            f"it has no {part} named {shown(wanted)}. Give variable (--variable) one of "
            f"[{choices or listed(map(shown, names))}]."
        )
    return names[matches[0]]


def check_variable(variable: str | None, kind: str) -> None:
    if variable is not None and kind not in ("HDF5", "MATLAB", "npz", "xlsx"):
        raise ValueError(
            "variable (--variable) applies to HDF5, MATLAB, numpy.savez and xlsx files. "
            "Leave it out."
        )
