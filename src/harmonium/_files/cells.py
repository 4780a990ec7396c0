"""What one cell of a text table means, and how a column's name is kept as text."""

import math
from functools import lru_cache

_MISSING = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING, math.nan)
_FORMULA_STARTS = ("=", "+", "-", "@")
_LONGEST_SHOWN = 40

SWAP_MARKS = str.maketrans(",.", ".,")


@lru_cache(maxsize=4096)
def to_number(cell: str, decimal: str = ".") -> float | None:
    """The cell's value: NaN if it is missing, None if it is text."""
    spelling = cell.replace("\N{MINUS SIGN}", "-")
    if decimal == ",":
        spelling = spelling.translate(SWAP_MARKS)
    if "_" in spelling:  # Python would take the code 2024_01 for 202401.
        return None
    try:
        return float(spelling)
    except ValueError:
        return _WORDS.get(spelling.strip().lower())


def is_text(cell: str) -> bool:
    """Whether the cell is neither missing nor a number, whatever the decimal mark."""
    return to_number(cell, ".") is None and to_number(cell, ",") is None


def is_number(cell: str) -> bool:
    return not is_text(cell) and cell.strip().lower() not in _MISSING


def shown(text: str) -> str:
    """Users' text as it may appear in a one-line message."""
    return repr(text[:_LONGEST_SHOWN]) + ("..." if len(text) > _LONGEST_SHOWN else "")


def escape_name(name: str) -> str:
    """Put the spreadsheets' apostrophe before a name that would pass for a formula or a value."""
    return f"'{name}" if _needs_escape(name) else name


def unescape_name(cell: str) -> str:
    return cell.removeprefix("'") if _needs_escape(cell) else cell


def _needs_escape(name: str) -> bool:
    # Looking past apostrophes gives the names =x and '=x different escapes.
    bare = name.lstrip("'").strip()
    return bare.startswith(_FORMULA_STARTS) or not is_text(bare)
