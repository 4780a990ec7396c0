"""Settling, from a text table's first rows, which columns to read and how numbers are spelt."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from harmonium._io.cells import is_boolean, is_missing, is_number, is_text, shown, unescape_name
from harmonium._io.columns import Column, kept_positions, position_of
from harmonium._io.gaps import Gaps
from harmonium._io.request import Request
from harmonium._io.text_header import cells_at, is_row_index
from harmonium._io.text_rows import Row, check_width

_MAYBE_THOUSANDS = re.compile(r"\s*\D?[1-9]\d{0,2}[.,]\d{3}\s*")


class Codebook(dict[str, int]):
    """Numbers each spelling as it comes, so that text can pass through a parser of numbers."""

    def code(self, cell: str) -> int:
        return self.setdefault(cell.strip(), len(self))


@dataclass(frozen=True)
class Layout:
    """A column goes by its position in the file."""

    separator: str
    decimal: str
    gaps: Gaps
    header: Row | None
    first_line: int
    width: int
    names: list[str]  # One for every column of the file, or none.
    features: list[int]
    targets: list[int]
    categorical: dict[int, Collection[str]]  # With the labels that a model knows, if any.
    numeric: set[int]  # Where a model takes no text.
    codebooks: dict[int, Codebook]  # Of the columns that may be anything but numbers.

    @cached_property
    def kept(self) -> list[int]:
        return self.features + self.targets

    def label(self, position: int) -> Column:
        return self.names[position] if self.names else position

    def place(self, line: int, position: int) -> str:
        name = f" ({shown(self.names[position])})" if self.names else ""
        return f"line {line}, column {position + 1}{name}"

    def other_readings(self, position: int) -> str:
        drop = f"or leave the column out with drop={position} (--drop {position})"
        if position in self.numeric:
            return drop
        return f"read categories with categorical={position} (--categorical {position}), {drop}"


def find_layout(header: Row | None, rows: list[Row], separator: str, request: Request) -> Layout:
    first_line = (header or rows[0]).line
    width = header.width if header else _width_without_header(rows, request)
    for row in rows:
        check_width(row, width, first_line, separator)

    names = [unescape_name(cell.strip()) for cell in header.cells[:width]] if header else []
    targets = request.targets.positions(width, names)
    has_index = header and width > 1 and is_row_index(header.cells[0], cells_at(0, rows))
    features = kept_positions(width, [*request.drop, *targets, *[0] * bool(has_index)], names)
    kept = features + targets
    if header:
        _check_names(header.line, names, kept)

    in_model, known = request.known.find(features, names), request.known.categories
    categorical: dict[int, Collection[str]] = {
        position_of(column, width, names, "categorical (--categorical)"): ()
        for column in request.categorical
    }
    categorical |= {at: set(map(str, known[own])) for at, own in in_model.items() if own in known}
    numeric = {at for at, own in in_model.items() if own not in known}
    coded = {*categorical, *targets, *(at for at in features if _may_be_text(cells_at(at, rows)))}
    decimal = request.decimal
    if decimal == "auto":
        decimal = _guess_decimal(rows, [at for at in kept if at not in categorical], separator)
    return Layout(
        separator,
        decimal,
        Gaps([*request.missing, *request.known.missing]),
        header,
        first_line,
        width,
        names,
        features,
        targets,
        categorical,
        numeric,
        {position: Codebook() for position in kept if position in coded},
    )


def _width_without_header(rows: list[Row], request: Request) -> int:
    """Empty cells at the end of every row are trailing separators, unless a model wants them."""
    wanted = request.known.width and request.known.width + len(request.drop)
    return min(len(rows[0].cells), max(wanted, *(row.width for row in rows)))


def _may_be_text(cells: list[str]) -> bool:
    spellings = set(cells)
    return all(map(is_missing, spellings)) or any(is_text(c) or is_boolean(c) for c in spellings)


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
