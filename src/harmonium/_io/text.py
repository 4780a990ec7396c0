"""Reading a table from text, in one pass."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from harmonium._io.cells import SWAP_MARKS, to_number, unescape_cell
from harmonium._io.request import Contents, Request
from harmonium._io.text_columns import CodedColumn
from harmonium._io.text_header import split_header
from harmonium._io.text_layout import Layout, find_layout
from harmonium._io.text_numbers import parse_lines, parse_rows
from harmonium._io.text_rows import Line, Row, guess_separator, split_rows
from harmonium._io.text_totals import check_last_row

_ROWS_TO_GUESS_FROM = 100


def read_text(opening: list[Line], rest: Iterator[Line], request: Request) -> Contents:
    lines: Iterator[Line] = chain(opening, rest)
    separator = request.separator
    if separator == "auto":
        separator = guess_separator(opening, request.decimal)
    bare: list[int] = []
    if request.whole:
        lines = _noting_bare_rows(lines, separator, bare)
    rows = list(islice(split_rows(lines, separator), _ROWS_TO_GUESS_FROM))
    if not rows:
        raise ValueError("there are no rows of data: the file is empty. Save it again.")
    header, rows = split_header(rows, opening, separator, request)
    layout = find_layout(header, rows, separator, request)

    if not request.whole:
        return _contents([parse_rows(rows, layout), *parse_lines(lines, layout)], layout)
    rows += split_rows(lines, separator)
    if skipped := [number for number in bare if rows[0].line < number < rows[-1].line]:
        warnings.warn(
            f"Line {skipped[0]} has only empty cells. Such rows ({len(skipped):,} in all) are left "
            "out. To keep one, write NA in a cell.",
            stacklevel=2,
        )
    return _contents([parse_rows(rows, layout)], layout)._replace(whole=_as_spelt(rows, layout))


def _noting_bare_rows(lines: Iterator[Line], separator: str, noted: list[int]) -> Iterator[Line]:
    for number, text in lines:
        if separator != " " and set(text.strip(" \r\n")) in ({separator}, {'"'}):
            noted.append(number)
        yield number, text


def _contents(blocks: list[tuple[np.ndarray, np.ndarray]], layout: Layout) -> Contents:
    lines, values = map(np.concatenate, zip(*blocks, strict=True))
    blocks.clear()
    coded = {
        position: CodedColumn(position, values[:, at].astype(int), lines, layout)
        for at, position in enumerate(layout.kept)
        if position in layout.codebooks
    }
    targets = {layout.label(position): coded[position].as_target() for position in layout.targets}
    columns = {at: coded[at].as_feature() for at in layout.features if at in coded}
    values = values[:, : len(layout.features)]
    check_last_row(values, lines[-1], layout)
    if layout.gaps.numbers:
        values[np.isin(values, layout.gaps.numbers)] = np.nan
    features = _features(values, columns, layout)
    return Contents(features, pd.DataFrame(targets) if targets else None, layout.features, None)


def _features(values: np.ndarray, decoded: dict[int, Any], layout: Layout) -> Any:
    """`values`, with the `decoded` columns in place of their codes."""
    if not decoded:
        names = list(map(layout.label, layout.features))
        return pd.DataFrame(values, columns=names, copy=False) if layout.names else values
    columns = zip(layout.features, values.T, strict=True)
    table = pd.DataFrame({layout.label(at): decoded.get(at, column) for at, column in columns})
    return (
        table if layout.names or (table.dtypes != np.float64).any() else table.to_numpy(copy=True)
    )


def _as_spelt(rows: Iterable[Row], layout: Layout) -> pd.DataFrame:
    """Only the decimal mark changes: what we write has points."""

    def spelt(position: int, cell: str) -> str:
        has_comma = layout.decimal == "," and position not in layout.categorical
        if has_comma and to_number(cell, ",") is not None:
            return cell.translate(SWAP_MARKS)
        return unescape_cell(cell)

    cells = [[spelt(at, row.cells[at].strip()) for at in range(layout.width)] for row in rows]
    return pd.DataFrame(cells, columns=layout.names or None, dtype=object)
