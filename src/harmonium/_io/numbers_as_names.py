"""Telling a header of years, doses or wavelengths from one more row of numbers."""

import numpy as np

from harmonium._io.cells import to_number

# Each sign of a header is rare in a row of data. One strong sign raises doubt, and more settle it.
DOUBTFUL, CERTAIN = 2, 3
_YEARS = (1800, 2100)
_FEWEST_ROWS = 3  # to tell what is usual in a column


def evidence(top: list[str], columns: list[list[str]], has_new_label: bool) -> int:
    """Points for `top` being names. `columns` has the cells below each of its numbers.

    `has_new_label` is whether the row also has a word that its column would not lead one to expect.
    """
    names = _values(top)
    steps, n = np.diff(names), len(names)
    is_ordered = (steps > 0).all() or (steps < 0).all()
    if not (is_ordered or has_new_label) or not np.isfinite(names).all():
        return 0
    height = min(map(len, columns))
    rows = np.column_stack([_values(column[:height]) for column in columns])
    are_years = bool(_are_years(names) and not _are_years(rows).any())
    is_even = n > 2 and _is_even(names) and not _is_even(np.sort(rows)).any()
    points = are_years * (min(n, 2) + (n > 1 and (is_even or abs(steps[0]) == 1)))
    if height < _FEWEST_ROWS or not len(seen := rows[np.isfinite(rows)]):
        return points
    is_far = np.abs(names - np.median(seen)) > 2 * np.ptp(seen)
    if n == 1:
        return points and points + int(is_far[0]) + has_new_label
    is_round = (names % 1 == 0).all() and np.mean(seen % 1 != 0) > 0.5
    if not is_ordered:
        return DOUBTFUL * bool(are_years or is_round or is_far.all())
    points += is_even * min(n // 2, CERTAIN) + int(is_round and (n > 2 or are_years))
    points += (is_far.mean() > 0.5) * min(n - 1, DOUBTFUL)
    return int(points + has_new_label * DOUBTFUL)


def is_year(cell: str) -> bool:
    return cell.strip().isdecimal() and _YEARS[0] <= float(cell) <= _YEARS[1]


def _values(cells: list[str]) -> np.ndarray:
    return np.array([to_number(cell.replace(",", ".")) for cell in cells], dtype=float)


def _are_years(rows: np.ndarray) -> np.ndarray:
    return ((_YEARS[0] <= rows) & (rows <= _YEARS[1]) & (rows == rows.round())).all(axis=-1)


def _is_even(rows: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        steps = np.diff(rows)
    return (np.isclose(steps, steps[..., :1], atol=0) & (steps != 0)).all(axis=-1)
