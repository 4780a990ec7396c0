"""The rows below a text table's header, which pandas splits and converts."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from harmonium._common.notices import shown, warn
from harmonium._io.cells import is_number, is_text, unescape_cell
from harmonium._io.delimited import WHITE_SPACE, Delimited, Row

_OPTIONS: dict[str, object] = {"header": None, "skip_blank_lines": False, "keep_default_na": False}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):
    _OPTIONS["float_precision"] = "round_trip"  # or the last digit may be wrong


class Body:
    """`sample` is its first rows. Columns are known by their positions in the file."""

    def __init__(self, source: Delimited, header: Row | None, sample: list[Row], width: int):
        self.source, self.header, self.sample, self.width = source, header, sample, width
        self.names = [unescape_cell(x.strip()) for x in header.cells[:width]] if header else []
        self.empty_lines: list[int] = []  # of the rows whose cells are all empty
        self._start = sum(map(len, islice(io.BytesIO(source.content), sample[0].line - 1)))
        list(self._checked(sample))

    def parse(self, kinds: Mapping[int, str], decimal: str, missing: list[str]) -> pd.DataFrame:
        """Every row, indexed by its line. Columns without a dtype in `kinds` may be numbers."""
        numeric = (at for at in range(self.width) if at not in kinds)
        options = self.source.dialect | _OPTIONS | {"dtype": kinds, "decimal": decimal}
        options["na_values"] = dict.fromkeys(numeric, missing) if kinds else missing
        with suppress(pd.errors.ParserError):  # a long row, or a quotation mark left open
            if (blank := self._blank_rows(table := self._read_csv(**options))) is not None:
                table = table.drop(blank) if len(blank) else table
                return table.set_axis(table.index + self.sample[0].line)
        # pandas pads short rows and keeps empty ones, so an untidy text is checked row by row.
        rows = islice(self.source.rows(), self.sample[0].position, None)
        positions, lines = np.fromiter(self._checked(rows), (int, 2)).T
        table = self._read_csv(usecols=range(self.width), **options)
        return table.iloc[positions - positions[0]].set_axis(lines)

    def refuse_faults(self, columns: Iterable[int]) -> None:
        top, read = (self.header or self.sample[0]).position, set(columns)
        for fault in self.source.faults:
            if fault.position >= top and not read.isdisjoint(fault.columns):
                raise ValueError(fault.problem)

    def _read_csv(self, **options: object) -> pd.DataFrame:
        stream, separator = io.BytesIO(self.source.content), self.source.separator
        stream.seek(self._start)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(stream, sep=separator.replace(WHITE_SPACE, r"\s+"), **options)

    def _blank_rows(self, table: pd.DataFrame) -> pd.Index | None:
        """The rows that came from blank lines; or None, unless each other line was one row."""
        repeats_header = self.header and (table.iloc[:, -1] == self.header.cells[-1]).any()
        if repeats_header or table.shape[1] != self.width:
            return None
        empty, is_spaced = table.index, self.source.separator == WHITE_SPACE
        numbers_first = np.argsort([dtype.kind == "O" for dtype in table.dtypes])  # the quicker
        for at in table.columns[-1:] if is_spaced else numbers_first:
            if (empty := empty[_is_empty(table[at].take(empty))]).empty:
                break
        content, quote = self.source.content, self.source.dialect["quotechar"]
        if len(empty) and len(empty) != len(re.findall(rb"\n(?=\n)", content[self._start :])):
            return None
        codes = np.frombuffer(content, np.uint8, offset=self._start)
        is_separator = codes == ord(self.source.separator)
        if quote.encode() in content:
            is_quoted = np.logical_xor.accumulate(codes == ord(quote))
            is_separator &= ~is_quoted
            if (is_quoted & (codes == ord("\n"))).any():
                return None
        # pandas has refused any long row, so a short one shows in the count.
        n_separators = (len(table) - len(empty)) * (self.width - 1)
        return empty if is_spaced or np.count_nonzero(is_separator) == n_separators else None

    def _checked(self, rows: Iterable[Row]) -> Iterator[tuple[int, int]]:
        """The position and the line of each row of data."""
        top, self.empty_lines = self.header or self.sample[0], []
        for row in rows:
            if not (width := row.width):
                self.empty_lines += [row.line] if row.cells else []
                continue
            if not width <= self.width <= len(row.cells):
                raise ValueError(
                    f"line {row.line} has {width} cell{'s' * (width != 1)}, but line {top.line} "
                    f"has {self.width}. Give every row as many cells, put '# ' before a title or a "
                    f"note, or set separator (--separator) if it is not {self.source.separator!r}."
                )
            if self.header and row.cells == top.cells and any(map(is_text, row.cells)):
                raise ValueError(f"line {row.line} repeats the header. Remove it.")
            yield row.position, row.line


def _is_empty(cells: pd.Series) -> pd.Series:
    spellings = cells.unique().tolist() if cells.dtype.kind == "O" else []
    return cells.isna() | cells.isin([cell for cell in spellings if not str(cell).strip()])


class TextColumn:
    """A column as its distinct spellings, so that each is interpreted once."""

    def __init__(self, table: pd.DataFrame, position: int, body: Body) -> None:
        self._codes, distinct = table[position].factorize(use_na_sentinel=False)
        self._lines, self.position = table.index, position
        self._name = f" ({shown(body.names[position])})" if body.names else ""
        self.spellings: list[str] = [str(cell).strip() for cell in distinct.tolist()]
        first = body.sample[0].cells
        # The cell that a second row of names or units would have here.
        self.subheading = body.header and not any(map(is_number, first)) and first[position].strip()
        self.last = self.spellings[self._codes[-1]]

    def first_lines(self) -> pd.Index:
        return self._lines[~pd.Index(self._codes).duplicated()]

    def place_of(self, spelling: str) -> str:
        line = self.first_lines()[self.spellings.index(spelling)]
        return f"line {line}, column {self.position + 1}{self._name}"

    def error(self, spelling: str, problem: str) -> ValueError:
        return ValueError(f"{self.place_of(spelling)}: {shown(spelling)} {problem}.")

    def warn(self, spelling: str, doubt: str) -> None:
        warn(f"In {self.place_of(spelling)}, {doubt}.")

    def spread(self, values: object) -> pd.Series:
        """Turn a value for each spelling into a value for each row."""
        distinct = pd.Series(values)
        return pd.Series(distinct.array.take(self._codes), dtype=distinct.dtype, copy=False)
