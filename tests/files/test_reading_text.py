import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from harmonium import read_data

VALUES = [[1, 0.5, -3], [0, 2.25, 4]]
NAMES = ["a", "b", "c"]


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 -3\n0 2.25 4\n",
        "  1   0.5\t-3 \t\n\n0 2.25 4",
        "1,0.5,-3\r\n0,2.25,4\r\n",
        "1,0.5,-3\r0,2.25,4\r",
        "\ufeff1, 0.5, -3\n0, 2.25, 4\n",
        "1,0.5,-3,\n,,,\n  \n0,2.25,4,\n",
        "1\t0.5\t-3\t\n0\t2.25\t4\n",
        "1|0.5|-3\n0|2.25|4\n",
        "1;0,5;-3\n0;2,25;4\n",
        "1 0,5 -3\n0 2,25 4\n",
        '"1","0,5","-3" \n"0","2,25","4"\n',
        "# a b c\n1 0.5 -3\n# 7 8 9\n#note\n0 2.25 4\n",
        "TRUE,5e-1,\N{MINUS SIGN}3\n0,+2.25,4.\n",
    ],
)
def test_text_without_a_header_gives_an_array(read, text):
    assert_array_equal(read(text), np.array(VALUES), strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,0.5,-3\n0,2.25,4\n",
        "a b c\n1 0.5 -3\n0 2.25 4\n",
        '"a" "b" "c"\n1 0.5 -3\n0 2.25 4\n',
        "\ufeff a , b ,c,\n1,0.5,-3,\n0,2.25,4,\n",
        "sep=;\na;b;c\n1;0,5;-3\n0;2,25;4\n",
        "Survey; spring\n\na,b,c\n1,0.5,-3\n0,2.25,4\n",
        "Survey,,\nRows,2,\n,,\na,b,c\n1,0.5,-3\n0,2.25,4\n",
        "The survey of 2024 in full\na b c\n1 0.5 -3\n0 2.25 4\n",
        ",a,b,c\n7,1,0.5,-3\n2,0,2.25,4\n",
        '"","a","b","c"\n"x",1,0.5,-3\n"y",0,2.25,4\n',
        '"a" "b" "c"\n"Fiat 128" 1 0.5 -3\n"Valiant" 0 2.25 4\n',
        '"a";"b";"c"\n"9";1;0,5;-3\n"4";0;2,25;4\n',
        "Survey\tspring\na\tb\tc\n1\t0.5\t-3\n0\t2.25\t4\n",
        "a b c\n1 1 0.5 -3\n2 0 2.25 4\n",
        "a\tb\tc\nBRCA1\t1\t0.5\t-3\nTP53\t0\t2.25\t4\n",
        "\ta\tb\tc\n0\t1\t0.5\t-3\n1\t0\t2.25\t4\n",
    ],
)
def test_text_with_a_header_gives_a_data_frame(read, text):
    pd.testing.assert_frame_equal(read(text), pd.DataFrame(VALUES, columns=NAMES, dtype=float))


@pytest.mark.parametrize("text", ["0110\n1000\n", "\n0110 \r\n\r\n1000"])
def test_a_row_of_bare_bits_has_a_column_for_each(read, text):
    assert_array_equal(read(text), [[0, 1, 1, 0], [1, 0, 0, 0]])


