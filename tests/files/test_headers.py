"""Headers that look like data or comments, and titles that look like headers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from harmonium._io.reading import read_file
from harmonium._io.request import Known

pytestmark = pytest.mark.filterwarnings("error")

VALUES = np.random.default_rng(0).uniform(1, 9, (24, 8)).round(2)
LABELS = ["oak", "ash", "elm"] * 8


def lines(n_columns, labels=None, values=VALUES):
    return pd.DataFrame(values[:, :n_columns], labels).to_csv(header=False, index=bool(labels))


@pytest.mark.parametrize("title", ["", "Growth\n", "Growth\n\n"])
@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("tree,2019,2020,2021", LABELS),
        ("tree,2024,2023", LABELS),
        ("tree,2024", LABELS),
        ("tree,0,6,24", LABELS),
        ("tree,1990,2000,mean", LABELS),
        ("tree,2019,2020", [f"tree{n}" for n in range(24)]),
        ("2019,2020,2021", None),
        ("400,402.5,405,407.5", None),
        ("1,2,3,4,5,6,7,8", None),
        ('"7","3"', None),
    ],
)
def test_numbers_that_name_columns_are_no_row(read, title, names, labels):
    expected = names.replace('"', "").split(",")
    width = len(expected) - bool(labels)
    table = read(f"{title}{names}\n{lines(width, labels)}")
    assert list(table) == expected
    assert_array_equal(table.iloc[:, -width:], VALUES[:, :width])


@pytest.mark.parametrize("top", ["Growth,by,year\ntree,2019,2020", "# tree,2019,2020"])
def test_years_are_names_below_a_wide_title_and_in_a_comment(read, top):
    table = read(f"{top}\n{lines(2, LABELS)}")
    assert (list(table), len(table)) == (["tree", "2019", "2020"], 24)


def test_codes_in_no_order_are_asked_about(refusal):
    assert "--header" in refusal(f"tree,7,2,5\n{lines(3, LABELS)}")


def test_a_cross_table_has_a_header(read):
    table = read(",5,1\n" + lines(2, [f"tree{n}" for n in range(24)]))
    assert (list(table), len(table)) == (["5", "1"], 24)


@pytest.mark.parametrize("first", ["30,50,90", "1950,1984,1986"])
def test_numbers_that_may_be_names_are_asked_about(refusal, first):
    values = VALUES.round() * (1 if first == "30,50,90" else 1000)
    assert "--header" in refusal(f"{first}\n{lines(3, values=values + (values == 2000) * 500)}")


@pytest.mark.parametrize(
    "rows",
    [
        [[1990, 1991, 1992], [1971, 1980, 1999], [2001, 2003, 2010], [1950, 1951, 1960]],
        [[1, 2, 3, 4, 5, 6], [3, 1, 2, 6, 5, 4], [6, 5, 1, 2, 4, 3], [2, 1, 3, 4, 6, 5]],
        [[1, 2, 3], [5, 1, 1], [2, 2, 4], [3, 5, 1]],
        [[-999, 4], [1, 2], [3, 1], [2, 2]],
        [[0, 0, 0], [0.5, 0.1, 0.2], [0.7, 0.3, 0.1], [0.9, 0.2, 0.8]],
    ],
)
def test_an_orderly_row_of_data_is_kept(read, rows):
    assert_array_equal(read(lines(9, values=np.array(rows))), rows)


def test_a_model_knows_its_names_though_they_are_numbers(tmp_path):
    (tmp_path / "new").write_text("7,3\n5,1\n")
    rows = read_file(tmp_path / "new", known=Known(["3", "7"], 2)).rows
    assert rows.to_dict("list") == {"7": [5], "3": [1]}


@pytest.mark.parametrize("header", ["auto", True])
@pytest.mark.parametrize(
    ("comment", "names"), [("# of rings,girth", ["# of rings", "girth"]), ("# x, y", ["x", "y"])]
)
def test_a_comment_with_a_word_for_each_column_is_the_header(read, header, comment, names):
    table = read(f"# Trees\n{comment}\n{lines(2)}", header=header)
    assert list(table) == names
    assert_array_equal(table, VALUES[:, :2])
    assert_array_equal(read(f"{comment}\n{lines(2)}", header=False), VALUES[:, :2], strict=True)


@pytest.mark.parametrize(
    "top",
    [
        "Trees, in the north, by size\n\ntree,girth,height\n",
        ",Size,Size\ntree,girth,height\n",
        "tree,Size,\n,girth,height\n",
        "Kind,,height\ntree,girth,\n",
        "# by kind, size, age\ntree,girth,height\n",
    ],
)
def test_the_names_are_found_below_a_wide_title_or_a_row_of_groups(read, top):
    table = read(top + lines(2, LABELS))
    assert (list(table), table.tree.tolist()) == (["tree", "girth", "height"], LABELS)


def test_a_title_may_stand_above_bare_numbers(read):
    assert_array_equal(read(f"Growth\n\n{lines(3)}"), VALUES[:, :3], strict=True)


def test_a_row_of_units_is_named(refusal):
    assert "a second header, such as units" in refusal(f"girth,height\ncm,m\n{lines(2)}")


def test_a_second_header_above_words_is_no_row(refusal):
    assert "both look like names" in refusal("Trees,2nd survey\ntree,leaf\n" + "oak,lobed\n" * 40)
