"""Telling, once all its cells are read, whether a column holds numbers, booleans or labels."""

import math
import re
import unicodedata
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harmonium._io.cells import is_boolean, is_text, meaning, shown, to_number, unescape_cell
from harmonium._io.text_layout import Layout
from harmonium._io.text_numbers import bad_cell, number_in

# $1,200 or 12 kg, but neither A1 nor 18-25.
_QUANTITY = re.compile(r"[^\w]*\d[\d\s.,'\N{RIGHT SINGLE QUOTATION MARK}]*(?P<unit>[^\d)]*)\)?")
_MAYBE_MISSING = ("none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?")


@dataclass(frozen=True)
class CodedColumn:
    position: int
    codes: np.ndarray  # into the column's codebook, one a row
    lines: np.ndarray
    layout: Layout

    def as_feature(self) -> Any:
        if self.position in self.layout.categorical:
            return pd.Categorical(self._labels())[self.codes]
        if self._filled and all(map(is_boolean, self._filled)):
            flags = pd.array(self._numbers(), dtype="boolean")
            return flags if flags.isna().any() else flags.to_numpy(dtype=bool)
        if self.position in self.layout.numeric or not any(map(is_text, self._filled)):
            return self._numbers()
        self._refuse_numbers_among_text()
        self._warn_of_doubtful_gaps()
        return self._labels()[self.codes]

    def as_target(self) -> np.ndarray:
        """Numbers if all cells are, and otherwise text."""
        labels = [cell for cell in self._spellings if not self.layout.gaps.among_labels(cell)]
        if self.position in self.layout.categorical or not all(map(self._is_plain, labels)):
            return self._labels()[self.codes]
        values = self._numbers()
        whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
        return values.astype(np.int64 if whole else np.float64)

    @cached_property
    def _spellings(self) -> list[str]:
        return list(self.layout.codebooks[self.position])

    @cached_property
    def _filled(self) -> list[str]:
        return [cell for cell in self._spellings if not self.layout.gaps.among_numbers(cell)]

    def _is_plain(self, cell: str) -> bool:
        number = to_number(cell, self.layout.decimal)
        return number is not None and not math.isnan(number) and not is_boolean(cell)

    def _line_of(self, cell: str) -> int:
        return self.lines[np.argmax(self.codes == self._spellings.index(cell))]

    def _place_of(self, cell: str) -> str:
        return self.layout.place(self._line_of(cell), self.position)

    def _numbers(self) -> np.ndarray:
        numbers = [number_in(cell, self.layout) for cell in self._spellings]
        if None in numbers:
            cell = self._spellings[numbers.index(None)]
            raise bad_cell(cell, self._line_of(cell), self.position, self.layout)
        return np.array(numbers)[self.codes]

    def _labels(self) -> np.ndarray:
        """What each spelling stands for: a label, or NaN."""
        known = self.layout.categorical.get(self.position, ())
        labels = {
            cell: unicodedata.normalize("NFC", unescape_cell(cell))
            for cell in self._spellings
            if cell in known or not self.layout.gaps.among_labels(cell)
        }
        if not known:
            self._warn_of_twins(labels)
        return np.array([labels.get(cell, np.nan) for cell in self._spellings], dtype=object)

    def _refuse_numbers_among_text(self) -> None:
        words = [cell for cell in self._filled if is_text(cell)]
        numbers = [cell for cell in self._filled if not is_text(cell) and not is_boolean(cell)]
        units = {match and match["unit"] for match in map(_QUANTITY.fullmatch, words)}
        are_quantities = len(units) == 1 and None not in units
        if 0 < len(numbers) < len(words) and not are_quantities:
            raise ValueError(
                f"{self._place_of(numbers[0])}: {shown(numbers[0])} is a number in a column of "
                f"text. Correct it, {self.layout.other_readings(self.position)}."
            )
        bad = words if numbers or are_quantities else list(filter(_SPREADSHEET_ERROR.match, words))
        if bad:
            raise bad_cell(bad[0], self._line_of(bad[0]), self.position, self.layout)

    def _warn_of_doubtful_gaps(self) -> None:
        gaps = self.layout.gaps
        if gaps.are_settled:
            return
        if "NA" in self._spellings and all(re.fullmatch("[A-Z]{2}", c) for c in self._filled):
            _warn(
                f"In {self._place_of('NA')}, 'NA' was read as missing. If it is a code like the "
                "others, use missing='' (--missing '')."
            )
        if all(len(cell) == 1 for cell in self._filled):
            return  # a dash among single letters is a gap in an alignment
        for cell in self._spellings:
            if cell.lower() in _MAYBE_MISSING and not gaps.among_labels(cell):
                _warn(
                    f"In {self._place_of(cell)}, {cell!r} was read as a category. Use "
                    f"missing={cell!r} (--missing={cell}) if it is not one, or "
                    f"categorical={self.position} (--categorical {self.position}) if it is."
                )

    def _warn_of_twins(self, labels: dict[str, str]) -> None:
        first_spellings: dict[Any, str] = {}
        for cell, label in labels.items():
            if (first := first_spellings.setdefault(meaning(label), label)) != label:
                _warn(
                    f"In {self._place_of(cell)}, the labels {shown(first)} and {shown(label)} are "
                    "nearly the same, and count as two. If they are one, spell them alike."
                )
                return


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
