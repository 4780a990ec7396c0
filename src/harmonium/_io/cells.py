"""What one cell of a text table means, and how users' text is kept as text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from harmonium._common.notices import shown

_MISSING = frozenset(("", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"))
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_MISSING, math.nan)
_FORMULA_STARTS = ("=", "+", "-", "@")
_PLAIN_SIGNS = re.compile(r"[-+]([\d.,]*|[\d.]+[eE][-+]?\d+)")
_MAYBE_THOUSANDS = re.compile(r"\s*\D?[1-9]\d{0,2}[.,]\d{3}\s*")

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
    return not is_text(cell) and not is_missing(cell)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_boolean(cell: str) -> bool:
    return cell.strip().lower() in ("true", "false")


class Missing:
    """The usual spellings and those that the user names. Naming "" keeps the usual ones as text."""

    def __init__(self, named: Sequence[str]) -> None:
        self._named = {meaning(spelling) for spelling in named}
        self.is_settled = "" in named
        self.numbers = [value for value in self._named if isinstance(value, float)]
        self.spellings = [*named, "NaN", "None", *_MISSING, *map(str.upper, _MISSING)]

    def among_numbers(self, cell: str) -> bool:
        return is_missing(cell) or self.is_named(cell)

    def among_labels(self, cell: str) -> bool:
        # "None" is the usual answer to "which allergies?".
        is_usual = is_missing(cell) and cell.lower() != "none" and not self.is_settled
        return not cell or is_usual or self.is_named(cell)

    def positions_in(self, cells: list[str]) -> list[int]:
        longest = math.inf if self._named else max(map(len, _MISSING))
        return [at for at, x in enumerate(cells) if len(x) <= longest and self.among_labels(x)]

    def is_named(self, cell: object) -> bool:
        return bool(self._named) and meaning(cell) in self._named


def guess_decimal(cells: Iterable[tuple[int, int, str]], separator: str) -> str:
    """The mark of the first number that shows it. A cell comes after its line and position."""
    doubt = None
    for line, position, cell in cells:
        mark = "," if "," in cell else "."
        if mark not in cell or not is_number(cell):
            continue
        if not _MAYBE_THOUSANDS.fullmatch(cell):
            return mark
        # Semicolons come from the countries that write a thousand as 1.000.
        if mark == "," or separator == ";":
            doubt = doubt or ValueError(
                f"line {line}, column {position + 1}: {shown(cell)} may be a fraction or "
                f"thousands. Use decimal={mark!r} (--decimal {mark}) for a fraction, "
                "or save the file without thousands separators."
            )
    if doubt:
        raise doubt
    return "."


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def meaning(label: object) -> float | str:
    """A key that is equal for spellings of one label, such as 1 and 1.0, or Male and male."""
    text = folded(str(label))
    number = to_number(text.replace(",", "."))
    if number is not None and abs(number) < 2**53:
        return number
    return text.rstrip(".") or text


def escape_cell(text: str) -> str:
    """Put the spreadsheets' apostrophe before text that would run as a formula."""
    return f"'{text}" if _is_formula(text) else text


def unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    # Looking past apostrophes gives =x and '=x different escapes.
    bare = text.lstrip("'")
    if bare.startswith(("\t", "\r")):
        return True
    return folded(bare).startswith(_FORMULA_STARTS) and not _PLAIN_SIGNS.fullmatch(bare)
