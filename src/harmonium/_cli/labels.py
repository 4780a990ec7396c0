"""`--labels FILE`: targets from a file of their own, such as MNIST's, or from folders' names."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from harmonium._cli.options import Reader
from harmonium._cli.terminal import listed
from harmonium._common.notices import shown, warn
from harmonium._io.cells import folded
from harmonium._io.image_names import (
    classes_of,
    has_image_suffix,
    numbered_order,
    rows_naming,
    unclear_order,
)
from harmonium._io.opening import named_in_errors
from harmonium._io.pixels import files_of
from harmonium._io.request import positions_named

_NO_NAMES = ("", "Unnamed: 0")  # above the row index of pandas or R


class _Evidence(NamedTuple):
    """That a column names the images, with the weightiest sign first."""

    n_images: int  # that it names
    has_suffixes: bool
    is_titled: bool  # unlike a row index


class _Names(NamedTuple):
    """The column of a file of labels that names the images."""

    read: Reader  # with the header settled
    cells: list[str]  # from any header on
    rows: list[list[int]]  # for each image, the cells that name it
    others: list[int]  # the positions of the columns that may hold labels
    evidence: _Evidence


def read_labels(path: Path, read: Reader, columns: Sequence[str], rows: Any, data: Path) -> Any:
    """A table of the `columns`, or of all of them, for the `rows` that were read from `data`."""
    # The other flags are about the columns of `data`.
    plain = Reader(separator=read.separator, decimal=read.decimal, encoding=read.encoding)
    files = files_of(rows)
    if files and (names := _names_in(path, plain, columns, files, data)):
        return _by_name(path, names, columns, files, data)
    table = plain.contents(path, columns, labels_for=rows.shape[0]).targets
    if len(table) != rows.shape[0]:
        fix = "each image's file name beside its label" if files else None
        raise ValueError(
            f"{path} has {len(table):,} labels, but {data} has {rows.shape[0]:,} rows. Give "
            f"--labels a file with {fix or 'one label for each row, in the same order'}."
        )
    if files and not table.iloc[numbered_order(files)].set_axis(table.index).equals(table):
        raise ValueError(
            f"{unclear_order(files)}, and {path} does not show which order it has. Add a column "
            "of file names to it."
        )
    features = [name for name in getattr(rows, "columns", ()) if isinstance(name, str)]
    for name in table:
        if isinstance(name, str) and positions_named(name, features):
            raise ValueError(
                f"Both {path} and {data} have a column {name!r}. Leave it out of {data} with "
                f"--drop {name!r}."
            )
    return table


def of_folders(rows: Any, data: Path, known: Sequence[object] = ()) -> pd.DataFrame | None:
    """A table of the classes of images that lie in subfolders, or else None."""
    if not any("/" in name for name in files_of(rows)):
        return None
    with named_in_errors(data):
        return pd.DataFrame({"label": classes_of(files_of(rows), list(map(str, known)))})


def _names_in(
    path: Path, read: Reader, targets: Sequence[str], files: Sequence[str], data: Path
) -> _Names | None:
    """The column that best names the images, if any does."""
    read, columns, width = _all_cells(path, read, len(files))
    n_wanted = min(len(files), len(columns[0]))
    found: list[_Names] = []
    for at, cells in enumerate(columns):
        has_suffixes = any(map(has_image_suffix, cells))
        is_target = {folded(cells[0]), str(at), str(at - width)} & set(map(folded, targets))
        # Labels repeat, so few columns need the slow search.
        may_be_ids = not is_target and len(columns) > 1 and 2 * len(set(cells)) > n_wanted
        is_settled = any(names.evidence[:2] == (len(files), True) for names in found)
        if not has_suffixes and (is_settled or not may_be_ids):
            continue
        rows = rows_naming(data, files, cells)
        used = {row for own in rows for row in own}
        # Labels such as 0 to 9, and row numbers, may be some images' names by chance.
        n_named, is_index = len({cells[row] for row in used}), cells[0] in _NO_NAMES
        are_ids = 2 * n_named > max(len(used), n_wanted)
        if has_suffixes or (are_ids and (all(rows) or not is_index)):
            is_data = 0 in used or has_image_suffix(cells[0]) or re.search(r"\d", cells[0])
            settled = replace(read, header=is_index or not is_data)
            others = [n for n in range(width) if n != at and (n or columns[0][0] not in _NO_NAMES)]
            evidence = _Evidence(sum(map(bool, rows)), has_suffixes, not is_index)
            found.append(_Names(settled, cells, rows, others, evidence))
    best = [names for names in found if names.evidence == max(x.evidence for x in found)]
    if any(names.rows != best[0].rows for names in best):
        raise ValueError(
            f"Two columns of {path} could name the images, and they disagree. Remove one, or name "
            "the column of labels with --target."
        )
    return best[0] if best else None


def _all_cells(path: Path, read: Reader, n_rows: int) -> tuple[Reader, list[list[str]], int]:
    """The reader that splits the file, its columns as text from any header on, and their number.

    A Parquet file's index follows them.
    """

    def table_of(read: Reader, header: bool = False) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return replace(read, header=header).contents(path, labels_for=n_rows).targets

    try:
        table = table_of(read)
    except ValueError:  # a title, which is left out only above a header
        table = table_of(read, header=True)
    # A line such as "a.png cat" has been read as one label, as "polar bear" would be.
    if table.shape[1] == 1 and read.separator == "auto":
        with suppress(ValueError):
            table, read = table_of(spaced := replace(read, separator="space")), spaced
    texts = table.astype(object).fillna("").map(str)
    if not isinstance(table.columns[-1], str):
        top = texts.iloc[:, 1:].ne("").any(axis=1).argmax()  # below a title in the first column
        return read, texts.iloc[top:].T.to_numpy().tolist(), table.shape[1]
    columns = [[name, *cells] for name, cells in texts.items()]
    if any(table.index.names) or table.index.inferred_type == "string":
        columns.append(["index", *map(str, table.index)])
    return read, columns, table.shape[1]


def _by_name(
    path: Path, names: _Names, columns: Sequence[str], files: Sequence[str], data: Path
) -> Any:
    if not names.others:
        raise ValueError(f"{path} names images, but has no labels. Add a column of them.")
    chosen: Any = columns or names.others
    table = names.read.contents(path, chosen, labels_for=len(names.cells)).targets
    # Rows are numbered as the cells are, which count any header.
    table.index = range(len(names.cells) - len(table), len(names.cells))
    filled = set(table.dropna(how="all").index)
    found = [[row for row in rows if row in filled] for rows in names.rows]
    if missing := [name for name, rows in zip(files, found, strict=True) if not rows]:
        raise ValueError(
            f"{path} has no label for {len(missing):,} of the {len(files):,} images in {data}: "
            f"{listed(missing)}. Add their file names and labels, or move those images to another "
            "folder, which --unlabeled can train on."
        )
    owners: dict[int, str] = {}
    for name, rows in zip(files, found, strict=True):
        cell = shown(names.cells[rows[0]])
        if len(rows) > 1 and len(table.loc[rows].drop_duplicates()) > 1:
            raise ValueError(
                f"{path} gives {shown(name)} different labels, the first as {cell}. Name each "
                "image once, with its folder, and a page of a file as in 'a.tif#2'."
            )
        if Path(other := owners.setdefault(rows[0], name)).parent != Path(name).parent:
            raise ValueError(
                f"In {path}, {cell} may name {shown(other)} or {shown(name)}. Write each file "
                "name with its folder."
            )
    used = {row for rows in found for row in rows}
    if extra := [names.cells[row] for row in sorted(filled - used)]:
        warn(
            f"{path} has labels for {len(extra):,} images that are not in {data}, which are left "
            f"out: {listed(extra)}."
        )
    kept = table.loc[[rows[0] for rows in found]].reset_index(drop=True)
    # Empty cells in the rows that were left out have turned whole numbers into floats.
    return kept if len(filled) == len(table) else kept.apply(_whole_if_possible)


def _whole_if_possible(column: Any) -> Any:
    return column.astype(int) if column.dtype.kind == "f" and (column % 1 == 0).all() else column
