"""Writing rows of numbers in the format that a file's extension asks for."""

import gzip
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from harmonium._files import atomic
from harmonium._files.cells import escape_name

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_EXTENSIONS = (*_SEPARATORS, *(f"{extension}.gz" for extension in _SEPARATORS), ".npy")
_CELLS_PER_BLOCK = 2**18
# Whatever a reader might take for a separator, a quotation mark or the start of a comment.
_NEEDS_QUOTES = re.compile(r'[\s,;|"#]')


def check_format(path: str | os.PathLike[str] | None) -> None:
    """Raise ValueError if `write_rows` would not know which format `path` asks for."""
    if path is not None:
        _extension(path)


def write_rows(
    rows: np.ndarray,
    path: str | os.PathLike[str] | None,
    *,
    columns: Iterable[object] | None = None,
) -> None:
    """Write a 2-D array to `path`, or as CSV to standard output if `path` is None.

    `columns` becomes the header of a CSV or TSV file; the other formats have none.
    """
    rows = np.asarray(rows)
    if path is None:
        sys.stdout.writelines(_text_blocks(rows, ",", columns))
        return

    extension = _extension(path)
    with atomic.replacing(path) as scratch, scratch.open("wb") as file:
        if extension == ".npy":
            np.save(file, rows, allow_pickle=False)
            return
        separator = _SEPARATORS[extension.removesuffix(".gz")]
        blocks = map(
            str.encode, _text_blocks(rows, separator, None if separator == " " else columns)
        )
        if extension.endswith(".gz"):
            # With no name or time inside, the same rows give the same bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as zipped:
                zipped.writelines(blocks)
        else:
            file.writelines(blocks)


def _extension(path: str | os.PathLike[str]) -> str:
    for extension in _EXTENSIONS:
        if Path(path).name.lower().endswith(extension):
            return extension
    raise ValueError(
        f"Cannot tell which format to write {path} in. "
        f"End its name with one of {', '.join(_EXTENSIONS)}."
    )


def _text_blocks(
    rows: np.ndarray, separator: str, columns: Iterable[object] | None
) -> Iterator[str]:
    if columns is not None:
        yield separator.join(_header_cell(str(name)) for name in columns) + "\n"
    if rows.dtype == bool:
        rows = rows.view(np.uint8)
    rows_per_block = 1 + _CELLS_PER_BLOCK // max(rows.shape[1], 1)
    for start in range(0, len(rows), rows_per_block):
        block = rows[start : start + rows_per_block].tolist()
        text = "".join(separator.join(map(repr, row)) + "\n" for row in block)
        yield text.replace(f".0{separator}", separator).replace(".0\n", "\n")


def _header_cell(name: str) -> str:
    cell = escape_name(name)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
