"""Tables of numbers, booleans and text."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from harmonium import read_data

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
PETS = pd.DataFrame(
    {"kind": ["house cat", NAN, "dog"], "mass": [4.5, 1.25, NAN], "tame": [True, False, True]}
)
ROWS = "cat,1\ndog,2\ncat,4\ndog,9\n"
WORDS = "cat,red,a\ndog,blue,b\ncat,blue,a\ndog,red,b\n" * 3


@pytest.mark.parametrize(
    "text",
    [
        "kind,mass,tame\nhouse cat,4.5,TRUE\n,1.25,FALSE\ndog,,TRUE\n",
        "kind, mass, tame \r\n house cat , 4.5, true\r\nNA, 1.25, False\r\n\r\ndog, ?, True",
        "Pets of 2024;;\n\nkind;mass;tame\nhouse cat;4,5;TRUE\nn/a;1,25;FALSE\ndog;None;TRUE\n",
        "kind\tmass\ttame\nhouse cat\t4.5\tTRUE\n\t1.25\tFALSE\ndog\t\tTRUE\n",
        'kind mass tame\n"house cat" 4.5 TRUE\nNA 1.25 FALSE\ndog NA TRUE\n',
        'kind mass tame\n"house cat" 4,5 TRUE\nNA 1,25 FALSE\ndog NA TRUE\n',
        '"","kind","mass","tame"\n"1","house cat",4.5,TRUE\n"2",NA,1.25,FALSE\n"3","dog",NA,TRUE\n',
        "kind,mass,tame\n'house cat',4.5,TRUE\n?,1.25,FALSE\n'dog',?,TRUE\n",
        ",Body,\nkind,mass,tame\nhouse cat,4.5,TRUE\n,1.25,FALSE\ndog,,TRUE\n",
    ],
)
def test_each_column_has_its_own_type(read, text):
    assert_frame_equal(read(text), PETS)


def test_without_a_header_columns_go_by_their_position_in_the_file(read):
    table = read(PETS.to_csv(header=False), drop=0)
    assert_frame_equal(table, PETS.set_axis([1, 2, 3], axis=1))


@pytest.mark.parametrize("text", [",x,y\n0,a,b\n1,a,c\n", '"x" "y"\n"1" "a" "b"\n"2" "a" "c"\n'])
def test_a_row_index_shows_the_header_of_a_table_of_text(read, text):
    assert read(text).to_dict("list") == {"x": ["a", "a"], "y": ["b", "c"]}


def test_a_column_of_bands_is_not_fasta(read):
    assert read(">50K\n<=50K\n>50K\n", header=False)[0].tolist() == [">50K", "<=50K", ">50K"]


def test_wekas_quotes_hold_separators_and_apostrophes(read):
    assert read("n,name\n1,'a, b'\n2,'O\\'Neil'\n").name.tolist() == ["a, b", "O'Neil"]
    assert read("n,name\n1,'90s\n2,O'Neil\n").name.tolist() == ["'90s", "O'Neil"]


def test_a_comment_mark_inside_a_quoted_cell_is_text(read):
    assert read('n,note\n1,"to do\n# later"\n# a comment\n2,none yet\n').note[0] == "to do\n# later"


def test_more_labels_than_a_model_takes_are_still_tidied(read):
    table = read("n,id\n" + "".join(f"1, u{n} \n" for n in range(10_050)) + "1,NA\n")
    assert (table.id[10_049], table.id.count()) == ("u10049", 10_050)


def test_booleans_with_gaps_are_nullable(read):
    assert read("a,b\n1,TRUE\n2,\n3,false\n").b.array.equals(pd.array([True, None, False]))


def test_booleans_may_first_be_missing_far_down(read):
    flags = read("a,b\n" + "1,TRUE\n" * 200 + "2,NA\n\n3,False\n").b
    assert flags.array[-3:].equals(pd.array([True, None, False]))


def test_a_column_that_starts_late_may_be_of_any_type(read):
    table = read("a,b,c,d\n" + "1,,,\n" * 300 + "2,deck,2.5,TRUE\n")
    assert table.iloc[-1].tolist() == [2, "deck", 2.5, True]
    assert table.isna().sum().tolist() == [0, 300, 300, 300]
    assert table.c.dtype == np.float64


def test_numbers_with_an_empty_column_are_still_an_array(read):
    values = read("1,,2\n3,,4\n")
    np.testing.assert_array_equal(values, np.array([[1, NAN, 2], [3, NAN, 4]]), strict=True)
    assert values.flags.writeable


@pytest.mark.parametrize("n_before", [1, 60])
@pytest.mark.parametrize("stray", ["12kg", '"1,234.5"', "-", "#DIV/0!", "1O"])
def test_a_stray_word_among_numbers_is_located(refusal, n_before, stray):
    message = refusal("kind,mass\n" + ROWS * n_before + f"\ncat,{stray}\n" + ROWS)
    assert f"line {4 * n_before + 3}, column 2 ('mass'): {stray.strip(chr(34))!r}" in message
    assert "--categorical 1" in message


def test_a_stray_number_among_words_is_located(refusal):
    message = refusal("kind,mass\n" + ROWS * 60 + "\n7,7\n" + ROWS)
    assert "line 243, column 1 ('kind'): '7' is a number in a column of text" in message


@pytest.mark.parametrize("cells", [("$12", "$7.50"), ("5%", "12%"), ("3 kg", "4 kg")])
def test_numbers_with_a_unit_are_not_categories(refusal, cells):
    assert "line 2, column 2" in refusal("a,b\n1,{}\n2,{}\n".format(*cells))


@pytest.mark.parametrize(
    "cells", [("1st", "2nd"), ("Q1", "Q2"), ("18-25", "26-40"), ("A", "-"), ("<=50K", ">50K")]
)
def test_labels_may_hold_digits_and_signs(read, cells):
    assert tuple(read("a,b\n1,{}\n2,{}\n".format(*cells)).b) == cells


@pytest.mark.parametrize("text", ["a,b\n" + ROWS, "x,y,z\n" + WORDS])
@pytest.mark.parametrize("n_repeats", [1, 40])
def test_a_repeated_header_is_located(refusal, text, n_repeats):
    header, rows = text.split("\n", 1)
    first = f"{header}\n{rows * n_repeats}"
    assert f"line {first.count(chr(10)) + 1} repeats the header" in refusal(first + text)


@pytest.mark.parametrize("last", ["Total,16,", "Average:,4,", "Source: the zoo,,"])
def test_a_row_of_totals_or_a_note_is_not_a_category(refusal, last):
    text = "kind,mass,age\n" + ROWS.replace("\n", ",1\n") + last
    assert "line 6, column 1 ('kind')" in refusal(text)


def test_totals_without_a_label_get_a_warning(read):
    with pytest.warns(UserWarning, match=r"\(line 7\) is the sum"):
        read(f"kind,mass\n{ROWS}cat,\n,16\n")


def test_categorical_keeps_codes_as_they_are_spelt(read):
    table = read("zip,n,size\n007,1,2\n02139,2,3+\nNA,3,2\n", categorical=["ZIP", -1])
    assert table.zip.array.equals(pd.Categorical(["007", "02139", NAN]))
    assert table["size"].array.equals(pd.Categorical(["2", "3+", "2"]))


def test_missing_names_more_spellings(read):
    rows = "-999.0,-,-999\n1,cat,2\n" * 80 + "-,NA,3\n"
    table = read("a,b,c\n" + rows, missing=[-999, "-"])
    assert table.isna().sum().tolist() == [81, 81, 80]
    assert table.dropna().drop_duplicates().to_numpy().tolist() == [[1, "cat", 2]]


def test_none_among_labels_is_a_category_until_it_is_named(read):
    text = "a,allergy\nNone,None\n1,nuts\n"
    with pytest.warns(UserWarning, match="line 2, column 2.*--missing=None"):
        assert read(text).allergy.tolist() == ["None", "nuts"]
    assert read(text, categorical=1).allergy.tolist() == ["None", "nuts"]
    assert read(text, missing="None").allergy.isna().tolist() == [True, False]


def test_na_among_labels_is_missing_until_only_empty_cells_are(read):
    text = "a,land\nNA,NA\n1,ZA\n2,\n"
    with pytest.warns(UserWarning, match="line 2, column 2.*--missing ''"):
        assert read(text).land.isna().tolist() == [True, False, True]
    assert_frame_equal(
        read(text, missing=""), pd.DataFrame({"a": [NAN, 1, 2], "land": ["NA", "ZA", NAN]})
    )


@pytest.mark.parametrize("twin", ["Big Cat", "big  cat", "big cat."])
def test_near_twins_get_a_warning(read, twin):
    with pytest.warns(UserWarning, match=f"line 3, column 2.*'big cat' and '{twin}'"):
        assert read(f"a,b\n1,big cat\n2,{twin}\n").b.nunique() == 2


def test_an_accent_is_one_letter_however_it_is_stored(read):
    assert set(read("a,b\n1,caf\u00e9\n2,cafe\u0301\n").b) == {"caf\u00e9"}


@pytest.mark.parametrize("header", ["", "x,y,z\n", "Pets,,\nx,y,z\n"])
@pytest.mark.parametrize("rows", [WORDS, "cat,red,\n" * 40 + WORDS, WORDS.replace("cat", "#cat")])
def test_a_table_of_text_shows_its_header_by_what_recurs(read, header, rows):
    table = read(header + rows)
    assert list(table) == (["x", "y", "z"] if header else [0, 1, 2])
    assert table.to_csv(header=False, index=False, lineterminator="\n") == rows


@pytest.mark.parametrize(
    "text", ["x,y\ncat,red\ndog,blue\n", "cow,pink,a\n" + WORDS, "cat,12kg\n" + ROWS]
)
def test_a_first_row_that_may_be_either_is_asked_about(refusal, text):
    assert "header=False (--no-header)" in refusal(text)


def test_spaces_and_digits_in_text_do_not_pass_for_the_separator(read):
    assert read("road,kind\n10 High St,shop\n7 Low Rd,home\n", header=True).shape == (2, 2)


def test_options_for_text_are_not_ignored_in_a_binary_file(tmp_path):
    np.save(tmp_path / "rows.npy", [[-999, 1]])
    with pytest.raises(ValueError, match="apply to text files"):
        read_data(tmp_path / "rows.npy", missing=-999)


@pytest.mark.parametrize("name", ["penguins.csv", "titanic.csv"])
def test_real_tables(data_folder, name):
    path = data_folder / "tables" / name
    expected = pd.read_csv(path)
    whole = dict.fromkeys(expected.select_dtypes("integer"), float)
    assert_frame_equal(read_data(path), expected.astype(whole))


@pytest.mark.parametrize("first", ["#", "#1 seed", "#Alive (2020)"])
def test_a_first_cell_may_start_with_a_hash(tmp_path, first):
    (tmp_path / "t").write_text(f"{first},colour,n\n{first},red,1\nother,blue,2\n")
    table = read_data(tmp_path / "t", header=True)
    assert (table.columns[0], table[first].tolist()) == (first, [first, "other"])
