"""Binary data files: NumPy's .npy, SciPy's sparse .npz and MNIST's IDX."""

import gzip
import math
import struct
import tokenize
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._io.columns import kept_positions
from harmonium._io.limits import check_columns, check_unpacked
from harmonium._io.request import Contents, Request

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BYTES_PER_READ = 2**24
_BAD_NPY = (
    "the .npy file is cut short, damaged or holds Python objects. "
    "Save an array of numbers again with numpy.save."
)
_BAD_ARCHIVE = "the archive is cut short or damaged. Copy or save it again."
_BAD_IDX = (
    "the IDX file is cut short or damaged: its content does not match its header. "
    "Copy or download it again."
)


def read_npy(stream: BufferedIOBase, path: Path) -> np.ndarray:
    if not isinstance(stream, gzip.GzipFile):
        with _explained(_BAD_NPY):
            return np.load(path, mmap_mode="r", allow_pickle=False)
    with _explained(_BAD_NPY):
        shape, dtype = _npy_header(stream)
    _check_size(shape, dtype)
    stream.rewind()
    with _explained(_BAD_NPY):
        return np.load(stream, allow_pickle=False)


def read_sparse(stream: BufferedIOBase) -> sparse.csr_array:
    with _explained(_BAD_ARCHIVE):
        archive = zipfile.ZipFile(stream)
    if "format.npy" not in archive.namelist():
        raise ValueError(
            "the archive is not a sparse matrix from scipy.sparse.save_npz. "
            "Save one dense array with numpy.save, or a spreadsheet as CSV."
        )
    with _explained(_BAD_ARCHIVE):
        headers = [_npy_header(archive.open(name)) for name in archive.namelist()]
    check_unpacked(sum(math.prod(shape) * dtype.itemsize for shape, dtype in headers))
    stream.seek(0)
    with _explained(_BAD_ARCHIVE):
        matrix = sparse.load_npz(stream)
        if hasattr(matrix, "check_format"):  # Compiled code trusts the indices.
            matrix.check_format(full_check=True)
    check_unpacked(8 * matrix.shape[0])  # CSR spends an index on a row, even an empty one.
    with _explained(_BAD_ARCHIVE):
        return sparse.csr_array(matrix)


def read_idx(stream: BufferedIOBase) -> np.ndarray:
    with _explained(_BAD_IDX):
        type_code, n_axes = struct.unpack("2xBB", stream.read(4))
        shape = struct.unpack(f">{n_axes}I", stream.read(4 * n_axes))
        dtype = np.dtype(_IDX_TYPES[type_code])
    _check_size(shape, dtype)
    # In pieces, so that neither a false header nor an endless tail decides the memory taken.
    n_reads = math.prod(shape) * dtype.itemsize // _BYTES_PER_READ + 1
    content = b"".join(islice(iter(partial(stream.read, _BYTES_PER_READ), b""), n_reads))
    with _explained(_BAD_IDX):
        return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def contents(array: np.ndarray | sparse.csr_array, request: Request) -> Contents:
    """Flatten each sample to a row, and set columns apart."""
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"the array holds {array.dtype.name} values. Save it as real numbers or booleans."
        )
    if array.ndim == 0 or 0 in array.shape:
        raise ValueError(f"there are no rows of data: the array has shape {array.shape}.")
    if request.categorical or request.missing:
        raise ValueError(
            "categorical (--categorical) and missing (--missing) apply to text files. "
            "Leave them out, or save the rows as CSV."
        )
    width = math.prod(array.shape[1:])
    check_columns(width)
    rows = array.reshape(array.shape[0], width)
    targets = {at: _dense(rows[:, [at]])[:, 0] for at in request.targets.positions(width)}
    left_out = [*request.drop, *targets]
    kept = kept_positions(width, left_out) if left_out else range(width)
    whole = _dense(rows) if request.whole else None
    return Contents(_columns(rows, kept), pd.DataFrame(targets) if targets else None, kept, whole)


def _columns(rows: Any, kept: Sequence[int]) -> Any:
    if len(kept) == rows.shape[1]:
        return rows
    if kept[-1] - kept[0] + 1 == len(kept):  # A slice of a memory map stays on disk.
        return rows[:, kept[0] : kept[-1] + 1]
    return rows[:, kept]


def _dense(values: Any) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else np.array(values)


def _npy_header(stream: Any) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    )
    shape, _, dtype = read(stream)
    return shape, dtype


def _check_size(shape: tuple[int, ...], dtype: np.dtype) -> None:
    check_columns(math.prod(shape[1:]))
    check_unpacked(math.prod(shape) * dtype.itemsize)


@contextmanager
def _explained(message: str) -> Iterator[None]:
    """NumPy, SciPy and zipfile report damage in many ways."""
    try:
        yield
    except (
        ValueError,
        KeyError,
        SyntaxError,
        NotImplementedError,
        struct.error,
        tokenize.TokenError,
        zipfile.BadZipFile,
    ) as error:
        raise ValueError(message) from error
