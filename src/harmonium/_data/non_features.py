"""Naming the columns that are not what they seem: IDs, free text, dates and codes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from harmonium._common.notices import literal, warn

_FEW_CATEGORIES = 20  # never refused as IDs
_FEWEST_NAMES = 4
_ROWS_CHECKED = 1000
_FEWEST_SITES, _ALPHABET_SIZES = 10, range(4, 28)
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
    """A small table may well have few cells of each category, so it only gets a warning."""
    name = literal(column.name)
    otherwise = f"If these are categories, set visible={{{name}: 'categorical'}} (--categorical)."
    like_an_id = (
        f"Column {name} has {len(labels):,} different values in {len(column):,} rows, like an ID "
        f"or free text, and a model stores every one. Leave it out (--drop). {otherwise}"
    )
    if len(labels) <= _FEW_CATEGORIES:
        are_words = any(len(str(label)) > 1 for label in labels)
        if are_words and len(labels) >= max(_FEWEST_NAMES, 0.75 * len(column)):
            warn(like_an_id)
        return
    words = [x for x in labels if pd.isna(pd.to_numeric(x, errors="coerce"))]
    if len(words) < len(labels) / 10:
        example = f", beside {literal(words[0])}" if words else ""
        raise ValueError(
            f"Column {name} holds numbers as text{example}. Convert it with "
            f"pandas.to_numeric. {otherwise}"
        )
    if len(dates := [x for x in words if _DATE.fullmatch(str(x))]) > len(labels) / 2:
        raise ValueError(
            f"Column {name} holds dates or times, such as {literal(dates[0])}. Leave it out "
            f"(--drop), or turn it into numbers. {otherwise}"
        )
    if len(labels) > len(column) / 2:
        raise ValueError(like_an_id)


def warn_of_numbered_ids(frame: pd.DataFrame, asked: list[str]) -> None:
    """Whole numbers that never repeat, with an ID's name or in too narrow a range for chance."""
    if len(frame) <= _FEW_CATEGORIES:
        return
    for (name, column), family in zip(frame.iloc[:_ROWS_CHECKED].items(), asked, strict=True):
        if family != "auto" or column.dtype.kind not in "iuf" or not column.is_unique:
            continue
        values = column.to_numpy(dtype=float, na_value=np.nan)
        is_whole = np.isfinite(values).all() and (values == values.round()).all()
        if is_whole and (np.ptp(values) < 2 * len(values) or _ID_NAME.search(str(name))):
            name = literal(name)
            warn(
                f"Column {name} holds whole numbers that never repeat, like an ID. Leave it "
                f"out (--drop). If it is a measurement, set visible={{{name}: 'gaussian'}}."
            )


def warn_of_codes(rows: np.ndarray) -> None:
    """Whole numbers that stand for letters, as in an alignment.

    A histogram of amounts is smooth, and one of codes is as jagged as a random order.
    """
    codes = np.unique(rows[~np.isnan(rows)])
    if rows.shape[1] < _FEWEST_SITES or len(codes) not in _ALPHABET_SIZES or (codes % 1).any():
        return
    # The root of a count has a variance of 1/4 by chance. What all columns share says nothing.
    roots = np.sqrt([np.sum(rows == code, axis=0) for code in codes])
    roots -= roots.mean(axis=1, keepdims=True)
    spread = roots.var(axis=0, ddof=1).mean()
    # Von Neumann's ratio is 1 in a random order, and far less for a smooth histogram.
    if spread > 1 and np.mean(np.diff(roots, axis=0) ** 2) / (2 * spread) > 0.8:
        warn(
            f"All columns hold whole numbers from {codes[0]:g} to {codes[-1]:g} whose order seems "
            "to mean nothing, like the letters of an alignment. If they are codes, set "
            "visible='categorical' (--set visible=categorical). If not, set visible='gaussian'."
        )
