"""Reading a table from delimited text."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from harmonium._common.notices import shown, warn
from harmonium._io import cells, header
from harmonium._io.body import Body, TextColumn
from harmonium._io.cells import Missing
from harmonium._io.column_types import Interpreter
from harmonium._io.delimited import WHITE_SPACE, Delimited
from harmonium._io.request import Contents, Request
from harmonium._io.table_start import find_body

# Rows of only 0 and 1, one of which has a leading zero or is too long for a likely number.
_BARE_BITS = re.compile(rb"(?=\s*(?:[01]++ *(?:\n\s*|\Z))++\Z)[01\s]*?\b(0[01]|[01]{9})")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\W*", re.IGNORECASE)
_BOOLEANS = {"True", "False", "TRUE", "FALSE", "true", "false"}


def read_table(source: Delimited, request: Request) -> Contents:
    is_header = partial(header.names_columns, request=request)
    if request.labels_for:
        source = _with_whole_labels(source, request)
        is_header = partial(header.names_labels, request=request, source=source)
    elif not request.categorical and _BARE_BITS.match(source.content):
        spaced = source.content.replace(b"0", b"0 ").replace(b"1", b"1 ")
        source = Delimited(spaced, "space")
    body = find_body(source, source.first_rows(100), request, is_header)
    width, names = body.width, body.names
    sample = list(zip(*(row.cells for row in body.sample), strict=False))
    n_indices = int(bool(body.header) and width > 1 and header.is_row_index(names[0], sample[0]))
    targets = request.targets_in(width, names, first=n_indices)
    features = request.features_in(width, [*targets, *range(n_indices)], names)
    body.refuse_faults(features + targets)
    spacers = _spacers(body, features)
    features = [at for at in features if at not in spacers]
    _check_names(names, kept := features + targets)

    in_model, known = request.known.find(features, names), request.known.categories
    categories: dict[int, Collection[str]] = dict.fromkeys(request.categorical_in(width, names), ())
    categories |= {at: set(map(str, known[own])) for at, own in in_model.items() if own in known}
    free = ((r.line, at, r.cells[at]) for r in body.sample for at in kept if at not in categories)
    decimal = request.decimal
    decimal = cells.guess_decimal(free, source.separator) if decimal == "auto" else decimal
    missing = Missing([*request.missing, *request.known.missing])

    kinds = {at: kind for at in features if (kind := _text_dtype(sample[at]))}
    kinds |= dict.fromkeys([*categories, *targets], "object")  # pandas would respell 007 and TRUE
    table = body.parse(kinds, decimal, missing.spellings)
    if unclear := [at for at in features if at not in kinds and not _is_finite(table[at])]:
        kinds |= dict.fromkeys(unclear, "object")
        table = body.parse(kinds, decimal, missing.spellings)
    readers = {}
    for at in table.select_dtypes(exclude="number").columns.intersection(kept).tolist():
        column = TextColumn(table, at, body)
        readers[at] = Interpreter(column, decimal, missing, categories.get(at), at in in_model)
    labels = {names[at] if names else at: readers[at].as_target() for at in targets}
    if request.labels_for:
        return Contents(None, pd.DataFrame(labels), features, None)
    rows = _converted(table, features, readers, missing)
    _check_last_row(rows, readers, table.index[-1], width)
    if names:
        rows.columns = [names[at] for at in features]
    elif (rows.dtypes == np.float64).all():
        rows = np.array(rows, order="C")
    whole = _as_spelt(body, decimal, categories) if request.whole else None
    return Contents(rows, pd.DataFrame(labels) if labels else None, features, whole)


def _with_whole_labels(source: Delimited, request: Request) -> Delimited:
    """In a list of labels such as "polar bear", a space does not begin another column."""
    if source.separator != WHITE_SPACE or request.targets.columns or request.separator != "auto":
        return source
    is_words = any(all(map(cells.is_text, row.cells)) for row in source.first_rows(100)[1:])
    return Delimited(source.content, "tab") if is_words else source


def _spacers(body: Body, columns: list[int]) -> set[int]:
    """Columns with no name and no cells, as sheets have in a margin or between groups."""
    empty = {at for at in columns if body.names and not body.names[at]}
    rows = islice(body.source.rows(), body.sample[0].position, None)
    while empty and (row := next(rows, None)):
        empty = {at for at in empty if at >= len(row.cells) or not row.cells[at].strip()}
    return empty


def _check_names(names: list[str], kept: list[int]) -> None:
    seen = set()
    for at in kept if names else ():
        if not names[at] or names[at] in seen:
            problem = f"repeats the name {shown(names[at])}" if names[at] else "has no name"
            raise ValueError(
                f"in the header, column {at + 1} {problem}. Give it a name of its own, "
                f"or leave it out with drop={at} (--drop {at})."
            )
        seen.add(names[at])


def _text_dtype(sample: Sequence[str]) -> str | None:
    """None for what pandas converts. Categories are faster only where labels recur."""
    distinct = set(sample)
    if distinct <= _BOOLEANS or not any(cells.is_text(x) or cells.is_boolean(x) for x in distinct):
        return None
    return "category" if 2 * len(distinct) < len(sample) else "object"


def _is_finite(column: pd.Series) -> bool:
    """Whether pandas found only booleans, or finite numbers and missing cells."""
    if column.dtype.kind == "O":
        return pd.api.types.infer_dtype(column) == "boolean"
    return not np.isinf(column.to_numpy()).any()


def _converted(
    table: pd.DataFrame, positions: list[int], readers: dict[int, Interpreter], missing: Missing
) -> pd.DataFrame:
    plain = [at for at in positions if at not in readers]
    values = table[plain].to_numpy(np.float64, copy=True)
    if missing.numbers:
        values[np.isin(values, missing.numbers)] = np.nan
    others = [readers[at].as_feature().rename(at) for at in positions if at in readers]
    numbers = [pd.DataFrame(values, columns=plain, copy=False)] if plain else []
    return pd.concat(numbers + others, axis=1)[positions]


def _as_spelt(body: Body, decimal: str, categorical: Collection[int]) -> pd.DataFrame:
    """Every cell as text. Only the decimal mark changes: what we write has points."""

    def spelt(cell: str, position: int) -> str:
        has_comma = decimal == "," and position not in categorical
        if has_comma and cells.to_number(cell, ",") is not None:
            return cell.translate(cells.SWAP_MARKS)
        return cells.unescape_cell(cell)

    table = body.parse(dict.fromkeys(range(body.width), "object"), decimal, [])
    if skipped := [line for line in body.empty_lines if line < table.index[-1]]:
        warn(
            f"Line {skipped[0]} has only empty cells. Such rows ({len(skipped):,} in all) are left "
            "out. To keep one, write NA in a cell."
        )
    rows = [[spelt(cell.strip(), at) for at, cell in enumerate(row)] for row in table.to_numpy()]
    return pd.DataFrame(rows, columns=body.names or None, dtype=object)


def _check_last_row(
    features: pd.DataFrame, readers: dict[int, Interpreter], line: int, width: int
) -> None:
    """Notice a row of totals, or a note. `readers` are those of the columns of text."""
    if len(features) < 4:
        return
    last = features.iloc[-1].dropna()
    for at, cell in last.items():
        if isinstance(cell, str) and readers[at].categories is None:
            others = (r.column.last for position, r in readers.items() if position)
            is_note = at == 0 and len(last) == 1 and width > 2 and not any(others)
            if (is_note or _SUMMARY.fullmatch(cell)) and (features[at] == cell).sum() == 1:
                fix = f"Remove the row, or if it is data, use categorical={at} (--categorical {at})"
                raise readers[at].column.error(cell, f"looks like a note or a row of totals. {fix}")
    # In a file of nothing but numbers, the word "Total" would have been refused.
    if len(numbers := last.index.difference(list(readers))) < width:
        above, ends = np.split(features[numbers].to_numpy(), [-1])
        if (ends > np.fmax.reduce(above)).any() and np.allclose(np.nansum(above, axis=0), ends):
            warn(
                f"The last row (line {line}) is the sum of the rows above it, and was read as "
                "data. If it is a row of totals, remove it from the file."
            )
