"""Files with several named parts: HDF5, MATLAB, NumPy's archives and workbooks."""

import gzip
import io
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from harmonium import load, read_data
from harmonium._cli import main
from harmonium._io.ratings import read_ratings
from harmonium._io.reading import read_corpus

X = np.arange(12.0).reshape(4, 3)
MATLAB_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"


def hdf5(fill, header=b""):
    content = io.BytesIO()
    with h5py.File(content, "w", userblock_size=512 if header else 0) as file:
        fill(file)
    return header + content.getvalue()[len(header) :]


def saved(save, **arrays):
    save(content := io.BytesIO(), **arrays)
    return content.getvalue()


def matlab_7_3(**arrays):
    def fill(file):
        file.create_group("#refs#")["a"] = X
        for name, x in arrays.items():
            file[name] = np.atleast_2d(x).T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "note" else "double")

    return hdf5(fill, MATLAB_HEADER)


WRITERS = {
    "hdf5": lambda **arrays: hdf5(lambda file: file.update(arrays)),
    "matlab 7.3": matlab_7_3,
    "matlab": lambda **arrays: saved(scipy.io.savemat, mdict=arrays),
    "npz": lambda **arrays: saved(np.savez_compressed, **arrays),
}
each_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@each_format
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_one_matrix_needs_no_name(read, write, pack):
    assert_array_equal(read(pack(write(X=X)), drop=0), X[:, 1:])
    with pytest.warns(UserWarning, match="'y'.*only the matrix"):
        assert_array_equal(read(pack(write(X=X, y=X[:, 0], rate=30))), X)


@each_format
def test_one_of_several_is_chosen_by_name(read, refusal, write):
    content = write(train=X, test=X[:2] + 1)
    assert_array_equal(read(content, variable=" Test"), X[:2] + 1)
    for message in refusal(content), refusal(content, variable="tests"):
        assert all(part in message for part in ("'train' (4, 3)", "'test' (2, 3)", "--variable"))


@each_format
def test_the_command_finds_the_labels_of_the_chosen_rows(tmp_path, write):
    path, y = tmp_path / "all", np.arange(40) % 2
    path.write_bytes(write(train=np.c_[y, 1 - y], y=y + 5, test=X, test_y=X[:, 0]))
    line = f"train {path} --variable train --labels {path} --hidden 4 --epochs 30 -o {path}.rbm"
    assert main([*line.split(), "--task", "classify", "--seed", "0"]) == 0
    assert load(f"{path}.rbm").predict([[1, 0], [0, 1]]).tolist() == [6, 5]
    assert_array_equal(read_corpus(path, variable="test"), X)


def test_groups_and_structs_are_searched(read, refusal):
    def fill(file):
        file["day/spikes"], file["day/images"] = X.astype(">i2"), X.reshape(3, 2, 2)
        file["day/again"], file["day/name"] = file["day"], "rat 7"

    spikes = read(content := hdf5(fill), variable="/day/spikes")
    assert_array_equal(spikes, X.astype(np.int16), strict=True)
    assert_array_equal(read(content, variable="day/images"), X.reshape(3, 4))
    assert "text" in refusal(content, variable="day/name")
    content = matlab_7_3(**{"day/spikes": X, "note": X.astype(np.uint16)})
    assert_array_equal(read(content, variable="day.spikes"), X)
    assert "(text)" in refusal(content, variable="note")


@pytest.mark.parametrize("by_matlab", [True, False])
def test_sparse_matrices_stay_sparse_and_are_checked(read, refusal, by_matlab):
    def written(offset):
        x = sparse.csc_array(X) if by_matlab else sparse.csr_array(X)
        names = ("data", "ir", "jc") if by_matlab else ("data", "indices", "indptr")
        of_anndata = {"encoding-type": "csr_matrix", "shape": X.shape}

        def fill(file):
            group = file.create_group("X")
            group.update(zip(names, (x.data, x.indices + offset, x.indptr), strict=True))
            group.attrs.update({"MATLAB_sparse": np.uint64(4)} if by_matlab else of_anndata)

        return hdf5(fill, MATLAB_HEADER * by_matlab)

    assert_array_equal(read(written(0)).toarray(), X)
    assert "damaged" in refusal(written(9))


