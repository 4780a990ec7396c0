"""Telling whether a column that was read as text holds numbers, booleans or labels."""

import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harmonium._common.limits import MOST_CATEGORIES
from harmonium._common.notices import shown
from harmonium._io import cells
from harmonium._io.body import TextColumn
from harmonium._io.cells import Missing, is_boolean, is_number, is_text, to_number

# $1,200 or 12 kg, but not A1, nor a range such as 18-25 or <=50K.
_QUANTITY = re.compile(r"[^\w<>≤≥]*\d[\d\s.,'\u2019]*(?P<unit>[^\d)]*)\)?")
_DIGIT_GROUPS = re.compile(r"[-+]?\d+([\s.,']\d+)+")
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(\d\d)?|\d{4}\.\d\d?\.\d\d?")
_MAYBE_MISSING = ("none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?")


@dataclass(frozen=True)
class Interpreter:
    column: TextColumn
    decimal: str
    missing: Missing
    categories: Collection[str] | None  # if it is to have any: those that a model knows
    is_numeric: bool  # whether a model takes no text here

    def as_feature(self) -> pd.Series:
        if self.categories is not None:
            return self.column.spread(pd.Categorical(self._labels()))
        filled = [cell for cell in self._inspected() if not self.missing.among_numbers(cell)]
        if filled and all(map(is_boolean, filled)):
            flags = pd.array(self._numbers(), dtype="boolean")
            return self.column.spread(flags if flags.isna().any() else flags.astype(bool))
        if self.is_numeric or not any(map(is_text, filled)):
            return self.column.spread(self._numbers())
        self._refuse_numbers_among_text(filled)
        if not self.missing.is_settled:
            self._warn_of_doubtful_missing(filled)
        return self.column.spread(self._labels())

    def as_target(self) -> pd.Series:
        """Numbers if all cells are, and otherwise text."""
        labels = (cell for cell in self.column.spellings if not self.missing.among_labels(cell))
        numbers = (None if is_boolean(cell) else to_number(cell, self.decimal) for cell in labels)
        if self.categories is not None or any(x is None or math.isnan(x) for x in numbers):
            return self.column.spread(self._labels())
        values = self._numbers()
        whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
        return self.column.spread(values.astype(np.int64 if whole else np.float64))

    def error(self, cell: str, problem: str) -> ValueError:
        """An error about a cell, which suggests the other ways to read its column."""
        at = self.column.position
        if not self.is_numeric:
            problem += f", read categories with categorical={at} (--categorical {at})"
        return self.column.error(cell, f"{problem}, or drop the column: drop={at} (--drop {at})")

    def _inspected(self) -> list[str]:
        """The spellings to inspect. Of IDs or free text, which no model takes, a few are enough."""
        spellings = self.column.spellings
        return spellings[:100] if len(spellings) > MOST_CATEGORIES else spellings

    def _numbers(self) -> np.ndarray:
        numbers = []
        for cell in self.column.spellings:
            number = math.nan if self.missing.is_named(cell) else to_number(cell, self.decimal)
            if number is None or math.isinf(number):
                raise self._bad_number(cell)
            numbers.append(number)
        return np.array(numbers)

    def _labels(self) -> np.ndarray:
        """What each spelling stands for: a label, or NaN."""
        known, spellings = self.categories or (), self.column.spellings
        labels, joined = np.array(spellings, dtype=object), "".join(spellings)
        if "'" in joined or not unicodedata.is_normalized("NFC", joined):
            labels[:] = [unicodedata.normalize("NFC", cells.unescape_cell(c)) for c in spellings]
        for at in self.missing.positions_in(spellings):
            labels[at] = labels[at] if spellings[at] in known else np.nan
        seen: dict[float | str, str] = {}
        for cell, label in zip(() if known else self._inspected(), labels, strict=False):
            if label == label and (twin := seen.setdefault(cells.meaning(label), label)) != label:
                pair = f"the labels {shown(twin)} and {shown(label)}"
                fix = "If they are one, spell them alike"
                self.column.warn(cell, f"{pair} are nearly the same, and count as two. {fix}")
                break
        return labels

    def _bad_number(self, cell: str) -> ValueError:
        if to_number(cell, self.decimal) is not None:
            return self.column.error(cell, "is infinite. Replace it with a finite number")
        if is_number(cell) or _DIGIT_GROUPS.fullmatch(cell):
            return self.error(
                cell,
                f"is not a number with {self.decimal!r} as the decimal mark. Use one mark and no "
                "thousands separators, set decimal (--decimal) or separator (--separator)",
            )
        fix = "Correct it, name it in missing (--missing)"
        if cell == self.column.subheading:
            fix = f"If its row is a second header, such as units, remove it. If not, {fix.lower()}"
        return self.error(cell, f"is not a number. {fix}")

    def _refuse_numbers_among_text(self, filled: list[str]) -> None:
        words = [cell for cell in filled if is_text(cell)]
        numbers = [cell for cell in filled if not is_text(cell) and not is_boolean(cell)]
        units = {match and match["unit"] for match in map(_QUANTITY.fullmatch, words)}
        are_quantities = len(units) == 1 and None not in units
        are_quantities &= not all(map(_DOTTED_DATE.fullmatch, words))
        if 0 < len(numbers) < len(words) and not are_quantities:
            raise self.error(numbers[0], "is a number in a column of text. Correct it")
        for cell in words if numbers or are_quantities else filter(_SPREADSHEET_ERROR.match, words):
            raise self._bad_number(cell)

    def _warn_of_doubtful_missing(self, filled: list[str]) -> None:
        if "NA" in self._inspected() and all(re.fullmatch("[A-Z]{2}", cell) for cell in filled):
            fix = "If it is a code like the others, use missing='' (--missing '')"
            self.column.warn("NA", f"'NA' was read as missing. {fix}")
        if all(len(cell) == 1 for cell in filled):
            return  # a dash among single letters is a gap in an alignment
        at = self.column.position
        for cell in self._inspected():
            if cell.lower() in _MAYBE_MISSING and not self.missing.among_labels(cell):
                self.column.warn(
                    cell,
                    f"{cell!r} was read as a category. Use missing={cell!r} (--missing={cell}) if "
                    f"it is not one, or categorical={at} (--categorical {at}) if it is",
                )
