"""Telling a text table's title and header from its data, or refusing to guess."""

from collections.abc import Sequence
from statistics import multimode

from harmonium._files.cells import is_number, is_text, shown, to_number
from harmonium._files.columns import Column, is_position, positions_named
from harmonium._files.text_rows import Row


def without_title(rows: list[Row]) -> list[Row]:
    """Leave out text of another width than the table's, if a header follows it."""
    table_width = max(multimode(row.width for row in rows))
    for start, row in enumerate(rows):
        if row.width == table_width or not is_text(row.cells[0]):
            is_names = any(map(is_text, row.cells)) and not any(map(is_number, row.cells))
            return rows[start:] if is_names else rows
    return rows


def starts_with_header(rows: list[Row], drop: Sequence[Column]) -> bool:
    top, *below = rows
    if any(positions_named(str(column), top.cells) for column in drop if not is_position(column)):
        return True

    # Above a column of labels, a name looks like one more label: only number columns can tell.
    columns = {position: cells_at(position, below) for position in range(top.width)}
    numeric = {at: cells for at, cells in columns.items() if not any(map(is_text, cells))}
    if not below or not numeric:
        return any(map(is_text, top.cells)) and not any(map(is_number, top.cells))
    texts = [at for at in numeric if is_text(top.cells[at])]
    numbers = [at for at in numeric if is_number(top.cells[at])]
    if not numbers:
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
        "or header=False (--no-header) if it is data."
    )
