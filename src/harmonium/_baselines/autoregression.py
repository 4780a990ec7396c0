"""Seasonal vector autoregression (Box and Jenkins 1976), by ridge regression.

    y[t] = x[t] - drift * t, less a weighted mean of itself at the same point of earlier seasons
    y[t] = sum over k of y[t - k] A[k] + scale * noise

The mean may be taken out twice, as for a season and a level. With no mean, there is an intercept.
Multiplied out, x[t] is linear in a sparse set of earlier frames, and so is a blend of such forms.
The scale may grow with the prediction, as the errors of sales and prices do.
Gradient steps would take very long to find A, as neighbouring frames are nearly collinear.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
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
_LEAST_GROWTH = 0.5  # of a scale, over that at its column's mean
ORDERS = 0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64


class Mean(NamedTuple):
    """Of earlier frames. With a season of 1, it is a level as in exponential smoothing."""

    season: int  # its length in frames
    n_seasons: int = 1
    fading: float = 1.0  # each season's weight, over that of the next
    blur: int = 0  # it takes in so many frames on either side

    @property
    def shares(self) -> np.ndarray:
        """For each lag from 0."""
        shares = np.zeros(self.n_seasons * self.season + self.blur + 1)
        for k in range(self.n_seasons):
            shares[(k + 1) * self.season - self.blur :][: 2 * self.blur + 1] = self.fading**k
        return shares / shares.sum()


class Form(NamedTuple):
    """The equations above. `Form(0, (Mean(s),))` is seasonal-naive."""

    order: int  # the greatest k
    means: tuple[Mean, ...] = ()
    has_drift: bool = False

    @property
    def filter(self) -> np.ndarray:
        """The weight of x at each lag in y."""
        each = (np.append(1, -mean.shares[1:]) for mean in self.means)
        return reduce(np.convolve, each, np.ones(1))

    @property
    def lags(self) -> Lags:
        each = (np.append(1, mean.shares[1:]) for mean in self.means)
        return tuple(reduce(np.convolve, each, np.ones(self.order + 1)).nonzero()[0][1:].tolist())

    @property
    def reach(self) -> int:
        return self.order + sum(x.n_seasons * x.season + x.blur for x in self.means)

    def within(self, reach: int) -> Self:
        """For frames with less of a past. The last thing to go is one season."""
        if self.reach <= reach:
            return self
        if not self.means or (first := self.means[0]).season + first.blur > reach:
            return type(self)(max(n for n in ORDERS if n <= min(reach, self.order)))
        if first.n_seasons == 1:
            return self._replace(order=0, means=(first,))
        fewer = first._replace(n_seasons=first.n_seasons - 1)
        return self._replace(means=(fewer, *self.means[1:])).within(reach)


Blend = tuple[tuple[Form, tuple[float, ...]], ...]  # each form's share in each unit, or in all


class Regression(NamedTuple):
    weights: np.ndarray  # lags x the units of a frame x those that are predicted
    intercepts: np.ndarray
    variances: np.ndarray  # of each unit's held-out errors


class Residuals(NamedTuple):
    errors: np.ma.MaskedArray  # rows x Gaussian units, over `scales`; masked in a missing cell
    centres: np.ndarray
    scales: np.ndarray


@dataclass(frozen=True)
class Autoregression:
    """Several fits, each to more lags than the last, as a series' first frames have less past."""

    units: np.ndarray  # the Gaussian ones
    weights: list[np.ndarray]  # past x units
    intercepts: np.ndarray  # fits x units, like `scales`
    scales: np.ndarray  # where the prediction is 0, its column's mean
    slopes: np.ndarray | float = 0.0  # of each unit's relative scale against its prediction

    @classmethod
    def fit(cls, windows: Windows, blend: Blend) -> Self:
        """`windows` has the lags of each form, and perhaps more."""
        units = windows.frame_layout.units_of("gaussian")
        fit, lags = cache(partial(regress, windows, units)), windows.lags if len(units) else ()
        reaches = sorted({form.within(n).reach for form, _ in blend for n in (0, *lags)})
        return cls._of(units, [blended(blend, units, fit, lags, n) for n in reaches])

    @classmethod
    def unrestricted(cls, windows: Windows) -> Self:
        """With a free weight for each lag of `windows`: the best line for the next frame.

        Its scales are those of its own residuals, which are smaller than held-out errors.
        """
        units, fits = windows.frame_layout.units_of("gaussian"), []
        frames, most = windows.frames.astype(np.float64), len(windows.lags) if len(units) else 0
        for lags in (windows.lags[:n] for n in sorted({min(n, most) for n in (*ORDERS, most)})):
            rows = _rows_of_age(windows, max(lags, default=0), np.inf)
            fit = _ridge(frames, rows, lags, units, True, held_out=False)
            fits.append(fit._replace(variances=fit.variances / _shares_seen(windows, rows, units)))
        return cls._of(units, fits)

    @classmethod
    def _of(cls, units: np.ndarray, fits: list[Regression]) -> Self:
        weights, intercepts, variances = zip(*fits, strict=True)
        # A past has a flag after each frame.
        padded = [np.vstack([x[:0, 0], *np.pad(x, ((0, 0), (0, 1), (0, 0)))]) for x in weights]
        return cls(units, padded, np.array(intercepts), np.sqrt(variances))

    def residuals(self, windows: Windows, rows: np.ndarray | None = None) -> Residuals:
        """Of some rows, or by default of those that a fit reads."""
        rows = _rows_of_age(windows, 0, np.inf) if rows is None else rows
        width, cells = windows.frame_layout.width, np.ix_(rows, self.units)
        pasts = (windows.read(rows[x])[:, width:] for x in blocks(len(rows), windows.width))
        centres, scales = np.hstack([self.predict(x, width) for x in pasts])[..., self.units]
        errors = (windows.frames[cells] - centres.astype(np.float64)) / scales
        return Residuals(np.ma.array(errors, mask=np.isnan(windows.given[cells])), centres, scales)

    def standardised(self, windows: Windows) -> Self:
        """So that its residuals have a mean of 0 and a variance of 1."""
        errors, _, scales = self.residuals(windows)
        shifts = (errors.mean(axis=0) / (~errors.mask / scales).mean(axis=0)).filled(0)
        spreads = (errors - shifts / scales).std(axis=0).filled(1).clip(_LEAST_VARIANCE**0.5)
        return replace(self, intercepts=self.intercepts + shifts, scales=self.scales * spreads)

    def predict(self, past: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's centre and scale, which are 0 and 1 unless it is Gaussian."""
        centres, scales = (np.full((len(past), width), x, past.dtype) for x in (0, 1))
        n_inputs = (past[:, width :: width + 1] == 0).sum(axis=1) * (width + 1)
        longest = np.searchsorted(list(map(len, self.weights)), n_inputs, "right") - 1
        for n in np.unique(longest) if len(self.units) else ():
            rows, weights = np.flatnonzero(longest == n), self.weights[n]
            inputs = past[rows, : len(weights)]
            # Not BLAS, whose sums depend on its threads and on the other rows.
            predictions = np.einsum("rp,pu->ru", inputs, weights) + self.intercepts[n]
            centres[np.ix_(rows, self.units)] = predictions
            scales[np.ix_(rows, self.units)] = self.scales[n] * growths(self.slopes, predictions)
        return centres, scales

    def filled(self, windows: Windows) -> Windows:
        """With the missing Gaussian cells predicted from their past."""
        if not len(self.units):
            return windows
        width = windows.frame_layout.width
        others = np.where(np.isin(np.arange(width), self.units), 0, np.nan)
        return windows.guessed(lambda row: self.predict(row[:, width:], width)[0] + others)

    def record(self) -> Record:
        arrays = {"weights": self.weights, "intercepts": self.intercepts, "scales": self.scales}
        return {"units": self.units, **arrays, "slopes": self.slopes}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        fits = record["weights"], record["intercepts"], record["scales"]
        return cls(record["units"], *fits, record.get("slopes", 0.0))


def growths(slopes: np.ndarray | float, predictions: np.ndarray) -> np.ndarray:
    return np.maximum(1 + slopes * predictions, _LEAST_GROWTH)


def blended(
    blend: Blend, units: np.ndarray, fit: Callable[[Form], Regression], lags: Lags, reach: int
) -> Regression:
    """For frames whose past has `lags` as far as `reach`. `fit` gives a form's regression."""
    forms = [form.within(reach) for form, _ in blend]
    shape = np.searchsorted(lags, reach, "right"), *fit(forms[0]).weights.shape[1:]
    total = Regression(np.zeros(shape), *np.zeros((2, len(units))))
    for form, (_, given) in zip(forms, blend, strict=True):
        shares = np.take(given, units, mode="clip")
        weights, intercepts, variances = (shares * x for x in fit(form))
        total.weights[np.searchsorted(lags, form.lags)] += weights
        total.intercepts[:] += intercepts
        total.variances[:] += variances
    return total


def regress(
    windows: Windows, units: np.ndarray, form: Form, age_limit: float = np.inf
) -> Regression:
    """At the lags of `form`, from the frames below an age."""
    frames, ages = windows.frames.astype(np.float64), windows.ages[:, None]
    width, drifts = frames.shape[1], np.zeros(frames.shape[1])
    lag = form.means[0].season if form.has_drift else 0
    if lag and len(rows := _rows_of_age(windows, lag, age_limit)):
        drifts = (frames[rows] - frames[rows - lag]).mean(axis=0) / lag
    frames, least_age = frames - drifts * ages, 0
    for mean in form.means:  # early frames take it over the seasons that they have
        shares, known = mean.shares, ages - least_age
        level = sum(shares[n] * (known >= n) * np.roll(frames, n, 0) for n in shares.nonzero()[0])
        frames = frames - level / shares.cumsum().clip(1e-9).take(known, mode="clip")
        least_age += mean.season + mean.blur
    rows = _rows_of_age(windows, least_age + form.order, age_limit)
    short, intercepts, variances = _ridge(
        frames, rows, Form(form.order).lags, units, not form.means
    )

    lags, factors = np.array([0, *form.lags]), form.filter
    terms = np.concatenate([-np.eye(width)[None, :, units], short])
    weights = np.zeros((len(lags), width, len(units)))
    for lag in factors.nonzero()[0].tolist():
        weights[lags.searchsorted(lag) :][: len(terms)] += factors[lag] * terms
    intercepts = intercepts + drifts @ np.tensordot(lags, weights, 1)
    return Regression(weights[1:], intercepts, variances / _shares_seen(windows, rows, units))


def next_frame_errors(windows: Windows, lags: Lags, least_age: int) -> np.ndarray:
    """Each unit's held-out squared error, with a free weight for each lag."""
    frames, rows = windows.frames.astype(np.float64), _rows_of_age(windows, least_age, np.inf)
    return _ridge(frames, rows, lags, np.arange(frames.shape[1]), True).variances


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
    shape = len(lags), frames.shape[1], len(units)
    n_inputs, n_units = shape[0] * shape[1], len(units)
    if not len(rows):
        return Regression(np.zeros(shape), np.zeros(n_units), np.ones(n_units))
    with blas_threads(1):
        parts = np.array_split(rows, min(_N_FOLDS, len(rows)))
        folds = [_moments(frames, part, lags, units) for part in parts]
        total, errors = np.sum(folds, axis=0), np.zeros((len(_PENALTIES), n_units))
        for own in folds:
            residuals = _solutions(total - own, n_inputs, has_intercept)
            errors += (own @ residuals * residuals).sum(axis=1) / len(rows)
        solutions = _solutions(total, n_inputs, has_intercept)
        best = np.take_along_axis(solutions, errors.argmin(axis=0)[None, None], axis=0)[0]
        in_sample = (total @ best * best).sum(axis=0) / len(rows)
    variances = (errors.min(axis=0) if held_out else in_sample).clip(_LEAST_VARIANCE)
    return Regression(-best[1 : 1 + n_inputs].reshape(shape), -best[0], variances)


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
