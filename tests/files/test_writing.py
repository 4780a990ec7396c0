import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from harmonium import read_data
from harmonium._io.writing import check_format, write_rows

ROWS = np.array([[1.0, 0.05], [-20.0, 100.0]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("out.csv", b"a,b\n1,0.05\n-20,100\n"),
        ("OUT.TSV", b"a\tb\n1\t0.05\n-20\t100\n"),
        ("out.txt", b"1 0.05\n-20 100\n"),
    ],
)
def test_the_extension_chooses_the_format(tmp_path, name, text):
    write_rows(ROWS, tmp_path / name, columns=["a", "b"])
    write_rows(ROWS, tmp_path / f"{name}.gz", columns=["a", "b"])
    assert (tmp_path / name).read_bytes() == text
    assert gzip.decompress((tmp_path / f"{name}.gz").read_bytes()) == text


def test_no_path_means_csv_on_standard_output(capsys):
    write_rows(ROWS > 0, None)
    assert capsys.readouterr().out == "1,1\n0,1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.txt", "OUT.NPY"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_round_trip_exactly(tmp_path, monkeypatch, name, dtype):
    monkeypatch.setattr("harmonium._io.writing._CELLS_PER_BLOCK", 20)
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(150, 3)) * 10.0 ** rng.integers(-30, 30, (150, 3))).astype(dtype)
    rows[7] = np.nan
    write_rows(rows, tmp_path / name)
    assert_array_equal(read_data(tmp_path / name), rows)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.npy"])
def test_blocks_give_the_same_file_as_the_whole(tmp_path, name):
    rows = np.asfortranarray(np.arange(2400.0).reshape(-1, 2))
    write_rows(rows, tmp_path / name, columns=["a", "b"])
    write_rows(iter(np.split(rows, [1, 50])), tmp_path / f"blocks-{name}", columns=["a", "b"])
    assert (tmp_path / f"blocks-{name}").read_bytes() == (tmp_path / name).read_bytes()
    assert_array_equal(read_data(tmp_path / name), rows)


def test_a_memory_map_can_replace_its_own_file(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, ROWS)
    write_rows(read_data(path, drop=0), path)
    assert_array_equal(np.load(path), ROWS[:, 1:])


@pytest.mark.parametrize(
    "names",
    [
        ["=1+1", "+x", "-x", "@SUM(A1)", "'=x", "'plain"],
        ["0", "1", "2019", "NA", "true"],
        ["# of rooms", 'say "hi"', "a,b;c|d", "two\nlines", "tab\there", "größe"],
        ["body mass, dry"],
    ],
)
@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_names_round_trip(tmp_path, names, name):
    write_rows(np.ones((1, len(names))), tmp_path / name, columns=names)
    assert read_data(tmp_path / name).to_dict("list") == {column: [1] for column in names}


def test_a_number_as_a_name_gets_quotes_and_no_apostrophe(capsys):
    write_rows([["x", 1, 2]], None, columns=["kind", "0", "-39"])
    assert capsys.readouterr().out == '"kind","0","-39"\nx,1,2\n'


def test_names_cannot_run_as_formulas(capsys):
    names = ["=1+1", "+x", "-x", "@x", "\t=x", " =x"]
    write_rows(np.ones((1, len(names))), None, columns=names)
    header = next(csv.reader(capsys.readouterr().out.splitlines()))
    assert header == [f"'{name}" for name in names]


def test_each_kind_of_column_is_written_as_it_reads(capsys):
    table = pd.DataFrame(
        {
            "id": [2**60 + 1, 7],
            "mass": np.array([2, np.nan], dtype=np.float32),
            "tame": [True, False],
            "fed": pd.array([None, True]),
            "zip": pd.Categorical(["007", None]),
            "note": [None, "a, b"],
        }
    )
    write_rows(table, None)
    assert capsys.readouterr().out == (
        'id,mass,tame,fed,zip,note\n1152921504606846977,2,True,,007,\n7,,False,True,,"a, b"\n'
    )


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.txt"])
def test_a_mixed_table_round_trips_with_its_empty_rows(tmp_path, name):
    columns = [["a b", np.nan, "#c"], [0.1, np.nan, 2], pd.array([True, None, False])]
    table = pd.DataFrame(dict(enumerate(columns)))
    write_rows(table, tmp_path / name)
    pd.testing.assert_frame_equal(read_data(tmp_path / name), table)


