"""Fitting the size of an autoregression's errors to those that it really makes."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import softmax

from harmonium._baselines.autoregression import (
    Autoregression,
    Regression,
    blended,
    growths,
    regress,
)
from harmonium._models.conditional.widening import Widening
from harmonium._training.windows import Lags, Windows
from harmonium._tuning.lags import (
    FEWEST_ORIGINS,
    MOST_ORIGINS,
    Backtest,
    Choice,
    held_out_forecasts,
    horizon,
    judged_rows,
)

_PROPORTIONS = np.linspace(0, 1, 11)  # the share of a scale that goes with its column's level
_LEAST_MEAN = 0.1  # in standard deviations, so that a column that is seldom above 0 has a limit
_TRUSTED_FRAMES = 20  # at which a backtest's errors count as much as the fit's own
_DOUBLING_FRAMES = 4  # at which the uncertainty of the fit would double a forecast's errors
_LEAST_RATIO, _MOST_RATIO = 0.5, 3  # of a backtest's errors to those expected


def calibrated(
    choice: Choice, windows: Windows, seasons: list[int]
) -> tuple[Autoregression, Widening]:
    """`windows` has the lags of `choice`."""
    even, (_, rows) = choice.fit(windows), judged_rows(windows, seasons)
    line = _growing(even, windows)
    usual = np.abs(line.residuals(windows).errors).mean(axis=0).filled(1).clip(1e-3)
    doubt = 1 + _DOUBLING_FRAMES / max(len(rows), FEWEST_ORIGINS)
    widening = Widening(np.full(len(usual), doubt), usual)
    if len(rows) < FEWEST_ORIGINS:
        return line, widening

    backtest = Backtest.of(windows, rows, MOST_ORIGINS, horizon(windows, seasons))
    fit = cache(partial(regress, windows, units := np.arange(windows.frame_layout.width)))
    forecasts = held_out_forecasts(windows, backtest, fit, choice)
    whole = blended(choice.blend, units, fit, choice.lags, choice.lags[-1])
    expected = _expected_errors(whole, choice.lags, line.units, len(forecasts))[:, None]
    gains = growths(line.slopes, forecasts[..., line.units]) * line.scales[-1] / even.scales[-1]
    gains *= widening.after(line, windows, backtest.origins) / doubt
    ratios = np.average(backtest.errors(forecasts) / (expected * gains), (0, 1), backtest.weights)
    ratios **= len(rows) / (len(rows) + _TRUSTED_FRAMES)
    return line, Widening(doubt * ratios.clip(_LEAST_RATIO, _MOST_RATIO), usual)


def _growing(line: Autoregression, windows: Windows) -> Autoregression:
    """With the posterior mean of the slopes of its scales. A column needs a floor to have one."""
    errors, centres, _ = line.residuals(windows)

    def variances(slopes: np.ndarray | float) -> np.ndarray:
        return np.square(errors / growths(slopes, centres)).mean(axis=0).filled(0) + 1e-12

    def log_likelihoods(slopes: np.ndarray) -> np.ndarray:
        each = -np.log(growths(slopes, centres) * variances(slopes) ** 0.5)
        return (each * ~errors.mask).sum(axis=0)

    slopes = _PROPORTIONS[:, None] / (-windows.floors_of(line.units)).clip(_LEAST_MEAN)
    mean = (softmax(list(map(log_likelihoods, slopes)), axis=0) * slopes).sum(axis=0)
    return replace(line, scales=line.scales * (variances(mean) / variances(0)) ** 0.5, slopes=mean)


def _expected_errors(fit: Regression, lags: Lags, units: np.ndarray, n_steps: int) -> np.ndarray:
    """The mean absolute error of each step ahead, from the response to a shock in each unit."""
    responses, steps = np.zeros((n_steps, len(units), len(fit.variances))), np.array(lags)
    responses[0] = np.diag(fit.variances**0.5)[units]
    for step in range(1, n_steps):
        earlier = responses[step - steps[steps <= step]]
        responses[step] = (earlier @ fit.weights[: len(earlier)]).sum(axis=0)
    return np.sqrt(2 / np.pi * np.square(responses[..., units]).sum(axis=1).cumsum(axis=0))
