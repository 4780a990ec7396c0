"""Noticing a row of totals, or a note, that has as many cells as the data."""

import re
import warnings

import numpy as np

from harmonium._io.cells import is_text, shown
from harmonium._io.text_layout import Layout

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\W*", re.IGNORECASE)


def check_last_row(values: np.ndarray, line: int, layout: Layout) -> None:
    """`values` are the features, with codes in the columns that have a codebook."""
    if len(values) < 4:
        return
    is_coded = np.isin(layout.features, list(layout.codebooks))
    numbers = values[:, ~is_coded] if is_coded.any() else values
    cells = {
        at: list(layout.codebooks[layout.features[at]])[int(values[-1, at])]
        for at in np.flatnonzero(is_coded)
    }
    n_filled = sum(map(bool, cells.values())) + np.isfinite(numbers[-1]).sum()
    for at, cell in cells.items():
        position = layout.features[at]
        is_note = position == 0 and n_filled == 1 and layout.width > 2 and is_text(cell)
        is_new = values[-1, at] not in values[:-1, at] and position not in layout.categorical
        if is_new and (is_note or _SUMMARY.fullmatch(cell)):
            raise ValueError(
                f"{layout.place(line, position)}: {shown(cell)} looks like a note or a row of "
                f"totals. Remove the line, {layout.other_readings(position)}."
            )
    # In a file of nothing but numbers, the word "Total" would have been refused.
    if np.isfinite(numbers[-1]).sum() < layout.width and _ends_with_sums(numbers):
        warnings.warn(
            f"The last row (line {line}) is the sum of the rows above it, and was read as data. "
            "If it is a row of totals, remove it from the file.",
            stacklevel=2,
        )


def _ends_with_sums(values: np.ndarray) -> bool:
    above, last = values[:-1], values[-1]
    sums = above.sum(axis=0, where=~np.isnan(above))
    is_largest = (last > np.fmax.reduce(above)).any()
    return is_largest and (np.isclose(sums, last) | np.isnan(last)).all()
