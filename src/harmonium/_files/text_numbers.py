"""Turning the rows of a text table into numbers, and saying where that fails."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from harmonium._files.cells import SWAP_MARKS, is_number, shown, to_number
from harmonium._files.text_layout import Layout
from harmonium._files.text_rows import WHITE_SPACE, Line, Row, check_width, split_rows

_CELLS_PER_BLOCK = 2**18
_DIGIT_GROUPS = re.compile(r"[-+]?\d+([\s.,']\d+)+")


def parse_lines(lines: Iterator[Line], layout: Layout) -> Iterator[np.ndarray]:
    """Blocks of numbers: from NumPy's C parser where the lines are plain, else cell by cell."""
    while block := list(islice(lines, 1 + _CELLS_PER_BLOCK // layout.width)):
        values = _parse_plain([text for _, text in block], layout)
        if values is None:
            values = parse_rows(split_rows(iter(block), layout.separator, lines), layout)
        yield values


def parse_rows(rows: Iterable[Row], layout: Layout) -> np.ndarray:
    values = (_parse_row(row, layout) for row in rows)
    return np.fromiter(values, dtype=(np.float64, (len(layout.kept),)))


def _parse_plain(texts: list[str], layout: Layout) -> np.ndarray | None:
    """The numbers of lines that have no quotes, comments, words or faults; otherwise None."""
    separator = layout.separator
    texts = [stripped for text in texts if (stripped := text.rstrip().rstrip(separator))]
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
    values = []
    for position in layout.kept:
        cell, codebook = row.cells[position], layout.codebooks.get(position)
        value = to_number(cell, layout.decimal) if codebook is None else codebook.code(cell)
        if value is None or math.isinf(value):
            raise _bad_cell(row, position, layout)
        values.append(value)
    return values


def _bad_cell(row: Row, position: int, layout: Layout) -> ValueError:
    cell = row.cells[position].strip()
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
            f"or leave the column out with drop={position} (--drop {position})"
        )
    else:
        problem = (
            "is not a number. Correct it, "
            f"or leave the column out with drop={position} (--drop {position})"
        )
    name = f" ({shown(layout.names[position])})" if layout.names else ""
    return ValueError(f"line {row.line}, column {position + 1}{name}: {shown(cell)} {problem}.")
