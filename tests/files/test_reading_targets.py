import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from harmonium._io.reading import read_file
from harmonium._io.request import Targets


@pytest.fixture
def read(tmp_path):
    def read(text, *columns, required=True):
        (tmp_path / "data").write_text(text)
        return read_file(tmp_path / "data", targets=Targets(columns, required))[:2]

    return read


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("a,kind,b\n1,cat,2\n3,dog,4\n", "kind"),
        ('Pets\n\nA; Kind ;B\n1;"cat";2\n\n3; dog ;4\n', "kind"),
        ("1 cat 2\n3 dog 4\n", "1"),
        ("1,2,cat\n3,4,dog\n", "-1"),
    ],
)
def test_text_labels_are_set_apart(read, text, column):
    X, y = read(text, column)
    assert_array_equal(X, [[1, 2], [3, 4]])
    assert y.iloc[:, 0].tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2,0"], [1, 2]),
        (["1,5", "2"], [1.5, 2.0]),
        (["1", "x"], ["1", "x"]),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"]),
        (["None", "Some"], ["None", "Some"]),
    ],
)
def test_a_target_is_numbers_only_if_all_its_cells_are(read, cells, expected):
    labels = read("a;y\n" + "".join(f"0,5;{cell}\n" for cell in cells), "y")[1].y.tolist()
    assert repr(labels) == repr(expected)


def test_a_missing_label_is_nan(read):
    assert read("a,y\n1,cat\n2,\n3,NA\n", "y")[1].y.isna().tolist() == [False, True, True]


def test_labels_that_differ_only_in_case_are_warned_of(read):
    with pytest.warns(UserWarning, match="'cat' and 'Cat'"):
        read("a,y\n1,cat\n2,Cat\n", "y")


def test_an_absent_target_is_an_error_only_if_it_is_required(read):
    assert read("a,b\n1,2\n", "y", required=False)[1] is None
    with pytest.raises(ValueError, match="--target"):
        read("a,b\n1,2\n", "y")


def test_a_sparse_file_stays_sparse(tmp_path):
    sparse.save_npz(tmp_path / "data.npz", sparse.csr_array(np.diag([1, 2, 3])))
    X, y = read_file(tmp_path / "data.npz", targets=Targets([0]))[:2]
    assert_array_equal(X.toarray(), [[0, 0], [2, 0], [0, 3]])
    assert y.iloc[:, 0].tolist() == [1, 0, 0]
