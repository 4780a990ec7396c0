"""Writing rows in the format that a file's extension asks for."""

import gzip
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from harmonium._io import atomic, fasta
from harmonium._io.cells import escape_cell, escape_name

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_TEXT = (*_SEPARATORS, ".fasta", ".fa")
_EXTENSIONS = (*_TEXT, *(f"{extension}.gz" for extension in _TEXT), ".npy")
_CELLS_PER_BLOCK = 2**18
# Whatever a reader might take for a separator, a quotation mark or the start of a comment.
_NEEDS_QUOTES = re.compile(r'[\s,;|"#]')


def check_format(path: str | os.PathLike[str], also: Iterable[str] = ()) -> None:
    """Raise ValueError unless `write_rows` knows the extension, or it is one of `also`."""
    _extension(path, (*_EXTENSIONS, *also))


def write_rows(
    rows: Any,
    path: str | os.PathLike[str] | None,
    *,
    columns: Iterable[object] | None = None,
    spell: Callable[[str], str] = str,
) -> None:
    """Write a 2-D array or DataFrame to `path`, or as CSV to standard output if `path` is None.

    Rows may come as an iterator of blocks, which are never all held at once.
    `columns`, or else a DataFrame's own names, become the header of a CSV or TSV file.
    `spell` is applied to text on its way to standard output.
    """
    is_frame = isinstance(rows, pd.DataFrame)
    if columns is None and is_frame and rows.columns.inferred_type == "string":
        columns = rows.columns
    blocks = map(_as_array, rows if isinstance(rows, Iterator) else [rows])
    if path is None:
        sys.stdout.writelines(_table(blocks, ",", columns, spell))
        sys.stdout.flush()
        return

    extension = _extension(path)
    with atomic.replacing(path) as scratch, scratch.open("wb") as file:
        if extension == ".npy":
            _write_npy(blocks, file)
            return
        if separator := _SEPARATORS.get(extension.removesuffix(".gz")):
            lines = _table(blocks, separator, None if separator == " " else columns, str)
        else:
            is_named = is_frame and rows.index.inferred_type == "string"
            lines = fasta.records(blocks, rows.index if is_named else None)
        text = map(str.encode, lines)
        if extension.endswith(".gz"):
            # With no name or time inside, the same rows give the same bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as zipped:
                zipped.writelines(text)
        else:
            file.writelines(text)


def _extension(path: str | os.PathLike[str], known: tuple[str, ...] = _EXTENSIONS) -> str:
    for extension in known:
        if Path(path).name.lower().endswith(extension):
            return extension
    raise ValueError(
        f"Cannot tell which format to write {path} in. End its name with one of {', '.join(known)}."
    )


def _as_array(block: Any) -> np.ndarray:
    """A DataFrame's cells keep their types, and each kind of gap becomes NaN."""
    if isinstance(block, pd.DataFrame):
        first, *others = set(block.dtypes)
        if others or not isinstance(first, np.dtype) or first.kind not in "iuf":
            block = block.astype(object).to_numpy()
    block = np.asarray(block)
    return np.where(pd.isna(block), np.nan, block) if block.dtype == object else block


def _as_numbers(block: np.ndarray) -> np.ndarray:
    try:
        return block.astype(np.float64) if block.dtype.kind in "OU" else block
    except (TypeError, ValueError):
        raise ValueError(
            "These rows hold text, which .npy cannot. Write a .csv file instead."
        ) from None


def _write_npy(blocks: Iterable[np.ndarray], file: BinaryIO) -> None:
    n_rows = 0
    for block in map(_as_numbers, blocks):
        n_rows += len(block)
        # NumPy pads the header so that the count of rows can grow in place.
        header = {"descr": block.dtype.str, "fortran_order": False}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, block.shape[1])})
        file.seek(0, os.SEEK_END)
        file.write(block.tobytes())


def _table(
    blocks: Iterable[np.ndarray],
    separator: str,
    columns: Iterable[object] | None,
    spell: Callable[[str], str],
) -> Iterator[str]:
    if columns is not None:
        yield separator.join(_quoted(escape_name(spell(str(name)))) for name in columns) + "\n"
    for block in blocks:
        rows_per_part = 1 + _CELLS_PER_BLOCK // max(block.shape[1], 1)
        for start in range(0, len(block), rows_per_part):
            part = block[start : start + rows_per_part]
            if part.dtype.kind in "OU":
                yield "".join(_mixed_line(row, separator, spell) for row in part.tolist())
            else:
                yield _number_lines(part, separator)


def _number_lines(rows: np.ndarray, separator: str) -> str:
    if rows.dtype == bool:
        rows = rows.view(np.uint8)
    text = "".join(separator.join(map(repr, row)) + "\n" for row in rows.tolist())
    return text.replace(f".0{separator}", separator).replace(".0\n", "\n")


def _mixed_line(row: list[Any], separator: str, spell: Callable[[str], str]) -> str:
    cells = [_cell(value, spell) for value in row]
    if separator == " " or not any(cells):  # Empty cells would go unseen.
        cells = [cell or "NA" for cell in cells]
    return separator.join(cells) + "\n"


def _cell(value: Any, spell: Callable[[str], str]) -> str:
    if isinstance(value, float | np.floating):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    return _quoted(escape_cell(spell(str(value))))


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
