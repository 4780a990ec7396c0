"""The conditional RBM, for time series."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium._common.blocks import blocks, gather
from harmonium._common.digests import digest_of_arrays
from harmonium._common.keys import fold
from harmonium._common.limits import check_result, check_weights
from harmonium._common.process_group import ProcessGroup
from harmonium._data.dates import Step
from harmonium._data.encoding import Encoding
from harmonium._data.series import (
    Bounds,
    series_encoding,
    warn_of_bounds,
    windows_of,
    with_room_for,
    without_bounds,
)
from harmonium._data.sizes import Scaling, Sizes
from harmonium._data.timeline import Calendar, Timeline, arrange
from harmonium._data.validation import rows_to_learn
from harmonium._data.wild_frames import Fences, interpolated
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import FilePath, feature_names, key_from
from harmonium._estimators.columns import ColumnEstimator
from harmonium._io.model_file import Record
from harmonium._models.conditional.model import FittedConditional
from harmonium._models.rbm.fitted import FIXED_KEY
from harmonium._training.windows import Futures, Windows
from harmonium._tuning.auto import resolve
from harmonium._tuning.conditional import ConditionalSettings, fit_conditional

_N_TEMPERATURES, _N_CHAINS = 1000, 4
_N_PATHS = 256  # that a forecast averages
_PATHS_BEYOND, _MOST_PATHS = 25, 4096  # the outermost quantile; in all


@dataclass(repr=False, eq=False)
class ConditionalRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ColumnEstimator[Any]):
    """An RBM of time series (Taylor, Hinton and Roweis 2006): earlier frames shift its biases.

    Each row is a frame. With dates, rows may come in any order; without, they must be in order of
    time and evenly spaced. Each "auto" can be read after `fit` with a trailing underscore.

    Each Gaussian column is predicted by a blend of seasonal autoregressions, and the RBM models
    what that leaves. Binary and categorical columns are the RBM's alone.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    n_lags : int or "auto", default="auto"
        Each frame sees all of so many earlier ones. "auto" picks a sparse set, `lags_`, by the
        autoregression's held-out forecasts of up to a season.
    visible, input_range
        As in `RBM`. Measurements from 0 to 1 count as Gaussian.
    n_iter : int or "auto", default="auto"
        Epochs.
    learning_rate : float or "auto", default="auto"
        Of RMSprop. It warms up, then falls to zero at the end of the run.
    weight_decay : float or "auto", default="auto"
        "auto" is ``3 / frames``. If `n_iter` is "auto" too, trial runs scale it by powers of 3,
        unless the RBM ignores the whole past.
    batch_size : int or "auto", default="auto"
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_units)
        A Gaussian unit sees what ridge regression on the past leaves of its column, standardised.
    lags_ : list of int
        The earlier frames that each one sees, such as 1, 2, 24, 25, 26. `n_lags_` is the greatest.
    past_noise_ : float
        The standard deviations of noise that training added to the past of Gaussian columns. It
        is 1, or infinite if the autoregression follows a level or a season: the RBM then ignores
        that past. It is 0 if a trial run was then clearly sharper, and forecast as well.
    n_iter_ : int
    history_ : dict of str to list of float
        After each epoch, the "loss" of reconstructing a fixed sample of frames.

    Notes
    -----
    **Times** come from the index, or from the one column of dates, which may be text. Their step
    may be of months, days, working days or any fixed time. An absent time is a missing frame. A
    repeated time is refused, as are uneven ones, and dates whose day could be their month.
    A season is found once a series holds nearly two. It is a fixed number of steps, so after a
    change to summer time, hourly forecasts take some days to follow the clock.

    **Several series** are told apart by `lengths`, by the other levels of a MultiIndex or, where
    dates repeat, by the one column that makes them unique. They share one model. If their steps in
    a Gaussian column differ about threefold or more, each series is centred and scaled there by its
    own mean and mean step. Every method measures those on all of the frames that it is given.

    **Missing cells** of a frame are drawn in training, and summed out of its score by AIS. In the
    past of later frames they hold a prediction, whose error does not widen the quantiles.

    **Intervals** are as wide as the autoregression's held-out forecasts needed. They widen for a
    short history, after large errors in the last 30 frames, and with the level of a positive column
    whose errors grew with it. Only the last of these affects a score.

    **Bounds** keep results within twice the range of the values seen, and widen with each step. A
    column that has never been negative stays so, unless it falls steadily and has not rested at 0.
    A warning says when a bound acts.

    **Wild cells** get a warning. One is wild if it lies far beyond its column's training values,
    unless the series drifts there or stays for four different values. So is a spike of up to three
    frames that is about five times the largest ordinary step. `fit` interpolates them, and the
    other methods predict them from their past. `score_samples` still scores the cell as given.
    """

    _allowed: ClassVar = {"n_lags": allow.AUTO | allow.whole(1)}
    _purpose: ClassVar = "frames"
    _calendar = Calendar()

    n_components: int = 256
    _: KW_ONLY
    n_lags: int | str = "auto"
    visible: str | dict[Any, str] = "auto"
    input_range: tuple[float, float] | str = "auto"
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def fit(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        lengths_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Train the model. After an error it is as it was.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        lengths : array-like of shape (n_series,), optional
            The rows in each series, if several lie end to end.
        X_val, lengths_val : array-like, optional
            Series for `history_` and the check at the end. They are not trained on.
        callback, checkpoint
            As in `RBM.fit`.
        """
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint) as group:
            if X_val is None and lengths_val is not None:
                raise ValueError("lengths_val was given without X_val. Give both, or neither.")
            resumed = self._checkpointed(checkpoint, group)
            self._sorts_to_fit = not resumed or resumed["sorts_to_fit"]
            read = partial(arrange, sorts=self._sorts_to_fit)
            named = self.visible if isinstance(self.visible, Mapping) else ()
            timeline = read(X, lengths, self._calendar._replace(step=None), named)
            windows, validation = self._learn_frames(timeline, resumed, group), None
            if X_val is not None:
                later = read(X_val, lengths_val, self._calendar, feature_names(self) or ())
                table = self._read(later.frames, self._encoding.categories, "X_val", group)
                table = interpolated(table, self._fences, later.ages)
                validation = windows_of(table, self._encoding, later.ages)

            def digests() -> dict[str, str]:
                return {
                    name: digest_of_arrays(x.given.astype(np.float32), x.ages) if x else ""
                    for name, x in (("X", windows), ("X_val", validation))
                }

            def scaled(windows: Windows) -> Windows:
                return self._sizes.scaling(windows).apply(windows)

            seasons = tuple(step.seasons) if (step := self._calendar.step) else ()
            settings = self._settings(ConditionalSettings, calendar_seasons=seasons)
            with self._run(group, callback, checkpoint, digests) as run:
                fit_conditional(settings, scaled(windows), validation and scaled(validation), run)
        return self

    def _learn_frames(
        self, timeline: Timeline, resumed: Record | None, group: ProcessGroup
    ) -> Windows:
        """Learn how to read frames. A run that is resumed keeps the way of its checkpoint."""
        timeline.warn_of_absent_times()
        self._calendar, ages = timeline.calendar, timeline.ages
        table = self._learn_columns(timeline.frames, self.visible, self.input_range, group)
        if resumed := self._follow(resumed, table):
            self._fences = Fences.from_record(resumed["fences"])
            table = interpolated(table, self._fences, ages)
        else:
            self._fences = Fences.of(table, self._encoding.layout.families, ages)
            table = interpolated(table, self._fences, ages)
            self._set_encoding(series_encoding(self._encoding, table))
        width = rows_to_learn(table, self._encoding).width
        check_weights(width * (width + self.n_components) * int(resolve(self.n_lags, 2)))
        windows = windows_of(table, self._encoding, ages)
        if not ages.any():
            raise ValueError("Each series has only 1 sample, so none has a past. Give more.")
        self._sizes = Sizes.from_record(resumed["sizes"]) if resumed else Sizes.of(windows)
        return windows

    def transform(self, X: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """Give the probability that each hidden unit is on, given each frame and its past.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        lengths : array-like of shape (n_series,), optional

        Returns
        -------
        ndarray of shape (n_frames, n_components)
        """
        timeline = self._arranged(X, lengths)
        windows, *_ = self._windows(timeline)
        whole = replace(windows, given=windows.frames)
        return self._map(whole, timeline.places, self._fitted.hidden_means, windows.frames.dtype)

    def fit_transform(
        self, X: ArrayLike, lengths: ArrayLike | None = None, **options: Any
    ) -> np.ndarray:
        """`fit`, then `transform`."""
        return self.fit(X, lengths, **options).transform(X, lengths)

    def score_samples(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, n_temperatures: int | None = None
    ) -> np.ndarray:
        """Give each frame's log-likelihood given its past, in nats. An anomaly's is low.

        Each frame has its own log Z. It is exact if a layer has at most 256 states, and otherwise
        a repeatable estimate from 4 chains of AIS.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        lengths : array-like of shape (n_series,), optional
        n_temperatures : int, optional
            Of AIS, by default 1,000. Too few overstate the likelihood.

        Returns
        -------
        ndarray of shape (n_frames,)
        """
        allow.check("n_temperatures", n_temperatures, allow.NONE | allow.whole(2))
        timeline = self._arranged(X, lengths)
        return self._scores(timeline, timeline.places, n_temperatures or _N_TEMPERATURES)

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Give the mean of `score_samples`, the first frames of each series included.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        lengths : array-like of shape (n_series,), optional
        """
        return float(self.score_samples(X, lengths).mean(dtype=np.float64))

    def forecast(self, X: ArrayLike, n_steps: int = 1) -> Any:
        """Give the mean of each frame to come, over 256 repeatable draws of the future.

        A binary column gets its probability, and a categorical one its likeliest category.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            The series so far: one, or several with their names.
        n_steps : int, default=1

        Returns
        -------
        {ndarray, DataFrame} of shape (n_series * n_steps, n_features)
            A DataFrame if the columns have names or the rows have dates. The dates to come and the
            names of series are its index.
        """

        def mean(_: np.ndarray, means: np.ndarray) -> np.ndarray:
            return means.mean(axis=0, dtype=float, keepdims=True)

        return self._futures(X, n_steps, _N_PATHS, FIXED_KEY, mean, drawn=False)[0]

    def forecast_quantiles(
        self,
        X: ArrayLike,
        n_steps: int = 1,
        quantiles: Sequence[float] = (0.1, 0.9),
        *,
        random_state: Any = None,
    ) -> Any:
        """Give one forecast for each quantile, from 256 or more draws of the future.

        Categories have no order, so such a column gets its likeliest in each.

        Parameters
        ----------
        X, n_steps
            As in `forecast`.
        quantiles : sequence of float, default=(0.1, 0.9)
            Between 0 and 1. The default bounds an interval of 80%.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (n_quantiles, n_steps, n_features), or list of DataFrame
            Each is laid out as by `forecast`.
        """
        shares = np.atleast_1d(quantiles)
        are_numbers = shares.dtype.kind == "f" and shares.ndim == 1 and len(shares)
        if not (are_numbers and ((shares > 0) & (shares < 1)).all()):
            raise ValueError(
                f"quantiles must be numbers between 0 and 1, such as (0.1, 0.9), not {quantiles!r}."
            )
        grouped = self._fitted.layouts[0].units_of("categorical")
        outermost = min(shares.min(), 1 - shares.max())
        n_paths = int(np.clip(_PATHS_BEYOND / outermost, _N_PATHS, _MOST_PATHS))

        def summary(frames: np.ndarray, means: np.ndarray) -> np.ndarray:
            found = np.quantile(frames, shares, axis=0, method="inverted_cdf")
            found[:, grouped] = means[:, grouped].mean(axis=0)
            return found

        each = self._futures(X, n_steps, n_paths, key_from(random_state), summary)
        return each if isinstance(each[0], pd.DataFrame) else np.stack(each)

    def sample(
        self, n_steps: int = 1, *, start: ArrayLike | None = None, random_state: Any = None
    ) -> Any:
        """Draw a series, one frame after another.

        Parameters
        ----------
        n_steps : int, default=1
        start : array-like of shape (n_frames, n_features), optional
            A series to continue, which the result leaves out. By default a new one begins.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        {ndarray, DataFrame} of shape (n_steps, n_features)
            Laid out as by `forecast`.
        """
        return self._futures(start, n_steps, 1, key_from(random_state), lambda x, _: x)[0]

    def _futures(
        self,
        X: Any,
        n_steps: int,
        n_paths: int,
        key: int,
        summary: Callable[[np.ndarray, np.ndarray], np.ndarray],
        *,
        drawn: bool = True,
    ) -> list[Any]:
        """A table for each row that `summary` makes of a step's draws and their means."""
        allow.check("n_steps", n_steps, allow.whole(1))
        fitted, encoding, layout = self._fitted, self._encoding, self._encoding.layout
        windows = Windows.of(np.zeros((0, layout.width)), layout, np.zeros(0, int), fitted.lags)
        scaling = self._sizes.scaling(windows)
        if timeline := X is not None and self._arranged(X, None):
            windows, encoding, scaling = self._windows(timeline)
        spans = timeline.spans if timeline else [slice(0, 0)]
        check_result(len(spans) * n_steps, layout.width, bytes_a_cell=8)
        parts, has_moved = [], np.zeros(self.n_features_in_, bool)
        with self._device.backend() as backend:
            for number, span in enumerate(spans):
                bounds = Bounds.after(scaling.undo(windows.frames[span], number), encoding, n_steps)
                farthest = bounds.farthest / float(scaling.scales[number].min(initial=1))
                futures = Futures(windows, np.array([span.stop - 1]), n_paths)
                own = fold(fold(key, "series"), number) if number and drawn else key
                steps = fitted.continuations(backend, futures, farthest, n_steps, own)
                results = np.stack([summary(*step) for step in steps], axis=1, dtype=float)
                parts.append(scaling.undo(results, number))
                has_moved |= bounds.clip(parts[-1])
        warn_of_bounds(has_moved, names := feature_names(self))
        decoder = without_bounds(encoding)
        tables = [decoder.for_user(x, names, drawn=drawn) for x in np.concatenate(parts, axis=1)]
        if timeline and (index := timeline.index_after(n_steps)) is not None:
            return [pd.DataFrame(x, columns=names).set_axis(index) for x in tables]
        return [pd.DataFrame(x, columns=names) for x in tables] if names else tables

    def _arranged(self, X: Any, lengths: Any) -> Timeline:
        return arrange(X, lengths, self._calendar, feature_names(self) or ())

    def _windows(self, timeline: Timeline) -> tuple[Windows, Encoding, Scaling]:
        """With guesses for missing and wild cells; and an encoding with room for the others."""
        table, ages, fitted = self._table(timeline.frames), timeline.ages, self._fitted
        windows = tame = windows_of(table, self._encoding, ages, fitted.lags)
        outcome = "are replaced by their predictions, though a score is of the cell as given"
        if (is_wild := self._fences.wild_cells(table, ages, outcome)).any():
            table = table.with_values(np.where(is_wild, np.nan, table.dense(slice(None))))
            tame = windows_of(table, self._encoding, ages, fitted.lags)
        scaling = self._sizes.scaling(tame)
        windows = scaling.apply(windows)
        if tame.has_missing:
            with self._device.backend() as backend:
                windows = replace(fitted.filled(backend, scaling.apply(tame)), given=windows.given)
        return windows, with_room_for(self._encoding, table), scaling

    def _scores(self, timeline: Timeline, rows: Any, n_temperatures: int) -> np.ndarray:
        windows, _, scaling = self._windows(timeline)
        score = partial(self._fitted.log_likelihoods, size=(n_temperatures, _N_CHAINS))
        scores = self._map(windows, rows, score, np.float32) - scaling.log_jacobians(windows, rows)
        return scores - self._encoding.log_jacobians_at(windows.given[rows])

    def _map(
        self, windows: Windows, rows: Any, compute: Callable[..., np.ndarray], dtype: Any
    ) -> np.ndarray:
        rows = np.arange(len(windows))[rows]
        with self._device.backend(dtype) as backend:
            own = blocks(len(rows), windows.width + self._n_features_out)
            parts = (compute(backend, windows.read(rows[x], windows.frames.dtype)) for x in own)
            return gather(parts, len(rows), windows.frames.dtype)

    @property
    def components_(self) -> np.ndarray:
        return np.array(self._fitted.first_weights.T)

    @property
    def _n_features_out(self) -> int:
        return self._stored.hidden[0].width

    def _header(self) -> Record:
        own = dict(zip(("series_column", "time_column", "step"), self._calendar, strict=True))
        learnt = {"fences": self._fences.record(), "sizes": self._sizes.record()}
        return super()._header() | own | learnt | {"sorts_to_fit": self._sorts_to_fit}

    def _set_header(self, record: Record) -> None:
        super()._set_header(record)
        step = record["step"] and Step(*record["step"])
        self._calendar = Calendar(record["series_column"], record["time_column"], step)
        self._fences = Fences.from_record(record["fences"])
        self._sizes, self._sorts_to_fit = Sizes.from_record(record["sizes"]), record["sorts_to_fit"]

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedConditional.from_record(state, self._encoding.layout))


def calendar_of(model: ConditionalRBM) -> Calendar:
    return model._calendar


def name_columns(model: ConditionalRBM, series: str | None, time: str | None) -> None:
    """Before `fit`: the columns that hold each row's series and time."""
    model._calendar = Calendar(series, time)


def timeline_of(model: ConditionalRBM, X: Any, lengths: Any = None) -> Timeline:
    return model._arranged(X, lengths)


def score_of_first(model: ConditionalRBM, timeline: Timeline, n_rows: int) -> float:
    rows = np.sort(np.arange(timeline.lengths.sum())[timeline.places])[:n_rows]
    return float(model._scores(timeline, rows, _N_TEMPERATURES).mean(dtype=np.float64))
