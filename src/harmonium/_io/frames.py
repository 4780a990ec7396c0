"""Files that hold one table with typed columns: Parquet, ARFF and xlsx."""

import warnings

import pandas as pd

from harmonium._io.cells import Missing, shown
from harmonium._io.delimited import Delimited
from harmonium._io.libraries import explained, optional
from harmonium._io.limits import check_columns
from harmonium._io.opening import Stream
from harmonium._io.request import Contents, Request


def read_parquet(stream: Stream) -> pd.DataFrame:
    optional("pyarrow", "parquet")
    with explained("Parquet file"):
        table = pd.read_parquet(stream)
    # Parquet must name its columns, so those of an array are stored as "0", "1" and so on.
    is_unnamed = list(map(str, table)) == list(map(str, range(table.shape[1])))
    return table.set_axis(range(table.shape[1]) if is_unnamed else list(map(str, table)), axis=1)


def read_arff(text: str) -> pd.DataFrame:
    # SciPy's reader refuses sparse rows, accents, and quotes that the first row lacks.
    arff = optional("arff", "arff")
    with explained("ARFF file", "Correct it, or save the rows as CSV."):
        found = arff.loads(text)
        kinds = {
            name: pd.CategoricalDtype(kind) if isinstance(kind, list) else float
            for name, kind in found["attributes"]
            if kind != "STRING"
        }
        return pd.DataFrame(found["data"], columns=list(dict(found["attributes"]))).astype(kinds)


def read_sheet(stream: Stream) -> Delimited:
    """As text, so that titles and headers are found as in any other table."""
    optional("openpyxl", "excel")
    with explained("workbook"):
        sheets = pd.read_excel(stream, None, header=None, dtype=object, na_filter=False)
    name = max(sheets, key=lambda name: sheets[name].size)  # not a cover or a page of notes
    if sum(not sheet.empty for sheet in sheets.values()) > 1:
        problem = f"Only the largest sheet, {shown(name)}, was read"
        warnings.warn(f"{problem}. To read another, save it by itself.", stacklevel=2)
    has_begun = (sheets[name] != "").any().cummax()  # a table need not start in column A
    return as_delimited(sheets[name].loc[:, has_begun], header=False)


def as_delimited(table: pd.DataFrame, header: bool) -> Delimited:
    return Delimited(table.to_csv(header=header, index=False, lineterminator="\n").encode(), ",")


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
