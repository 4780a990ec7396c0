"""Binary data files: NumPy's .npy, SciPy's sparse .npz and MNIST's IDX."""

import gzip
import math
import struct
import tokenize
import zipfile
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from scipy import sparse

from harmonium._files.columns import Column, kept_positions

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_npy(stream: BufferedIOBase, path: Path) -> np.ndarray:
    try:
        if isinstance(stream, gzip.GzipFile):
            return np.load(stream, allow_pickle=False)
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(
            "the .npy file is cut short, damaged or holds Python objects. "
            "Save an array of numbers again with numpy.save."
        ) from error


def read_sparse(stream: BufferedIOBase) -> sparse.csr_array:
    try:
        if "format.npy" in zipfile.ZipFile(stream).namelist():
            stream.seek(0)
            matrix = sparse.load_npz(stream)
            if hasattr(matrix, "check_format"):  # Compiled code trusts the indices.
                matrix.check_format(full_check=True)
            return sparse.csr_array(matrix)
    except (ValueError, KeyError, NotImplementedError, zipfile.BadZipFile) as error:
        raise ValueError("the archive is cut short or damaged. Copy or save it again.") from error
    raise ValueError(
        "the archive is not a sparse matrix from scipy.sparse.save_npz. "
        "Save one dense array with numpy.save, or a spreadsheet as CSV."
    )


def read_idx(stream: BufferedIOBase) -> np.ndarray:
    content = stream.read()
    try:
        type_code, n_axes = struct.unpack_from("2xBB", content)
        shape = struct.unpack_from(f">{n_axes}I", content, offset=4)
        values = np.frombuffer(content, _IDX_TYPES[type_code], offset=4 + 4 * n_axes)
        return values.reshape(shape).astype(values.dtype.newbyteorder("="))
    except (ValueError, KeyError, struct.error) as error:
        raise ValueError(
            "the IDX file is cut short or damaged: its content does not match its header. "
            "Copy or download it again."
        ) from error


def as_rows(
    array: np.ndarray | sparse.csr_array, drop: Sequence[Column]
) -> np.ndarray | sparse.csr_array:
    """Flatten each sample to a row and leave out the columns in `drop`."""
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"the array holds {array.dtype.name} values. Save it as real numbers or booleans."
        )
    if array.ndim == 0 or 0 in array.shape:
        raise ValueError(f"there are no rows of data: the array has shape {array.shape}.")
    rows = array.reshape(array.shape[0], math.prod(array.shape[1:]))
    if not drop:
        return rows
    kept = kept_positions(rows.shape[1], drop)
    if kept[-1] - kept[0] + 1 == len(kept):  # A slice of a memory map stays on disk.
        return rows[:, kept[0] : kept[-1] + 1]
    return rows[:, kept]