@pytest.mark.filterwarnings("ignore:.*nearly the same")
@given(st.lists(st.text("=+-@'\"#,;| \tx1").map("{}x".format).map(str.strip), min_size=1))
def test_any_label_round_trips(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("labels") / "out.csv"
    write_rows(pd.DataFrame({"label": labels, "n": 1, "again": labels}), path)
    table = read_data(path, categorical=["label", "again"])
    assert list(table.label) == list(table.again) == labels


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@x", "\tx", "\rx", " =x", "\uff1dx"])
def test_text_cannot_run_as_a_formula(tmp_path, cell):
    write_rows(pd.DataFrame({cell: pd.Categorical([cell])}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [[f"'{cell}"]] * 2


def test_signs_and_signed_numbers_are_no_formulas(capsys):
    write_rows([["-", "-5", "+1e-3"]], None)
    assert capsys.readouterr().out == "-,-5,+1e-3\n"


def test_the_longest_name_that_the_system_takes_can_be_written(tmp_path):
    write_rows(ROWS, path := tmp_path / f"{'x' * 251}.csv")
    assert_array_equal(read_data(path), ROWS)


@pytest.mark.parametrize(
    "labels", [["# one", "two"], ["'a'", "'b'"], ["a b", "c d"], ["a;b", "c;d"]]
)
@pytest.mark.parametrize("others", [{}, {"n": [1.5, 2]}])
def test_labels_are_quoted_where_they_could_mislead(tmp_path, labels, others):
    table = pd.DataFrame({"label": labels, **others})
    write_rows(table, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(read_data(tmp_path / "out.csv", header=True), table)


def test_parquet_keeps_types_across_blocks(tmp_path):
    pytest.importorskip("pyarrow")
    table = pd.DataFrame({"mass": [0.1, np.nan], "zip": pd.Categorical(["007", "12"]), "n": [1, 2]})
    write_rows(iter([table[:1], table[1:]]), tmp_path / "out.parquet", columns=list(table))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), table)
    write_rows(ROWS, tmp_path / "bare.parquet")
    assert_array_equal(read_data(tmp_path / "bare.parquet"), ROWS)


def test_parquet_gives_cells_that_were_copied_as_text_their_type(tmp_path):
    pytest.importorskip("pyarrow")
    cells = {"mass": ["2.50", 0.1], "tame": ["FALSE", True], "zip": ["007", "12"]}
    write_rows(pd.DataFrame(cells, dtype=object), tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet").to_dict("list")
    assert written == {"mass": [2.5, 0.1], "tame": [False, True], "zip": ["007", "12"]}


def test_npy_takes_booleans_and_gaps_but_no_text(tmp_path):
    table = pd.DataFrame({"a": pd.array([True, None]), "b": [0.5, 2]})
    write_rows(table, tmp_path / "out.npy")
    assert_array_equal(np.load(tmp_path / "out.npy"), [[1, 0.5], [np.nan, 2]])
    with pytest.raises(ValueError, match="hold text"):
        write_rows(table.assign(c="cat"), tmp_path / "out.npy")


@pytest.mark.parametrize("name", ["out", "out.xlsx", "out.gz", "out.npy.gz"])
def test_an_unknown_extension_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv"):
        check_format(tmp_path / name)
    with pytest.raises(ValueError, match=r"\.csv, \.tsv"):
        write_rows(ROWS, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_rows(ROWS, path, columns=["a", "\ud800"])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
