"""Reading a file so that its columns line up with a model's."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harmonium._cli.labels import read_labels
from harmonium._cli.options import Reader
from harmonium._cli.terminal import listed
from harmonium._estimators.base import feature_names
from harmonium._estimators.columns import (
    ColumnEstimator,
    as_images_of,
    encoding_of,
    image_format_of,
    missing_markers,
)
from harmonium._estimators.supervised import targets_of
from harmonium._io.cells import folded, meaning, to_number
from harmonium._io.pixels import files_of, format_of, in_format
from harmonium._io.request import Known, position_of


def read_for(
    model: ColumnEstimator,
    path: Path,
    read: Reader,
    targets: Sequence[str] = (),
    labels: Path | None = None,
    *,
    required: bool = True,
) -> tuple[Any, Any]:
    """The rows and their targets, by default the model's own. `labels` is a file of targets."""
    if labels:
        rows, _ = read_for(model, path, read)
        table = read_labels(labels, read, targets, rows, path)
        names = set(map(folded, target_names(model)))
        own = [name for name in _header_of(table) if folded(name) in names]
        return rows, table[own] if own and not targets else table
    wanted = targets or target_names(model)
    required = required and bool(targets)
    return _read(_known_to(model), image_format_of(model), path, read, wanted, required)


def read_like(
    rows: Any, path: Path, read: Reader, targets: Sequence[str] = (), required: bool = True
) -> tuple[Any, Any]:
    """Read another file's rows and targets, with the columns and categories of `rows`."""
    columns = [column for _, column in rows.items()] if hasattr(rows, "columns") else []
    categories = {
        at: column.astype("category").cat.categories.tolist()
        for at, column in enumerate(columns)
        if column.dtype.kind == "O"
    }
    known = Known(_header_of(rows), rows.shape[1], categories)
    return _read(known, format_of(rows), path, read, targets, required)


def read_whole_for(
    model: ColumnEstimator, path: Path, read: Reader
) -> tuple[Any, Callable[[Any], Any]]:
    """The rows, and a function that puts what is imputed into the file's whole table."""
    known = _known_to(model)
    contents = read.contents(path, known=known, whole=True)
    found = as_images_of(model, contents.rows, str(path))
    if files_of(found):
        return _as_known(found, path, known), lambda filled: filled
    positions, whole = contents.positions, contents.whole
    rows = _as_known(found, path, known)
    is_table = isinstance(whole, pd.DataFrame)
    own = known.find(positions, _header_of(whole))
    positions = sorted(own, key=own.__getitem__)

    def with_missing_filled(filled: Any) -> Any:
        table, fills = pd.DataFrame(whole).copy(deep=False), pd.DataFrame(filled)
        missing = np.asarray(pd.isna(rows if is_table else whole[:, positions]))
        # The other columns keep their stored types, such as dates and long whole numbers.
        for own in np.flatnonzero(missing.any(axis=0)):
            cells = np.array(table.iloc[:, positions[own]], object if is_table else None)
            cells[missing[:, own]] = fills.iloc[missing[:, own], own].astype(cells.dtype)
            table.isetitem(positions[own], pd.Series(cells, table.index, cells.dtype))
        return table if is_table else table.to_numpy()

    return rows, with_missing_filled


def given_cell(model: ColumnEstimator, text: str) -> tuple[str | int, Any]:
    """From COLUMN=VALUE, the column and the value as the model spells them."""
    (column, _, cell), names = text.partition("="), feature_names(model) or []
    at = position_of(column, model.n_features_in_, names, "--given")
    labels = encoding_of(model).categories.get(at)
    value = _respelt(pd.Series([cell]), labels)[0] if labels else to_number(cell)
    if pd.isna(value) or (labels and value not in labels):
        wanted = f"one of {listed(labels)}" if labels else "a number"
        raise ValueError(f"--given {column}= must be followed by {wanted}, not {cell!r}.")
    return names[at] if names else at, value


def target_names(model: ColumnEstimator) -> list[str]:
    return targets.names if (targets := targets_of(model)) else []


