"""Telling whether a text table's first row names its columns, or refusing to guess."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from harmonium._common.notices import shown
from harmonium._io import numbers_as_names
from harmonium._io.cells import folded, is_missing, is_number, is_text, to_number
from harmonium._io.delimited import Delimited, Row
from harmonium._io.request import Request, is_position

_TOO_RARE_FOR_DATA, _RARE_FOR_DATA = 1 / 200, 1 / 10


def names_columns(top: Row, below: list[Row], request: Request) -> bool:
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
    if list(numeric) == [0] and is_row_index(top.cells[0], columns[0]):
        return any(map(is_text, top.cells)) and not recurring
    texts = [at for at in numeric if is_text(top.cells[at])]
    numbers = [at for at in numeric if is_number(top.cells[at])]
    if not numbers:
        if len(texts) == 1 and recurring:
            raise undecided(top, f"has {shown(top.cells[recurring[0]])}, as rows below it do")
        return bool(texts)

    if all(top.cells[at].strip() == str(count) for count, at in enumerate(numbers)):
        if is_row_index(top.cells[0], columns[0]):
            return True
        cells_below = {cell.strip() for at in numbers for cell in numeric[at]}
        sizes = [abs(to_number(x.replace(",", ".")) or 0) for x in cells_below if is_number(x)]
        if len(numbers) - 1 > 2 * max([1, *sizes]):  # far too large for one more value
            return True
        is_row_of_bits = len(numbers) <= 2 and cells_below & {"0", "1"}
        if not is_row_of_bits:
            raise undecided(top, "counts up from 0, as the header that pandas writes does")
    if _is_corner(top.cells[0], columns[0]):
        return True
    words = [at for at in columns if at not in numeric and is_text(top.cells[at])]
    chance = math.prod(_chance_of_new_label(columns[at]) for at in words)
    is_new = not recurring and chance < _RARE_FOR_DATA
    points = numbers_as_names.evidence(
        [top.cells[at] for at in numbers], [numeric[at] for at in numbers], is_new
    )
    if not recurring and points + bool(texts) >= numbers_as_names.CERTAIN:
        return True
    if texts:
        text = shown(top.cells[texts[0]])
        raise undecided(top, f"has both numbers and text ({text} in column {texts[0] + 1})")
    if not recurring and points >= numbers_as_names.DOUBTFUL:
        raise undecided(top, "has numbers that are unlike those below it")
    return False


def _is_corner(cell: str, labels: list[str]) -> bool:
    """Whether it is the empty cell above the row labels of a cross-table."""
    are_counted = labels == [str(n) for n in range(len(labels))]
    return (
        len(labels) > 2
        and is_row_index(cell, labels)
        and (are_counted or all(map(is_text, labels)))
    )


def names_labels(top: Row, below: list[Row], request: Request, source: Delimited) -> bool:
    """Whether a file of labels has a header. In doubt, it has if it has a row to spare."""
    try:
        return names_columns(top, below, request)
    except ValueError:
        rows = islice(source.rows(), top.position, None)
        return sum(row.width > 0 for row in rows) > request.labels_for


def _has_expected_names(top: Row, request: Request) -> bool:
    cells = {folded(cell) for cell in top.cells if not is_position(cell)}
    named = [*request.drop, *request.categorical, *request.targets.columns]
    n_known = sum(folded(name) in cells for name in request.known.names)
    # Names that are numbers count only all together, and a row of bits may spell 0,1.
    own = set(map(folded, request.known.names))
    if len(own - {"0", "1"}) > 1 and own <= set(map(folded, top.cells)):
        return True
    return any(folded(str(name)) in cells for name in named) or 2 * n_known > request.known.width


def _holds_numbers(cells: list[str], strays: int) -> bool:
    return any(map(is_number, cells)) and sum(map(is_text, cells)) <= strays


def _is_header_of_text(top: Row, columns: dict[int, list[str]], n_recurring: int) -> bool:
    """Labels recur further down their column, and names do not."""
    n_texts = sum(map(is_text, top.cells))
    if 2 * n_recurring > n_texts or not n_texts or any(map(is_number, top.cells)):
        return False
    if not any(columns.values()):
        return True
    chance = math.prod(map(_chance_of_new_label, columns.values()))
    if not n_recurring and chance < _TOO_RARE_FOR_DATA:
        if all(x and is_text(x[0]) and x[0] not in x[1:] for x in columns.values()):
            raise ValueError(
                f"line {top.line} and the next both look like names. Put '# ' before the one that "
                "is a title or units, or use header=True (--header) if the second is data."
            )
        return True
    raise undecided(top, "is text, like the rows below it")


def _chance_of_new_label(cells: list[str]) -> float:
    """Good and Turing's estimate: the share of the cells that are alone of their kind."""
    counts = Counter(cell.strip() for cell in cells if not is_missing(cell))
    return (list(counts.values()).count(1) + 1) / (counts.total() + 1)


def is_row_index(name: str, cells: Sequence[str]) -> bool:
    """Whether a first column is the row labels that pandas and R write under no name."""
    labels = all(is_text(cell) or cell.strip().isdecimal() for cell in cells)
    return name.strip() in ("", "Unnamed: 0") and labels and len(set(cells)) == len(cells)


def cells_at(position: int, rows: list[Row]) -> list[str]:
    return [row.cells[position] for row in rows if position < len(row.cells)]


def undecided(row: Row, reason: str) -> ValueError:
    return ValueError(
        f"line {row.line} {reason}. Use header=True (--header) if it names the columns, "
        "or header=False (--no-header) if it is data. Put '# ' before a title."
    )
