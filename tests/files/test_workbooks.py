import io
import zipfile

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

openpyxl = pytest.importorskip("openpyxl")
pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["farm", "cows", "milk"]
ROWS = [["Hill", 12, 3.5], ["Hill", 7, 2.5], ["Hill", 9, 9.0], ["Vale", 30, 8.25], ["Vale", 4, 1.5]]
FARMS = pd.DataFrame(ROWS, columns=NAMES).astype({"cows": float})


def workbook(rows, merged=(), hidden=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    if hidden:
        sheet = book.create_sheet("choices")
        sheet.sheet_state = "hidden"
        for row in hidden:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def with_formula(formula, is_stale):
    """The first row's milk is this XML, as programs other than openpyxl write it."""
    source = zipfile.ZipFile(io.BytesIO(workbook([NAMES, *ROWS])))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            text = source.read(name).decode().replace('"C2" t="n"><v>3.5</v>', f'"C2"{formula}')
            archive.writestr(name, text if is_stale else text.replace('fullCalcOnLoad="1"', ""))
    return content.getvalue()


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ([NAMES, *ROWS], ["A2:A4", "A5:A6", "B4:C4"]),
        ([["Farms"], NAMES, *ROWS], ["A1:C1", "A3:A5"]),
        ([["Farms"], [], NAMES, *ROWS], ["A1:C2"]),
        ([["farm", "Herd"], NAMES, *ROWS], ["A1:A2", "B1:C1"]),
        ([["Stock", None, "milk"], NAMES, *ROWS], ["A1:B1", "C1:C2"]),
        ([["Farms"], *([None, *row] for row in [NAMES, *ROWS])], ["B3:B5"]),
        ([[row[0], None, *row[1:]] for row in [NAMES, *ROWS]], []),
        ([["=TODAY()"], ["Farms"], NAMES, *ROWS], []),
        ([NAMES, *ROWS[:2], ["# checked"], *ROWS[2:]], []),
    ],
)
def test_a_sheet_laid_out_for_people_gives_the_plain_table(read, rows, merged):
    assert_frame_equal(read(workbook(rows, merged)), FARMS)


def test_names_that_repeat_take_their_groups_name(read):
    rows = [["farm", 2023, None, 2024], [None, "cows", "milk", "cows", "milk"]]
    table = read(workbook(rows + [r + r[1:] for r in ROWS], ["A1:A2", "B1:C1", "D1:E1"]))
    assert list(table) == ["farm", "2023 cows", "2023 milk", "2024 cows", "2024 milk"]
    assert table["2024 milk"].tolist() == FARMS.milk.tolist()


def test_a_heading_among_the_rows_is_no_row(refusal):
    rows = [NAMES, ["Uplands"], *ROWS]
    assert "merged cells A2:C2 hold 'Uplands'" in refusal(workbook(rows, ["A2:C2"]))


def test_an_uncalculated_formula_is_refused_unless_its_column_is_dropped(read, refusal):
    content = workbook([NAMES, *([*row[:2], "=B2*2"] for row in ROWS)])
    assert "cell C2 has a formula that was never calculated" in refusal(content)
    assert_frame_equal(read(content, drop="milk"), FARMS.drop(columns="milk"))


@pytest.mark.parametrize("formula", ["><f>1+1</f><v>0</v>", ' t="str"><f>1+1</f>'])
def test_a_placeholder_is_no_result(refusal, formula):
    assert "cell C2 has a formula" in refusal(with_formula(formula, is_stale=True))


@pytest.mark.parametrize(
    ("formula", "is_stale", "milk"),
    [
        ("><f>1+1</f><v>2</v>", True, 2),
        ("><f>1-1</f><v>0</v>", False, 0),
        (' t="str"><f>""</f><v></v>', False, float("nan")),
    ],
)
def test_a_calculated_formula_gives_its_result(read, formula, is_stale, milk):
    assert read(with_formula(formula, is_stale)).milk[0] == pytest.approx(milk, nan_ok=True)


def test_cells_of_a_sheet_are_neither_comments_nor_quoted(read):
    table = read(workbook([["# of cows", "name"], [1, "'Bess'"], [2, "'Dot'"]]))
    assert table.to_dict("list") == {"# of cows": [1, 2], "name": ["'Bess'", "'Dot'"]}


def test_a_hidden_sheet_is_passed_over(read):
    assert_frame_equal(read(workbook([NAMES, *ROWS], hidden=[[1, 2, 3]] * 20)), FARMS)


def test_an_empty_workbook_is_called_empty(refusal):
    assert "empty" in refusal(workbook([]))
