"""Finding where a text table starts: below any title, and with any names from the rows above it."""

import csv
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from statistics import multimode

from harmonium._io import numbers_as_names
from harmonium._io.body import Body
from harmonium._io.cells import Missing, is_number, is_text
from harmonium._io.delimited import WHITE_SPACE, Delimited, Row, is_comment
from harmonium._io.header import cells_at, is_row_index
from harmonium._io.request import Request

Judge = Callable[[Row, list[Row]], bool]  # whether a row is the header of those below it

_MOST_TITLE_ROWS = 10


def find_body(source: Delimited, rows: list[Row], request: Request, is_header: Judge) -> Body:
    """`is_header` gets the first row below any title, and the rest of the first `rows`."""

    def is_names(top: Row, below: list[Row]) -> bool:
        return _is_quoted_above_numbers(top, below, source) or is_header(top, below)

    rows = _with_row_names(rows, source)
    start, is_apart = _below_title(rows, request, is_names)
    top, *below = rows[start:]
    has_names = is_names(top, below) if request.header == "auto" else request.header
    # If the top row is data, a comment above it may have the names.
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
    # A title's lines are single cells. So is a header with another separator than its rows.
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
