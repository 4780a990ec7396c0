"""Heavy tails beyond the training rows, where a Gaussian's would be far too sure of themselves."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record

_WIDTH = 0.1  # of the radius, over which the change from a line to a logarithm takes place
_NEAREST_ENDS = 2.0, 4.0  # standard deviations of a column, and of a residual
_ROWS_A_COLUMN, _LEAST_VARIANCE = 2, 1e-5


@dataclass(frozen=True)
class Tails:
    """Draws a standardised row in towards the mean, if it passes the `ends` in some direction.

    Its *radius*, which is 1 at the ends, becomes `1 + width * asinh((radius - 1) / width)`. That is
    one to one, so a density keeps its mass. All its numbers shrink alike, so a sum stays a sum.
    """

    columns: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    directions: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # one in each column
    ends: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def around(cls, rows: np.ndarray, columns: np.ndarray) -> Self:
        """The directions are each column, and its residual from a regression on the others."""
        whole = rows[~np.isnan(rows[:, columns]).any(axis=1)][:, columns]
        directions = [identity := np.eye(len(columns))]
        if len(whole) > _ROWS_A_COLUMN * len(columns):
            with blas_threads(1):
                precision = np.linalg.inv(whole.T @ whole / len(whole) + _LEAST_VARIANCE * identity)
            directions.append(precision / np.sqrt(precision.diagonal()))
        ends = np.repeat(_NEAREST_ENDS[: len(directions)], len(columns))
        return cls(columns, np.hstack(directions), np.array([-ends, ends])).widened(rows)

    def widened(self, rows: np.ndarray) -> Self:
        reached = np.vstack([self.ends, self._along(rows)])
        return replace(self, ends=np.array([reached.min(axis=0), reached.max(axis=0)]))

    def __bool__(self) -> bool:
        return len(self.columns) > 0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """In place."""
        if self:
            radii = self._radii(rows)
            shares = (1 + _WIDTH * np.arcsinh((radii - 1) / _WIDTH)) / radii
            rows[:, self.columns] *= shares[:, None]
        return rows

    def undo(self, rows: np.ndarray) -> np.ndarray:
        """In place. Gives each row's log-Jacobian of this step, over its observed cells."""
        radii = self._radii(rows)
        beyond, n_cells = (radii - 1) / _WIDTH, np.sum(~np.isnan(rows[:, self.columns]), axis=1)
        growth = (1 + _WIDTH * np.sinh(beyond)) / radii
        rows[:, self.columns] *= growth[:, None]
        return np.log(np.cosh(beyond)) + (n_cells - 1) * np.log(growth)

    def _radii(self, rows: np.ndarray) -> np.ndarray:
        along = self._along(rows)
        return np.maximum(along / self.ends[0], along / self.ends[1]).max(axis=1, initial=1)

    def _along(self, rows: np.ndarray) -> np.ndarray:
        """0 in each direction that needs a missing cell."""
        own = rows[:, self.columns]
        with blas_threads(1):
            is_known = np.isnan(own) @ np.abs(self.directions) == 0
            return np.nan_to_num(own) @ self.directions * is_known

    def record(self) -> Record:
        return {"columns": self.columns, "directions": self.directions, "ends": self.ends}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["columns"], record["directions"], record["ends"])
