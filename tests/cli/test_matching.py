"""A file is read the way that the model knows its columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from harmonium import RBM, read_data
from harmonium._cli.matching import read_for, read_like, read_whole_for
from harmonium._cli.options import Reader
from harmonium._io.writing import write_rows

pytestmark = pytest.mark.filterwarnings("error", "ignore:The model is no better")

TABLE = pd.DataFrame(
    {
        "land": ["NA", "Peru", "Peru", "NA"],
        "body mass": [1.5, 2.0, 3.0, 4.5],
        "tame": [True, False, True, True],
        "code": ["007", "12", "x", "12"],
    }
)


def fitted(rows):
    return RBM(2, n_iter=1, random_state=0).fit(rows)


@pytest.fixture(scope="module")
def mixed():
    return fitted(TABLE)


def saved(text):
    Path("data").write_text(text)
    return Path("data")


def rows_for(model, text, **flags):
    return read_for(model, saved(text), Reader(**flags))[0]


@pytest.mark.parametrize(
    "text",
    [
        "land,body mass,tame,code\nNA,1.5,TRUE,007\n",
        "CODE; Body  Mass ;land;tame\n7;1,5;NA;1\n",
        "NA,1.5,true,007\n",
    ],
)
def test_one_row_is_read_as_in_training(mixed, text):
    rows = rows_for(mixed, text)
    assert rows.to_dict("list") == TABLE[:1].to_dict("list")
    assert_array_equal(mixed.transform(rows), mixed.transform(TABLE[:1]))


def test_labels_take_the_models_spelling_and_unseen_ones_keep_theirs(mixed):
    rows = rows_for(mixed, "PERU,1,1,12.0\nChile,1,1,x\n")
    assert (list(rows.land), list(rows.code)) == (["Peru", "Chile"], ["12", "x"])


@pytest.mark.parametrize("header", ["", "land,body mass,tame,code\n"])
def test_a_column_may_be_empty(mixed, header):
    rows = rows_for(mixed, header + "Peru,1,,\n")
    assert rows.isna().to_numpy().tolist() == [[False, False, True, True]]


def test_text_where_the_model_takes_numbers_is_located(mixed):
    with pytest.raises(ValueError, match=r"line 2, column 2 .*'heavy' is not a number"):
        rows_for(mixed, "land,body mass,tame,code\nPeru,heavy,1,x\n")


@pytest.mark.parametrize("header", ["", "A,B\n"])
def test_the_model_tells_a_header_from_a_row_of_text(header):
    model = fitted(pd.DataFrame({"a": ["cat", "dog"], "b": ["red", "blue"]}))
    assert rows_for(model, header + "dog,red\n").to_dict("list") == {"a": ["dog"], "b": ["red"]}


def test_codes_that_were_numbers_in_training_are_numbers():
    model = fitted(pd.DataFrame({"a": pd.Categorical([1, 2, 3]), "b": [0.5, 2, 3]}))
    assert repr(rows_for(model, "a,b\n3,1\n01,1\n").a.tolist()) == "[3, 1]"


def test_codes_in_a_binary_file_find_their_labels():
    model = fitted(read_data(saved("1,0.5\n2,3\n"), categorical=0))
    np.save("rows.npy", [[2.0, 1.0]])
    assert read_for(model, Path("rows.npy"), Reader())[0].to_numpy().tolist() == [["2", 1.0]]


def test_a_peptide_that_looks_like_dna_takes_the_models_alphabet():
    model = fitted(read_data(saved(">a\nMKWL\n>b\nMEWL\n")))
    assert rows_for(model, ">c\nGANT\n").to_numpy().tolist() == [list("GANT")]


def test_validation_rows_are_read_like_the_training_rows():
    rows, y = read_like(
        TABLE, saved("y,code,tame,land,Body Mass\n3,007,TRUE,NA,1.5"), Reader(), ["y"]
    )
    assert (rows.to_dict("list"), list(y.y)) == (TABLE[:1].to_dict("list"), [3])


def test_only_the_gaps_of_the_whole_table_change(mixed, capsys):
    text = (
        "ID;Code;note;tame;body mass;land\n"
        "12345678901234567890;7;NA;;2,50;peru\n"
        "0042;;=1+1;FALSE;?;Chile\n"
    )
    rows, with_gaps_filled = read_whole_for(mixed, saved(text), Reader(drop=["id", "note"]))
    assert list(rows) == list(TABLE)
    write_rows(with_gaps_filled(TABLE[2:]), None)
    assert capsys.readouterr().out == (
        "ID,Code,note,tame,body mass,land\n"
        "12345678901234567890,7,NA,True,2.50,peru\n"
        "0042,12,'=1+1,FALSE,4.5,Chile\n"
    )


@pytest.mark.parametrize("name", ["rows.npy", "rows.txt"])
def test_a_table_of_numbers_is_filled_by_position(model, name):
    values = np.arange(14.0).reshape(2, 7) + 5
    write_rows(np.where(values == 15, np.nan, values), name)
    rows, with_gaps_filled = read_whole_for(model, Path(name), Reader(drop=["1"]))
    write_rows(with_gaps_filled(np.full(rows.shape, 15.0)), "out.npy")
    assert_array_equal(np.load("out.npy"), values)


def test_sequences_are_filled_under_their_own_names():
    model = fitted(read_data(saved(">a\nMKWL\n>b\nMEWL\n")))
    rows, with_gaps_filled = read_whole_for(model, saved(">c 1\nMX-L\n"), Reader())
    write_rows(with_gaps_filled(rows.fillna("E")), "out.fasta")
    assert Path("out.fasta").read_text() == ">c 1\nME-L\n"


def test_the_flags_reach_the_reader_and_samples_come_back_as_text(run):
    saved("zip,mass\n007,1.5\n-999,2\n02139,3\n")
    rows, _ = Reader(categorical=["zip"], missing=["-999"])(Path("data"))
    assert rows.zip.isna().tolist() == [False, True, False]
    run("train data --categorical zip --hidden 2 --epochs 1 --quiet -o model")
    lines = run("sample model -n 60 --seed 0").out.split()
    assert {line.split(",")[0] for line in lines} == {"zip", "007", "-999", "02139"}


def test_an_alignment_is_sampled_as_fasta(run):
    saved(">a\nMK\n>b\nME\n")
    run("train data --hidden 2 --epochs 1 --quiet -o model")
    run("sample model -n 5 -o out.fasta")
    assert [len(line) for line in Path("out.fasta").read_text().split()[1::2]] == [2] * 5
