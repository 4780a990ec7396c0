import csv
import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harmonium import read_data
from harmonium._files.writing import check_format, write_rows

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
    monkeypatch.setattr("harmonium._files.writing._CELLS_PER_BLOCK", 20)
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


def test_names_cannot_run_as_formulas(capsys):
    names = ["=1+1", "+x", "-x", "@x", "\t=x", " =x"]
    write_rows(np.ones((1, len(names))), None, columns=names)
    header = next(csv.reader(capsys.readouterr().out.splitlines()))
    assert header == [f"'{name}" for name in names]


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
