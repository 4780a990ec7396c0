"""Choosing a series' lags, by the held-out forecasts of an autoregression, which cost little."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, signal

from harmonium._baselines.autoregression import ORDERS, Autoregression, Form, regress
from harmonium._common.linalg import blas_threads
from harmonium._training.run import Run
from harmonium._training.windows import Futures, Lags, Windows
from harmonium._tuning.search import Score, Search

LEAST_ORDER = 2
_MOST_INPUTS = 1024  # lags times units, beyond the fewest lags
_MOST_TRIALS = 60
_MOST_ORIGINS, _FEWEST_STRETCHES = 100, 6
_HORIZONS = 12, 400  # the least and the greatest
_USUAL_SEASONS, _MOST_SEASONS = 4, 8  # that are averaged
_FADING = 0.4
_N_FITS = 3
# The uncertainty of a log squared error: a floor, and a part that falls with the number of frames.
_ERROR_FLOOR, _SAMPLING_ERROR = 0.0024, 5
_FARTHEST = 1e3  # standard deviations, at which an unstable forecast is held


@dataclass(frozen=True)
class Backtest:
    """Rows from which to forecast, and the frames that really followed them."""

    origins: np.ndarray
    truth: np.ndarray  # steps x origins x units: NaN if missing, or past the end of its series
    units: np.ndarray  # that are judged: the Gaussian ones, if there are any

    @classmethod
    def of(cls, windows: Windows, rows: np.ndarray, n_origins: int, n_steps: int) -> Self:
        """Origins are spread over `rows`, each of which must follow a row of its own series."""
        # The golden ratio's multiples fall evenly on every point of any season.
        shares = np.arange(n_origins) * (5**0.5 - 1) / 2 % 1
        picked = rows if len(rows) <= n_origins else rows[(shares * len(rows)).astype(int)]
        origins, steps = np.unique(picked) - 1, np.arange(1, n_steps + 1)[:, None]
        coming = (origins + steps).clip(max=len(windows) - 1)
        is_own = windows.ages[coming] == windows.ages[origins] + steps
        units = windows.frame_layout.units_of("gaussian")
        units = units if len(units) else np.arange(windows.frame_layout.width)
        truth = np.where(is_own[..., None], windows.given[coming][..., units], np.nan)
        return cls(origins, truth, units)

    def score(self, forecasts: np.ndarray) -> Score:
        """Minus each origin's absolute error. Near steps count more, as all forecasts have them."""
        errors = np.abs(forecasts[..., self.units] - self.truth)
        weights = ~np.isnan(errors) / np.sqrt(np.arange(1, len(errors) + 1))[:, None, None]
        # Forecasts that overlap share their luck, so together they count as one.
        length = min(len(errors), np.ptp(self.origins) // _FEWEST_STRETCHES + 1)
        _, stretches = np.unique((self.origins - self.origins[0]) // length, return_inverse=True)
        sums, totals = (
            np.bincount(stretches, np.nansum(x, axis=(0, 2))) for x in (weights * errors, weights)
        )
        return Score(-sums / (totals + 1e-12), totals + 1e-12)


def find_seasons(windows: Windows, calendar: tuple[int, ...]) -> list[int]:
    """The calendar's, and the first and highest peaks of autocorrelation of values and of steps."""
    longest, found = int(np.median(windows.ages)), set[int]()
    frames = windows.frames[:, :_MOST_INPUTS].astype(np.float64)
    steps = np.diff(frames, axis=0, prepend=0) * (windows.ages > 0)[:, None]
    starts = np.flatnonzero(windows.ages == 0)
    for values in signal.detrend(frames, axis=0, bp=starts[:20]), steps - steps.mean(axis=0):
        size = fft.next_fast_len(len(values) + longest + 2, real=True)
        power = sum(
            np.abs(fft.rfft(column, size)) ** 2 / (column.var() or 1) for column in values.T
        )
        correlations = fft.irfft(power, size)[: longest + 2] / values.size
        noise = 3 / np.sqrt(len(values))
        peaks, _ = signal.find_peaks(correlations, height=noise, prominence=max(2 * noise, 0.1))
        found.update(peaks[:1].tolist(), peaks[np.argsort(-correlations[peaks])[:1]].tolist())
    # A broad peak is easily a little off.
    found = {x for x in found if not any(abs(x - own) < own / 20 for own in calendar)}
    return sorted(season for season in found.union(calendar) if 1 < season <= longest)


def first_guesses(windows: Windows, seasons: list[int]) -> Windows:
    """A missing cell repeats the last season, if that is usually nearer than the last frame."""

    def error(lag: int) -> float:
        changes = np.abs(windows.given[lag:] - windows.given[:-lag])[windows.ages[lag:] >= lag]
        return float(np.nanmean(changes)) if np.isfinite(changes).any() else np.inf

    if not windows.has_missing or (season := min([1, *seasons], key=error)) == 1:
        return windows
    earlier = slice(windows.frame_layout.width, -1)
    return windows.at_lags((season,)).guessed(lambda x: np.where(x[:, -1:], np.nan, x[:, earlier]))


def horizon(windows: Windows, seasons: list[int]) -> int:
    """How far ahead forecasts are judged: a season, if the series are long enough."""
    wanted = np.clip(max(seasons, default=0), *_HORIZONS)
    return max(1, int(min(wanted, np.median(windows.ages) / 2)))


class Choice(NamedTuple):
    form: Form  # of the autoregression
    lags: Lags  # that the RBM sees: those of `form`, and perhaps more

    @classmethod
    def dense(cls, order: int) -> Self:
        return cls(Form.plain(order), Form.plain(order).lags)


def choose_lags(
    windows: Windows, seasons: list[int], calendar: tuple[int, ...], run: Run
) -> tuple[Choice, Windows]:
    """Also gives the windows with better guesses in their missing cells."""
    order, layout = _choose_order(windows, run), windows.frame_layout
    if not (n_real := len(layout.units_of("gaussian"))):
        form = _choose_season(windows, order, seasons, run)
        return Choice(form, form.lags), windows
    if windows.has_missing:
        form, lags = Choice.dense(order)
        windows = Autoregression.fit(windows.at_lags(lags), form).filled(windows.at_lags(lags))
    form = _choose_form(windows, order, seasons, calendar, run)
    # The other columns have no forecasts in that search, so they keep the lags of the first.
    latest = range(1, 1 + (order if n_real < layout.width else LEAST_ORDER))
    return Choice(form, tuple(sorted({*form.lags, *latest}))), windows


def _choose_order(windows: Windows, run: Run) -> int:
    most = min(_MOST_INPUTS // windows.frame_layout.width, np.median(windows.ages) / 2)
    orders = [n for n in ORDERS if LEAST_ORDER <= n <= most]

    def trial(order: int) -> Score:
        return _next_frame_score(windows, Form.plain(order), orders[-1])

    search = Search(LEAST_ORDER, trial, _MOST_TRIALS, run)
    for order in orders:
        search.offer(order)
    return search.best


def _choose_season(windows: Windows, order: int, seasons: list[int], run: Run) -> Form:
    """For frames without a Gaussian column, whose far future a line cannot judge."""
    forms = [Form(order, season, has_intercept=True, has_slope=True) for season in seasons]
    forms = [form for form in forms if form.season > order and _is_affordable(form, windows)]

    def trial(form: Form) -> Score:
        return _next_frame_score(windows, form, forms[-1].reach)

    search = Search(Form.plain(order), trial, _MOST_TRIALS, run)
    for form in forms:
        search.offer(form)
    return search.best


def _choose_form(
    windows: Windows, order: int, seasons: list[int], calendar: tuple[int, ...], run: Run
) -> Form:
    """Forms that carry the latest level forward compete on equal terms.

    One that adds a drift, or returns to a mean, fails badly when the series changes its course. So
    it needs a clear lead. So does a season that the calendar lacks, which is often chance.
    """
    least_age = max(1, int(np.median(windows.ages)))
    rows = windows.seen[windows.ages[windows.seen] >= least_age]
    if len(rows) < _HORIZONS[0] or not _is_affordable(Form(order, 1), windows, slack=1):
        return Form.plain(order)
    backtest = Backtest.of(windows, rows, _MOST_ORIGINS, horizon(windows, seasons))

    def trial(form: Form) -> Score:
        return backtest.score(_held_out_forecasts(windows, form, backtest))

    def offer(*forms: Form, clearly: bool) -> None:
        for form in forms:
            if _is_affordable(form, windows):
                search.offer(form, clearly=clearly)

    def vary(name: str, values: Iterable[float], *, clearly: bool = True) -> None:
        for value in values:
            offer(search.best._replace(**{name: value}), clearly=clearly)  # type: ignore[arg-type]

    search = Search(Form(order, 1), trial, _MOST_TRIALS, run)
    vary("order", [LEAST_ORDER], clearly=False)
    for season in seasons:
        n_seasons = int(np.clip(least_age * 3 // 4 // season, 1, _USUAL_SEASONS))
        smoothed = Form(LEAST_ORDER, season, n_seasons, fading=_FADING)
        is_odd = bool(calendar) and season not in calendar
        offer(smoothed, Form(0, season), Form(LEAST_ORDER, season), clearly=is_odd)
    if (season := search.best.season) > 1:
        vary("blur", [season // 96, season // 48, season // 24])
        vary("fading", [0.7, 1.0])
        vary("n_seasons", [2, _MOST_SEASONS])
    vary("order", [LEAST_ORDER, 6, order], clearly=False)
    vary("has_intercept", [True])
    offer(search.best._replace(has_intercept=True, has_slope=True), Form.plain(order), clearly=True)
    return search.best


def _is_affordable(form: Form, windows: Windows, slack: int = 0) -> bool:
    n_inputs = (len(form.lags) - slack) * windows.frame_layout.width
    return n_inputs <= _MOST_INPUTS and form.reach <= np.median(windows.ages)


def _next_frame_score(windows: Windows, form: Form, least_age: int) -> Score:
    """Minus the log of the held-out squared error."""
    units, spreads = np.arange(windows.frame_layout.width), windows.frames.var(axis=0, dtype=float)
    errors = regress(windows.at_lags(form.lags), form, units, least_age).variances
    loss = np.average(np.log(errors), weights=spreads + 1e-12)
    return Score(np.array([-loss]), error=_ERROR_FLOOR + _SAMPLING_ERROR / len(windows))


def _held_out_forecasts(windows: Windows, form: Form, backtest: Backtest) -> np.ndarray:
    """Each comes from a fit to earlier frames. Later ones would give away where a level drifts to.

    All units count as linear.
    """
    windows, width = windows.at_lags(form.lags), windows.frame_layout.width
    ages, fits = windows.ages[backtest.origins], []
    for own in np.array_split(ages.argsort(), _N_FITS):
        fits.append((own, regress(windows, form, np.arange(width), age_limit=ages[own[0]] + 1)))
    forecasts = np.empty((*backtest.truth.shape[:2], width))
    futures = Futures(windows, backtest.origins)
    with blas_threads(1):
        for frames in forecasts:
            past = futures.past()
            for own, fit in fits:
                frames[own] = past[own] @ fit.weights + fit.intercepts
            futures.append(frames.clip(-_FARTHEST, _FARTHEST, out=frames))
    return forecasts
