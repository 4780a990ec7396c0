import gzip

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from harmonium import read_data
from harmonium._io.writing import write_rows

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = ">one\nMKW-E\n>two, a b\nM-WLE\n"


def spelt(table):
    return ["".join(row) for row in table.astype(object).fillna("?").to_numpy()]


def test_sites_are_columns_that_share_the_whole_alphabet(read):
    table = read(CLEAN)
    assert spelt(table) == ["MKW-E", "M-WLE"]
    assert list(table) == ["site1", "site2", "site3", "site4", "site5"]
    assert list(table.index) == ["one", "two, a b"]
    assert {"".join(kind.categories) for kind in table.dtypes} == {"-ACDEFGHIKLMNPQRSTVWY"}


@pytest.mark.parametrize(
    "content",
    [
        ">one\nMK\nW-E\n\n>two, a b\nM-W\nLE",
        "\ufeff\n; a note\n> one \r\nmkw.e\r\n;another\r\n>>two, a b\r\nm.wle \r\n",
        ">one\nMKW -E*\n>two, a b\nM-w LE\n",
        ">one\nMKW.E*\n>two, a b\nM.WLE*\n",
        gzip.compress(CLEAN.encode(), mtime=0),  # the time would be in the test's ID
    ],
)
def test_untidy_files_give_the_same_table(read, content):
    assert_frame_equal(read(content), read(CLEAN))


STOCKHOLM = "# STOCKHOLM 1.0\n#=GF ID toy\n\none {}\ntwo {}\n#=GC RF {}\n//\n"


@pytest.mark.parametrize(
    "text",
    [
        ">ss_pred\nCCHHE\n>ss_conf\n98765\n>one\nMKW-E\n>two\nM-WLE\n\0",
        ">ss_conf\n98765\n>one\nMKW-E\n>two\nM-WLE\n",
        STOCKHOLM.format("MKW.E", "M-WLE", "xxxxx"),
        "My family\n\n>one\nMKW-E\n>two\nM-WLE\n",
        "Toy\n# Stockholm 1.0\n#=GF CC\none\tMKW~E\ntwo\tm-wLE\n//\n",
        "CLUSTAL W\n\n one  MKW-E\n two  M-WLE",
        "clustal\none\tMKW 3\ntwo\tM-W 2\n\t* *\n\none\t-E 4\ntwo\tLE 4\n\n",
        "# STOCKHOLM 1.0\r\none MKW\r\ntwo M.W\r\n\r\none .E\r\ntwo LE\r\n//\r\n",
        "CLUSTAL W multiple sequence alignment\n\n\none   MKW\ntwo   M-W\n      * *\n\n"
        "one   -E\ntwo   LE\n       *\n",
    ],
)
def test_other_formats_give_the_table_that_fasta_does(read, text):
    if not text.startswith(">"):
        pytest.importorskip("Bio")
    assert_frame_equal(read(text), read(CLEAN.replace(", a b", "")))


def test_the_insertions_of_stockholm_are_left_out(read, refusal):
    pytest.importorskip("Bio")
    text = STOCKHOLM.format("MKag.W-E", "M-..cWLE", "xx...xxx")
    with pytest.warns(UserWarning, match="insertions"):
        assert spelt(read(text)) == ["MKW-E", "M-WLE"]
    assert "one whole alignment" in refusal(text + text)


@pytest.mark.parametrize("rows", [("MKAG.W-E", "M-..CWLE"), ("mk...w-e", "M----WLE")])
def test_the_reference_line_of_stockholm_marks_insertions_in_any_case(read, rows):
    pytest.importorskip("Bio")
    with pytest.warns(UserWarning, match="insertions"):
        assert spelt(read(STOCKHOLM.format(*rows, "xx..~xxx"))) == ["MKW-E", "M-WLE"]


@pytest.mark.parametrize("rows", [("MKag.W-E", "M-..cWLE"), ("MKagW-E", "M-cWLE")])
def test_the_insertions_of_a2m_and_a3m_are_left_out(read, rows):
    with pytest.warns(UserWarning, match="insertions"):
        assert spelt(read(">a\n{}\n>b\n{}\n".format(*rows))) == ["MKW-E", "M-WLE"]


@pytest.mark.parametrize(
    ("letters", "alphabet", "expected"),
    [
        ("MNX?*E", "-ACDEFGHIKLMNPQRSTVWY", "MN???E"),
        ("ACGTN-?TU", "-ACGT", "ACGT?-?TT"),
        ("acgun", "-ACGU", "ACGU?"),
    ],
)
def test_unknown_residues_are_missing(read, letters, alphabet, expected):
    table = read(f">a\n{letters}\n")
    assert (spelt(table), "".join(table.site1.cat.categories)) == ([expected], alphabet)


def test_other_letters_are_missing_with_a_warning(read):
    with pytest.warns(UserWarning, match="B, Z in the sequences were read as missing"):
        assert spelt(read(">a\nMBWZ\n")) == ["M?W?"]


def test_sites_can_be_dropped(read):
    assert spelt(read(CLEAN, drop=["Site1", -1])) == ["KW-", "-WL"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (">short\nMKW\n" + CLEAN, "'short' on line 1 has 3 sites, but 'one' has 5"),
        (CLEAN + ">cut\n", "'cut' on line 5 has 0 sites"),
        (CLEAN + "three\nMK3LE\n", "line 6 has '3'"),
        (">a\n>b\n", "no sequences"),
        (">ss_pred\nCCH\n", "no sequences"),
    ],
)
def test_bad_records_are_named(refusal, text, expected):
    assert expected in refusal(text)


def test_a_table_may_start_like_a_record(read):
    assert list(read(">50K,age\nyes,40\nno,30\n")) == [">50K", "age"]


@pytest.mark.parametrize("name", ["out.fasta", "OUT.FA.GZ"])
def test_sequences_round_trip(read, tmp_path, name):
    table = read(CLEAN + ">gaps\nMXW-E\n")
    write_rows(table, tmp_path / name)
    assert_frame_equal(read_data(tmp_path / name), table)


def test_rows_without_names_are_numbered(tmp_path):
    write_rows(iter([pd.DataFrame([["A", "-"]])] * 2), tmp_path / "out.fa")
    assert (tmp_path / "out.fa").read_text() == ">sample1\nA-\n>sample2\nA-\n"


@pytest.mark.parametrize("rows", [np.eye(2), [["A", "cat"]], [["A", ">"]]])
def test_only_single_letters_are_written(tmp_path, rows):
    with pytest.raises(ValueError, match="one letter a cell"):
        write_rows(rows, tmp_path / "out.fasta")
    assert not list(tmp_path.iterdir())


def test_a_real_alignment(data_folder):
    path = data_folder / "proteins" / "WW_domain_MSA.fasta"
    assert spelt(read_data(path)) == path.read_text().split()[1::2]
