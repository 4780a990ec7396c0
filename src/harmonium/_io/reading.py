"""Reading a data file of any supported kind, or a corpus."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._io import arrays, frames
from harmonium._io.arff import read_arff
from harmonium._io.delimited import Delimited
from harmonium._io.fasta import read_alignment
from harmonium._io.formats import identified
from harmonium._io.images import holds_rows, read_images
from harmonium._io.opening import as_utf8, named_in_errors, opened
from harmonium._io.request import Contents, Request
from harmonium._io.text import read_table
from harmonium._io.variables import check_variable
from harmonium._io.workbook import read_sheet


def read_data(
    path: str | os.PathLike[str],
    *,
    drop: str | int | Iterable[str | int] | None = None,
    header: bool | Literal["auto"] = "auto",
    separator: str = "auto",
    decimal: str = "auto",
    categorical: str | int | Iterable[str | int] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    encoding: str | None = None,
    variable: str | None = None,
) -> np.ndarray | pd.DataFrame | sparse.csr_array:
    """Read a data file, one sample a row, as the command line does.

    The file may be a table (CSV, TSV, white space, xlsx, Parquet or ARFF), an alignment (FASTA,
    A3M, Stockholm or Clustal) or an array (``.npy``, ``.npz``, HDF5, IDX, MATLAB, Matrix Market or
    LIBSVM), gzipped or not. Its content tells which, not its name.

    Parameters
    ----------
    path : str or path-like
        The file to read, or a folder of images with a subfolder for each class.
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
    encoding : str, optional
        The encoding of a text file, such as ``"cp1252"`` or ``"utf-16"``. The default is UTF-8.
    variable : str, optional
        The array of an HDF5, MATLAB or ``.npz`` file, such as ``"group/spikes"`` or
        ``"struct.field"``; or a workbook's sheet. By default, the only matrix or the largest sheet.

    Returns
    -------
    data : ndarray, DataFrame or csr_array of shape (n_samples, n_features)
        A table gives a DataFrame of float64, boolean and text columns, with NaN for missing
        cells; one with only numbers and no header gives an array. An alignment gives a DataFrame
        of categories. Binary files keep their types, with each image flattened to a row. An
        ``.npy`` file is memory-mapped, read-only, and a sparse matrix stays sparse. The labels of
        a LIBSVM file or a folder of images are the first column.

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

    Notes
    -----
    **Text** may have a byte-order mark and any line ends. It is loaded whole. The separator is
    guessed from 1,000 lines, and the header and decimal mark from 100 rows.

    - Cells may be "quoted", or 'quoted' as Weka writes them. Rows of bare bits such as 0110 give a
      column for each bit, if one has a leading zero or nine digits.
    - TRUE and FALSE, in any case, are booleans. Labels that differ only in case or a final point
      count as two, with a warning.
    - An empty cell, NA, N/A, #N/A, <NA>, NaN, None, null and ? are missing. Among text, None and -
      are labels, with a warning.
    - Blank lines, comments after #, bare or trailing separators, Excel's sep=; line, a title above
      the header, empty columns with no name, and the row index of pandas or R are left out. Bare
      separators and line breaks in cells make reading about ten times as slow.
    - The first row is a header if it has text above numbers, new words above labels that repeat, or
      quoted numbers above bare ones. So is a run such as 2019,2020 or 0,1,2,... that is unlike the
      rows below. Where that is unclear, reading asks. Other numbers as names need ``header=True``.
    - A comment with a word for each column, such as "# x,y", is the header of rows that have none.
      In a header of two rows, the upper one completes names that are empty or repeated.
    - 1,234 may be a fraction or thousands. Unless another number shows which, reading asks.
    - These stop it: a row of another width, numbers and text in one column, infinity, amounts such
      as $5, thousands separators, an open quotation mark, a repeated name. A last row that may hold
      totals brings a warning.

    **Workbooks.** Taking the largest visible sheet brings a warning if there are others. Merged
    cells all take their range's value, and a cell with an error is missing. A formula that was
    never calculated stops reading, unless its column is dropped.

    **HDF5** and MATLAB 7.3 arrays are loaded whole. The sparse matrices of MATLAB and AnnData stay
    sparse. Links, data stored in other files, compression plug-ins, NetCDF and the tables of pandas
    are refused.

    **Other files.** A MATLAB array must have two axes.
    LIBSVM's indices count from 1 unless there is a 0. Sparse ARFF gives a sparse matrix if the
    columns that are kept hold numbers or {0,1}, and otherwise a DataFrame, whose columns of numbers
    are sparse if under a tenth of the cells are stored. JSON, .xls, pickles and archives are
    refused. Dropping a middle column of an .npy file loads it into memory.

    **Alignments** get the columns site1, site2 and so on, with the whole alphabet as categories and
    the titles as index. One that is 90% A, C, G, T, U and N is DNA or RNA. Both - and . are the
    gap, which is a category. X, ?, an inner * and the N of DNA are missing, as is, with a warning,
    any letter outside the alphabet. Lower-case insertions of A2M and A3M are left out, as are
    annotation records and the columns that Stockholm's RF line marks as insertions.

    **Images** are files of one size that Pillow reads, at any depth, in the order of their paths
    as text. Each page of a TIFF or frame of an animation is a row. The rows' names are the table's
    index, or the array's attribute ``files``. If any image is in colour, each pixel gives red,
    green and blue columns, and 8 bits among 16 are scaled up. Transparent areas are white, or black
    behind a pale drawing, and EXIF rotation is applied. Hidden files and notes are left out, and so
    is any other file, with a warning.
    """
    drop, categorical, texts = _listed(drop), _listed(categorical), list(map(str, _listed(missing)))
    request = Request(drop, header, separator, decimal, categorical, texts, encoding, variable)
    return _read(path, request).rows


def read_file(path: str | os.PathLike[str], **fields: Any) -> Contents:
    """`read_data` for the command, which gives the `fields` of a `Request`."""
    return _read(path, Request(**fields, label_apart=True))


def read_documents(path: str | os.PathLike[str], encoding: str | None = None) -> list[str]:
    """The lines of a text file, gzipped or not. A blank line among them is an empty document."""
    with opened(path) as stream:
        return _lines(as_utf8(stream, encoding))


def read_corpus(
    path: str | os.PathLike[str], encoding: str | None = None, variable: str | None = None
) -> list[str] | arrays.Matrix:
    """`read_documents`, unless the file holds an array. LIBSVM's labels are left out."""
    with opened(path) as stream:
        kind, text = identified(stream, encoding)
        if kind in ("xlsx", "Parquet", "ARFF", "IDX"):
            raise ValueError(
                f"its format is {kind}. Give text with one document a line, or word counts as "
                ".npz, .npy, Matrix Market or LIBSVM."
            )
        check_variable(variable, kind)
        if kind not in ("npy", "npz", "sparse npz", "HDF5", "MATLAB", "Matrix Market", "LIBSVM"):
            return _lines(text)
    return read_data(
        path, drop=0 if kind == "LIBSVM" else None, encoding=encoding, variable=variable
    )


def _read(path: str | os.PathLike[str], request: Request) -> Contents:
    if holds_rows(Path(path), request):
        with named_in_errors(path):
            check_variable(request.variable, "images")
            return read_images(Path(path), request)
    with opened(path) as stream:
        kind, text = identified(stream, request.encoding)
        check_variable(request.variable, kind)
        if kind == "table":
            return read_table(Delimited(text, request.separator, request.decimal), request)
        if kind == "xlsx":
            return read_table(read_sheet(stream, request.variable), request)
        if kind == "Parquet":
            return frames.contents(frames.read_parquet(stream), request)
        if kind == "ARFF":
            return read_arff(text.decode(), request)
        if kind in ("FASTA", "Stockholm", "Clustal"):
            return frames.contents(read_alignment(text.decode(), kind, request.known), request)
        request = request.with_label_first() if kind == "LIBSVM" else request
        return arrays.contents(arrays.read_array(stream, text, kind, request), request)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _lines(text: bytes) -> list[str]:
    if not (text := text.rstrip()):
        raise ValueError("it is empty, or not text. Give a text file with one document a line.")
    return text.decode().split("\n")
