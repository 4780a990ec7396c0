"""Lining a model up with a command, and a file's columns with the model's."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import harmonium
from harmonium._cli.options import Reader
from harmonium._cli.terminal import listed
from harmonium._files.columns import folded


def load_for(path: Path, method: str, action: str) -> Any:
    model = harmonium.load(path)
    if not hasattr(model, method):
        generative = method == "sample" and hasattr(model, "fine_tune")
        fix = "Train it with --fine-tune wake_sleep." if generative else "See 'harmonium train -h'."
        raise ValueError(
            f"{path} holds a model ({type(model).__name__}) that cannot {action}. {fix}"
        )
    return model


def read_for(model: Any, path: Path, read: Reader, targets: list[str] | None = None) -> Any:
    """The rows, and the `targets` or else the model's own if the file has them."""
    rows, y = read(path, targets or getattr(model, "_target_names", ()), required=bool(targets))
    return matched(rows, path, model._names, model.n_features_in_), y


def matched_targets(model: Any, table: Any, path: Path) -> Any:
    """In the order of the model's own, if they go by the same names."""
    own = model._target_names
    width = 1 if hasattr(model, "classes_") else model._targets.layout.width
    if table.shape[1] != width:
        raise ValueError(
            f"The model predicts {width} of {path}'s columns{f' ({listed(own)})' if own else ''}, "
            f"not {table.shape[1]}. Name each with --target."
        )
    found = {folded(str(column)): column for column in table}
    return table[[found[folded(n)] for n in own]] if set(found) == set(map(folded, own)) else table


def matched(table: Any, path: Path, names: Iterable[str] | None, width: int) -> Any:
    """Match by name where both sides have names, and otherwise by position."""
    has_header = hasattr(table, "columns")
    if has_header and names is not None:
        return _by_name(table, path, list(names))
    if table.shape[1] != width:
        fix = "Leave the others out with --drop, or name a target with --target."
        fix = fix if table.shape[1] > width else "Check the file."
        raise ValueError(f"{path} has {table.shape[1]} columns, but the model takes {width}. {fix}")
    return table.to_numpy() if has_header else table


def _by_name(table: Any, path: Path, names: list[str]) -> Any:
    inexact = {folded(column): column for column in table.columns.difference(names)}
    found = [name if name in table else inexact.pop(folded(name), None) for name in names]
    missing = [name for name, column in zip(names, found, strict=True) if column is None]
    extra = list(table.columns.difference(found, sort=False))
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
