"""Telling a text table's title and header from its data, or refusing to guess."""

import csv
import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import multimode

from harmonium._common.notices import shown
from harmonium._io import numbers_as_names
from harmonium._io.body import Body
from harmonium._io.cells import Missing, folded, is_missing, is_number, is_text, to_number
from harmonium._io.delimited import WHITE_SPACE, Delimited, Row, is_comment
from harmonium._io.request import Request, is_position

Judge = Callable[[Row, list[Row]], bool]
_TOO_RARE_FOR_DATA, _RARE_FOR_DATA = 1 / 200, 1 / 10
_MOST_TITLE_ROWS = 10


def find_body(source: Delimited, rows: list[Row], request: Request, is_header: Judge) -> Body:
    """`is_header` gets the first row below any title, and the rest of the first `rows`."""

    def is_names(top: Row, below: list[Row]) -> bool:
        return _is_quoted_above_numbers(top, below, source) or is_header(top, below)

    rows = _with_row_names(rows, source)
    start, is_apart = _below_title(rows, request, is_names)
    top, *below = rows[start:]
    has_names = is_names(top, below) if request.header == "auto" else request.header
    # In either case a row of data is on top, and a comment above it may have the names.
    may_be_data = not has_names or (request.header is True and any(map(is_number, top.cells)))
    if request.header and may_be_data and (names := _names_in_comment(top, source)):
        return Body(source, names, rows[start:], names.width)
    if not has_names:
        rows = rows[start:] if is_apart else rows
        # Empty cells at the end of every row are trailing separators, unless a model wants them.
        wanted = request.known.width and request.known.width + len(request.drop)
        width = min(len(rows[0].cells), max(wanted, *(row.width for row in rows)))
        return Body(source, None, rows, width)
    if request.header is True and not any(map(is_text, top.cells)):
        refuse_names_in_comment(top, source, at_any_width=True)
    if not below:
        raise ValueError(
            f"there are no rows of data below the header on line {top.line}. "
            "If that line is data, use header=False (--no-header)."
        )
    top = _with_group_names(rows[start - 1], top, below) if start else top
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


def _below_title(rows: list[Row], request: Request, is_header: Judge) -> tuple[int, bool]:
    """Where the table starts, and whether what is above it is surely a title and no data."""

    def has_names(at: int) -> bool:
        with suppress(ValueError):
            return request.header is not False and is_header(rows[at], rows[at + 1 :])
        return False

    def follows_gap(at: int) -> bool:
        return rows[at].position > rows[at - 1].position + 1

    start = _first_of_usual_width(rows)
    top = rows[start]
    # Single cells, as a header with another separator than its rows would be too.
    are_lines = start > 0 and all(len(_filled(row)) == 1 for row in rows[:start])
    is_apart = are_lines and top.width > 2 and follows_gap(start)
    if start and not (_is_words(top) or is_apart or has_names(start)):
        is_forced = request.header is True and are_lines and any(map(is_text, top.cells))
        return start * is_forced, False

    # A title may be as wide as the table, and so may a row that names groups of columns.
    for at in range(start + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        above, texts = rows[at - 1], list(filter(is_text, rows[at].cells))
        if not texts or any(map(Missing(request.missing).is_named, texts)):
            break
        is_groups = at == start + 1 and _may_name_groups(above)
        is_set_off = follows_gap(at) or sum(map(numbers_as_names.is_year, rows[at].cells)) > 1
        if (is_groups or (is_set_off and _is_words(above))) and has_names(at):
            return at, False
        if any(map(is_number, above.cells)):
            break
    return start, is_apart


def _first_of_usual_width(rows: list[Row]) -> int:
    # Rows that end in empty cells are narrower than their header, but have as many cells.
    widest = max(multimode(len(row.cells) for row in rows))
    narrowest = max(2 if widest > 2 else 1, *multimode(row.width for row in rows))
    fits = (narrowest <= row.width <= widest or not is_text(_filled(row)[0]) for row in rows)
    return next((at for at, does_fit in enumerate(fits) if does_fit), 0)


def _filled(row: Row) -> list[str]:
    return list(filter(str.strip, row.cells))


def _is_words(row: Row) -> bool:
    return any(map(is_text, row.cells)) and not any(map(is_number, row.cells))


def _may_name_groups(row: Row) -> bool:
    """Whether it has words or years, some of which stand for several columns."""
    cells = _filled(row)
    return all(map(_is_word_or_year, cells)) and len(set(cells)) < row.width


def _is_word_or_year(cell: str) -> bool:
    return is_text(cell) or numbers_as_names.is_year(cell)


def _with_group_names(groups: Row, top: Row, below: list[Row]) -> Row:
    """In a header of two rows, the upper one completes the names that are empty or repeated."""
    is_above = groups.position + 1 == top.position and len(groups.cells) == len(top.cells)
    if not is_above or len(_filled(groups)) < 2:
        return top
    names, counts, group = list(top.cells), Counter(top.cells), ""
    for at, (upper, name) in enumerate(zip(groups.cells, top.cells, strict=True)):
        group = upper.strip() or group
        if not name.strip():
            names[at] = name if at == 0 and is_row_index(name, cells_at(0, below)) else upper
        elif counts[name] > 1:
            names[at] = f"{group} {name.strip()}"
    return top._replace(cells=names)


def _is_quoted_above_numbers(top: Row, below: list[Row], source: Delimited) -> bool:
    """R and `write_rows` put quotes around a name such as 2019, and none around numbers."""
    if source.line(top.line).count('"') < 2 * top.width:
        return False
    # A decimal comma needs quotes in any row.
    numbers = [at for at, cell in enumerate(top.cells) if is_number(cell) and "," not in cell]
    are_quoted = [
        f'"{row.cells[at]}"' in source.line(row.line)
        for row in below
        for at in numbers[-1:]
        if at < len(row.cells) and is_number(row.cells[at])
    ]
    return bool(are_quoted) and not any(are_quoted)


def _names_in_comment(top: Row, source: Delimited) -> Row | None:
    """A comment with a word for each column of `top`, as numpy.savetxt writes its header."""
    above = source.line(top.line - 1).strip()
    if source.separator == WHITE_SPACE or not is_comment(above):
        return None
    text = above if above.lower().startswith("# of ") else above.lstrip("# ")
    cells = next(csv.reader([text], delimiter=source.separator, **source.dialect))
    names = Row(top.line - 1, cells, top.position - 1)
    fits = 1 < names.width == len(_filled(names)) and top.width <= names.width <= len(top.cells)
    return names if fits and all(map(_is_word_or_year, _filled(names))) else None


def refuse_names_in_comment(top: Row, source: Delimited, at_any_width: bool = False) -> None:
    """numpy.savetxt writes its header as a comment, so the row below must not stand in for it."""
    above = source.line(top.line - 1)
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
    """Whether a file of labels has a header. In doubt, one row more than the data shows it."""
    try:
        return names_columns(top, below, request)
    except ValueError:
        return sum(row.width > 0 for row in source.rows()) > request.labels_for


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
    """Labels come again further down their column, and names do not."""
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
