"""Delimited text, row by row: its separator, its first rows, and the line of a fault."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import pandas as pd

from harmonium._common.limits import check_columns
from harmonium._io.cells import is_number, is_text

WHITE_SPACE = " "
# Ties go to the first: a file of semicolons may well hold commas and spaces too.
_SEPARATORS = ("\t", ";", "|", ",", WHITE_SPACE)
_LINES_TO_GUESS_FROM = 1000
_QUOTED_CELL = r"(?m)(^|[,;\t]) ?{0}[^{0}\n]*{0}([,;\t]|$)"
_QUOTED_OR_HASHED = re.compile(r'(?m)(?<![^\s,;|])"[^"]*(?:""[^"]*)*"|^([ \t]*#.*)')
_TAG = re.compile(r"#([^#\s][^,;|\t]*)?[,;|]\S|#[^#\s][^\t]*\t\S|#N/A|#[A-Z/0]+[!?]")


class Row(NamedTuple):
    line: int
    cells: list[str]
    position: int  # among the rows

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones that trailing separators leave."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width


class Fault(NamedTuple):
    """Cells of a sheet that could not be turned into text. Reading them is an error."""

    position: int  # among the rows
    columns: Sequence[int]
    problem: str


class Delimited:
    faults: Sequence[Fault] = ()

    def __init__(self, text: bytes, separator: str = "auto", decimal: str = "auto") -> None:
        separator = {"tab": "\t", "\\t": "\t", "space": WHITE_SPACE}.get(separator, separator)
        if separator == "::" or not separator.isascii():  # pandas' fast parser takes one byte
            text, separator = text.replace(separator.encode(), b"\x1f"), "\x1f"
        self.opening = [line.decode() for line in islice(io.BytesIO(text), _LINES_TO_GUESS_FROM)]
        if b"#" in text and re.search(rb"\n[ \t]*#", b"\n" + text):
            text = _QUOTED_OR_HASHED.sub(_unless_comment, text.decode()).encode()
        hint = re.match(rb"(?m)\s*sep=.[ \t]*$", text)  # Excel's
        text = text.replace(hint[0].strip(), b"", 1) if hint else text
        self.content = text.rstrip(b"\n") if text.endswith(b"\n\n") else text
        lines = islice(io.BytesIO(self.content), _LINES_TO_GUESS_FROM)
        sample = "".join(line.decode() for line in lines if line.strip())
        used = [q for q in "\"'" if q in sample and re.search(_QUOTED_CELL.format(q), sample)]
        quote, escape = ("'", "\\") if used == ["'"] else ('"', None)  # Weka's, or the usual ones
        unquoted = re.sub(f"{quote}[^{quote}]*{quote}", "0", sample)
        self.separator = _guess_separator(unquoted, decimal) if separator == "auto" else separator
        self.dialect: dict[str, Any] = {"quotechar": quote, "escapechar": escape}
        # Skipping spaces slows pandas, so only text that may need it gets it.
        is_spaced = self.separator == WHITE_SPACE or f"{self.separator} " in sample
        self.dialect["skipinitialspace"] = is_spaced or quote.encode() in text

    @classmethod
    def of_cells(cls, table: pd.DataFrame, header: bool, faults: Sequence[Fault] = ()) -> Self:
        """Cells that are already apart, so there is no comment, quote or separator to guess."""
        source = cls(b"", ",")
        text = table.to_csv(header=header, index=False, lineterminator="\n")
        source.content, source.faults = text.replace("\r", "").encode(), faults
        return source

    def line(self, number: int) -> str:
        """One of the first lines as the file has it, even a comment."""
        return self.opening[number - 1] if 0 < number <= len(self.opening) else ""

    def first_rows(self, n_rows: int) -> list[Row]:
        if rows := list(islice((row for row in self.rows() if row.width), n_rows)):
            return rows
        raise ValueError("there are no rows of data: the file is empty. Save it again.")

    def rows(self) -> Iterator[Row]:
        """Every row, blank or not. pandas splits them alike, but tells no line numbers."""
        texts = (line.decode().strip(" \n") + "\n" for line in io.BytesIO(self.content))
        if self.separator == WHITE_SPACE:
            texts = (text.replace("\t", " ").strip() + "\n" for text in texts)
        # Strict, or a quotation mark that is never closed would swallow the rows after it.
        reader = csv.reader(texts, delimiter=self.separator, strict=True, **self.dialect)
        line = 1
        try:
            for position, cells in enumerate(reader):
                check_columns(len(cells))
                yield Row(line, cells, position)
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"line {line} has a quotation mark that is not closed at the end of its cell. "
                "Close it or remove it."
            ) from error


def _unless_comment(match: re.Match[str]) -> str:
    return "" if match[1] and is_comment(match[1]) else match[0]


def is_comment(text: str) -> bool:
    """Rows start with # too, as in "#N/A,1,0", "#,name,size" and "#1 seed,cat"."""
    first, *others = re.split(r'[\s,;|"]+', text := text.lstrip())
    is_row = _TAG.match(text) or (first.strip("#") and any(map(is_number, others)))
    return text.startswith("#") and not is_row


def _guess_separator(sample: str, decimal: str) -> str:
    """Of the separators that at least half of the lines hold, the one that fits best.

    Best is to leave only numbers. Next count the rows of one width, and then the numbers.
    """
    texts = sample.strip().splitlines()

    def is_common(separator: str) -> bool:
        return 2 * sum(separator in text.strip() for text in texts) >= len(texts) > 0

    def fit(separator: str) -> tuple[bool, int, int]:
        rows = (text.split(None if separator == WHITE_SPACE else separator) for text in texts[::-1])
        last = list(islice(rows, 10))
        cells = [cell for row in last for cell in row]
        if not any(map(is_text, set(cells))):
            return True, 0, 0
        widths = Counter(map(len, chain(last, rows)))
        return False, max(widths.values()), sum(map(is_number, cells))

    if common := [mark for mark in _SEPARATORS if mark != decimal and is_common(mark)]:
        return max(common, key=fit)
    # One column, or tabs beside empty cells only.
    return "\t" if "\t" in sample or decimal == "," else ","
