"""Reading a data file of any supported kind."""

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._io import arrays, fasta, limits
from harmonium._io.request import Contents, Known, Request, Targets
from harmonium._io.text import read_text
from harmonium._io.text_rows import numbered_lines

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_LINES_TO_GUESS_FROM = 1000
_NPY, _ZIP, _IDX = b"\x93NUMPY", b"PK\x03\x04", b"\0\0"
_BEST_GZIP_RATIO = 1032


def read_data(
    path: str | os.PathLike[str],
    *,
    drop: str | int | Iterable[str | int] | None = None,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
    categorical: str | int | Iterable[str | int] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
) -> np.ndarray | pd.DataFrame | sparse.csr_array:
    """Read a data file, one sample a row, as the command line does.

    The file may be a table in text (CSV, TSV or white space), an aligned FASTA, NumPy's ``.npy``,
    SciPy's sparse ``.npz`` or MNIST's IDX, gzipped or not. Its content tells which, not its name.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    drop : str, int or list of them, optional
        Columns to leave out, such as an ID or a label. Each is a name (letter case
        and stray spaces are ignored) or a position in the file, from 0; negative positions count
        from the end. A string such as ``"-1"`` is a position unless a column has that name.
    header : "auto" or bool, default="auto"
        Whether the first row of a text file names the columns.
    separator : str, default="auto"
        The character between the cells of a text file, or ``"tab"``, or ``"space"`` for any run of
        white space.
    decimal : {"auto", ".", ","}, default="auto"
        The decimal mark of a text file.
    categorical : str, int or list of them, optional
        Columns of a text file to read as categories, spelt as in the file, though they hold
        numbers: postcodes, say. They are named as in `drop`.
    missing : str, float or list of them, optional
        More spellings of a missing cell in a text file, such as ``-999``. With ``""`` among them,
        ``NA`` and the other usual spellings are categories in a column of text.

    Returns
    -------
    data : ndarray, DataFrame or csr_array of shape (n_samples, n_features)
        A table gives a DataFrame of float64, boolean and text columns, with NaN for missing
        cells; one with only numbers and no header gives an array. FASTA gives a DataFrame of
        categories. Binary files keep their type of number, with each image flattened to a row.
        An ``.npy`` file is memory-mapped, read-only, and an ``.npz`` file stays sparse.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If the file is empty, damaged, ambiguous or past a limit on size. The message gives the
        line and column, where there is one, and the fix.

    Examples
    --------
    >>> X = read_data("digits.csv", drop="label")  # doctest: +SKIP
    """
    return read_file(path, drop, header, separator, decimal, categorical, missing).rows


def read_file(
    path: str | os.PathLike[str],
    drop: Any = None,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
    categorical: Any = None,
    missing: Any = None,
    *,
    targets: Targets | None = None,
    known: Known | None = None,
    whole: bool = False,
) -> Contents:
    """`read_data`, with what only the command asks for."""
    separator = _SEPARATOR_NAMES.get(separator, separator)
    _check_options(header, separator, decimal)
    request = Request(
        _listed(drop),
        header,
        separator,
        decimal,
        _listed(categorical),
        list(map(str, _listed(missing))),
        targets or Targets(),
        known or Known(),
        whole,
    )
    with _opened(path) as stream:
        start = stream.peek(8)
        if start.startswith(_NPY):
            return arrays.contents(arrays.read_npy(stream, Path(path)), request)
        if start.startswith(_ZIP):
            return arrays.contents(arrays.read_sparse(stream), request)
        if start.startswith(_IDX):
            return arrays.contents(arrays.read_idx(stream), request)
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
            lines = numbered_lines(text)
            opening = list(islice(lines, _LINES_TO_GUESS_FROM))
            if fasta.is_fasta(opening):
                return fasta.read_fasta(chain(opening, lines), request)
            return read_text(opening, lines, request)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _check_options(header: object, separator: str, decimal: str) -> None:
    if not isinstance(header, bool) and header != "auto":
        raise ValueError(f"header must be 'auto', True or False, not {header!r}.")
    if separator != "auto" and not (isinstance(separator, str) and _can_separate(separator)):
        raise ValueError(
            "separator (--separator) must be 'auto', 'tab', 'space' or one character such as ';', "
            f"not {separator!r}."
        )
    if decimal not in ("auto", ".", ","):
        raise ValueError(f"decimal (--decimal) must be 'auto', '.' or ',', not {decimal!r}.")


def _can_separate(character: str) -> bool:
    return len(character) == 1 and not character.isalnum() and character not in '"#+-.\r\n'


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open `path`, unzipping it if need be, and put its name on whatever goes wrong."""
    try:
        with Path(path).open("rb") as file:
            yield _unzipped(file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(
            f"Cannot read {path}: the compressed data is cut short or damaged. "
            "Copy or download the file again."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error.__cause__
    except OSError as error:
        reason = error.strerror or error
        raise type(error)(f"Cannot read {path}: {reason}. Check the path.") from error


def _unzipped(file: io.BufferedReader) -> gzip.GzipFile:
    stream = gzip.GzipFile(fileobj=file)
    at_most = os.fstat(file.fileno()).st_size * _BEST_GZIP_RATIO
    # Arrays state their size. For the rest, seeking measures it and keeps nothing.
    if at_most > limits.MOST_UNPACKED_BYTES and not stream.peek(8).startswith((_NPY, _IDX)):
        limits.check_unpacked(stream.seek(limits.MOST_UNPACKED_BYTES + 1))
        stream.rewind()
    return stream
