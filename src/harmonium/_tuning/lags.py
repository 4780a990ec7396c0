"""Choosing a series' lags, by the held-out forecasts of an autoregression, which cost little."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, signal
from scipy.special import logsumexp

from harmonium._baselines.autoregression import (
    ORDERS,
    Autoregression,
    Blend,
    Form,
    Mean,
    Regression,
    blended,
    next_frame_errors,
    regress,
)
from harmonium._common.linalg import blas_threads
from harmonium._training.run import Run
from harmonium._training.windows import Lags, Windows
from harmonium._tuning.search import Score, Search

LEAST_ORDER = 2
_MOST_LAGS, _MOST_INPUTS = 260, 1024  # the second is lags times units, beyond the fewest lags
MOST_ORIGINS, _FEWEST_STRETCHES = 64, 6
_HORIZONS = 12, 400  # the least and the greatest
FEWEST_ORIGINS, _SPARE = 6, 4  # the second is the frames that a fit needs beyond a season
_FADINGS = (1, 1.0), (3, 0.5), (6, 0.8)  # the seasons in a mean, and how fast they fade
_LEVEL = Mean(1, 10, 0.8)
_BLUR = 24  # a mean may take in this fraction of its season on either side
# A form's share goes as its error to minus this power, times the number of horizons that judge it.
_SHARPNESS = 3
# A drift fails badly when a series turns, and a season that the calendar lacks is often chance.
_DRIFT_PRIOR, _ODD_SEASON_PRIOR = 0.5, 0.1
_LEAST_SHARE = 0.05  # over the greatest
_COSTLY_LAGS = 128  # to add so many to a blend, a form must be the best in some column
_RELATIVE_ERROR = 0.01  # so a lead of under 2% is never clear
_NEGLIGIBLE_ERROR = 0.01  # standard deviations
_N_FITS, _N_LEADERS = 3, 4  # for each backtest; the forms that are refined
# The uncertainty of a log squared error: a floor, and a part that falls with the number of frames.
_ERROR_FLOOR, _SAMPLING_ERROR = 0.0024, 5
UNSTABLE = 1e3  # standard deviations, at which a forecast that runs away is held


@dataclass(frozen=True)
class Backtest:
    """Rows from which to forecast, and the frames that really followed them."""

    origins: np.ndarray
    truth: np.ndarray  # steps x origins x units: NaN if missing, or past the end of its series
    units: np.ndarray  # that are judged: the Gaussian ones, if there are any
    weights: np.ndarray  # like `truth`. Near steps count more, and so do late origins.
    floors: np.ndarray  # at which a user's forecasts are held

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
        recency = (ages := windows.ages[origins]) - ages.min() + 1
        weights = ~np.isnan(truth) * (recency**0.5 / steps**1.5)[..., None] + 1e-12
        return cls(origins, truth, units, weights, windows.floors_of(units))

    def errors(self, forecasts: np.ndarray) -> np.ndarray:
        """The absolute ones."""
        return np.nan_to_num(np.abs(forecasts[..., self.units].clip(self.floors) - self.truth))

    def score(self, forecasts: np.ndarray) -> Score:
        errors, weights = self.errors(forecasts), self.weights
        # Forecasts that overlap share their luck, so together they count as one.
        length = min(len(errors), np.ptp(self.origins) // _FEWEST_STRETCHES + 1)
        _, stretches = np.unique((self.origins - self.origins[0]) // length, return_inverse=True)
        sums, totals = (np.bincount(stretches, x.sum((0, 2))) for x in (weights * errors, weights))
        return Score(-sums / totals, totals, _RELATIVE_ERROR * sums.sum() / totals.sum())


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
    return sorted(x for x in found.union(calendar) if 1 < x <= _most_reach(windows) - _SPARE)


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


def judged_rows(windows: Windows, seasons: list[int]) -> tuple[int, np.ndarray]:
    """The least age at which forecasts are judged, and the rows that have it."""
    least_age = max(1, int(np.median(windows.ages)), *(x + _SPARE for x in seasons))
    return least_age, windows.seen[windows.ages[windows.seen] >= least_age]


class Choice(NamedTuple):
    blend: Blend  # of the autoregression, with the greatest share first
    lags: Lags  # that the RBM sees: those of `blend`, and perhaps more

    @classmethod
    def of(cls, form: Form) -> Self:
        return cls(((form, (1.0,)),), form.lags)

    @property
    def leader(self) -> Form:
        return self.blend[0][0]

    def fit(self, windows: Windows) -> Autoregression:
        return Autoregression.fit(windows.at_lags(self.lags), self.blend)


def choose_lags(
    windows: Windows, seasons: list[int], calendar: tuple[int, ...], run: Run
) -> tuple[Choice, Windows]:
    """Also gives the windows with better guesses in their missing cells."""
    most = min(_MOST_INPUTS // windows.frame_layout.width, np.median(windows.ages) / 2)
    orders = [Form(n) for n in ORDERS if LEAST_ORDER <= n <= max(most, LEAST_ORDER)]
    plain, layout = _best_for_next_frame(windows, orders, run), windows.frame_layout
    if not (n_real := len(layout.units_of("gaussian"))):  # a line cannot judge their far future
        forms = [Form(plain.order, (Mean(x),)) for x in seasons if x > plain.order]
        forms = [
            x
            for x in forms
            if _is_affordable(x.lags, windows) and x.reach <= np.median(windows.ages)
        ]
        return Choice.of(_best_for_next_frame(windows, [plain, *forms], run)), windows
    if windows.has_missing:
        windows = Choice.of(plain).fit(windows).filled(windows.at_lags(plain.lags))
    choice = _choose_blend(windows, plain, seasons, calendar)
    # The other columns have no forecasts in that search, so they keep the lags of the first.
    latest = plain if n_real < layout.width else Form(LEAST_ORDER)
    return choice._replace(lags=tuple(sorted({*choice.lags, *latest.lags}))), windows


def _best_for_next_frame(windows: Windows, forms: list[Form], run: Run) -> Form:
    spreads = windows.frames.var(axis=0, dtype=float) + 1e-12

    def trial(lags: Lags) -> Score:
        loss = np.average(
            np.log(next_frame_errors(windows, lags, forms[-1].reach)), weights=spreads
        )
        return Score(np.array([-loss]), error=_ERROR_FLOOR + _SAMPLING_ERROR / len(windows))

    search = Search(forms[0], lambda form: trial(form.lags), len(forms), run)
    for form in forms:
        search.offer(form)
    return search.best


def _choose_blend(
    windows: Windows, plain: Form, seasons: list[int], calendar: tuple[int, ...]
) -> Choice:
    """Each column blends the forms that forecast it well, as one winner is often just lucky."""
    least_age, rows = judged_rows(windows, seasons)
    if len(rows) < FEWEST_ORIGINS:  # with nothing to judge by, the last frame is the safest guess
        return Choice.of(Form(0, (Mean(1),)))
    if not _is_affordable(plain.lags, windows):
        return Choice.of(plain)
    backtest = Backtest.of(windows, rows, MOST_ORIGINS, horizon(windows, seasons))
    fit = cache(partial(regress, windows, np.arange(windows.frame_layout.width)))
    # Even within one long horizon, the near steps from each origin are evidence.
    sharpness = max(_SHARPNESS * len(rows) / len(backtest.truth), len(rows) ** 0.5)
    evidence: dict[Form, np.ndarray] = {}  # the log of a share, for each unit

    def try_out(forms: Iterable[Form]) -> list[Form]:
        """Gives all so far, the best first."""
        for form in forms:
            own = form.within(_most_reach(windows))
            is_whole = len(own.within(least_age).means) == len(form.means)
            if is_whole and own not in evidence and _is_affordable(own.lags, windows):
                errors = backtest.errors(held_out_forecasts(windows, backtest, fit, Choice.of(own)))
                is_odd = calendar and any(x.season not in (1, *calendar) for x in own.means)
                prior = _DRIFT_PRIOR**own.has_drift * (_ODD_SEASON_PRIOR if is_odd else 1)
                loss = np.average(errors, (0, 1), backtest.weights) + _NEGLIGIBLE_ERROR
                evidence[own] = np.log(prior) - sharpness * np.log(loss)
        best = np.max(list(evidence.values()), axis=0)
        return sorted(evidence, key=lambda form: -logsumexp(evidence[form] - best))

    level = _LEVEL._replace(n_seasons=min(_LEVEL.n_seasons, least_age // 3 + 1))
    try_out([plain, *(Form(n, (Mean(1),)) for n in (0, LEAST_ORDER, plain.order))])
    means = [Mean(x, *own, blur) for x in seasons for own in _FADINGS for blur in (0, x // _BLUR)]
    ranked = try_out(Form(LEAST_ORDER, (mean,)) for mean in (level, *means))
    for form in [x for x in ranked[:_N_LEADERS] if x.means and x.means[0].season > 1]:
        shorter = [Mean(x, *_FADINGS[1]) for x in seasons if x < form.means[0].season]
        try_out(form._replace(means=(*form.means, mean)) for mean in (level, *shorter[-1:]))
        ranked = try_out([form._replace(order=plain.order)])
    ranked = try_out(
        form._replace(has_drift=True) for form in ranked[: 2 * _N_LEADERS] if form.means
    )

    shares = np.exp([evidence[x] for x in ranked] - np.max(list(evidence.values()), axis=0))
    return _blend(ranked, shares, windows, backtest.units)


def _blend(forms: list[Form], shares: np.ndarray, windows: Windows, units: np.ndarray) -> Choice:
    """As many of `forms` as matter and are affordable. `shares` is forms x `units`."""
    kept, lags = [], set[int]()
    for at, form in enumerate(forms):
        price = np.clip(len({*form.lags} - lags) / _COSTLY_LAGS, _LEAST_SHARE, 1)
        if shares[at].max() >= price and _is_affordable({*lags, *form.lags}, windows):
            kept.append(at)
            lags.update(form.lags)
    table = np.ones((len(kept), windows.frame_layout.width))
    table[:, units] = shares[kept] + 1e-9
    each = map(tuple, (table / table.sum(axis=0)).tolist())
    return Choice(tuple(zip((forms[at] for at in kept), each, strict=True)), tuple(sorted(lags)))


def _most_reach(windows: Windows) -> int:
    """Three quarters of a typical series."""
    return max(LEAST_ORDER, int(1.5 * np.median(windows.ages)))


def _is_affordable(lags: Collection[int], windows: Windows) -> bool:
    return len(lags) <= min(_MOST_LAGS, _MOST_INPUTS / windows.frame_layout.width)


def held_out_forecasts(
    windows: Windows, backtest: Backtest, fit: Callable[..., Regression], choice: Choice
) -> np.ndarray:
    """Each comes from a fit to earlier frames. Later ones would give away where a level drifts to.

    All units count as linear.
    """
    units, ages = np.arange(windows.frame_layout.width), windows.ages[backtest.origins] + 1
    forecasts = np.empty((*backtest.truth.shape[:2], len(units)))
    with blas_threads(1):
        for own in np.array_split(ages.argsort(), _N_FITS):
            earlier = partial(fit, age_limit=(age := ages[own[0]]))
            weights, intercepts, _ = blended(choice.blend, units, earlier, choice.lags, age)
            lags, reach = np.array(choice.lags[: len(weights)], int), min(age, choice.lags[-1])
            # The past of each origin, with room for its future.
            rows = backtest.origins[own, None] + np.arange(1 - reach, len(forecasts) + 1)
            paths = windows.frames.take(rows, axis=0, mode="clip").astype(np.float64)
            for now in range(reach, paths.shape[1]):
                past = paths[:, now - lags].reshape(len(own), -1)
                frames = past @ weights.reshape(-1, len(units)) + intercepts
                paths[:, now] = frames.clip(-UNSTABLE, UNSTABLE)
            forecasts[:, own] = paths[:, reach:].swapaxes(0, 1)
    return forecasts