def test_numbers_and_codes_are_not_taken_for_bits(read):
    assert_array_equal(read("10\n100\n1\n"), [[10], [100], [1]])
    assert read("011\n101\n", categorical=0)[0].tolist() == ["011", "101"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8"])
def test_text_is_read_in_the_encoding_given(read, encoding):
    table = read("größe,town\r\n1,Besançon\r\n".encode(encoding), encoding=encoding)
    assert table.to_dict("list") == {"größe": [1], "town": ["Besançon"]}


def test_content_decides_the_format_not_the_name(read):
    assert_array_equal(read(gzip.compress(b"1\t2\n3\t4\n"), name="DATA.CSV"), [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1 0 1", [[1, 0, 1]]),
        ("0\n1\n", [[0], [1]]),
        ("5\n   \n7\n", [[5], [7]]),
        ("body mass\n3\n4\n", [[3], [4]]),
        ("0,1\n1,0\n", [[0, 1], [1, 0]]),
    ],
)
def test_tiny_tables_keep_every_row(read, text, values):
    assert_array_equal(read(text), values)


@pytest.mark.parametrize("missing", ["", " ", "NA", "n/a", "NaN", "#N/A", "null", "?"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_missing_cells_are_nan(read, missing, separator):
    text = f"{missing},5,2\n3,4,{missing}\n".replace(",", separator)
    assert_array_equal(read(text), [[np.nan, 5, 2], [3, 4, np.nan]])


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(("width", "largest"), [(4, 1), (784, 255)])
def test_the_counting_header_of_pandas_is_not_data(read, index, width, largest):
    values = np.random.default_rng(0).integers(largest + 1, size=(6, width))
    table = read(pd.DataFrame(values).to_csv(index=index))
    assert_array_equal(table, values)
    assert list(table.columns) == [str(count) for count in range(width)]


@pytest.mark.parametrize("text", ["0,1,2\n3,4,5\n", "8,1,2\n3,4,5\n"])
def test_header_option_settles_the_first_row(read, text):
    assert len(read(text, header=False)) == 2
    assert_array_equal(read(text, header=True), [[3, 4, 5]])


def test_separator_and_decimal_can_be_given(read):
    assert_array_equal(read("1:2\n3:4\n", separator=":"), [[1, 2], [3, 4]])
    assert_array_equal(read("1§2\n3§4\n", separator="§"), [[1, 2], [3, 4]])
    assert_array_equal(read("1\t2\n3\t4\n", separator="tab"), [[1, 2], [3, 4]])
    assert_array_equal(read("1,5\n2,5\n", decimal=","), [[1.5], [2.5]])
    assert_array_equal(read("1,234;5\n", decimal=","), [[1.234, 5]])
    assert_array_equal(read("1.234;5\n", decimal="."), [[1.234, 5]])


@pytest.mark.parametrize("drop", ["My Label", " my  LABEL ", 2, -1, "2", "-1", [2, "my label"]])
def test_a_label_is_dropped_by_name_or_position(read, drop):
    table = read('a,b,My Label,\n1,0,"cat, big",\n0,1,"two\nlines",\n', drop=drop)
    assert table.to_dict("list") == {"a": [1, 0], "b": [0, 1]}


@pytest.mark.parametrize("labels", [("cat", "dog"), ("#ff0000", "#00ff00"), ("7", "B")])
def test_a_label_in_the_first_row_is_not_a_header(read, labels):
    text = "{},1,0\n{},0,1\n".format(*labels)
    assert_array_equal(read(text, drop=0), np.eye(2), strict=True)


def test_punctuation_in_a_label_is_not_the_separator(read):
    assert_array_equal(read("1,0,a|b; c\n0,1,d|e; f\n", drop=-1), np.eye(2))


def test_a_row_of_totals_gets_a_warning(read):
    with pytest.warns(UserWarning, match="row of totals"):
        read("cat,1,0\ndog,0,1\ncow,1,1\nTotal,2,2\n", drop=0)


def test_a_name_comes_before_a_position(read):
    assert list(read("x,1,0\n5,6,7\n", header=True, drop="0").columns) == ["x", "1"]


def test_a_dropped_name_shows_that_there_is_a_header(read):
    assert read("land,2019\nPeru,3\n", drop="land").to_dict("list") == {"2019": [3]}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("", {}, "empty"),
        ("\n# note\n,,\n", {}, "empty"),
        ("a,b\n", {}, "no rows of data below the header on line 1"),
        ("1,2,3\n\n4,5\n", {}, "line 3 has 2 cells, but line 1 has 3"),
        ("1 2\n3 4 5\n", {}, "line 2 has 3 cells, but line 1 has 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "line 2 has 3 cells"),
        ("name,mass\nAnn,4,5\nBob,1,25\n", {}, "line 2 has 3 cells"),
        ("name mass\nAnn Lee 4\nBob Ray 5\n", {"header": True}, "line 2 has 3 cells"),
        ("0110\n101\n", {}, "line 2 has 3 cells, but line 1 has 4"),
        ("1,2\n".encode("utf-16-le"), {}, "(--encoding)"),
        ("1,2\n", {"encoding": "klingon"}, "no encoding 'klingon'"),
        ("x\n1,5\n2,5\n", {}, "separator (--separator)"),
        ("Title,,\n1,2,3\n4,5,6\n", {"drop": 0}, "put '# ' before a title"),
        ("a,b\n1,2\n3,x\n", {}, "line 3, column 2 ('b'): 'x' is not a number"),
        ("5,1\n7,1\ndog,0\n", {}, "drop=0 (--drop 0)"),
        ("1,2\n#DIV/0!,4\n", {}, "line 2, column 1: '#DIV/0!'"),
        ("1,2\n3,2024_01\n", {}, "'2024_01' is not a number"),
        ("1,2\n3,-inf\n", {}, "line 2, column 2: '-inf' is infinite"),
        ("1,2\n3,1e999\n", {}, "is infinite"),
        ("1,o,1\n0,1,0\n", {}, "line 1 has both numbers and text ('o' in column 2)"),
        ("0,1,2\n3,4,5\n", {}, "header=False (--no-header)"),
        ("# a b\n1 2\n3 4\n", {"header": True}, "is a comment, but it may be the header"),
        ("1,234;5\n", {}, "decimal=',' (--decimal ,)"),
        ("1.234;5\n", {}, "decimal='.' (--decimal .)"),
        ("1,5;2\n1.234;5\n", {}, "line 2, column 1: '1.234' is not a number with ','"),
        ("a;b\n1.234,5;2\n", {}, "thousands separators"),
        ('1,cat\n2,"dog\n3,cow\n', {"drop": 1}, "line 2 has a quotation mark"),
        ("a,a\n1,2\n", {}, "column 2 repeats the name 'a'"),
        (",b\n0.5,2\n0.7,3\n", {}, "column 1 has no name"),
        ("a,label\n1,2\n", {"drop": "lable"}, "the closest is 'label'"),
        ("1,2\n", {"drop": "label"}, "no header"),
        ("1,2\n", {"drop": 2}, "positions from 0 to 1"),
        ("1,2\n", {"drop": [0, 1]}, "leaves no columns"),
        (b"1,2\n" * 5000 + b"caf\xe9,4\n", {}, "line 5001 is not UTF-8"),
        ("1,2\n".encode("utf-16"), {}, "line 1 is not UTF-8"),
        (gzip.compress(b"1,2\n" * 500, mtime=0)[:-12], {}, "cut short"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_text_gets_one_clear_line(refusal, text, options, expected):
    assert expected in refusal(text, **options)


def test_users_text_is_escaped_and_shortened_in_messages(refusal):
    message = refusal('1,2\n3,"\x1b[2J\n' + "x" * 5000 + '"\n')
    assert "\x1b" not in message
    assert "x" * 100 not in message


@pytest.mark.parametrize("option", [{"header": 0}, {"separator": "::"}, {"decimal": ";"}])
def test_bad_options_are_named(read, option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} .*must be"):
        read("1,2\n", **option)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Cannot read .*absent\.csv"):
        read_data(tmp_path / "absent.csv")


class TestBeyondTheFirstRows:
    """pandas alone sees the later rows, which must mean what the first rows do."""

    @pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (" ", "."), (";", ","), ("\t", ",")])
    def test_numbers_are_exact(self, read, sep, decimal):
        values = np.random.default_rng(0).normal(size=(150, 3))
        table = pd.DataFrame(values, columns=NAMES).assign(label="cat")
        text = table.to_csv(sep=sep, decimal=decimal, index=False)
        assert_array_equal(read(text, drop="label"), values)

    def test_whole_numbers_are_exact(self, read):
        values = [[7, 255]] * 120 + [[10**30, 1]] + [[7, 255]] * 9 + [[0.5, 1]]
        text = "".join(f"{left} {right}\n" for left, right in values)
        assert_array_equal(read(text), np.array(values, dtype=float), strict=True)

    def test_untidy_rows_are_kept_and_comments_are_not(self, read):
        untidy = '# x,8,9\nx,NA,TRUE\n\n,,\n"two\nlines",5,\nx,6,7,\n'
        rows = [[1, 2]] * 120 + [[np.nan, 1], [5, np.nan], [6, 7]] * 4
        assert_array_equal(read("x,1,2\n" * 120 + untidy * 4, drop=0), rows)

    @pytest.mark.parametrize("rows", ["x,1\nx,1,2,3\n", '"x,y",1\n', "\nx,1\n", ",\nx,1\n"])
    def test_nothing_makes_up_for_a_short_row(self, refusal, rows):
        assert "has 2 cells" in refusal("x,1,2\n" * 120 + rows + "x,1,2\n", drop=0)

    def test_a_short_row_between_spaces_is_refused(self, refusal):
        assert "line 121 has 2 cells" in refusal("1 2 3\n" * 120 + "1  2\n")

    def test_blank_rows_are_skipped_and_missing_ones_kept(self, read):
        assert_array_equal(read("1,2\n" * 120 + "\nNA,NA\n,\n3,4\n")[120:], [[np.nan] * 2, [3, 4]])

    @pytest.mark.parametrize("line", ["x,1", "x,1,2,3", "x,1,inf", "x,1,two", "x,1,1_0", '"x,1,2'])
    @pytest.mark.parametrize("repeats", [1, 9])
    def test_faults_are_located(self, refusal, line, repeats):
        assert "line 122" in refusal("x,1,2\n" * 120 + "\n" + f"{line}\n" * repeats, drop=0)


def test_real_tables(data_folder):
    concrete = data_folder / "tables" / "concrete.csv"
    expected = pd.read_csv(concrete, dtype=float).drop(columns="strength")
    pd.testing.assert_frame_equal(read_data(concrete, drop="strength"), expected)
    assert read_data(data_folder / "density" / "nltcs.train.data.gz").shape == (16181, 16)


def test_a_warning_points_at_the_line_that_reads(tmp_path):
    (path := tmp_path / "pets.csv").write_text("pet,age\ncat,1\nCat,2\ndog,3\n")
    with pytest.warns(UserWarning, match="nearly the same") as given:
        read_data(path)
    assert given[0].filename == __file__
