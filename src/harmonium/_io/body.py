"""The rows below a text table's header, which pandas splits and converts."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from harmonium._io.cells import is_text, shown, unescape_name
from harmonium._io.delimited import WHITE_SPACE, Delimited, Row

# Before 3.1, pandas gets the last digit of a float wrong unless asked not to.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


class Body:
    """`sample` is its first rows. A column goes by its position in the file."""

    def __init__(self, source: Delimited, header: Row | None, sample: list[Row], width: int):
        self.source, self.header, self.sample, self.width = source, header, sample, width
        self.names = [unescape_name(x.strip()) for x in header.cells[:width]] if header else []
        self.empty_lines: list[int] = []  # of the rows whose cells are all empty
        self._above = list(islice(io.BytesIO(source.content), sample[0].line - 1))
        self._text = source.content[sum(map(len, self._above)) :].rstrip(b"\n")
        # pandas would pad a short row and keep an empty one, so an untidy text is gone through.
        self._kept = None if self._looks_tidy() else np.fromiter(self._checked(), (int, 2))

    def parse(self, kinds: Mapping[int, str], decimal: str, missing: list[str]) -> pd.DataFrame:
        """Every row, indexed by its line. Columns without a dtype in `kinds` may be numbers."""
        columns = range(self.width)
        read = partial(
            pd.read_csv,
            sep=self.source.separator.replace(WHITE_SPACE, r"\s+"),
            skip_blank_lines=False,
            header=None,
            dtype=kinds,
            decimal=decimal,
            keep_default_na=False,
            na_values={at: missing for at in columns if at not in kinds} if kinds else missing,
            **self.source.dialect | _EXACT,
        )
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            if self._kept is None:
                with suppress(pd.errors.ParserError):  # a long row made up for a short one
                    if not self._may_have_empty_rows(table := read(io.BytesIO(self._text))):
                        return table.set_axis(table.index + self.sample[0].line)
                self._kept = np.fromiter(self._checked(), (int, 2))
            table = read(io.BytesIO(self._text), usecols=columns)
        return table.iloc[self._kept[:, 0]].set_axis(self._kept[:, 1])

    def _looks_tidy(self) -> bool:
        """Whether there are as many separators as whole rows would have, with one row a line."""
        codes, quote = np.frombuffer(self._text, np.uint8), self.source.dialect["quotechar"]
        is_end, is_separator = codes == ord("\n"), codes == ord(self.source.separator)
        if quote.encode() in self._text:
            is_quoted = np.logical_xor.accumulate(codes == ord(quote))
            is_separator &= ~is_quoted
            if (is_end & is_quoted).any():
                return False
        return (
            np.count_nonzero(is_separator) == (np.count_nonzero(is_end) + 1) * (self.width - 1)
            and all(len(row.cells) == self.width for row in self.sample)
            and not (self.header and self._above[self.header.line - 1].strip() in self._text)
        )

    def _may_have_empty_rows(self, table: pd.DataFrame) -> bool:
        """Between spaces, a short row counts too: a run of them may have hidden it."""
        for at in [self.width - 1] if self.source.separator == WHITE_SPACE else range(self.width):
            if (table := table[table[at].isna() | (table[at] == "")]).empty:
                return False
        return True

    def _checked(self) -> Iterator[tuple[int, int]]:
        """For each row of data, its position in what pandas reads, and its line."""
        first, top = self.sample[0], self.header or self.sample[0]
        for row in islice(self.source.rows(), first.position, None):
            if not (width := row.width):
                self.empty_lines += [row.line] * bool(row.cells)
                continue
            if not width <= self.width <= len(row.cells):
                raise ValueError(
                    f"line {row.line} has {width} cell{'s' * (width != 1)}, but line {top.line} "
                    f"has {self.width}. Give every row as many cells, put '# ' before a title or a "
                    f"note, or set separator (--separator) if it is not {self.source.separator!r}."
                )
            if self.header and row.cells == top.cells and any(map(is_text, row.cells)):
                raise ValueError(f"line {row.line} repeats the header. Remove it.")
            yield row.position - first.position, row.line


class TextColumn:
    """A column as its distinct spellings, so that each is interpreted once."""

    def __init__(self, table: pd.DataFrame, position: int, body: Body) -> None:
        self._codes, distinct = table[position].factorize()
        self._lines, self.position = table.index, position
        self._name = f" ({shown(body.names[position])})" if body.names else ""
        self.spellings: list[str] = [str(cell).strip() for cell in distinct.tolist()]

    def first_lines(self) -> pd.Index:
        return self._lines[~pd.Index(self._codes).duplicated()]

    def place_of(self, spelling: str) -> str:
        line = self.first_lines()[self.spellings.index(spelling)]
        return f"line {line}, column {self.position + 1}{self._name}"

    def error(self, spelling: str, problem: str) -> ValueError:
        return ValueError(f"{self.place_of(spelling)}: {shown(spelling)} {problem}.")

    def warn(self, spelling: str, doubt: str) -> None:
        warnings.warn(f"In {self.place_of(spelling)}, {doubt}.", stacklevel=2)

    def spread(self, values: object) -> pd.Series:
        """From a value for each spelling to a value for each row."""
        distinct = pd.Series(values)
        return pd.Series(distinct.array.take(self._codes), dtype=distinct.dtype, copy=False)
