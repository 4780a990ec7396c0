"""Telling a text table's title and header from its data, or refusing to guess."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import multimode

from harmonium._io.body import Body
from harmonium._io.cells import folded, is_missing, is_number, is_text, shown, to_number
from harmonium._io.columns import is_position
from harmonium._io.delimited import WHITE_SPACE, Delimited, Row, is_comment
from harmonium._io.request import Request

Judge = Callable[[Row, list[Row]], bool]
_TOO_RARE_FOR_DATA = 1 / 200


def find_body(source: Delimited, rows: list[Row], request: Request, is_header: Judge) -> Body:
    """`is_header` gets the first row below any title, and the rest of the first `rows`."""
    top, *below = _without_title(_with_row_names(rows, source))
    if request.header is False or (request.header == "auto" and not is_header(top, below)):
        # numpy.savetxt's comment above numbers is no surprise.
        if request.header and any(map(is_text, top.cells)):
            refuse_names_in_comment(rows[0], source)
        # Empty cells at the end of every row are trailing separators, unless a model wants them.
        wanted = request.known.width and request.known.width + len(request.drop)
        width = min(len(rows[0].cells), max(wanted, *(row.width for row in rows)))
        return Body(source, None, rows, width)
    if any(map(is_number, top.cells)):
        is_forced = request.header is True and not any(map(is_text, top.cells))
        refuse_names_in_comment(top, source, at_any_width=is_forced)
    if not below:
        raise ValueError(
            f"there are no rows of data below the header on line {top.line}. "
            "If that line is data, use header=False (--no-header)."
        )
    return Body(source, top, below, top.width)


def _with_row_names(rows: list[Row], source: Delimited) -> list[Row]:
    """R's write.table leaves the name of its row names out. This puts an empty one in."""
    top, *below = rows
    if {len(row.cells) - top.width for row in below} != {1} or not all(map(is_text, top.cells)):
        return rows
    labels = cells_at(0, below)
    are_counted = labels == [str(n + 1) for n in range(len(below))]
    # Otherwise the extra cell may come from a decimal comma, or from a space in a label.
    is_sure = source.separator == "\t" or (are_counted and source.separator == WHITE_SPACE)
    is_sure |= all(line.startswith('"') for line in source.opening[top.line - 1 :][:2])
    has_numbers = [any(map(is_number, row.cells)) for row in below]
    is_title = (top.width == 1 and not are_counted) or has_numbers[0] < any(has_numbers)
    is_from_r = is_sure and not is_title and is_row_index("", labels)
    return [top._replace(cells=["", *top.cells]), *below] if is_from_r else rows


def _without_title(rows: list[Row]) -> list[Row]:
    """Leave out text of another width than the table's, if names may follow it."""
    # Rows that end in empty cells are narrower than their header, but have as many cells.
    widest = max(multimode(len(row.cells) for row in rows))
    narrowest = max(2 if widest > 2 else 1, *multimode(row.width for row in rows))
    for start, row in enumerate(rows):
        first = next(filter(str.strip, row.cells))
        if narrowest <= row.width <= widest or not is_text(first):
            is_names = any(map(is_text, row.cells)) and not any(map(is_number, row.cells))
            return rows[start:] if is_names else rows
    return rows


def refuse_names_in_comment(top: Row, source: Delimited, at_any_width: bool = False) -> None:
    """numpy.savetxt writes its header as a comment, so the row below must not stand in for it."""
    above = source.opening[top.line - 2] if 1 < top.line <= len(source.opening) else ""
    fits = source.separator != WHITE_SPACE and above.count(source.separator) + 1 == top.width > 1
    if is_comment(above) and (fits or at_any_width):
        raise ValueError(
            f"line {top.line - 1} starts with '# ', so it is a comment, but it may be the header. "
            "If so, remove the # or put the first name in quotation marks. If not, remove the line "
            "or use header=False (--no-header)."
        )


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
    if texts:
        text = shown(top.cells[texts[0]])
        raise undecided(top, f"has both numbers and text ({text} in column {texts[0] + 1})")
    return False


def names_labels(top: Row, below: list[Row], request: Request, source: Delimited) -> bool:
    """Where the cells leave it undecided, a header shows as one row more than the data has."""
    try:
        return names_columns(top, below, request)
    except ValueError:
        return sum(row.width > 0 for row in source.rows()) > request.labels_for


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
