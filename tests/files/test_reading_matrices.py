"""Matrix Market, ARFF and MATLAB files give their numbers unchanged, or say why not."""

import io
import tracemalloc

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from harmonium import RBM
from harmonium._common import limits
from harmonium._io.reading import read_file
from harmonium._io.request import Targets

pytestmark = pytest.mark.filterwarnings("error")

MATRIX = np.array([[1500, 0], [0, 1.75]])
BANNER = "%%MatrixMarket matrix coordinate"


@pytest.mark.parametrize(
    "text",
    [
        f"{BANNER} real general\n2 2 2\n1 1 1.5D+03\n2 2 175d-2\n",
        f"{BANNER} integer general\n2 2 2\n1 1 1.5e3\n2 2 1.75\n",
        f"Title\n\n{BANNER.lower()} REAL General\n% a, b\n\n2 2 2\n1\t1\t+1500.\n% c\n 2 2 1.75 ",
        f"{BANNER} real symmetric\r\n2 2 2\r\n1 1 1500\r\n2 2 1.75\r\n\r\n",
        "%%MatrixMarket matrix array real general\n2 2\n.15D4\n0\n0\n1.75\n",
    ],
)
def test_matrix_market_keeps_its_numbers(read, text):
    assert_array_equal(sparse.csr_array(read(text)).toarray(), MATRIX)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("real general\n% note\n2 2 1\n1 1 1.5+103\n", "line 4 is '1 1 1.5+103'"),
        ("real general\n2 2 1\n1 1 1 500\n", "line 3"),
        ("real general\n2 2 1\n1 1 4kg\n", "line 3"),
        ("pattern general\n2 2 1\n1 1 7\n", "promises a row and a column"),
        ("real symmetric\n2 2 2\n1 2 7\n2 1 7\n", "both sides of the diagonal"),
        ("complex general\n2 2 1\n1 1 7 2\n", "complex numbers"),
    ],
)
def test_matrix_market_is_not_read_in_part(refusal, rest, expected):
    assert expected in refusal(f"{BANNER} {rest}")


def test_a_cell_that_is_listed_twice(read):
    assert read(f"{BANNER} pattern symmetric\n2 2 2\n1 2\n2 1\n").max() == 1
    with pytest.warns(UserWarning, match="values were added"):
        assert read(f"{BANNER} integer general\n1 1 2\n1 1 3\n1 1 4\n").max() == 7


@pytest.fixture
def arff():
    pytest.importorskip("arff")
    return lambda kinds, rows: "".join(
        ["@relation r\n", *(f"@attribute a{n} {x}\n" for n, x in enumerate(kinds)), "@data\n", rows]
    )


@pytest.mark.usefixtures("arff")
@pytest.mark.parametrize(
    "head",
    [
        "@relation r\n@attribute 'an integer' integer\n@attribute k {x,y}\n@data",
        "Pets\n@RELATION my pets\n\t@ATTRIBUTE\t'an integer'\tINTEGER [0, 9]\n"
        "@attribute k{x, y} % c\n@DATA",
    ],
)
def test_arff_keeps_the_fractions_of_an_integer_column(read, head):
    assert read(f"{head}\n1.7,x\n-2.2,y\n").to_dict("list") == {
        "an integer": [1.7, -2.2],
        "k": ["x", "y"],
    }


@pytest.mark.parametrize("gap", ["\t", " \t\t", "\t,\t"])
def test_arff_may_have_tabs_between_its_cells(read, arff, gap):
    table = read(arff(["real", "string"], f"1.5{gap}'a\tb'\t\n?{gap}c\n"))
    assert table.fillna(0).to_dict("list") == {"a0": [1.5, 0], "a1": ["a\tb", "c"]}


def test_a_date_in_arff_can_be_dropped(read, arff):
    assert read(arff(['date "yyyy-MM-dd"', "real"], "2020-01-31,4\n"), drop=0).a1.tolist() == [4]


def test_sparse_arff_gives_a_sparse_matrix_beside_its_labels(read, arff, tmp_path):
    text = arff(["integer", "{0,1}", "{ham,spam}"], "{0 1.5,2 spam}\n{}\n% note\n{0 ?,1 1}\n")
    assert_array_equal(read(text, drop="a2").toarray(), [[1.5, 0], [0, 0], [np.nan, 1]])
    rows, labels, *_ = read_file(tmp_path / "data.csv", targets=Targets(["a2"]))
    assert (rows.format, labels.a2.tolist()) == ("csr", ["spam", "ham", "ham"])


def test_a_string_that_sparse_arff_leaves_out_is_missing(read, arff):
    table = read(arff(["string", "real"], "{0 b}\n{1 2}\n{0 a}\n{0 ?}\n{0 b}\n"))
    assert table.a0.fillna("").tolist() == ["b", "", "a", "", "b"]


@pytest.mark.parametrize("last", ["real", "{ham,spam}"])
def test_sparse_arff_takes_far_less_memory_than_its_cells(read, arff, last, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 1000)  # the size of the reader's buffer
    text = arff(["real"] * 500 + [last], "".join(f"{{{n % 500} 2}}\n" for n in range(4000)))
    tracemalloc.start()
    try:
        rows = read(text)
        assert tracemalloc.get_traced_memory()[1] < 8 * 4000 * 500 / 4
    finally:
        tracemalloc.stop()
    numbers = rows if last == "real" else rows.iloc[:, :500].sparse.to_coo()
    assert (rows.shape, numbers.sum()) == ((4000, 501), 8000)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sparse_columns_beside_labels_train_as_dense_ones_do(read, arff):
    table = read(arff(["real"] * 30 + ["{x,y}"], "{0 1}\n{1 1,30 y}\n" * 4))
    dense = table.astype(dict.fromkeys(table.columns[:30], float))
    one, other = (RBM(2, n_iter=1, random_state=0).fit(rows) for rows in (table, dense))
    assert_array_equal(one.components_, other.components_)


def matlab(variables, **options):
    scipy.io.savemat(content := io.BytesIO(), variables, **options)
    return content.getvalue()


@pytest.mark.parametrize("matrix", [MATRIX, sparse.csc_array(MATRIX)])
def test_the_matrix_in_a_struct_is_found(read, matrix):
    content = matlab({"day": {"rate": 30, "rat": "R7", "cells": {"spikes": matrix, "bad": []}}})
    with pytest.warns(UserWarning, match=r"'day.cells.spikes' \(2, 2\).* only the matrix"):
        assert_array_equal(sparse.csr_array(read(content)).toarray(), MATRIX)


def test_matlabs_oldest_format_is_read(read):
    assert_array_equal(read(matlab({"X": MATRIX}, format="4")), MATRIX)


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        (np.array([[[1.0], [2.0, 3.0]]] * 2, dtype=object), "'x' (cell array)"),
        (np.zeros(3, dtype=[("times", float)]), "'x' (struct array)"),
        ({"a": MATRIX, "b": MATRIX}, "'x.a' (2, 2), 'x.b' (2, 2)"),
        ("words", "'x' (text)"),
        (MATRIX * 1j, "complex numbers"),
    ],
)
def test_what_matlab_holds_is_named_in_its_words(refusal, variable, expected):
    assert expected in refusal(matlab({"x": variable}))
