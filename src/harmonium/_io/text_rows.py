"""Cutting text into rows of cells, each with the number of its line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from harmonium._io.cells import is_number, is_text
from harmonium._io.limits import LONGEST_LINE, MOST_COLUMNS

Line = tuple[int, str]
WHITE_SPACE = " "

# Ties go to the first: a file of semicolons may well hold commas and spaces too.
_SEPARATORS = ("\t", ";", "|", ",", WHITE_SPACE)
_QUOTED = re.compile(r'"[^"]*"')
_EXCEL_HINT = re.compile(r"sep=.\s*")
_TAG = re.compile(r"#([^#\s][^,;|\t]*)?[,;|]\S|#[^#\s][^\t]*\t\S")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones that trailing separators leave."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width


def numbered_lines(file: Iterable[str]) -> Iterator[Line]:
    if isinstance(file, io.TextIOBase):
        file = iter(partial(file.readline, LONGEST_LINE + 1), "")
    number = 0
    try:
        for number, text in enumerate(file, start=1):
            if len(text) > LONGEST_LINE:
                raise ValueError(
                    f"line {number} is longer than the limit of {LONGEST_LINE:,} characters. "
                    "Save one sample a line."
                )
            yield number, text
    except UnicodeDecodeError as error:
        number += 1 + error.object.count(b"\n", 0, error.start)
        raise ValueError(
            f"line {number} is not UTF-8 text. Save the table as CSV in UTF-8."
        ) from error


def guess_separator(lines: list[Line], decimal: str) -> str:
    """Of the separators that at least half of the lines hold, the one that fits best.

    That is one that leaves only numbers, or else the most rows of one width, then the most numbers.
    """
    content = "".join(text for _, text in lines if text.strip() and not is_comment(text))
    texts = _QUOTED.sub("0", content).strip().splitlines()
    possible = [separator for separator in _SEPARATORS if separator != decimal]

    def is_common(separator: str) -> bool:
        return 2 * sum(separator in text.strip() for text in texts) >= len(texts) > 0

    def fit(separator: str) -> tuple[bool, int, int]:
        cells = [cell for text in texts[-10:] for cell in _split(text, separator)]
        if not any(map(is_text, set(cells))):
            return True, 0, 0
        widths = Counter(len(_split(text, separator)) for text in texts)
        return False, max(widths.values()), sum(map(is_number, cells))

    if common := list(filter(is_common, possible)):
        return max(common, key=fit)
    # One column, or tabs beside empty cells only.
    return "\t" if "\t" in content or decimal == "," else ","


def split_rows(lines: Iterator[Line], separator: str, more: Iterable[Line] = ()) -> Iterator[Row]:
    """The rows of `lines` that hold something. A quoted cell may run on into `more`."""
    for number, text in lines:
        if is_comment(text):
            continue
        if '"' in text:
            row = Row(number, _split_quoted((number, text), chain(lines, more), separator))
        else:
            row = Row(number, _split(text, separator))
        if len(row.cells) > MOST_COLUMNS:
            raise ValueError(
                f"line {number} has more than the limit of {MOST_COLUMNS:,} columns. Keep fewer, "
                "or check that rows and columns are not exchanged."
            )
        if row.width:
            yield row


def check_width(row: Row, width: int, first_line: int, separator: str) -> None:
    if not row.width <= width <= len(row.cells):
        raise ValueError(
            f"line {row.line} has {row.width} cell{'s' * (row.width != 1)}, but line {first_line} "
            f"has {width}. Give every row as many cells, put '# ' before a title or a note, "
            f"or set separator (--separator) if it is not {separator!r}."
        )


def is_comment(text: str) -> bool:
    text = text.lstrip()
    if not text.startswith("#"):
        return _EXCEL_HINT.fullmatch(text) is not None
    # Rows start with # too, as in "#N/A,1,0", "#,name,size" and "#1 seed,cat".
    if _TAG.match(text):
        return False
    first, *others = re.split(r'[\s,;|"]+', text)
    if not first.strip("#"):
        return True
    return not (_SPREADSHEET_ERROR.match(first) or any(map(is_number, others)))


def commented_names(top: Row, opening: list[Line], separator: str) -> list[str]:
    """The cells of a comment just above `top`, if it has one for each column."""
    text = opening[top.line - 2][1] if 1 < top.line <= len(opening) else ""
    cells = _split(text.strip().lstrip("#").strip(), separator)
    return cells if is_comment(text) and len(cells) == top.width > 1 else []


def _split(text: str, separator: str) -> list[str]:
    return text.rstrip("\n").split(None if separator == WHITE_SPACE else separator, MOST_COLUMNS)


def _split_quoted(line: Line, following: Iterable[Line], separator: str) -> list[str]:
    texts = (text.rstrip(" \n") + "\n" for _, text in chain([line], following))
    if separator == WHITE_SPACE:
        texts = (text.replace("\t", " ") for text in texts)
    try:
        # Strict, or a quotation mark that is never closed would swallow the rows after it.
        return next(csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(
            f"line {line[0]} has a quotation mark that is not closed at the end of its cell. "
            "Close it or remove it."
        ) from error