@pytest.mark.parametrize("way", ["link", "link to a link", "virtual", "storage", "sparse part"])
def test_no_other_file_is_read(tmp_path, refusal, way):
    other, raw = str(tmp_path / "other.h5"), str(tmp_path / "other.bin")
    with h5py.File(other, "w") as file:
        file["X"] = X
    X.tofile(raw)

    def fill(file):
        if way == "virtual":
            layout = h5py.VirtualLayout(X.shape, X.dtype)
            layout[:] = h5py.VirtualSource(other, "X", X.shape)
            file.create_virtual_dataset("X", layout)
        elif way == "storage":
            file.create_dataset("X", X.shape, X.dtype, external=raw)
        elif way == "sparse part":
            file.create_dataset("X/data", (1,), X.dtype, external=raw)
            file["X"].update({"ir": [0], "jc": [0, 1]})
            file["X"].attrs["MATLAB_sparse"] = 1
        elif way == "link":
            file["X"] = h5py.ExternalLink(other, "X")
        else:
            file["X"], file["away"] = h5py.SoftLink("/away/X"), h5py.ExternalLink(other, "/")

    with h5py.File(tmp_path / "written.h5", "w") as file:
        fill(file)
    content = (tmp_path / "written.h5").read_bytes()
    assert "is not read" in refusal(content, variable="X")
    assert "Save a matrix" in refusal(content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (10**9, 100)}, "limit of 10,000,000,000"),
        ({"shape": (2, 10**7)}, "limit is 5,000,000"),
        ({"shape": (2, 2), "compression": 32001, "allow_unknown_filter": True}, "plug-in"),
    ],
)
def test_what_a_dataset_declares_is_enough_to_refuse(refusal, options, message):
    content = hdf5(lambda file: file.create_dataset("X", dtype="f8", chunks=(1, 2), **options))
    tracemalloc.start()
    try:
        assert message in refusal(content)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_an_array_larger_than_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr("harmonium._common.limits._machine_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match="Split it"):
        read(hdf5(lambda file: file.create_dataset("X", (10**6, 2), "f8", chunks=True)))


@pytest.mark.parametrize(("mark", "name"), [("pandas_type", "pandas"), ("_NCProperties", "NetCDF")])
def test_numbers_that_mean_something_else_are_refused(refusal, mark, name):
    def fill(file):
        file["table/block0_values"] = X
        (file["table"] if name == "pandas" else file).attrs[mark] = "frame"

    assert name in refusal(hdf5(fill))


def test_objects_in_an_archive_are_not_unpickled(read, refusal):
    content = saved(np.savez, X=X, notes=np.array([{}, {}]))
    assert_array_equal(read(content, variable="X"), X)
    assert "Python objects" in refusal(content, variable="notes")


def test_a_sheet_is_chosen_by_name(read, refusal, tmp_path):
    ratings = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "rating": [4.0, 2.5]})
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame(np.ones((9, 9))).to_excel(book, sheet_name="large")
        ratings.to_excel(book, sheet_name="2024", index=False)
    assert read(path.read_bytes(), variable="2024").to_dict() == ratings.to_dict()
    assert read_ratings(path, variable="2024").values.tolist() == [4, 2.5]
    assert "['large', '2024']" in refusal(path.read_bytes(), variable="2025")


def test_a_file_without_parts_takes_no_variable(refusal):
    assert "Leave it out" in refusal("a,b\n1,2\n", variable="a")


def test_an_archive_without_arrays_is_called_empty(tmp_path):
    np.savez(tmp_path / "none.npz")
    with pytest.raises(ValueError, match="an empty archive"):
        read_data(tmp_path / "none.npz")
