"""A workbook's sheet as delimited text, so that titles and headers are found as in any table."""

import io
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from harmonium._common.notices import shown, warn
from harmonium._io.delimited import Delimited, Fault
from harmonium._io.opening import Stream, explained, optional
from harmonium._io.variables import named

_WORKBOOK = "xl/workbook.xml"
_ASKS_FOR_CALCULATION = re.compile(rb'fullCalcOnLoad="(1|true)"')


def read_sheet(stream: Stream, wanted: str | None) -> Delimited:
    """The sheet of that name, or else the largest. Each cell of a merged range has its value."""
    optional("openpyxl", "excel")
    with explained("workbook"):
        archive = zipfile.ZipFile(stream)
        paths, hidden = _sheets_in(archive)
    only = None if wanted is None else [named(wanted, list(paths), "sheet")]
    with explained("workbook"):
        sheets = pd.read_excel(stream, only, header=None, dtype=object, na_filter=False)
        # The largest visible sheet is unlikely to be a cover, notes or a list of choices.
        visible = [name for name in sheets if name not in hidden and not sheets[name].empty]
        name = max(visible or sheets, key=lambda name: sheets[name].size)
        is_stale = bool(_ASKS_FOR_CALCULATION.search(archive.read(_WORKBOOK)))
        merged, formulas = _merged_and_uncalculated(archive.read(paths[name]), is_stale)
    if len(visible) > 1:
        problem = f"Only the largest sheet, {shown(name)}, was read"
        warn(f"{problem}. Choose one with variable (--variable).")

    cells, faults = _with_formulas(sheets[name], formulas)
    faults += _unmerge(cells, merged)
    is_filled = cells != ""
    for row in np.flatnonzero(is_filled.sum(axis=1) == 1) if cells.shape[1] > 1 else ():
        if str(cells[row, is_filled[row].argmax()]).startswith("# "):  # a comment, as in text
            cells[row] = ""
    left = int(is_filled.any(axis=0).argmax()) if cells.size else 0  # it need not start at A
    faults = [fault._replace(columns=[at - left for at in fault.columns]) for fault in faults]
    return Delimited.of_cells(pd.DataFrame(cells[:, left:], dtype=object), False, faults)


def _sheets_in(archive: zipfile.ZipFile) -> tuple[dict[str, str], set[str]]:
    """Each sheet's file in the archive, and the names of the hidden ones."""
    parser = optional("openpyxl.reader.workbook", "excel").WorkbookParser(archive, _WORKBOOK)
    parser.parse()
    paths = {sheet.name: link.target for sheet, link in parser.find_sheets()}
    return paths, {sheet.name for sheet in parser.sheets if sheet.state != "visible"}


def _merged_and_uncalculated(sheet: bytes, is_stale: bool) -> tuple[list[str], list[str]]:
    """Ranges such as A2:A9, and cells such as C2. openpyxl's streaming reader shows neither.

    Programs that write formulas without calculating them store no value, or else store 0 for each
    and mark the workbook as stale.
    """
    merged: list[str] = []
    values: dict[str, str | None] = {}
    if not re.search(rb"[<:](f|mergeCell)[\s/>]", sheet):
        return [], []
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            merged.append(element.attrib["ref"])
        elif tag == "c" and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            values[element.attrib["r"]] = value if element.get("t") == "str" else value or None
        elif tag == "row":
            element.clear()
    is_stale &= all(value in (None, "", "0") for value in values.values())
    return merged, [cell for cell, value in values.items() if is_stale or value is None]


def _with_formulas(table: pd.DataFrame, formulas: list[str]) -> tuple[np.ndarray, list[Fault]]:
    """The sheet's cells, with a stand-in for each uncalculated formula."""
    places = [(rows.start, columns.start) for rows, columns in map(_spans, formulas)]
    height, width = np.max([np.subtract(table.shape, 1), *places], axis=0) + 1
    cells = np.full((height, width), "", dtype=object)
    cells[: table.shape[0], : table.shape[1]] = table.to_numpy(object)
    faults = []
    for name, (row, column) in zip(formulas, places, strict=True):
        # Alone in its row, it may be a title such as =TODAY(), and a title is text.
        cells[row, column] = "#N/A" if (cells[row] != "").any() else "=formula"
        problem = (
            f"cell {name} has a formula that was never calculated. Open the workbook in a "
            "spreadsheet program, recalculate it and save it."
        )
        faults.append(Fault(row, [column], problem))
    return cells, faults


def _unmerge(cells: np.ndarray, merged: list[str]) -> list[Fault]:
    """A range across columns that has its row to itself is a heading, and stays one cell."""
    faults = []
    # Those within one column come first, as they add to the rows of the others.
    for name in sorted(merged, key=lambda name: cells[_spans(name)].shape[1]):
        rows, columns = _spans(name)
        if (block := cells[rows, columns]).size == 0 or block[0, 0] == "":
            continue
        if block.shape[1] == 1 or np.sum(cells[rows.start] != "") > 1:
            block[:] = block[0, 0]
            continue
        problem = (
            f"the merged cells {name} hold {shown(str(block[0, 0]))}, like a heading or a note "
            "among the rows. Remove that row, or give what it says a column of its own."
        )
        faults.append(Fault(rows.start, range(cells.shape[1]), problem))
    return faults


def _spans(name: str) -> tuple[slice, slice]:
    """The rows and the columns of a range or a cell."""
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = range_boundaries(name)
    return slice((top or 1) - 1, bottom), slice((left or 1) - 1, right)
