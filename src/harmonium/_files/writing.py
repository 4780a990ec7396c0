"""Writing rows in the format that a file's extension asks for."""

import gzip
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from harmonium._files import atomic
from harmonium._files.cells import escape_name

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_EXTENSIONS = (*_SEPARATORS, *(f"{extension}.gz" for extension in _SEPARATORS), ".npy")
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
    `columns` becomes the header of a CSV or TSV file; the other formats have none.
    `spell` is applied to text on its way to standard output.
    """
    blocks = map(np.asarray, rows if isinstance(rows, Iterator) else [rows])
    if path is None:
        respell = np.frompyfunc(lambda cell: spell(cell) if isinstance(cell, str) else cell, 1, 1)
        shown = (respell(block) if block.dtype.kind in "OU" else block for block in blocks)
        sys.stdout.writelines(
            _text(shown, ",", None if columns is None else map(spell, map(str, columns)))
        )
        sys.stdout.flush()
        return

    extension = _extension(path)
    with atomic.replacing(path) as scratch, scratch.open("wb") as file:
        if extension == ".npy":
            _write_npy(blocks, file)
            return
        separator = _SEPARATORS[extension.removesuffix(".gz")]
        text = map(str.encode, _text(blocks, separator, None if separator == " " else columns))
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


def _write_npy(blocks: Iterable[np.ndarray], file: BinaryIO) -> None:
    n_rows = 0
    for block in blocks:
        if block.dtype.kind in "OU":
            raise ValueError("These rows hold text, which .npy cannot. Write a .csv file instead.")
        n_rows += len(block)
        # NumPy pads the header so that the count of rows can grow in place.
        header = {"descr": block.dtype.str, "fortran_order": False}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, block.shape[1])})
        file.seek(0, os.SEEK_END)
        file.write(block.tobytes())


def _text(
    blocks: Iterable[np.ndarray], separator: str, columns: Iterable[object] | None
) -> Iterator[str]:
    if columns is not None:
        yield separator.join(_cell(str(name)) for name in columns) + "\n"
    for block in blocks:
        yield from _lines(block, separator)


def _lines(rows: np.ndarray, separator: str) -> Iterator[str]:
    if rows.dtype == bool:
        rows = rows.view(np.uint8)
    rows_per_block = 1 + _CELLS_PER_BLOCK // max(rows.shape[1], 1)
    for start in range(0, len(rows), rows_per_block):
        block = rows[start : start + rows_per_block].tolist()
        if rows.dtype.kind in "OU":
            yield "".join(separator.join(map(_cell, row)) + "\n" for row in block)
            continue
        text = "".join(separator.join(map(repr, row)) + "\n" for row in block)
        yield text.replace(f".0{separator}", separator).replace(".0\n", "\n")


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return str(value + 0).removesuffix(".0")
    cell = escape_name(value)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
