"""A column of a ratings file. Each distinct spelling is kept, and interpreted, once."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from harmonium._io.cells import is_missing, shown, to_number, unescape_cell

# As str() writes a whole number or numpy.savetxt a float. Others, such as 007, are text.
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})([.,]0)?|\d\.\d{18}e\+(0\d|1[0-4])")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,\s]\d{3})+")


class Spellings:
    def __init__(self, role: str, position: int, name: str | None) -> None:
        self._role, self.position, self._name = role, position, name
        self._numbers: dict[str, int] = {}
        self._first_lines: list[int] = []
        self._parts: list[np.ndarray] = []

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        places, distinct = pd.factorize(np.array(cells, object))
        numbers = np.array(
            [self._numbers.setdefault(x.strip(), len(self._numbers)) for x in distinct], np.int32
        )
        self._parts.append(numbers[places])
        if len(self._numbers) > len(self._first_lines):
            firsts = np.unique(self._parts[-1], return_index=True)
            self._first_lines += [
                lines[at] for at in firsts[1][firsts[0] >= len(self._first_lines)]
            ]

    def as_ids(self) -> Any:
        """Whole numbers if all are spelt as such, and otherwise text."""
        self._refuse(lambda cell: not cell, f"has no {self._role}. Fill it in or remove the line.")
        self._refuse(lambda cell: cell == self._name, "repeats the header. Remove the line.")
        wholes = list(map(_as_whole, self._numbers))
        texts = [x for x, n in zip(self._numbers, wholes, strict=True) if n is None]
        if all(map(is_missing, texts)):
            self._refuse(is_missing, f"has no {self._role}. Fill it in or remove the line.")
            return self._spread(np.array(wholes, np.int64))
        self._doubt(is_missing, "If it stands for a missing one, remove those lines.")
        if all(map(_GROUPED.fullmatch, texts)):
            self._doubt(
                set(texts).__contains__, "If it is a number, remove the thousands separators."
            )
        return self._spread(np.array(list(map(unescape_cell, self._numbers)), object))

    def as_ratings(self, decimal: str, separator: str) -> np.ndarray:
        self._refuse(is_missing, "has no rating. An unrated item needs no line: remove it.")
        mark = self._guess_decimal(separator) if decimal == "auto" else decimal
        values = {cell: to_number(cell, mark) for cell in self._numbers}
        self._refuse(
            lambda cell: (value := values[cell]) is None or not math.isfinite(value),
            f"is not a rating: a finite number, with {mark!r} as its decimal mark. Correct it, or "
            "name the right columns with --columns USER,ITEM[,RATING].",
        )
        return self._spread(np.array(list(values.values()), np.float64))

    def _guess_decimal(self, separator: str) -> str:
        marked = [cell for cell in self._numbers if "," in cell or "." in cell]
        clear = [cell for cell in marked if not _MAYBE_THOUSANDS.fullmatch(cell)]
        mark = "," if marked and "," in (clear or marked)[0] else "."
        if not clear and (mark == "," or separator == ";"):
            self._refuse(
                marked.__contains__,
                f"may be a fraction or thousands. Use --decimal {mark} for a "
                "fraction, or save the file without thousands separators.",
            )
        return mark

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return values[np.concatenate(self._parts)]

    def _place_of(self, is_wanted: Callable[[str], bool]) -> str | None:
        for cell, line in zip(self._numbers, self._first_lines, strict=True):
            if is_wanted(cell):
                return f"line {line}, column {self.position + 1} ({shown(cell)})"
        return None

    def _doubt(self, is_odd: Callable[[str], bool], fix: str) -> None:
        if place := self._place_of(is_odd):
            message = f"In the ratings, {place} was read as the name of one {self._role}. {fix}"
            warnings.warn(message, stacklevel=2)

    def _refuse(self, is_wrong: Callable[[str], bool], problem: str) -> None:
        if place := self._place_of(is_wrong):
            raise ValueError(f"{place} {problem}")


def _as_whole(cell: str) -> int | None:
    if not (match := _WHOLE.fullmatch(cell)):
        return None
    if match[1]:
        return int(match[1])
    return int(float(cell)) if float(cell).is_integer() else None
