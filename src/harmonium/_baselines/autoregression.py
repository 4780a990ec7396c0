"""Seasonal vector autoregression (Box and Jenkins 1976), by ridge regression.

    y[t] = x[t] - slope * (a weighted mean of x at the same point of some earlier seasons)
    y[t] = intercept + sum over k of y[t - k] A[k] + scale * noise

Multiplied out, x[t] is linear in a sparse set of earlier frames. The slope is fitted first and
alone, so a long forecast settles on the best guess from earlier seasons. Gradient steps would take
very long to find A, as neighbouring frames are nearly collinear.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from harmonium._common.blocks import blocks
from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record
from harmonium._training.windows import Lags, Windows

_MOST_FRAMES = 50_000  # that are read
_N_FOLDS = 5
_PENALTIES = 10.0 ** np.arange(-6, 3.1, 0.5)  # over the mean variance of an input
_LEAST_VARIANCE = 1e-6  # of what is left of a standardised column
ORDERS = 0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64


class Form(NamedTuple):
    """The equations above. A season of 1 takes differences; `Form(0, s)` is seasonal-naive."""

    order: int  # the greatest k
    season: int = 0  # its length in frames, or 0 for none
    n_seasons: int = 1
    blur: int = 0  # the mean takes in so many frames on either side
    has_intercept: bool = False
    has_slope: bool = False  # if not, it is 1
    fading: float = 1.0  # each season's weight in the mean, over that of the next

    @classmethod
    def plain(cls, order: int) -> Self:
        return cls(order, has_intercept=True)

    @property
    def seasonal_lags(self) -> dict[int, float]:
        """With each one's share in the mean."""
        seasons = range(self.n_seasons if self.season else 0)
        offsets = range(-self.blur, self.blur + 1)
        total = len(offsets) * sum(self.fading**k for k in seasons)
        return {(k + 1) * self.season + n: self.fading**k / total for k in seasons for n in offsets}

    @property
    def lags(self) -> Lags:
        sums = {lag + k for lag in (0, *self.seasonal_lags) for k in range(self.order + 1)}
        return tuple(sorted(sums - {0}))

    @property
    def reach(self) -> int:
        return self.order + max(self.seasonal_lags, default=0)

    def shorter(self) -> list["Form"]:
        """For frames with less of a past, in order of reach."""
        fewer = [self._replace(n_seasons=n) for n in range(1, self.n_seasons)]
        reach, lags = min(form.reach for form in (self, *fewer)), {0, *self.lags}
        return [Form.plain(n) for n in ORDERS if n < reach and lags >= {*range(n + 1)}] + fewer


class Regression(NamedTuple):
    weights: np.ndarray  # past x units
    intercepts: np.ndarray
    variances: np.ndarray  # of each unit's held-out errors


@dataclass(frozen=True)
class Autoregression:
    """Several fits, each to more lags than the last, as a series' first frames have less past."""

    units: np.ndarray  # the Gaussian ones
    weights: list[np.ndarray]  # past x units
    intercepts: np.ndarray  # fits x units, like `scales`
    scales: np.ndarray

    @classmethod
    def fit(cls, windows: Windows, form: Form) -> Self:
        """`windows` has the lags of `form`, and perhaps more."""
        units = windows.frame_layout.units_of("gaussian")
        forms = [*form.shorter(), form] if len(units) else [Form.plain(0)]
        return cls._of(units, [regress(windows, own, units) for own in forms])

    @classmethod
    def unrestricted(cls, windows: Windows) -> Self:
        """With a free weight for each lag of `windows`: the best line for the next frame.

        Its scales are those of its own residuals, which are smaller than held-out errors.
        """
        units, fits = windows.frame_layout.units_of("gaussian"), []
        frames, width = windows.frames.astype(np.float64), windows.frame_layout.width
        most = len(windows.lags) if len(units) else 0
        for lags in (windows.lags[:n] for n in sorted({min(n, most) for n in (*ORDERS, most)})):
            rows = _rows_of_age(windows, max(lags, default=0), np.inf)
            weights, intercepts, variances = _ridge(frames, rows, lags, units, True, held_out=False)
            flags = np.arange(1, len(lags) + 1) * width
            variances = variances / _shares_seen(windows, rows, units)
            fits.append(Regression(np.insert(weights, flags, 0, axis=0), intercepts, variances))
        return cls._of(units, fits)

    @classmethod
    def _of(cls, units: np.ndarray, fits: list[Regression]) -> Self:
        weights, intercepts, variances = zip(*fits, strict=True)
        return cls(units, list(weights), np.array(intercepts), np.sqrt(variances))

    def predict(self, past: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's centre and scale, which are 0 and 1 unless it is Gaussian."""
        centres, scales = np.zeros((2, len(past), width), past.dtype)
        scales += 1
        n_inputs = (past[:, width :: width + 1] == 0).sum(axis=1) * (width + 1)
        longest = np.searchsorted(list(map(len, self.weights)), n_inputs, "right") - 1
        for n in np.unique(longest) if len(self.units) else ():
            rows, weights = np.flatnonzero(longest == n), self.weights[n]
            inputs = past[rows, : len(weights)]
            # Not BLAS, whose sums depend on its threads and on the other rows.
            predictions = np.einsum("rp,pu->ru", inputs, weights) + self.intercepts[n]
            centres[np.ix_(rows, self.units)] = predictions
            scales[np.ix_(rows, self.units)] = self.scales[n]
        return centres, scales

    def filled(self, windows: Windows) -> Windows:
        """With the missing Gaussian cells predicted from their past."""
        width = windows.frame_layout.width
        others = np.where(np.isin(np.arange(width), self.units), 0, np.nan)
        if not len(self.units):
            return windows
        return windows.guessed(lambda row: self.predict(row[:, width:], width)[0] + others)

    def record(self) -> Record:
        arrays = {"weights": self.weights, "intercepts": self.intercepts, "scales": self.scales}
        return {"units": self.units, **arrays}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["units"], record["weights"], record["intercepts"], record["scales"])


