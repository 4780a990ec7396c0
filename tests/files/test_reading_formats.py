"""Formats that other libraries read for us, and those that are refused by name."""

import bz2
import gzip
import io
import lzma
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from harmonium._io.reading import read_file
from harmonium._io.request import Known, Targets

pytestmark = pytest.mark.filterwarnings("error")

MATRIX = np.array([[0, 2.5, 0], [1, 0, -3]])
PETS = pd.DataFrame({"kind": ["house cat", "dog"], "mass": [4.5, np.nan], "tame": [True, False]})
ARFF = """% Pets
@RELATION pets
@ATTRIBUTE 'body mass' REAL
@ATTRIBUTE kind {dog, 'house cat', émeu}
@DATA
"""


def saved(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def matlab(**variables):
    return saved(lambda file: scipy.io.savemat(file, variables, do_compression=True))


def workbook(**sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", [np.array, sparse.coo_array])
@pytest.mark.parametrize(
    "save", [lambda x: matlab(X=x), lambda x: saved(lambda file: scipy.io.mmwrite(file, x))]
)
def test_matlab_and_matrix_market_stay_dense_or_sparse(read, pack, kind, save):
    rows = read(pack(save(kind(MATRIX))))
    assert isinstance(rows, np.ndarray if kind is np.array else sparse.csr_array)
    assert_array_equal(sparse.csr_array(rows).toarray(), MATRIX)


def test_matlabs_one_matrix_is_chosen_with_a_warning(read):
    with pytest.warns(UserWarning, match="'y'.*only the matrix"):
        assert_array_equal(read(matlab(y=[[1], [2]], X=MATRIX)), MATRIX)


def test_other_matlab_files_list_their_variables(refusal):
    assert "'train' (2, " in refusal(matlab(train=MATRIX, b=MATRIX))
    assert "shape (2, 2, 2)" in refusal(matlab(train=np.ones([2] * 3)))


@pytest.mark.parametrize(
    "text",
    [
        "+1 2:2.5\n-1 1:1 3:-3\n",
        "# from 0\n1 1:2.5 # note\r\n-1 0:1 2:-3",
        "1 qid:4 2:2.5\n\n-1 qid:4 1:1 3:-3\n",
    ],
)
def test_libsvm_has_its_labels_first(read, text):
    assert_array_equal(read(text).toarray(), np.c_[[1, -1], MATRIX])


def test_times_of_day_are_not_libsvm(read):
    assert read("1 12:30\n2 14:05\n")[1].tolist() == ["12:30", "14:05"]


def test_libsvm_may_lack_a_models_last_features(tmp_path):
    (tmp_path / "rows").write_text("5 1:1 2:2\n")
    with pytest.warns(UserWarning, match="read as 0"):
        X, y, *_ = read_file(tmp_path / "rows", targets=Targets([0]), known=Known(width=3))
    assert (X.toarray().tolist(), y[0].tolist()) == ([[1, 2, 0]], [5])


@pytest.mark.parametrize(
    "rows", ["0,dog\n4.5, 'house cat'\n% more\n?,émeu\n", "{}\n{0 4.5,1 'house cat'}\n{0 ?,1 émeu}"]
)
def test_arff_keeps_its_declared_categories(read, rows):
    pytest.importorskip("arff")
    kinds = ["dog", "house cat", "émeu"]
    expected = pd.DataFrame({"body mass": [0, 4.5, np.nan], "kind": pd.Categorical(kinds, kinds)})
    assert_frame_equal(read(ARFF + rows), expected)


def test_a_fault_in_arff_is_located(refusal):
    pytest.importorskip("arff")
    assert "line 7" in refusal(ARFF + "1,dog\n2,cow\n")


def test_parquet_keeps_its_types_and_takes_the_options(read):
    pytest.importorskip("pyarrow")
    content = saved(PETS.assign(zip=[75, -999]).to_parquet)
    assert_frame_equal(read(content, drop="ZIP"), PETS)
    codes = read(content, categorical="zip", missing=-999).zip
    assert codes.array.equals(pd.Categorical(["75", None]))


@pytest.mark.parametrize(("above", "left"), [([], []), ([["Pets"], []], []), ([[]], [None])])
def test_a_sheet_is_read_like_text(read, above, left):
    rows = [list(PETS), ["house cat", 4.5, True], [], ["dog", None, False]]
    assert_frame_equal(read(workbook(pets=[left + row for row in above + rows])), PETS)


def test_a_fault_in_a_sheet_is_located_by_its_row(refusal):
    assert "line 5, column 2" in refusal(workbook(a=[[], ["x", "y"], [1, 2], [], [3, "4 kg"]]))


def test_further_sheets_get_a_warning(read):
    with pytest.warns(UserWarning, match="largest sheet, 'b'"):
        assert_array_equal(read(workbook(a=[["Notes"]], b=[[7, 8]])), [[7, 8]])


@pytest.mark.parametrize(
    ("content", "module", "extra"),
    [
        (b"PAR1\x15", "pyarrow", "parquet"),
        (b"\x89HDF", "h5py", "hdf5"),
        (b"MATLAB 7.3", "h5py", "hdf5"),
        (ARFF, "arff", "arff"),
        ("# STOCKHOLM 1.0\n", "Bio.AlignIO", "alignments"),
    ],
)
def test_a_missing_library_is_named_by_its_extra(refusal, monkeypatch, content, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install 'harmonium[{extra}]'" in refusal(content)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('[{"a": 1, "b": 2}]', "JSON"),
        ("[1, 0]\n[0, 1]\n", "JSON"),
        ("<?xml version='1.0'?>\n<rows/>", "XML"),
        ("@read1\nACGT\n+\nIIII\n", "FASTQ"),
        (bz2.compress(b"1,2\n"), "bzip2"),
        (lzma.compress(b"1,2\n"), "xz"),
        (pickle.dumps([[1, 2]]), "pickle"),
        (b"\x89HDF\r\n\x1a\n", "HDF5 file is cut short"),
        (b"CDF\x01", "NetCDF"),
        (" 2 12\none  MKWLEAMKWLEA\ntwo  MKW-EAMKWLEA\n", "PHYLIP"),
        (b"\x6c\x1b\x01\xff", "PLINK"),
        ("# Created by Octave\n# name: a\n1 2\n# name: b\n3 4\n", "Octave"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ".xls"),
        (matlab(X=MATRIX)[:-9], "MATLAB file is cut short"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 4\n", "Market file is cut"),
        ("%%MatrixMarket matrix array real general\n1 1\n4,5\n", "decimal points"),
        ("1,2 1:1\n3 2:5\n", "LIBSVM"),
        ("1 2:1 1:5\n", "rising indices"),
    ],
    ids=lambda value: value if len(value) < 8 and isinstance(value, str) else "",
)
def test_a_refusal_names_the_format(refusal, content, name):
    assert name in refusal(content)
