"""Drawing heavy tails in, so that a column's largest values do not flatten all the others."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from harmonium._io.model_file import Record

_N_POINTS = 256  # of a column, by which warps are compared
_WIDTHS = np.array([0.95, 0.85, 0.7, 0.5, 0.25, 0.1, 0.03])  # quantiles of distance to the centre
_TOLERANCE, _SAMPLING_ERROR = 0.3, 4  # nats a value, and in all


@dataclass(frozen=True)
class Warp:
    """`width * asinh((x - centre) / width)` of some columns: a line, then a logarithm.

    It maps all numbers one to one onto all numbers, so a density keeps its mass.
    """

    columns: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    centres: np.ndarray = field(default_factory=lambda: np.empty(0))
    widths: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, distinct: np.ndarray, column: int = 0) -> Self:
        """The mildest that makes sorted values about as likely under a Gaussian as the best does.

        That is often none. Repeats are left out, as a spike would win any likelihood.
        """
        if (n_points := min(len(distinct), _N_POINTS)) < 3:
            return cls()
        points = distinct[np.linspace(0, len(distinct) - 1, n_points).round().astype(int)]
        centres = points[[0, n_points // 2, -1]]
        offsets = points - centres[:, None]
        widths = np.sort(np.abs(offsets))[:, np.ceil(_WIDTHS * (n_points - 1)).astype(int)].T
        ratios = offsets / widths[..., None]
        spreads = widths * np.arcsinh(ratios).std(axis=-1)
        losses = np.log(spreads) + np.log(np.hypot(1, ratios)).mean(axis=-1)
        enough = losses.min() + _TOLERANCE + _SAMPLING_ERROR / n_points
        if points.std() <= np.exp(enough):
            return cls()
        width = (losses.min(axis=1) <= enough).argmax()
        centre = losses[width].argmin()
        return cls(np.array([column]), centres[[centre]], widths[width, [centre]])

    @classmethod
    def joined(cls, warps: list[Self]) -> Self:
        parts = ((warp.columns, warp.centres, warp.widths) for warp in [cls(), *warps])
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def __bool__(self) -> bool:
        return len(self.columns) > 0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not self:
            return values
        values, at = values.astype(np.float64), (..., self.columns)
        values[at] = self.widths * np.arcsinh((values[at] - self.centres) / self.widths)
        return values

    def undo(self, warped: np.ndarray) -> np.ndarray:
        """In place."""
        at = ..., self.columns
        with np.errstate(over="ignore"):
            warped[at] = self.centres + self.widths * np.sinh(warped[at] / self.widths)
        return warped

    def log_slopes(self, warped: np.ndarray) -> np.ndarray:
        """The log-derivative of `undo`. It takes and gives only the warped columns."""
        with np.errstate(invalid="ignore"):  # for missing cells
            return np.logaddexp(warped / self.widths, -warped / self.widths) - np.log(2)

    def record(self) -> Record:
        return {"columns": self.columns, "centres": self.centres, "widths": self.widths}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["columns"], record["centres"], record["widths"])
