"""Reading a data file of any supported kind."""

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._files import arrays
from harmonium._files.targets import Targets, as_table
from harmonium._files.text import read_text

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_data(
    path: str | os.PathLike[str],
    *,
    drop: str | int | Iterable[str | int] | None = None,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
) -> np.ndarray | pd.DataFrame | sparse.csr_array:
    """Read a data file, one sample a row, as the command line does.

    The file may be text (numbers separated by white space, CSV or TSV), NumPy's ``.npy``, SciPy's
    sparse ``.npz`` or MNIST's IDX, gzipped or not. Its content tells which, not its name.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    drop : str, int or list of them, optional
        Columns to leave out, such as a label, which may hold text. Each is a name (letter case
        and stray spaces are ignored) or a position in the file, from 0; negative positions count
        from the end. A string such as ``"-1"`` is a position unless a column has that name.
    header : "auto" or bool, default="auto"
        Whether the first row of a text file names the columns.
    separator : str, default="auto"
        The character between the cells of a text file, or ``"tab"``, or ``"space"`` for any run of
        white space.
    decimal : {"auto", ".", ","}, default="auto"
        The decimal mark of a text file.

    Returns
    -------
    data : ndarray, DataFrame or csr_array of shape (n_samples, n_features)
        Text gives float64, with NaN for missing cells: a DataFrame if it has a header, otherwise
        an array. Binary files keep their type of number, with each image flattened to a row.
        An ``.npy`` file is memory-mapped, read-only, and an ``.npz`` file stays sparse.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If the file is empty, damaged, ambiguous or not a table of numbers. The message gives the
        line and column, where there is one, and the fix.

    Examples
    --------
    >>> X = read_data("digits.csv", drop="label")  # doctest: +SKIP
    """
    return read_with_targets(path, Targets(), drop, header, separator, decimal)[0]


def read_with_targets(
    path: str | os.PathLike[str],
    targets: Targets,
    drop: Any = None,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
) -> tuple[Any, pd.DataFrame | None]:
    """`read_data`, with the targets apart. Those are None if there are none."""
    separator = _SEPARATOR_NAMES.get(separator, separator)
    _check_options(header, separator, decimal)
    if drop is None:
        drop = []
    dropped = [drop] if isinstance(drop, str) or not isinstance(drop, Iterable) else list(drop)

    with _opened(path) as stream:
        start = stream.peek(8)
        if start.startswith(b"\x93NUMPY"):
            array = arrays.read_npy(stream, Path(path))
        elif start.startswith(b"PK\x03\x04"):
            array = arrays.read_sparse(stream)
        elif start.startswith(b"\0\0"):
            array = arrays.read_idx(stream)
        else:
            with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
                return read_text(text, dropped, targets, header, separator, decimal)
        rows = arrays.as_rows(array, [])
        labels = {at: _dense(rows[:, [at]])[:, 0] for at in targets.positions(rows.shape[1])}
        return arrays.as_rows(rows, [*dropped, *labels]), as_table(labels)


def _dense(values: Any) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else np.array(values)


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
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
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
