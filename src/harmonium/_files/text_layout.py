"""Settling, from a text table's first rows, which columns to read and how numbers are spelt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harmonium._files.cells import is_number, shown, unescape_name
from harmonium._files.columns import Column, kept_positions
from harmonium._files.targets import Codebook, Targets
from harmonium._files.text_header import cells_at, is_row_index
from harmonium._files.text_rows import Row, check_width

_MAYBE_THOUSANDS = re.compile(r"\s*\D?[1-9]\d{0,2}[.,]\d{3}\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int
    width: int
    names: list[str]  # One for every column of the file, or none.
    kept: list[int]  # The features, then the targets.
    codebooks: dict[int, Codebook]  # Of the targets, by position.


def find_layout(
    header: Row | None,
    rows: list[Row],
    drop: Sequence[Column],
    targets: Targets,
    separator: str,
    decimal: str,
) -> Layout:
    first_line = (header or rows[0]).line
    width = header.width if header else min(len(rows[0].cells), max(row.width for row in rows))
    for row in rows:
        check_width(row, width, first_line, separator)

    names = [unescape_name(cell.strip()) for cell in header.cells[:width]] if header else []
    codebooks = {position: Codebook() for position in targets.positions(width, names)}
    has_index = header and width > 1 and is_row_index(header.cells[0], cells_at(0, rows))
    kept = [*kept_positions(width, [*drop, *codebooks, *[0] * bool(has_index)], names), *codebooks]
    if header:
        _check_names(header.line, names, kept)
    if decimal == "auto":
        decimal = _guess_decimal(rows, kept, separator)
    return Layout(separator, decimal, first_line, width, names, kept, codebooks)


def _check_names(line: int, names: list[str], kept: list[int]) -> None:
    seen = set()
    for position in kept:
        name = names[position]
        if not name or name in seen:
            problem = f"repeats the name {shown(name)}" if name else "has no name"
            raise ValueError(
                f"line {line}, column {position + 1} {problem}. Give it a name of its own, "
                f"or leave it out with drop={position} (--drop {position})."
            )
        seen.add(name)


def _guess_decimal(rows: list[Row], kept: list[int], separator: str) -> str:
    doubt = None
    for row in rows:
        for position in kept:
            cell = row.cells[position]
            mark = "," if "," in cell else "."
            if mark not in cell or not is_number(cell):
                continue
            if not _MAYBE_THOUSANDS.fullmatch(cell):
                return mark
            # Semicolons come from the countries that write a thousand as 1.000.
            if mark == "," or separator == ";":
                doubt = doubt or ValueError(
                    f"line {row.line}, column {position + 1}: {shown(cell)} may be a fraction or "
                    f"thousands. Use decimal={mark!r} (--decimal {mark}) for a fraction, "
                    "or save the file without thousands separators."
                )
    if doubt:
        raise doubt
    return "."
