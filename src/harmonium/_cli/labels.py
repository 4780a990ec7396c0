"""`--labels FILE`: targets from a file of their own, such as MNIST's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harmonium._cli.options import Reader
from harmonium._io.columns import positions_named


def read_labels(path: Path, read: Reader, columns: Sequence[str], rows: Any, data: Path) -> Any:
    """A table of the `columns`, or of all of them, for the `rows` that were read from `data`."""
    # The other flags are about the columns of `data`.
    plain = Reader(separator=read.separator, decimal=read.decimal, encoding=read.encoding)
    table = plain.contents(path, columns, labels_for=rows.shape[0]).targets
    if len(table) != rows.shape[0]:
        raise ValueError(
            f"{path} has {len(table):,} labels, but {data} has {rows.shape[0]:,} rows. Give "
            "--labels a file with one label for each row, in the same order."
        )
    features = [name for name in getattr(rows, "columns", ()) if isinstance(name, str)]
    for name in table:
        if isinstance(name, str) and positions_named(name, features):
            raise ValueError(
                f"Both {path} and {data} have a column {name!r}. Leave it out of {data} with "
                f"--drop {name!r}."
            )
    return table
