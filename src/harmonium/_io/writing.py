"""Writing rows in the format that a file's extension asks for."""

import csv
import gzip
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from harmonium._common.notices import shown
from harmonium._io import atomic
from harmonium._io.cells import escape_cell, is_text
from harmonium._io.fasta import SYMBOLS
from harmonium._io.opening import optional

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_TEXT = (*_SEPARATORS, ".fasta", ".fa")
_EXTENSIONS = (*_TEXT, *(f"{extension}.gz" for extension in _TEXT), ".parquet", ".npy")
_CELLS_PER_BLOCK = 2**18
# What pandas leaves bare, but a reader could take for a comment, a separator or Weka's quotes.
_MISLEADING = r"^#|^\s|[\t\r;|]|^'.*'$"
_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d*)?([eE][-+]?\d+)?"  # not 007, nor an ID of many digits
_to_csv = partial(pd.DataFrame.to_csv, header=False, index=False, lineterminator="\n")


def check_format(path: str | os.PathLike[str], also: Iterable[str] = ()) -> None:
    """Raise ValueError unless `write_rows` knows the extension, or it is one of `also`."""
    if _extension(path, (*_EXTENSIONS, *also)) == ".parquet":
        optional("pyarrow", "parquet")


def write_rows(
    rows: Any,
    path: str | os.PathLike[str] | None,
    *,
    columns: Iterable[object] | None = None,
    spell: Callable[[str], str] = str,
) -> None:
    """Write a 2-D array or DataFrame to `path`, or as CSV to standard output if `path` is None.

    Rows may come as an iterator of blocks, which only Parquet holds all at once.
    `columns`, or else a DataFrame's own names, become the header of a CSV, TSV or Parquet file.
    `spell` is applied to text on its way to standard output.
    """
    is_frame = isinstance(rows, pd.DataFrame)
    if is_frame and any(rows.index.names) and not str(path).lower().endswith((".parquet", ".npy")):
        rows = rows.reset_index(allow_duplicates=True)  # the IDs of a Parquet file's rows
    if columns is None and is_frame and rows.columns.inferred_type == "string":
        columns = rows.columns
    given = rows if isinstance(rows, Iterator) else [rows]
    blocks = map(_as_array, given)
    if path is None:
        with atomic.writing_to("standard output"):
            sys.stdout.writelines(_table(blocks, ",", columns, spell))
            sys.stdout.flush()
        return

    extension = _extension(path)
    with atomic.replacing(path) as scratch, scratch.open("wb") as file:
        if extension == ".npy":
            _write_npy(blocks, file)
            return
        if extension == ".parquet":
            _write_parquet(pd.concat(map(pd.DataFrame, given)), columns, file)
            return
        if separator := _SEPARATORS.get(extension.removesuffix(".gz")):
            lines = _table(blocks, separator, None if separator == " " else columns, str)
        else:
            is_named = is_frame and rows.index.inferred_type == "string"
            lines = _fasta_records(blocks, rows.index if is_named else None)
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
    """A DataFrame's cells keep their types, and each kind of missing cell becomes NaN."""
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
        raise ValueError("These rows hold text, which .npy cannot. Write a .csv file.") from None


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


def _write_parquet(table: pd.DataFrame, names: Iterable[object] | None, file: BinaryIO) -> None:
    table.columns = list(map(str, range(table.shape[1]) if names is None else names))
    typed = pd.DataFrame({name: _one_type(cells) for name, cells in table.items()})
    has_ids = any(table.index.names) or table.index.inferred_type == "string"
    typed.to_parquet(file, index=has_ids)


def _one_type(cells: pd.Series) -> pd.Series:
    """`impute` gives observed cells as they were spelt, among filled ones of any type."""
    if cells.dtype != object or not any(isinstance(cell, str) for cell in cells):
        return cells.infer_objects()
    texts = cells.astype("string").replace("", pd.NA)
    if texts.str.fullmatch(_NUMBER).all():
        return texts.astype("Float64").astype(float)
    flags = texts.str.lower().map({"true": True, "false": False})
    return flags.astype("boolean") if flags.count() == texts.count() else texts


def _fasta_records(blocks: Iterable[np.ndarray], names: Iterable[str] | None) -> Iterator[str]:
    """A missing cell is X."""
    titles = (f"sample{number}" for number in count(1)) if names is None else names
    rows = chain.from_iterable(block.tolist() for block in blocks)
    for row, title in zip(rows, titles, strict=False):
        letters = ["X" if cell != cell else cell for cell in row]
        if not SYMBOLS.issuperset(letters):
            bad = shown(next(str(cell) for cell in letters if cell not in SYMBOLS))
            raise ValueError(f"FASTA takes one letter a cell, not {bad}. Write a .csv file.")
        yield f">{' '.join(title.splitlines())}\n{''.join(letters)}\n"


def _table(
    blocks: Iterable[np.ndarray],
    separator: str,
    columns: Iterable[object] | None,
    spell: Callable[[str], str],
) -> Iterator[str]:
    def as_cell(value: object) -> object:
        if isinstance(value, float | np.floating):
            number = float(value)
            return int(number) if number.is_integer() and abs(number) < 1e16 else number
        return value if isinstance(value, int) else escape_cell(spell(str(value)))

    if columns is not None:
        names = [escape_cell(spell(str(name))) for name in columns]
        # Quotes show a reader that 2019 is a name.
        is_quoted = any(name and not is_text(name) for name in names)
        yield _lines(np.array([names], object), separator, is_quoted)
    for block in blocks:
        for part in np.array_split(block, 1 + block.size // _CELLS_PER_BLOCK):
            if part.dtype.kind in "OU":
                yield _lines(np.frompyfunc(as_cell, 1, 1)(part), separator)
            else:
                numbers = part.view(np.uint8) if part.dtype == bool else part
                text = _to_csv(pd.DataFrame(numbers, dtype=object), sep=separator, na_rep="nan")
                yield text.replace(f".0{separator}", separator).replace(".0\n", "\n")


def _lines(cells: np.ndarray, separator: str, is_quoted: bool = False) -> str:
    is_empty = pd.isna(cells) | (cells == "")
    # A reader passes over an empty row, and over an empty cell between spaces.
    cells[is_empty if separator == " " else is_empty.all(axis=1)] = "NA"
    texts = {cell for cell in cells.flat if isinstance(cell, str)}
    # With one column, no separator shows that spaces and commas are not the separator.
    misleading = re.compile("[ ,]|" * (cells.shape[1] == 1) + _MISLEADING)
    is_quoted |= any(map(misleading.search, texts))
    quoting = csv.QUOTE_NONNUMERIC if is_quoted else csv.QUOTE_MINIMAL
    return _to_csv(pd.DataFrame(cells, dtype=object), sep=separator, quoting=quoting)
