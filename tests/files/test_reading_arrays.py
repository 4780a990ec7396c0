import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from harmonium import read_data

IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
ROWS = IMAGES.reshape(4, 6)


def save_idx(path):
    path.write_bytes(struct.pack(">4B3I", 0, 0, 0x08, 3, *IMAGES.shape) + IMAGES.tobytes())


SAVERS = {
    "images.npy": lambda path: np.save(path, IMAGES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(IMAGES)),
    "rows.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(ROWS)),
    "images-idx3-ubyte": save_idx,
}


@pytest.fixture(params=SAVERS)
def saved(request, tmp_path):
    path = tmp_path / request.param
    SAVERS[request.param](path)
    return path


def dense(rows):
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def test_images_become_rows_gzipped_or_not(saved):
    zipped = saved.with_suffix(".gz")
    zipped.write_bytes(gzip.compress(saved.read_bytes()))
    assert_array_equal(dense(read_data(saved)), ROWS, strict=True)
    assert_array_equal(dense(read_data(zipped)), ROWS, strict=True)


@pytest.mark.parametrize("drop", [0, -1, [1, 4]])
def test_columns_are_dropped_by_position(saved, drop):
    assert_array_equal(dense(read_data(saved, drop=drop)), np.delete(ROWS, drop, axis=1))


@pytest.mark.parametrize("end", [7, -3])
def test_a_truncated_file_is_refused(saved, end):
    saved.write_bytes(saved.read_bytes()[:end])
    with pytest.raises(ValueError, match=f"{saved.name}: .*cut short"):
        read_data(saved)


@pytest.mark.parametrize("drop", [None, 0, -1])
def test_npy_stays_on_disk(tmp_path, drop):
    np.save(tmp_path / "images.npy", IMAGES)
    rows = read_data(tmp_path / "images.npy", drop=drop)
    assert isinstance(rows, np.memmap)
    assert not rows.flags.writeable


def test_a_flat_array_is_one_column(tmp_path):
    np.save(tmp_path / "flat.npy", [3, 4])
    assert_array_equal(read_data(tmp_path / "flat.npy"), [[3], [4]])


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([[{}]]), "Python objects"),
        (np.array([["a"]]), "real numbers"),
        (np.array([[1j]]), "real numbers"),
        (np.zeros((0, 3)), "no rows"),
        (np.array(1.0), "no rows"),
    ],
)
def test_npy_must_hold_rows_of_numbers(tmp_path, array, expected):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(ValueError, match=expected):
        read_data(tmp_path / "bad.npy")


def test_npz_stays_sparse(tmp_path):
    sparse.save_npz(tmp_path / "huge.npz", sparse.eye_array(200_000, format="coo"))
    rows = read_data(tmp_path / "huge.npz", drop=5)
    assert (rows.format, rows.shape, rows.nnz) == ("csr", (200_000, 199_999), 199_999)


def test_sparse_indices_out_of_range_are_refused(tmp_path):
    matrix = sparse.csr_array(ROWS)
    matrix.indices[-1] = 99
    sparse.save_npz(tmp_path / "bad.npz", matrix)
    with pytest.raises(ValueError, match="damaged"):
        read_data(tmp_path / "bad.npz")


def test_real_mnist(data_folder):
    images = read_data(data_folder / "mnist" / "t10k-images-idx3-ubyte.gz")
    labels = read_data(data_folder / "mnist" / "t10k-labels-idx1-ubyte.gz")
    assert (images.shape, images.dtype, images.max()) == ((10_000, 784), np.uint8, 255)
    assert labels[:4, 0].tolist() == [7, 2, 1, 0]
