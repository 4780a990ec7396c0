"""Reading a text file with one rating, or one (user, item) pair, a line."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Literal

import pandas as pd

from harmonium._io.cells import is_number, is_text
from harmonium._io.columns import Column, position_of
from harmonium._io.rating_cells import Spellings
from harmonium._io.rating_columns import ROLES, Triples, find_columns, is_known_name
from harmonium._io.reading import _SEPARATOR_NAMES, _check_options, _opened
from harmonium._io.text_header import cells_at, refuse_names_in_comment, without_title
from harmonium._io.text_rows import (
    WHITE_SPACE,
    Line,
    Row,
    check_width,
    guess_separator,
    numbered_lines,
    split_rows,
)

_COLONS = "::"  # as in MovieLens 1M and 10M
_LINES_TO_GUESS_FROM = 1000
_MOST_TITLE_ROWS = 6
_LINES_AT_ONCE = 2**13
_FIX = "Name the columns with --columns USER,ITEM[,RATING], by name or by position from 0"


def read_ratings(
    path: str | os.PathLike[str],
    *,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
    columns: Sequence[Column] | None = None,
    known: Sequence[str] = (),
    n_roles: int = 3,
) -> Triples:
    """In the file's order.

    `header`, `separator` and `decimal` are as in `read_data`, and the separator may be "::".
    `columns` gives the names or positions of the users, the items and perhaps the ratings. `known`
    and `n_roles` are as in `find_columns`.
    """
    separator = _SEPARATOR_NAMES.get(separator, separator)
    _check_options(header, "\t" if separator == _COLONS else separator, decimal)
    if columns is not None and len(columns) not in (2, 3):
        raise ValueError(f"--columns takes two or three columns, not {len(columns)}. {_FIX}.")
    with _opened(path) as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        lines, separator = _separated(numbered_lines(text), separator, decimal)
        opening = list(islice(lines, _LINES_TO_GUESS_FROM))
        lines = chain(opening, lines)
        top, rows = _first_rows(lines, separator, header, [*(columns or ()), *known])
        if header is not False and (not top or any(map(is_number, top.cells))):
            refuse_names_in_comment(top or rows[0], opening, separator)
        first, width = top or rows[0], top.width if top else max(row.width for row in rows)
        width = min(width, len(first.cells))
        names = [cell.strip() for cell in top.cells[:width]] if top else []
        for row in rows:
            check_width(row, width, first.line, separator)
        if columns is None:
            table = pd.DataFrame([row.cells[:width] for row in rows])
            positions = find_columns(names or [""] * width, table, known, _FIX, n_roles)
        else:
            positions = _positions_of(columns[:n_roles], width, names)
        kept = [
            Spellings(role, at, names[at] if names else None)
            for role, at in zip(ROLES, positions, strict=False)
        ]
        for numbers, cells in chain(
            [_flattened(rows, width)], _chunks(lines, separator, width, first.line)
        ):
            for column in kept:
                column.add(cells[column.position :: width], numbers)
        values = kept[2].as_ratings(decimal, separator) if len(kept) == 3 else None
        users, items = (pd.Series(column.as_ids(), copy=False) for column in kept[:2])
    return Triples(users, items, values, [names[at] for at in positions if names])


def _separated(lines: Iterator[Line], separator: str, decimal: str) -> tuple[Iterator[Line], str]:
    """The separator, and the lines with tabs in place of colons."""
    opening = list(islice(lines, _LINES_TO_GUESS_FROM))
    lines = chain(opening, lines)
    if separator == "auto":
        texts = [text for _, text in opening if text.strip()]
        n_with_colons = sum(_COLONS in text and not re.search("[\t,;|]", text) for text in texts)
        separator = _COLONS if 2 * n_with_colons > len(texts) else guess_separator(opening, decimal)
    if separator != _COLONS:
        return lines, separator
    return ((number, text.replace(_COLONS, "\t")) for number, text in lines), "\t"


def _first_rows(
    lines: Iterator[Line], separator: str, header: bool | str, columns: Sequence[Column]
) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and some rows of data."""
    rows = list(islice(split_rows(lines, separator), _LINES_TO_GUESS_FROM))
    if not rows:
        raise ValueError("there are no ratings: the file is empty. Save it again.")
    if header is not False:
        named = (
            at for at, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _count_names(row.cells) > 1
        )
        rows = without_title(rows[next(named, 0) :])
    top = rows.pop(0) if (_is_header(rows, columns) if header == "auto" else header) else None
    if top and not rows:
        raise ValueError(
            f"there are no ratings below the header on line {top.line}. "
            "If that line is data, use --no-header."
        )
    return top, rows


def _count_names(cells: list[str]) -> int:
    return sum(is_known_name(cell.strip()) for cell in cells)


def _is_header(rows: list[Row], columns: Sequence[Column]) -> bool:
    top, *below = rows
    names = [cell.strip() for cell in top.cells[: top.width]]
    if any(map(is_number, names)):
        # pandas numbers the columns that have no names.
        if [name for name in names if name][:3] != ["0", "1", "2"]:
            return False
    else:
        if any(is_known_name(name) or name in columns for name in names):
            return True
        under = [{cell.strip() for cell in cells_at(at, below)} for at in range(len(names))]
        pairs = list(zip(names, under, strict=True))
        if any(is_text(name) and cells and all(map(is_number, cells)) for name, cells in pairs):
            return True
        if not below or any(name in cells or re.search(r"\d", name) for name, cells in pairs):
            return False
    raise ValueError(
        f"line {top.line} may be a header or data. Use --header if it names the "
        "columns, or --no-header if it is data."
    )


def _positions_of(columns: Sequence[Column], width: int, names: list[str]) -> list[int]:
    positions = [position_of(column, width, names, "--columns") for column in columns]
    if len(set(positions)) < len(positions):
        raise ValueError("--columns names one column twice. Name different ones.")
    return positions


def _chunks(
    lines: Iterator[Line], separator: str, width: int, first_line: int
) -> Iterator[tuple[Sequence[int], list[str]]]:
    """Some rows' line numbers, and all their cells in one list."""
    while chunk := list(islice(lines, _LINES_AT_ONCE)):
        numbers, texts = zip(*chunk, strict=True)
        if cells := _plain_cells(texts, separator, width):
            yield numbers, cells
            continue
        rows = list(split_rows(iter(chunk), separator, lines))
        for row in rows:
            check_width(row, width, first_line, separator)
        yield _flattened(rows, width)


def _plain_cells(texts: Sequence[str], separator: str, width: int) -> list[str] | None:
    """The fast way, for full rows with no quotation marks or comments."""
    joined = "".join(texts)
    if '"' in joined or "#" in joined:
        return None
    if separator == WHITE_SPACE:
        return joined.split() if {len(text.split()) for text in texts} == {width} else None
    if {text.count(separator) for text in texts} != {width - 1}:
        return None
    cells = joined.removesuffix("\n").replace("\n", separator).split(separator)
    return cells if all(cells[::width]) else None


def _flattened(rows: list[Row], width: int) -> tuple[list[int], list[str]]:
    return [row.line for row in rows], [cell for row in rows for cell in row.cells[:width]]
