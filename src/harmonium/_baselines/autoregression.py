"""Vector autoregression: ridge regression of a frame on the frames before it.

    x[t] = intercept + sum over k of x[t - k] A[k] + scale * noise

Gradient steps would take very long to find it, as neighbouring frames are nearly collinear.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harmonium._common.blocks import blocks
from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record
from harmonium._training.windows import Windows

_MOST_FRAMES = 50_000  # that are read
_N_FOLDS = 5
_PENALTIES = 10.0 ** np.arange(-6, 3.1, 0.5)  # over the mean variance of an input
_LEAST_VARIANCE = 1e-6  # of what is left of a standardised column


@dataclass(frozen=True)
class Autoregression:
    """One fit for each number of past frames, as a series' first are far less predictable."""

    units: np.ndarray  # the Gaussian ones
    weights: list[np.ndarray]  # past x units
    intercepts: np.ndarray  # past frames available x units, like `scales`
    scales: np.ndarray

    @classmethod
    def fit(cls, windows: Windows) -> Self:
        units = windows.frame_layout.units_of("gaussian")
        n_lags = windows.n_lags if len(units) else 0
        fits = [ridge(replace(windows, n_lags=n), units) for n in range(n_lags + 1)]
        weights, intercepts, errors = zip(*fits, strict=True)
        return cls(units, list(weights), np.array(intercepts), np.sqrt(errors))

    def predict(self, past: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's centre and scale, which are 0 and 1 unless it is Gaussian."""
        centres, scales = np.zeros((2, len(past), width), past.dtype)
        scales += 1
        n_available = (past[:, width :: width + 1] == 0).sum(axis=1)
        for n in np.unique(n_available) if len(self.units) else ():
            rows, weights = np.flatnonzero(n_available == n), self.weights[n]
            inputs = past[rows, : len(weights)]
            # Not BLAS, whose sums depend on its threads and on the other rows.
            predictions = np.einsum("rp,pu->ru", inputs, weights) + self.intercepts[n]
            centres[np.ix_(rows, self.units)] = predictions
            scales[np.ix_(rows, self.units)] = self.scales[n]
        return centres, scales

    def filled(self, windows: Windows, is_missing: np.ndarray, limits: np.ndarray) -> Windows:
        """With some Gaussian cells predicted from their past, in order of time."""
        frames, width = windows.frames.copy(), windows.frame_layout.width
        windows = replace(windows, frames=frames)
        for row in np.flatnonzero(is_missing.any(axis=1)):
            centres, _ = self.predict(windows.read(slice(row, row + 1))[:, width:], width)
            np.copyto(frames[row], centres[0].clip(*limits), where=is_missing[row])
        return windows

    def record(self) -> Record:
        arrays = {"weights": self.weights, "intercepts": self.intercepts, "scales": self.scales}
        return {"units": self.units, **arrays}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["units"], record["weights"], record["intercepts"], record["scales"])


def ridge(
    windows: Windows, units: np.ndarray, least_age: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights, intercepts and held-out squared errors. Each unit gets its own best penalty."""
    width = windows.frame_layout.width
    rows = np.flatnonzero(windows.ages >= max(windows.n_lags, least_age))
    rows = rows[:: len(rows) // _MOST_FRAMES + 1]
    n_inputs = windows.width - width
    if len(rows) < 2:
        return np.zeros((n_inputs, len(units))), np.zeros(len(units)), np.ones(len(units))
    columns = np.append(np.arange(width, windows.width), units)
    with blas_threads(1):
        parts = np.array_split(rows, min(_N_FOLDS, len(rows)))
        folds = [_moments(windows, part, columns) for part in parts]
        total, errors = np.sum(folds, axis=0), np.zeros((len(_PENALTIES), len(units)))
        for own in folds:
            for at, residuals in enumerate(_solutions(total - own, n_inputs)):
                errors[at] += (own @ residuals * residuals).sum(axis=0) / len(rows)
        solutions = _solutions(total, n_inputs)
    best = np.take_along_axis(solutions, errors.argmin(axis=0)[None, None], axis=0)[0]
    return -best[1 : 1 + n_inputs], -best[0], errors.min(axis=0).clip(_LEAST_VARIANCE)


def _moments(windows: Windows, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The sums of products of a constant, the inputs and the targets, in that order."""
    total = np.zeros((1 + len(columns),) * 2)
    for block in blocks(len(rows), windows.width):
        values = np.insert(windows.read(rows[block], np.float64)[:, columns], 0, 1, axis=1)
        total += values.T @ values
    return total


def _solutions(moments: np.ndarray, n_inputs: int) -> np.ndarray:
    """For each penalty, the matrix that takes a row of `_moments`' columns to its residuals."""
    means = moments[0, 1:] / moments[0, 0]
    covariance = moments[1:, 1:] / moments[0, 0] - np.outer(means, means)
    variances, directions = np.linalg.eigh(covariance[:n_inputs, :n_inputs])
    cross = directions.T @ covariance[:n_inputs, n_inputs:]
    penalties = _PENALTIES * max(variances.sum() / max(n_inputs, 1), _LEAST_VARIANCE)
    weights = directions @ (cross / (variances.clip(0) + penalties[:, None])[..., None])
    intercepts = means[n_inputs:] - means[:n_inputs] @ weights
    targets = np.tile(np.eye(cross.shape[1]), (len(weights), 1, 1))
    return np.concatenate([-intercepts[:, None], -weights, targets], axis=1)
