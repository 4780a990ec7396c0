"""Tables with typed columns: reading Parquet, and applying a request to any of them."""

import pandas as pd

from harmonium._common.limits import check_columns
from harmonium._io.cells import Missing
from harmonium._io.opening import Stream, explained, optional
from harmonium._io.request import Contents, Request


def read_parquet(stream: Stream) -> pd.DataFrame:
    optional("pyarrow", "parquet")
    with explained("Parquet file"):
        table = pd.read_parquet(stream)
    # Parquet must name its columns, so those of an array are stored as "0", "1" and so on.
    is_unnamed = list(map(str, table)) == list(map(str, range(table.shape[1])))
    return table.set_axis(range(table.shape[1]) if is_unnamed else list(map(str, table)), axis=1)


def contents(table: pd.DataFrame, request: Request) -> Contents:
    """Apply the request's options, and set columns apart."""
    if table.empty:
        raise ValueError(f"there are no rows of data: the table has shape {table.shape}.")
    check_columns(width := table.shape[1])
    names = [name for name in table if isinstance(name, str)]
    whole, table = table, table.copy(deep=False)
    if spellings := [*request.missing, *request.known.missing]:
        is_named = Missing(spellings).is_named
        table = table.apply(lambda cells: cells.mask(cells.isin(filter(is_named, cells.unique()))))
    for at in request.categorical_in(width, names):
        labels = table.iloc[:, at].astype("category")
        table.isetitem(at, labels.cat.rename_categories(lambda x: str(x).removesuffix(".0")))
    targets = request.targets_in(width, names)
    kept = request.features_in(width, targets, names)
    return Contents(table.iloc[:, kept], table.iloc[:, targets] if targets else None, kept, whole)
