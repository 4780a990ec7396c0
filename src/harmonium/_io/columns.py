"""Finding the columns that a user names or numbers."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from harmonium._io.cells import folded, shown

Column = str | int


def is_position(column: Column) -> bool:
    return re.fullmatch(r"\s*-?\d+\s*", str(column)) is not None


def positions_named(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` is in `names`; failing an exact match, letter case and stray spaces aside."""
    exact = [position for position, other in enumerate(names) if other == name]
    return exact or [
        position for position, other in enumerate(names) if folded(other) == folded(name)
    ]


def kept_positions(width: int, drop: Sequence[Column], names: Sequence[str] = ()) -> list[int]:
    """The positions that are left of `width` columns once `drop` is left out."""
    dropped = {position_of(column, width, names, "drop (--drop)") for column in drop}
    if len(dropped) == width:
        raise ValueError("drop (--drop) leaves no columns. Keep at least one.")
    return [position for position in range(width) if position not in dropped]


def position_of(column: Column, width: int, names: Sequence[str], option: str) -> int:
    matches = positions_named(column, names) if isinstance(column, str) else []
    if len(matches) == 1:
        return matches[0]
    if is_position(column):
        if -width <= int(column) < width:
            return int(column) % width
        problem = f"there is no column at position {int(column)}"
    elif matches:
        problem = f"{len(matches)} columns are named {shown(str(column))}"
    elif names:
        closest = get_close_matches(str(column), names, n=1, cutoff=0)[0]
        problem = f"no column is named {shown(str(column))} (the closest is {shown(closest)})"
    else:
        problem = f"there is no header in which to find {shown(str(column))}"
    raise ValueError(f"{problem}. {option} takes positions from 0 to {width - 1}.")
