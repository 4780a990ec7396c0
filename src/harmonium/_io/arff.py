"""Weka's ARFF files. Those with sparse rows stay sparse."""

import re
from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._common.limits import check_columns, check_result
from harmonium._io import frames
from harmonium._io.opening import explained, optional
from harmonium._io.request import Contents, Request

# What Weka accepts and liac-arff refuses, skips or, in the case of integers, truncates.
_NAME = r"""(@attribute +('.*?'|".*?"|[^\s{]+)) *"""
_RESPELLINGS = {
    r"^[ \t]*(@\w+)[ \t]*": r"\1 ",
    r"^@relation .*": "@relation table",
    rf"^{_NAME}[ \t](integer|real|numeric)\b.*": r"\1 numeric",
    rf"^{_NAME}[ \t](date|string)\b.*": r"\1 string",
    rf"^{_NAME}\t*(\{{.*\}})[ \t]*(%.*)?$": r"\1 \3",
}
# Quoted text and commas are matched so that the tabs in and beside them stay.
_TAB = re.compile(r"""('(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|\s*+,\s*)| *+\t\s*""")
_DENSEST = 0.1  # share of cells stored, past which a table of mixed columns is better off dense


def read_arff(text: str, request: Request) -> Contents:
    # SciPy's reader refuses sparse rows, accents, and quotes that the first row lacks.
    arff = optional("arff", "arff")
    head, *rest = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    for spelling, plain in _RESPELLINGS.items():
        head = re.sub(spelling, plain, head, flags=re.IGNORECASE | re.MULTILINE)
    is_sparse = not any(re.search(r"(?m)^[ \t]*[^\s{%]", rows) for rows in rest)
    with explained("ARFF file", "Correct it, or save the rows as CSV."):
        if not is_sparse:
            rest = ["\n".join(map(_with_commas, rows.split("\n"))) for rows in rest]
        lines = "@data".join([head, *rest]).split("\n")
        found = arff.load(lines, return_type=arff.LOD if is_sparse else arff.DENSE)
        kinds = dict(found["attributes"])
        if not (is_sparse and found["data"]):
            table = pd.DataFrame(found["data"], columns=list(kinds)).astype(_dtypes(kinds))
    if is_sparse and found["data"]:
        return _sparse_contents(found["data"], kinds, request)
    return frames.contents(table, request)


def _with_commas(row: str) -> str:
    """Weka also takes tabs between cells."""
    return _TAB.sub(lambda x: x[1] or ",", row.strip()) if "\t" in row else row


def _dtypes(kinds: dict[str, Any]) -> dict[str, Any]:
    return {
        name: pd.CategoricalDtype(kind) if isinstance(kind, list) else float
        for name, kind in kinds.items()
        if kind != "STRING"
    }


def _sparse_contents(rows: list[dict], kinds: dict[str, Any], request: Request) -> Contents:
    """A CSR matrix if the features are numbers or bits, and otherwise a table."""
    names, declared = list(kinds), list(kinds.values())
    check_columns(width := len(names))
    cells, labels = _coded(rows, declared)
    is_thin = cells.nnz < _DENSEST * len(rows) * width

    def table(positions: Iterable[int], is_thin: bool) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        for at in positions:
            values, span = np.zeros(len(rows)), slice(*cells.indptr[at : at + 2])
            values[cells.indices[span]] = cells.data[span]
            if at in labels:
                codes = np.nan_to_num(values, nan=-1).astype(int) - (declared[at] == "STRING")
                column = pd.Categorical.from_codes(codes.clip(-1), labels[at])
                columns[names[at]] = column.astype(object) if declared[at] == "STRING" else column
            else:
                columns[names[at]] = (
                    pd.arrays.SparseArray(values, fill_value=0) if is_thin else values
                )
        return pd.DataFrame(columns)

    if request.whole or request.missing or request.known.missing or request.categorical:
        check_result(len(rows), width, 8)
        return frames.contents(table(range(width), False), request)
    targets = request.targets_in(width, names)
    kept = request.features_in(width, targets, names)
    # A model that knows its columns' names matches them by name, which takes a table.
    is_matrix = all(declared[at] in ("NUMERIC", ["0", "1"]) for at in kept)
    is_matrix &= not request.known.names
    features = sparse.csr_array(cells[:, kept]) if is_matrix else table(kept, is_thin)
    return Contents(features, table(targets, False) if targets else None, kept, None)


def _coded(rows: list[dict], declared: list[Any]) -> tuple[sparse.csc_array, dict[int, list[str]]]:
    """The cells as numbers, and the labels of each column of text.

    A cell that is left out is 0, which stands for the first declared label. A column of strings
    declares none, so its codes start at 1.
    """
    codes = {
        at: {} if kind == "STRING" else {label: n for n, label in enumerate(dict.fromkeys(kind))}
        for at, kind in enumerate(declared)
        if kind != "NUMERIC"
    }
    values, columns = array("d"), array("i")
    for row in rows:
        columns.extend(row)
        for at, cell in row.items():
            if at in codes and cell is not None:
                cell = codes[at].setdefault(cell, len(codes[at]) + 1)
            values.append(np.nan if cell is None else cell)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    cells = sparse.csr_array((values, columns, starts), shape=(len(rows), len(declared)))
    return cells.tocsc(), {at: list(own) for at, own in codes.items()}
