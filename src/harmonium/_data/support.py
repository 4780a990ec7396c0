"""The values that columns of numbers can take, as the training rows show them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonium._io.model_file import Record


@dataclass(frozen=True)
class Support:
    """Pairs have shape (2, columns), and are infinite for a column that is not Gaussian."""

    bounds: np.ndarray  # the least and greatest value that is not wild
    fences: np.ndarray  # beyond which a value is wild
    whole: np.ndarray  # whether a column holds only whole numbers
    levels: dict[int, list[float]]  # the sorted values of each column that has few

    @classmethod
    def unlimited(cls, width: int) -> Self:
        limits = np.array([[-np.inf], [np.inf]]).repeat(width, axis=1)
        return cls(limits, limits.copy(), np.zeros(width, bool), {})

    def with_free_column(self) -> "Support":
        free = self.unlimited(1)
        pairs = np.hstack([self.bounds, free.bounds]), np.hstack([self.fences, free.fences])
        return Support(*pairs, np.append(self.whole, False), self.levels)

    def is_wild(self, values: np.ndarray) -> np.ndarray:
        return (values < self.fences[0]) | (values > self.fences[1])

    @property
    def reach(self) -> np.ndarray:
        """The bounds, with half their distance to spare: new rows always go a little beyond."""
        return self.bounds + np.diff(self.bounds, axis=0) * [[-0.5], [0.5]]

    def clipped(self, values: np.ndarray) -> np.ndarray:
        """Clip wild values to the bounds, as their size means nothing, and others to the reach."""
        return np.where(self.is_wild(values), values.clip(*self.bounds), values.clip(*self.reach))

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Round to whole numbers or to a column's levels, in place. Values must be in bounds."""
        values[:, self.whole] = np.rint(values[:, self.whole]) + 0.0  # not -0.0
        for column, own in self.levels.items():
            levels = np.array(own)
            borders = (levels[1:] + levels[:-1]) / 2
            values[:, column] = levels[borders.searchsorted(values[:, column])]
        return values

    def __or__(self, other: Self) -> "Support":
        shared = sorted(self.levels.keys() & other.levels.keys())
        return Support(
            _hull(self.bounds, other.bounds),
            _hull(self.fences, other.fences),
            self.whole & other.whole,
            {at: sorted({*self.levels[at], *other.levels[at]}) for at in shared},
        )

    def record(self) -> Record:
        pairs = {"bounds": self.bounds, "fences": self.fences}
        return pairs | {"whole": self.whole, "levels": list(self.levels.items())}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["bounds"], record["fences"], record["whole"], dict(record["levels"]))


def _hull(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
