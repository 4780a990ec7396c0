"""Files of arrays: .npy, .npz, HDF5, IDX, MATLAB, Matrix Market and LIBSVM."""

import gzip
import io
import math
import struct
import zipfile
from collections.abc import Iterable, Sequence
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._common.limits import check_columns, check_declared, check_result, check_unpacked
from harmonium._common.notices import warn
from harmonium._io.hdf5 import read_hdf5, read_matlab
from harmonium._io.matrix_market import read_matrix_market
from harmonium._io.opening import Stream, explained
from harmonium._io.request import Contents, Request
from harmonium._io.variables import Array, Variable, other_than_numbers, read_variable

Matrix: TypeAlias = np.ndarray | sparse.csr_array
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_array(stream: Stream, text: bytes, kind: str, request: Request) -> Matrix:
    if kind == "MATLAB":
        array = read_matlab(stream, request)
    elif kind == "HDF5":
        array = read_hdf5(stream, request)
    elif kind == "npz":
        array = _read_npz(stream, request)
    elif kind == "LIBSVM":
        array = _read_libsvm(text, request)
    elif kind == "IDX":
        array = _read_idx(stream)
    elif kind == "Matrix Market":
        array = read_matrix_market(text)
    elif kind == "sparse npz":
        with zipfile.ZipFile(stream) as archive:
            _check_npy_headers(map(archive.open, archive.namelist()), stream)
        with explained("archive"):
            array = sparse.load_npz(stream)
    else:
        if is_zipped := isinstance(stream, gzip.GzipFile):
            _check_npy_headers([stream], stream)
        with explained(".npy file", "Save numbers, not Python objects, with numpy.save."):
            array = np.load(stream) if is_zipped else np.load(stream.name, mmap_mode="r")
    if not sparse.issparse(array):
        return array
    check_columns(math.prod(array.shape[1:]))
    check_unpacked(8 * array.shape[0])  # CSR spends an index on a row, even an empty one.
    with explained("sparse matrix"):
        if hasattr(array, "check_format"):  # Compiled code trusts the indices.
            array.check_format(full_check=True)
        return sparse.csr_array(array)


def _read_npz(stream: Stream, request: Request) -> np.ndarray:
    archive = zipfile.ZipFile(stream)

    def variable(member: str) -> Variable:
        with explained("archive"):
            shape, dtype = _npy_header(archive.open(member))

        def load() -> np.ndarray:
            check_declared(shape, dtype.itemsize)
            with explained("archive"):
                return np.lib.format.read_array(archive.open(member), allow_pickle=False)

        return other_than_numbers(dtype) or Array(shape, load)

    return read_variable({x.removesuffix(".npy"): variable(x) for x in archive.namelist()}, request)


def _npy_header(member: IO[bytes] | Stream) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    readers = {1: npy.read_array_header_1_0, 2: npy.read_array_header_2_0}
    shape, _, dtype = readers[npy.read_magic(member)[0]](member)
    return shape, dtype


def _check_npy_headers(members: Iterable[IO[bytes] | Stream], stream: Stream) -> None:
    """NumPy sets aside whatever memory a header asks for. This leaves `stream` at its start."""
    with explained("array"):
        headers = list(map(_npy_header, members))
    for shape, dtype in headers:
        check_declared(shape, dtype.itemsize)
    stream.seek(0)


def _read_idx(stream: Stream) -> np.ndarray:
    with explained("IDX file"):
        type_code, n_axes = struct.unpack("2xBB", stream.read(4))
        shape = struct.unpack(f">{n_axes}I", stream.read(4 * n_axes))
        dtype = np.dtype(_IDX_TYPES[type_code])
    check_declared(shape, dtype.itemsize)
    with explained("IDX file"):  # One byte more shows a tail, without reading it.
        values = np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize + 1), dtype)
        return values.reshape(shape).astype(dtype.newbyteorder("="))


def _read_libsvm(text: bytes, request: Request) -> sparse.csr_array:
    """The label becomes the first column."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    with explained("LIBSVM file", "Give each line a label, then index:value with rising indices."):
        features, labels = load_svmlight_file(io.BytesIO(text))
    rows = sparse.csr_array(sparse.hstack([sparse.csr_array(labels[:, None]), features]))
    wanted = request.known.width + len(set(map(str, request.drop)))  # the label is among those
    if request.known.width and rows.shape[1] < wanted:
        warn(
            f"The LIBSVM file has {features.shape[1]:,} features, and the model takes more. Those "
            "at the end were read as 0. If indices count from 0, write out feature 0 in one row."
        )
        rows.resize(rows.shape[0], wanted)
    return rows


def contents(array: Matrix, request: Request) -> Contents:
    """Flatten each sample to a row, and set columns apart."""
    if held := other_than_numbers(array.dtype):
        raise ValueError(f"the array holds {held}. Save it as real numbers, or as a CSV table.")
    if array.ndim == 0 or 0 in array.shape:
        raise ValueError(f"there are no rows of data: the array has shape {array.shape}.")
    if request.categorical or request.missing:
        options = "categorical (--categorical) and missing (--missing)"
        raise ValueError(f"{options} apply to text files and tables, not arrays. Leave them out.")
    if array.shape == (1, request.labels_for):  # as MATLAB keeps a flat array
        array = array.T
    check_columns(width := math.prod(array.shape[1:]))
    rows = array.reshape(array.shape[0], width)
    targets = {at: _dense(rows[:, [at]])[:, 0] for at in request.targets_in(width)}
    kept = request.features_in(width, list(targets))
    whole = _dense(rows) if request.whole else None
    table, shape = pd.DataFrame(targets) if targets else None, array.shape[1:] * (array.ndim > 2)
    return Contents(_columns(rows, kept), table, kept, whole, shape)


def _columns(rows: Matrix, kept: Sequence[int]) -> Matrix:
    if len(kept) == rows.shape[1]:
        return rows
    is_run = kept and kept[-1] - kept[0] + 1 == len(kept)  # A slice of a memory map stays on disk.
    return rows[:, kept[0] : kept[-1] + 1] if is_run else rows[:, kept]


def _dense(values: Matrix) -> np.ndarray:
    check_result(values.shape[0], values.shape[1], values.dtype.itemsize)
    return np.array(values) if isinstance(values, np.ndarray) else values.toarray()