def regress(
    windows: Windows, form: Form, units: np.ndarray, least_age: int = 0, age_limit: float = np.inf
) -> Regression:
    """The weights take a past of `windows`, as far as `form` reaches."""
    frames, width = windows.frames.astype(np.float64), windows.frame_layout.width
    rows = _rows_of_age(windows, max(form.reach, least_age), age_limit)
    slopes, seasonal = np.ones(width), form.seasonal_lags
    if seasonal:
        level = sum(share * np.roll(frames, lag, axis=0) for lag, share in seasonal.items())
        assert isinstance(level, np.ndarray)
        if form.has_slope and len(rows):
            spread = level[rows] - level[rows].mean(axis=0)
            slopes = (spread * frames[rows]).mean(axis=0) / spread.var(axis=0).clip(_LEAST_VARIANCE)
        frames = frames - slopes * level
    short, intercepts, variances = _ridge(
        frames, rows, Form.plain(form.order).lags, units, form.has_intercept
    )

    places = {lag: at for at, lag in enumerate(windows.lags) if lag <= form.reach}
    weights = np.zeros((len(places), width + 1, len(units)))
    weights[: form.order, :width] = short = short.reshape(form.order, width, len(units))
    for lag, share in seasonal.items():
        weights[places[lag], units, range(len(units))] += share * slopes[units]
        weights[places[lag] + 1 :][: form.order, :width] -= share * slopes[:, None] * short
    variances = variances / _shares_seen(windows, rows, units)
    return Regression(weights.reshape(len(places) * (width + 1), len(units)), intercepts, variances)


def _rows_of_age(windows: Windows, least: int, limit: float) -> np.ndarray:
    """None at all, if they are too few to hold one out."""
    ages = windows.ages[windows.seen]
    rows = windows.seen[(least <= ages) & (ages < limit)]
    return rows[:: len(rows) // _MOST_FRAMES + 1] if len(rows) > 1 else rows[:0]


def _shares_seen(windows: Windows, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Only these cells have errors, as a guess in a missing one is itself a prediction."""
    return 1 - np.isnan(windows.given[rows][:, units]).sum(axis=0) / (len(rows) + 1)


def _ridge(
    frames: np.ndarray,
    rows: np.ndarray,
    lags: Lags,
    units: np.ndarray,
    has_intercept: bool,
    *,
    held_out: bool = True,
) -> Regression:
    """Each unit gets the penalty of its least held-out error."""
    n_inputs, n_units = len(lags) * frames.shape[1], len(units)
    if not len(rows):
        return Regression(np.zeros((n_inputs, n_units)), np.zeros(n_units), np.ones(n_units))
    with blas_threads(1):
        parts = np.array_split(rows, min(_N_FOLDS, len(rows)))
        folds = [_moments(frames, part, lags, units) for part in parts]
        total, errors = np.sum(folds, axis=0), np.zeros((len(_PENALTIES), n_units))
        for own in folds:
            for at, residuals in enumerate(_solutions(total - own, n_inputs, has_intercept)):
                errors[at] += (own @ residuals * residuals).sum(axis=0) / len(rows)
        solutions = _solutions(total, n_inputs, has_intercept)
        best = np.take_along_axis(solutions, errors.argmin(axis=0)[None, None], axis=0)[0]
        variances = (
            errors.min(axis=0) if held_out else (total @ best * best).sum(axis=0) / len(rows)
        )
    return Regression(-best[1 : 1 + n_inputs], -best[0], variances.clip(_LEAST_VARIANCE))


def _moments(frames: np.ndarray, rows: np.ndarray, lags: Lags, units: np.ndarray) -> np.ndarray:
    """The sums of products of a constant, the inputs and the targets, in that order."""
    total = np.zeros((1 + len(lags) * frames.shape[1] + len(units),) * 2)
    for block in blocks(len(rows), len(total)):
        own = rows[block]
        inputs = frames[own[:, None] - np.array(lags, int)].reshape(len(own), -1)
        values = np.hstack([np.ones((len(own), 1)), inputs, frames[own][:, units]])
        total += values.T @ values
    return total


def _solutions(moments: np.ndarray, n_inputs: int, has_intercept: bool) -> np.ndarray:
    """For each penalty, the matrix that takes a row of `_moments`' columns to its residuals."""
    means = has_intercept * moments[0, 1:] / moments[0, 0]
    covariance = moments[1:, 1:] / moments[0, 0] - np.outer(means, means)
    variances, directions = np.linalg.eigh(covariance[:n_inputs, :n_inputs])
    cross = directions.T @ covariance[:n_inputs, n_inputs:]
    penalties = _PENALTIES * max(variances.sum() / max(n_inputs, 1), _LEAST_VARIANCE)
    weights = directions @ (cross / (variances.clip(0) + penalties[:, None])[..., None])
    intercepts = means[n_inputs:] - means[:n_inputs] @ weights
    targets = np.tile(np.eye(cross.shape[1]), (len(weights), 1, 1))
    return np.concatenate([-intercepts[:, None], -weights, targets], axis=1)
