"""Reading a table of numbers from text, in one pass."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Literal

import numpy as np
import pandas as pd

from harmonium._files.cells import is_text
from harmonium._files.columns import Column
from harmonium._files.targets import Targets, as_table
from harmonium._files.text_header import starts_with_header, without_title
from harmonium._files.text_layout import find_layout
from harmonium._files.text_numbers import parse_lines, parse_rows
from harmonium._files.text_rows import (
    Line,
    Row,
    guess_separator,
    is_comment,
    numbered_lines,
    split_rows,
)

_LINES_TO_GUESS_FROM = 1000
_ROWS_TO_GUESS_FROM = 100


def read_text(
    file: Iterable[str],
    drop: Sequence[Column],
    targets: Targets,
    header: bool | Literal["auto"],
    separator: str,
    decimal: str,
) -> tuple[np.ndarray | pd.DataFrame, pd.DataFrame | None]:
    """The features and the targets."""
    lines = numbered_lines(file)
    opening = list(islice(lines, _LINES_TO_GUESS_FROM))
    lines = chain(opening, lines)
    if separator == "auto":
        separator = guess_separator(opening, decimal)

    rows = list(islice(split_rows(lines, separator), _ROWS_TO_GUESS_FROM))
    if not rows:
        raise ValueError("there are no rows of data: the file is empty. Save it again.")
    if header is not False:
        rows = without_title(rows)
    if header is True:
        _refuse_commented_header(rows[0], opening)
    elif header == "auto":
        header = starts_with_header(rows, [*drop, *targets.columns])
    names = rows.pop(0) if header else None
    if names and not rows:
        raise ValueError(
            f"there are no rows of data below the header on line {names.line}. "
            "If that line is data, use header=False (--no-header)."
        )

    layout = find_layout(names, rows, drop, targets, separator, decimal)
    values = np.concatenate([parse_rows(rows, layout), *parse_lines(lines, layout)])
    n_features = len(layout.kept) - len(layout.codebooks)
    values, codes = np.split(values, [n_features], axis=1)
    if n_features < layout.width and _ends_with_totals(values):
        warnings.warn(
            "The last row is the sum of the rows above it, and was read as data. "
            "If it is a row of totals, remove it from the file.",
            stacklevel=4,
        )
    labels = {
        layout.names[position] if names else position: codebook.decode(column, layout.decimal)
        for (position, codebook), column in zip(layout.codebooks.items(), codes.T, strict=True)
    }
    if names is None:
        return values, as_table(labels)
    columns = [layout.names[position] for position in layout.kept[:n_features]]
    return pd.DataFrame(values, columns=columns, copy=False), as_table(labels)


def _ends_with_totals(values: np.ndarray) -> bool:
    """Dropping the label column also drops the word "Total" that would have been refused."""
    above, last = values[:-1], values[-1]
    return len(above) > 2 and np.allclose(above.sum(axis=0), last) and (last > above).all(0).any()


def _refuse_commented_header(top: Row, opening: list[Line]) -> None:
    """numpy.savetxt writes its header as a comment, so the row below must not stand in for it."""
    comments = [number for number, text in opening[: top.line - 1] if is_comment(text)]
    if comments and not any(map(is_text, top.cells)):
        raise ValueError(
            f"line {comments[-1]} is a comment and line {top.line} holds only numbers, so neither "
            "is clearly the header. Remove the # if it is the header, or else the whole comment."
        )
