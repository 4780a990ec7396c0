"""Telling a text table's title and header from its data, or refusing to guess."""

import math
from collections import Counter
from statistics import multimode

from harmonium._io.cells import folded, is_missing, is_number, is_text, shown, to_number
from harmonium._io.columns import is_position
from harmonium._io.request import Request
from harmonium._io.text_rows import WHITE_SPACE, Line, Row, commented_names, is_comment

_TOO_RARE_FOR_DATA = 1 / 200


def split_header(
    rows: list[Row], opening: list[Line], separator: str, request: Request
) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows of data."""
    if request.header is False:
        return None, rows
    top, *below = untitled = without_title(rows)
    if request.header is True:
        _refuse_commented_header(top, opening)
    elif not _starts_with_header(untitled, request):
        if any(map(is_text, top.cells)):  # numpy.savetxt's comment above numbers is no surprise
            refuse_names_in_comment(rows[0], opening, separator)
        return None, rows
    if any(map(is_number, top.cells)):
        refuse_names_in_comment(top, opening, separator)
    if not below:
        raise ValueError(
            f"there are no rows of data below the header on line {top.line}. "
            "If that line is data, use header=False (--no-header)."
        )
    return top, below


def without_title(rows: list[Row]) -> list[Row]:
    """Leave out text of another width than the table's, if names may follow it."""
    # Rows that end in gaps are narrower than their header, but have as many cells.
    widest = max(multimode(len(row.cells) for row in rows))
    narrowest = max(2 if widest > 2 else 1, *multimode(row.width for row in rows))
    for start, row in enumerate(rows):
        first = next(filter(str.strip, row.cells))
        if narrowest <= row.width <= widest or not is_text(first):
            is_names = any(map(is_text, row.cells)) and not any(map(is_number, row.cells))
            return rows[start:] if is_names else rows
    return rows


def _refuse_commented_header(top: Row, opening: list[Line]) -> None:
    """numpy.savetxt writes its header as a comment, so the row below must not stand in for it."""
    comments = [number for number, text in opening[: top.line - 1] if is_comment(text)]
    if comments and not any(map(is_text, top.cells)):
        raise ValueError(
            f"line {comments[-1]} is a comment and line {top.line} holds only numbers, so neither "
            "is clearly the header. Remove the # if it is the header, or else the whole comment."
        )


def refuse_names_in_comment(top: Row, opening: list[Line], separator: str) -> None:
    if separator != WHITE_SPACE and commented_names(top, opening, separator):
        raise ValueError(
            f"line {top.line - 1} starts with '# ' like a comment, but has a cell for each column. "
            "If it is the header, remove the # or put the first name in quotation marks. If not, "
            "use header=False (--no-header)."
        )


def _starts_with_header(rows: list[Row], request: Request) -> bool:
    top, *below = rows
    if _has_expected_names(top, request):
        return True
    below = [row for row in below if row.cells != top.cells] or below
    columns = {position: cells_at(position, below) for position in range(top.width)}
    labels = request.known.spellings
    recurring = [
        at
        for at, cell in enumerate(map(str.strip, top.cells))
        if is_text(cell) and (cell in labels or cell in map(str.strip, columns[at]))
    ]

    # Above a column of labels, a name looks like one more label: number columns tell more.
    numeric = {at: cells for at, cells in columns.items() if _holds_numbers(cells, strays=0)}
    numeric = numeric or {at: c for at, c in columns.items() if _holds_numbers(c, len(c) // 2)}
    if not numeric:
        return _is_header_of_text(top, columns, len(recurring))
    texts = [at for at in numeric if is_text(top.cells[at])]
    numbers = [at for at in numeric if is_number(top.cells[at])]
    if not numbers:
        if len(texts) == 1 and recurring:
            raise _undecided(top, f"has {shown(top.cells[recurring[0]])}, as rows below it do")
        return bool(texts)

    if all(top.cells[at].strip() == str(count) for count, at in enumerate(numbers)):
        if is_row_index(top.cells[0], columns[0]):
            return True
        cells_below = {cell.strip() for at in numbers for cell in numeric[at]}
        if _outgrows(len(numbers) - 1, cells_below):
            return True
        is_row_of_bits = len(numbers) <= 2 and cells_below & {"0", "1"}
        if not is_row_of_bits:
            raise _undecided(top, "counts up from 0, as the header that pandas writes does")
    if texts:
        text = shown(top.cells[texts[0]])
        raise _undecided(top, f"has both numbers and text ({text} in column {texts[0] + 1})")
    return False


def _has_expected_names(top: Row, request: Request) -> bool:
    cells = {folded(cell) for cell in top.cells if not is_position(cell)}
    named = [*request.drop, *request.categorical, *request.targets.columns]
    n_known = sum(folded(name) in cells for name in request.known.names)
    return any(folded(str(name)) in cells for name in named) or 2 * n_known > request.known.width


def _holds_numbers(cells: list[str], strays: int) -> bool:
    return any(map(is_number, cells)) and sum(map(is_text, cells)) <= strays


def _is_header_of_text(top: Row, columns: dict[int, list[str]], n_recurring: int) -> bool:
    """Labels come again further down their column, and names do not."""
    n_texts = sum(map(is_text, top.cells))
    if 2 * n_recurring > n_texts or not n_texts or any(map(is_number, top.cells)):
        return False
    if not any(columns.values()):
        return True
    chance = math.prod(map(_chance_of_new_label, columns.values()))
    if not n_recurring and chance < _TOO_RARE_FOR_DATA:
        return True
    raise _undecided(top, "is text, like the rows below it")


def _chance_of_new_label(cells: list[str]) -> float:
    """Good and Turing's estimate: the share of the cells that are alone of their kind."""
    counts = Counter(cell.strip() for cell in cells if not is_missing(cell))
    return (list(counts.values()).count(1) + 1) / (counts.total() + 1)


def is_row_index(name: str, cells: list[str]) -> bool:
    """Whether a first column is the row labels that pandas and R write under no name."""
    labels = all(is_text(cell) or cell.strip().isdecimal() for cell in cells)
    return name.strip() in ("", "Unnamed: 0") and labels and len(set(cells)) == len(cells)


def cells_at(position: int, rows: list[Row]) -> list[str]:
    return [row.cells[position] for row in rows if position < len(row.cells)]


def _outgrows(count: int, cells: set[str]) -> bool:
    """Whether `count` is far too large to be one more value among `cells`."""
    sizes = [abs(to_number(cell.replace(",", ".")) or 0) for cell in cells if is_number(cell)]
    return count > 2 * max([1, *sizes])


def _undecided(row: Row, reason: str) -> ValueError:
    return ValueError(
        f"line {row.line} {reason}. Use header=True (--header) if it names the columns, "
        "or header=False (--no-header) if it is data. Put '# ' before a title."
    )