def matched_targets(model: ColumnEstimator, table: Any, path: Path) -> Any:
    """Put the targets in the model's order, if they have the same names."""
    targets = targets_of(model)
    assert targets is not None
    own, width = targets.names, len(targets.layout.sizes)
    if table.shape[1] != width:
        raise ValueError(
            f"The model predicts {width} of {path}'s columns{f' ({listed(own)})' if own else ''}, "
            f"not {table.shape[1]}. Name each with --target."
        )
    found = {folded(str(column)): column for column in table}
    return table[[found[folded(n)] for n in own]] if set(found) == set(map(folded, own)) else table


def _matched(table: Any, path: Path, names: Sequence[str], width: int) -> Any:
    """Match by name where both sides have names, and otherwise by position."""
    if names and _header_of(table):
        return _by_name(table, path, names)
    if table.shape[1] != width:
        fix = "Leave the others out with --drop, or name a target with --target."
        fix = fix if table.shape[1] > width else "Check the file."
        raise ValueError(f"{path} has {table.shape[1]} columns, but the model takes {width}. {fix}")
    return table.set_axis(names or range(width), axis=1) if hasattr(table, "columns") else table


def _known_to(model: ColumnEstimator) -> Known:
    categories, markers = encoding_of(model).categories, missing_markers(model)
    return Known(feature_names(model) or (), model.n_features_in_, categories, markers)


def _header_of(table: Any) -> list[str]:
    return [name for name in getattr(table, "columns", ()) if isinstance(name, str)]


def _read(
    known: Known, images: Any, path: Path, read: Reader, targets: Sequence[str], required: bool
) -> Any:
    contents = read.contents(path, targets, required, known=known)
    return _as_known(in_format(contents.rows, images, str(path)), path, known), contents.targets


def _as_known(table: Any, path: Path, known: Known) -> Any:
    """With the model's order of columns, and its spelling of their categories."""
    rows = _matched(table, path, known.names, known.width)
    if not hasattr(rows, "columns"):
        labels = (label for labels in known.categories.values() for label in labels)
        if not any(isinstance(label, str) for label in labels):
            return rows  # perhaps sparse, or on disk
        dense = rows.toarray() if hasattr(rows, "toarray") else rows
        rows = pd.DataFrame(dense, columns=known.names or None)
    for at, own in known.categories.items():
        rows.isetitem(at, _respelt(rows.iloc[:, at], own))
    return rows


def _respelt(cells: Any, labels: list[Any]) -> Any:
    """A cell that can mean only one of the labels becomes it: 1.0 for 1, or Male for male."""
    exact = {str(label): label for label in labels}
    alike: dict[Any, list[Any]] = {}
    for label in labels:
        alike.setdefault(meaning(label), []).append(label)

    def label_for(cell: Any) -> Any:
        candidates = alike.get(meaning(cell), [])
        return exact.get(cell, candidates[0] if len(candidates) == 1 else cell)

    codes, spellings = cells.factorize()
    return np.array([*map(label_for, spellings), np.nan], dtype=object)[codes]


def _by_name(table: Any, path: Path, names: Sequence[str]) -> Any:
    inexact = {folded(column): column for column in table.columns.difference(names)}
    found = [name if name in table else inexact.pop(folded(name), None) for name in names]
    missing = [name for name, column in zip(names, found, strict=True) if column is None]
    extra = list(table.columns.difference(found, sort=False))
    if (missing or extra) and names[0] == table.columns[0] == "site1":
        raise ValueError(
            f"{path} has {table.shape[1]} sites, but the model has {len(names)}. Align it to the "
            "same columns as the training sequences."
        )
    if missing:
        instead = f" It has {listed(extra)}, which the model does not know." if extra else ""
        raise ValueError(
            f"{path} lacks the model's {_columns(missing)}.{instead} Check its header."
        )
    if extra:
        raise ValueError(
            f"{path} has {_columns(extra)}, which the model does not know. Use --drop {extra[0]!r}."
        )
    return table[found].set_axis(names, axis="columns")


def _columns(names: list[str]) -> str:
    return f"{'column' if len(names) == 1 else 'columns'} {listed(names)}"
