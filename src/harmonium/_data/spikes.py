"""Columns in which many cells hold one exact value, such as tips of 0."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from harmonium._io.model_file import Record

_LEAST_SHARE, _FEWEST_CELLS = 0.1, 10
_LEAST_LEAD = 3  # times the count of the next most common value
_GAP = 0.3  # of the median distance to the other cells; a wider one bends straight relations


@dataclass(frozen=True)
class Spikes:
    """All other values move a gap away from the spike, which so becomes a cluster of its own.

    Whatever a model draws within the gap is the spike. Elsewhere, densities are unchanged.
    """

    columns: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    gaps: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, cells_by_column: dict[int, np.ndarray]) -> Self:
        found = []
        for column, cells in cells_by_column.items():
            distinct, counts = np.unique(cells, return_counts=True)
            if len(distinct) < 3:  # they are apart already
                continue
            second, most = np.sort(counts)[-2:]
            if most >= max(_LEAST_SHARE * len(cells), _FEWEST_CELLS, _LEAST_LEAD * second):
                value = distinct[counts.argmax()]
                found.append(
                    (
                        column,
                        value,
                        _GAP * np.median(np.abs(cells[cells != value] - value)),
                    )
                )
        return cls(*map(np.array, zip(*found, strict=True)))

    def __bool__(self) -> bool:
        return len(self.columns) > 0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not self:
            return values
        values, at = values.astype(np.float64), (..., self.columns)
        offsets = values[at] - self.values
        values[at] += self.gaps * np.sign(offsets) * (np.abs(offsets) > self.tolerances)
        return values

    @property
    def tolerances(self) -> np.ndarray:
        """A spike that has passed through float32 is still the spike."""
        return np.minimum(np.abs(self.values) * np.finfo(np.float32).eps, self.gaps / 1000)

    def undo(self, opened: np.ndarray) -> np.ndarray:
        """In place."""
        offsets = opened[..., self.columns] - self.values
        opened[..., self.columns] = self.values + (offsets - offsets.clip(-self.gaps, self.gaps))
        return opened

    def record(self) -> Record:
        return {"columns": self.columns, "values": self.values, "gaps": self.gaps}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["columns"], record["values"], record["gaps"])
