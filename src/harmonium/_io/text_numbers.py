"""Turning the rows of a text table into numbers, and saying where that fails."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from harmonium._io.cells import SWAP_MARKS, is_number, is_text, shown, to_number
from harmonium._io.text_layout import Layout
from harmonium._io.text_rows import WHITE_SPACE, Line, Row, check_width, split_rows

_CELLS_PER_BLOCK = 2**18
_DIGIT_GROUPS = re.compile(r"[-+]?\d+([\s.,']\d+)+")


def parse_lines(lines: Iterator[Line], layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks as from `parse_rows`, but by NumPy's C parser where the lines are plain."""
    # Without a column of numbers, NumPy would stumble over nothing, not even a second header.
    has_numbers = len(layout.codebooks) < len(layout.kept)
    while block := list(islice(lines, 1 + _CELLS_PER_BLOCK // layout.width)):
        texts = [text.rstrip().rstrip(layout.separator) for _, text in block]
        values = _parse_plain(list(filter(None, texts)), layout) if has_numbers else None
        if values is None:
            yield parse_rows(list(split_rows(iter(block), layout.separator, lines)), layout)
        else:
            yield block[0][0] + np.flatnonzero(list(map(bool, texts))), values


def parse_rows(rows: list[Row], layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each row's line, and its numbers. A column with a codebook gives its codes."""
    values = (_parse_row(row, layout) for row in rows)
    lines = np.array([row.line for row in rows], dtype=np.int64)
    return lines, np.fromiter(values, dtype=(np.float64, (len(layout.kept),)))


def number_in(cell: str, layout: Layout) -> float | None:
    """NaN if the cell is missing, and None if it is no finite number."""
    if layout.gaps.is_named(cell):
        return math.nan
    value = to_number(cell, layout.decimal)
    return None if value is None or math.isinf(value) else value


def _parse_plain(texts: list[str], layout: Layout) -> np.ndarray | None:
    """The numbers of lines that have no quotes, comments, gaps or faults; otherwise None."""
    separator = layout.separator
    if not texts or any('"' in text or "#" in text for text in texts):
        return None
    if layout.decimal == ",":
        if layout.codebooks:
            return None  # swapping the marks would respell labels
        texts = [text.translate(SWAP_MARKS) for text in texts]
        separator = separator.translate(SWAP_MARKS)
    # With `usecols` instead, NumPy would not notice rows that are too long.
    dropped = set(range(layout.width)).difference(layout.kept)
    converters: dict[Any, Callable[[str], int]] = dict.fromkeys(dropped, lambda _: 0)
    converters |= {position: codebook.code for position, codebook in layout.codebooks.items()}
    # NumPy parses bits and pixels several times faster as integers.
    is_whole = not "".join(texts).translate(str.maketrans("", "", f"0123456789 {separator}"))
    try:
        values = np.loadtxt(
            texts,
            dtype=np.int64 if is_whole else np.float64,
            delimiter=None if separator == WHITE_SPACE else separator,
            comments=None,
            converters=converters,
            ndmin=2,
        ).astype(np.float64, copy=False)
    except ValueError:
        return None
    if values.shape[1] != layout.width:
        return None
    values = values[:, layout.kept] if dropped or layout.codebooks else values
    # Older NumPy lets an integer overflow to the end of its range.
    return None if (np.abs(values) >= (2.0**63 if is_whole else np.inf)).any() else values


def _parse_row(row: Row, layout: Layout) -> list[float]:
    check_width(row, layout.width, layout.first_line, layout.separator)
    if layout.header and row.cells == layout.header.cells and any(map(is_text, row.cells)):
        raise ValueError(f"line {row.line} repeats the header. Remove it.")
    values = []
    for position in layout.kept:
        cell, codebook = row.cells[position], layout.codebooks.get(position)
        value = number_in(cell, layout) if codebook is None else codebook.code(cell)
        if value is None:
            raise bad_cell(cell.strip(), row.line, position, layout)
        values.append(value)
    return values


def bad_cell(cell: str, line: int, position: int, layout: Layout) -> ValueError:
    otherwise = layout.other_readings(position)
    if to_number(cell, layout.decimal) is not None:
        problem = "is infinite. Replace it with a finite number"
    elif is_number(cell):
        other = layout.decimal.translate(SWAP_MARKS)
        problem = (
            f"is not a number with {layout.decimal!r} as the decimal mark. Use one mark throughout "
            f"and no thousands separators, or set decimal={other!r} (--decimal {other})"
        )
    elif _DIGIT_GROUPS.fullmatch(cell):
        problem = (
            "is not one number. Remove any thousands separators, set separator (--separator), "
            + otherwise
        )
    else:
        problem = f"is not a number. Correct it, name it in missing (--missing), {otherwise}"
    return ValueError(f"{layout.place(line, position)}: {shown(cell)} {problem}.")
