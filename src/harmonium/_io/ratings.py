"""Reading a table with one rating, or one (user, item) pair, a row."""

import math
import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Literal

import numpy as np
import pandas as pd

from harmonium._io import cells, frames
from harmonium._io.body import TextColumn
from harmonium._io.cells import guess_decimal, is_missing, is_number, is_text, to_number
from harmonium._io.delimited import Delimited, Row
from harmonium._io.formats import identified
from harmonium._io.header import cells_at, undecided
from harmonium._io.opening import Stream, opened
from harmonium._io.rating_columns import Triples, find_columns, is_known_name, without_type
from harmonium._io.request import Column, Request, position_of
from harmonium._io.table_start import find_body, refuse_names_in_comment
from harmonium._io.variables import check_variable
from harmonium._io.workbook import read_sheet

_MOST_TITLE_ROWS = 6
# As str() writes a whole number or numpy.savetxt a float. Others, such as 007, are text.
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0)?|\d\.\d{18}e\+(0\d|1[0-4])")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,\s]\d{3})+")
_NO_ID = re.compile(r"[-.\u2013\u2014]+|#[A-Z/0]+[!?]")  # a dash, or a spreadsheet's error
_FIX = "Name the columns with --columns USER,ITEM[,RATING], by name or by position from 0"


def read_ratings(
    path: str | os.PathLike[str],
    *,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
    encoding: str | None = None,
    variable: str | None = None,
    columns: Sequence[Column] | None = None,
    known: Sequence[str] = (),
    n_roles: int = 3,
) -> Triples:
    """In the file's order.

    The first five options are as in `read_data`, and the separator may be "::".
    `columns` gives the names or positions of the users, the items and perhaps the ratings. `known`
    and `n_roles` are as in `find_columns`.
    """
    request = Request((), header, separator.replace("::", ":"), decimal, (), (), encoding, variable)
    if columns is not None and len(columns) not in (2, 3):
        raise ValueError(f"--columns takes two or three columns, not {len(columns)}. {_FIX}.")
    with opened(path) as stream:
        source = _as_delimited(stream, request, separator)
        rows = source.first_rows(1000)
        if header is not False:  # Known names show where a title ends, even a wide one.
            n_names = [sum(map(is_known_name, row.cells)) for row in rows[:_MOST_TITLE_ROWS]]
            rows = rows[next((at for at, n in enumerate(n_names) if n > 1), 0) :]
        body = find_body(source, rows, request, partial(_is_header, [*(columns or ()), *known]))
        if header is not False and not body.header:
            refuse_names_in_comment(rows[0], source)
        names = list(map(without_type, body.names))
        if columns is None:
            known = list(map(without_type, known))
            sample = pd.DataFrame([row.cells[: body.width] for row in body.sample])
            positions = find_columns(names or [""] * body.width, sample, known, _FIX, n_roles)
        else:
            chosen = [without_type(x) if isinstance(x, str) else x for x in columns[:n_roles]]
            positions = _positions_of(chosen, body.width, names)
        body.refuse_faults(positions)
        table = body.parse(dict.fromkeys(positions, "object"), ".", [""])
        users, items, *rest = (TextColumn(table, at, body) for at in positions)
        values = _as_ratings(rest[0], decimal, source.separator) if rest else None
        names = [body.names[at] for at in positions if body.names]
        return Triples(_as_ids(users, "user"), _as_ids(items, "item"), values, names)


def _as_delimited(stream: Stream, request: Request, separator: str) -> Delimited:
    kind, text = identified(stream, request.encoding)
    check_variable(request.variable, kind)
    if kind == "xlsx":
        return read_sheet(stream, request.variable)
    if kind == "Parquet":
        return Delimited.of_cells(frames.read_parquet(stream), header=True)
    if kind != "table":
        raise ValueError(f"its format is {kind}. Give ratings as text, xlsx or Parquet, one a row.")
    # MovieLens 1M and 10M put two colons between cells.
    lines = [line for line in text[: 2**16].split(b"\n") if line.strip()]
    has_colons = [b"::" in line and not re.search(b"[\t,;|]", line) for line in lines]
    is_movielens = separator == "auto" and 2 * sum(has_colons) > len(has_colons)
    return Delimited(text, "::" if is_movielens else separator, request.decimal)


def _is_header(columns: Sequence[Column], top: Row, below: list[Row]) -> bool:
    names = [cell.strip() for cell in top.cells[: top.width]]
    if any(map(is_number, names)):
        # pandas numbers the columns that have no names.
        if [name for name in names if name][:3] != ["0", "1", "2"]:
            return False
    else:
        if any(is_known_name(name) or name in columns for name in names):
            return True
        columns_below = [{cell.strip() for cell in cells_at(at, below)} for at in range(len(names))]
        pairs = list(zip(names, columns_below, strict=True))
        if any(is_text(name) and under and all(map(is_number, under)) for name, under in pairs):
            return True
        if not below or any(name in under or re.search(r"\d", name) for name, under in pairs):
            return False
    raise undecided(top, "may be a header or data")


def _positions_of(columns: Sequence[Column], width: int, names: list[str]) -> list[int]:
    positions = [position_of(column, width, names, "--columns") for column in columns]
    if len(set(positions)) < len(positions):
        raise ValueError("--columns names one column twice. Name different ones.")
    return positions


def _as_ids(column: TextColumn, role: str) -> pd.Series:
    """Whole numbers if all are spelt as such, and otherwise text."""
    wholes = list(map(_as_whole, column.spellings))
    texts = [cell for cell, whole in zip(column.spellings, wholes, strict=True) if whole is None]
    if not texts:
        return column.spread(np.array(wholes, np.int64))
    missing = sorted(cell for cell in texts if is_missing(cell) or _NO_ID.fullmatch(cell))
    doubt = f"was read as the name of one {role}"
    if "" in missing or len(missing) == len(texts):
        raise column.error(missing[0], f"is no {role}. Fill it in or remove the line")
    if missing:
        column.warn(missing[0], f"{missing[0]!r} {doubt}. If it means none, remove its lines")
    if all(map(_GROUPED.fullmatch, texts)):
        column.warn(texts[0], f"{texts[0]!r} {doubt}. If it is a number, remove its separators")
    return column.spread(list(map(cells.unescape_cell, column.spellings)))


def _as_ratings(column: TextColumn, decimal: str, separator: str) -> np.ndarray:
    if decimal == "auto":
        located = zip(column.first_lines(), repeat(column.position), column.spellings)
        decimal = guess_decimal(located, separator)
    values = [to_number(cell, decimal) for cell in column.spellings]
    for cell, value in zip(column.spellings, values, strict=True):
        if is_missing(cell):
            raise column.error(cell, "is no rating. An unrated item needs no line: remove it")
        if value is None or not math.isfinite(value):
            raise column.error(
                cell,
                f"is not a rating: a finite number, with {decimal!r} as its decimal mark. Correct "
                "it, or name the right columns with --columns USER,ITEM[,RATING]",
            )
    return np.array(column.spread(values))


def _as_whole(cell: str) -> int | None:
    if not (match := _WHOLE.fullmatch(cell)):
        return None
    if match[1]:
        return int(match[1])
    return int(float(cell)) if float(cell).is_integer() else None
