"""HDF5 and MATLAB files, which are HDF5 from -v7.3 on. A struct's fields count as variables.

An HDF5 file can name other files, by links, virtual datasets and external storage, and can ask for
a plug-in to decompress it. None of these is followed.
"""

import gzip
import io
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from harmonium._common.limits import check_declared
from harmonium._io.opening import Stream, explained, optional
from harmonium._io.request import Request
from harmonium._io.variables import Array, Variable, other_than_numbers, read_variable

_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, 32000}  # HDF5's own, and h5py's LZF
_MATLAB_CLASSES = {"char": "text", "cell": "cell array"}
_COMPRESSED = {"csr_matrix": sparse.csr_array, "csc_matrix": sparse.csc_array}  # AnnData's words
_damaged = partial(explained, "HDF5 file")


def read_hdf5(stream: Stream, request: Request, *, is_matlab: bool = False) -> Any:
    h5py = optional("h5py", "hdf5")
    # Every seek backwards would unzip the stream from its start.
    source = io.BytesIO(stream.read()) if isinstance(stream, gzip.GzipFile) else stream
    with _damaged():
        file = h5py.File(source, "r")
    with file:
        with _damaged():
            found = dict(_variables(h5py, file, "", {file.id}, is_matlab))
            is_netcdf = "_NCProperties" in file.attrs
        if is_netcdf:  # whose stored numbers may be scaled, or stand for missing cells
            raise ValueError("it is a NetCDF file, which is not read. Save the array as .npy.")
        return read_variable(found, request)


def _variables(
    h5py: Any, group: Any, prefix: str, seen: set[Any], is_matlab: bool
) -> Iterator[tuple[str, Variable]]:
    for key in group:
        name = f"{prefix}{key}"
        if is_matlab and name.startswith("#"):  # the insides of cells and objects
            continue
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            yield name, "link"
            continue
        node = group[key]
        if kind := _kind(node.attrs):
            yield name, kind
        elif isinstance(node, h5py.Dataset):
            yield name, _dataset(node, is_matlab)
        elif isinstance(node, h5py.Group) and node.id not in seen:  # groups may form a loop
            seen.add(node.id)
            if "MATLAB_sparse" in node.attrs or _text(node.attrs, "encoding-type") in _COMPRESSED:
                yield name, _sparse(node.attrs, dict(_variables(h5py, node, "", seen, False)))
            else:
                yield from _variables(h5py, node, name + "/."[is_matlab], seen, is_matlab)


def _kind(attributes: Any) -> str | None:
    """Of what is stored as numbers, but means something else."""
    if "pandas_type" in attributes:
        return "pandas table: save it as Parquet"
    if "MATLAB_object_decode" in attributes:
        return "table or other object"
    if "MATLAB_empty" in attributes:
        return "empty"
    return _MATLAB_CLASSES.get(_text(attributes, "MATLAB_class"))


def _text(attributes: Any, name: str) -> str:
    value = attributes.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def _dataset(node: Any, is_transposed: bool) -> Variable:
    # This comes first, as even the shape of a virtual dataset may be looked up in other files.
    if node.is_virtual or node.external:
        return "stored in other files"
    layout = node.id.get_create_plist()
    if {layout.get_filter(n)[0] for n in range(layout.get_nfilters())} - _BUILT_IN_FILTERS:
        return "compressed by a plug-in: save it with gzip"
    if node.shape is None:
        return "empty"
    if kind := other_than_numbers(node.dtype):
        return "text or lists" if node.dtype == object else kind
    shape = node.shape[::-1] if is_transposed else node.shape

    def load() -> np.ndarray:
        check_declared(shape, node.dtype.itemsize)
        check_declared((math.prod(node.chunks or ()),), node.dtype.itemsize)
        with _damaged():
            values = node[...].astype(node.dtype.newbyteorder("="), copy=False)
        return values.T if is_transposed else values

    return Array(shape, load)


def _sparse(attributes: Any, parts: dict[str, Variable]) -> Variable:
    arrays = {name: x for name, x in parts.items() if isinstance(x, Array)}
    if len(arrays) < len(parts):
        return "sparse, with parts that are not plain numbers"
    shape: tuple[int, ...]
    if "MATLAB_sparse" in attributes:
        shape = int(attributes["MATLAB_sparse"]), arrays["jc"].shape[0] - 1
        kind, names = sparse.csc_array, ("data", "ir", "jc")
    else:
        shape = tuple(map(int, attributes["shape"]))
        kind, names = _COMPRESSED[_text(attributes, "encoding-type")], ("data", "indices", "indptr")

    def load() -> Any:
        # MATLAB leaves out the values and indices of a matrix of zeros.
        data, *indices = (arrays[name].load() if name in arrays else np.zeros(0) for name in names)
        with _damaged():
            return kind((data, *(x.astype(np.int64) for x in indices)), shape=shape)

    return Array(shape, load)


def read_matlab(stream: Stream, request: Request) -> Any:
    if stream.peek(8).startswith(b"MATLAB 7"):
        matrix = read_hdf5(stream, request, is_matlab=True)
    else:
        with explained("MATLAB file"):
            found = dict(_old_variables(scipy.io.loadmat(stream, spmatrix=False).items()))
        matrix = read_variable(found, request)
    if matrix.ndim > 2:  # MATLAB's samples are as often on the last axis as on the first
        raise ValueError(
            f"the array has shape {matrix.shape}, and its samples could lie along either end. "
            "Save a matrix, with one sample a row."
        )
    return matrix


def _old_variables(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Variable]]:
    """Of a file before -v7.3, which SciPy loads whole."""
    for name, x in named:
        if name.startswith("_"):
            continue
        if isinstance(x, scipy.io.matlab.MatlabOpaque):
            yield name, "table or other object"
        elif x.dtype.names and x.size == 1:
            yield from _old_variables((f"{name}.{key}", x[key].item()) for key in x.dtype.names)
        elif x.dtype.names:
            yield name, "struct array"
        elif x.dtype != object:
            array = Array(x.shape, partial(x.astype, x.dtype, copy=False))
            yield name, other_than_numbers(x.dtype) or array
        elif x.size == 1 and x.item() is not None:  # a cell around one array
            yield from _old_variables([(name, x.item())])
        else:
            yield name, "cell array"
