"""The columns of a file that hold what is to be predicted, which may be text."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harmonium._files.cells import is_text, shown, to_number, unescape_name
from harmonium._files.columns import Column, folded, position_of, positions_named

_WORDS_THAT_ARE_LABELS = ("true", "false", "none")


class Targets(NamedTuple):
    columns: Sequence[Column] = ()
    required: bool = True  # if not, they are names, and those that the file lacks are passed over

    def positions(self, width: int, names: Sequence[str] = ()) -> list[int]:
        present = [c for c in self.columns if self.required or positions_named(str(c), names)]
        return list(dict.fromkeys(position_of(c, width, names, "--target") for c in present))


class Codebook(dict[str, int]):
    """Numbers each spelling as it comes, so that text can pass through a parser of numbers."""

    def code(self, cell: str) -> int:
        return self.setdefault(cell.strip(), len(self))

    def decode(self, codes: np.ndarray, decimal: str) -> np.ndarray:
        """Numbers if all cells are, and otherwise text. A missing cell is NaN."""
        numbers = [
            None if c.lower() in _WORDS_THAT_ARE_LABELS else to_number(c, decimal) for c in self
        ]
        if None not in numbers:
            values = np.array(numbers)
            whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
            return values.astype(np.int64 if whole else np.float64)[codes.astype(int)]
        _warn_of_near_twins([cell for cell in self if is_text(cell)])
        labels = [
            np.nan if x != x else unescape_name(c) for c, x in zip(self, numbers, strict=True)
        ]
        return np.array(labels, dtype=object)[codes.astype(int)]


def as_table(columns: dict[Any, np.ndarray]) -> pd.DataFrame | None:
    return pd.DataFrame(columns) if columns else None


def _warn_of_near_twins(labels: list[str]) -> None:
    first_spellings: dict[str, str] = {}
    for label in labels:
        if (first := first_spellings.setdefault(folded(label), label)) != label:
            warnings.warn(
                f"The labels {shown(first)} and {shown(label)} differ only in letter case or "
                "spaces, and count as two classes. If they are one, spell them alike.",
                stacklevel=2,
            )
            return
