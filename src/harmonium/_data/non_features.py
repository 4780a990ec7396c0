"""Naming the columns that are unlikely to be features: IDs, free text and dates."""

import re
from typing import Any

import numpy as np
import pandas as pd

from harmonium._common.notices import warn

_FEW_CATEGORIES = 20  # never mistaken for IDs
_ROWS_CHECKED = 1000
_DATE = re.compile(
    r"""\s*( \d{4}[-/.]\d\d?([-/.]\d\d?)?
           | \d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d(\d\d)?
           | [a-z]{3,9}\.?\ \d\d?,\ \d{4}
           | \d\d?:\d\d(:\d\d)?
        )([\sT].*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_ID_NAME = re.compile(r"(?i:^|[\W_])(?i:id|index)$|[a-z](Id|ID)$|^Unnamed: 0$")


def refuse_doubtful_text(column: pd.Series, labels: list[Any]) -> None:
    if len(labels) <= _FEW_CATEGORIES:
        return
    name = column.name
    otherwise = f"If these are categories, set visible={{{name!r}: 'categorical'}} (--categorical)."
    words = [x for x in labels if pd.isna(pd.to_numeric(x, errors="coerce"))]
    if len(words) < len(labels) / 10:
        example = f", beside {words[0]!r}" if words else ""
        raise ValueError(
            f"Column {name!r} holds numbers as text{example}. Convert it with "
            f"pandas.to_numeric. {otherwise}"
        )
    if len(dates := [x for x in words if _DATE.fullmatch(str(x))]) > len(labels) / 2:
        raise ValueError(
            f"Column {name!r} holds dates or times, such as {dates[0]!r}. Leave it out (--drop), "
            f"or turn it into numbers. {otherwise}"
        )
    if len(labels) > len(column) / 2:
        raise ValueError(
            f"Column {name!r} has {len(labels):,} different values in {len(column):,} rows, like "
            f"an ID or free text. Leave it out (--drop). {otherwise}"
        )


def warn_of_numbered_ids(frame: pd.DataFrame, asked: list[str]) -> None:
    """Whole numbers that never repeat, by a name or in a range too narrow for chance."""
    if len(frame) <= _FEW_CATEGORIES:
        return
    for (name, column), family in zip(frame.iloc[:_ROWS_CHECKED].items(), asked, strict=True):
        if family != "auto" or column.dtype.kind not in "iuf" or not column.is_unique:
            continue
        values = column.to_numpy(dtype=float, na_value=np.nan)
        is_whole = np.isfinite(values).all() and (values == values.round()).all()
        if is_whole and (np.ptp(values) < 2 * len(values) or _ID_NAME.search(str(name))):
            warn(
                f"Column {name!r} holds whole numbers that never repeat, like an ID. Leave it "
                f"out (--drop). If it is a measurement, set visible={{{name!r}: 'gaussian'}}."
            )
