"""Noticing a row of totals, or a note, that has as many cells as the data."""

import re
import warnings

import numpy as np
import pandas as pd

from harmonium._io.column_types import Interpreter

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\W*", re.IGNORECASE)


def check_last_row(
    features: pd.DataFrame, readers: dict[int, Interpreter], line: int, width: int
) -> None:
    """`readers` are those of the columns that were read as text."""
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
            warnings.warn(
                f"The last row (line {line}) is the sum of the rows above it, and was read as "
                "data. If it is a row of totals, remove it from the file.",
                stacklevel=2,
            )
