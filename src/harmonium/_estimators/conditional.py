"""The conditional RBM, for time series."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from harmonium._common.blocks import blocks, gather
from harmonium._common.digests import digest_of_arrays
from harmonium._data.encoding import Encoding
from harmonium._data.series import (
    ages_in,
    as_frames,
    series_encoding,
    unit_limits,
    windows_of,
    with_room_for,
)
from harmonium._data.validation import rows_to_learn
from harmonium._data.wild_frames import Fences, interpolated
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import FilePath, feature_names, key_from
from harmonium._estimators.columns import ColumnEstimator
from harmonium._io.limits import check_result, check_weights
from harmonium._io.model_file import Record
from harmonium._models.conditional.model import FittedConditional
from harmonium._models.rbm.fitted import FIXED_KEY
from harmonium._training.windows import Windows, empty_past
from harmonium._tuning.auto import resolve
from harmonium._tuning.conditional import ConditionalSettings, fit_conditional

_N_TEMPERATURES, _N_CHAINS = 1000, 4
_N_PATHS = 256  # that a forecast averages


@dataclass(repr=False, eq=False)
class ConditionalRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ColumnEstimator[Any]):
    """An RBM of time series (Taylor, Hinton and Roweis 2006): earlier frames shift its biases.

    Each row is a frame, in order of time, with no cell missing. Several series lie end to end, and
    `lengths` says where they part. Each "auto" can be read after `fit` with a trailing underscore.

    Gaussian columns are predicted by ridge regression on their past, and the RBM models what that
    leaves. Binary and categorical columns are the RBM's alone.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    n_lags : int or "auto", default="auto"
        How many earlier frames each frame sees. "auto" is the fewest, from 2 to 64, with which
        ridge regression comes within a share of ``0.005 + 10 / frames`` of its least held-out
        error; or 2, if that is clearly better in a trial run.
    visible, input_range
        As in `RBM`. Measurements from 0 to 1 count as Gaussian.
    n_iter : int or "auto", default="auto"
        Epochs.
    learning_rate : float or "auto", default="auto"
        Of RMSprop. It warms up, then falls to zero at the end of the run.
    weight_decay : float or "auto", default="auto"
        "auto" is ``3 / frames``. If `n_iter` is "auto" too, trial runs scale it by powers of 3.
    batch_size : int or "auto", default="auto"
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_units)
        A Gaussian unit sees what ridge regression on the past leaves of its column, standardised.
    past_noise_ : float
        The standard deviations of noise that training added to the past of Gaussian columns: 1,
        or 0 if a trial run found that it cost over 0.05 nats a cell.
    n_iter_ : int
    history_ : dict of str to list of float
        After each epoch, the "loss" of reconstructing a fixed sample of frames.

    Notes
    -----
    **Wild cells** get a warning. One is wild if it lies far beyond its column's training values,
    unless the series drifts there or stays for four different values. So is a spike of up to three
    frames that is about five times the largest ordinary step. `fit` interpolates them, and the
    other methods predict them from their past. `score_samples` still scores the cell as given.
    """

    _allowed: ClassVar = {"n_lags": allow.AUTO | allow.whole(1)}
    _purpose: ClassVar = "frames"
    _series_column = None  # the command's `--series`, for files that it reads later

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
            The frames in each series. By default, `X` is one series.
        X_val, lengths_val : array-like, optional
            Series for `history_` and the check at the end. They are not trained on.
        callback, checkpoint
            As in `RBM.fit`.

        Returns
        -------
        self
        """
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint) as group:
            if X_val is None and lengths_val is not None:
                raise ValueError("lengths_val was given without X_val. Give both, or neither.")
            table = self._learn_columns(as_frames(X), self.visible, self.input_range, group)
            ages = ages_in(table, lengths)
            self._fences = Fences.of(table, self._encoding.layout.families, ages)
            table = interpolated(table, self._fences, ages)
            self._set_encoding(series_encoding(self._encoding, table))
            width = rows_to_learn(table, self._encoding).width
            check_weights(width * (width + self.n_components) * int(resolve(self.n_lags, 2)))
            windows, validation = windows_of(table, self._encoding, ages), None
            if not windows.ages.any():
                raise ValueError("Each series has only 1 sample, so none has a past. Give more.")
            if X_val is not None:
                table = self._read(as_frames(X_val), self._encoding.categories, "X_val", group)
                ages = ages_in(table, lengths_val)
                table = interpolated(table, self._fences, ages)
                validation = windows_of(table, self._encoding, ages)

            def digests() -> dict[str, str]:
                return {
                    name: digest_of_arrays(x.frames.astype(np.float32), x.ages) if x else ""
                    for name, x in (("X", windows), ("X_val", validation))
                }

            with self._run(group, callback, checkpoint, digests) as run:
                fit_conditional(self._settings(ConditionalSettings), windows, validation, run)
        return self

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
        windows, _ = self._windows(X, lengths)
        return self._map(windows, self._fitted.hidden_means, windows.frames.dtype)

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
        windows, _ = self._windows(X, lengths, to_score=True)
        score, size = self._fitted.log_likelihoods, (n_temperatures or _N_TEMPERATURES, _N_CHAINS)
        scores = self._map(windows, lambda backend, rows: score(backend, rows, size), np.float32)
        return scores - self._encoding.log_jacobians_at(windows.frames)

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Give the mean of `score_samples`, the first frames of each series included.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
        lengths : array-like of shape (n_series,), optional

        Returns
        -------
        float
        """
        return float(self.score_samples(X, lengths).mean(dtype=np.float64))

    def forecast(self, X: ArrayLike, n_steps: int = 1) -> Any:
        """Give the mean of each frame to come, over 256 repeatable draws of the future.

        A binary column gets its probability, and a categorical one its likeliest category. So that
        a run cannot explode, numbers stay within twice their range of those in `X` or in training.
        A column that has never been negative stays so.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            One series so far.
        n_steps : int, default=1

        Returns
        -------
        {ndarray, DataFrame} of shape (n_steps, n_features)
            A DataFrame if the training columns had names.
        """
        encoding, steps = self._continuations(X, n_steps, _N_PATHS, FIXED_KEY)
        units = gather((x.mean(axis=0, dtype=float)[None] for _, x in steps), n_steps, float)
        frames = encoding.for_user(units, names := feature_names(self))
        return frames if names is None else pd.DataFrame(frames, columns=names)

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
            A DataFrame if the training columns had names.
        """
        encoding, steps = self._continuations(start, n_steps, 1, key_from(random_state))
        units = gather((frames for frames, _ in steps), n_steps, np.float32)
        return encoding.for_user(units, feature_names(self), drawn=True)

    def _continuations(
        self, X: Any, n_steps: int, n_paths: int, key: int
    ) -> tuple[Encoding, Iterator[tuple[np.ndarray, np.ndarray]]]:
        allow.check("n_steps", n_steps, allow.whole(1))
        fitted, encoding = self._fitted, self._encoding
        check_result(n_steps, encoding.layout.width, bytes_a_cell=8)
        if X is None:
            past = empty_past(fitted.layouts[0].width, fitted.n_lags)
        else:
            windows, encoding = self._windows(X, None)
            past = windows.past_after()
        limits, pasts = unit_limits(encoding), past.repeat(n_paths, axis=0)
        return encoding, fitted.continuations(self._device, pasts, limits, n_steps, key)

    def _windows(self, X: Any, lengths: Any, *, to_score: bool = False) -> tuple[Windows, Encoding]:
        """With wild cells predicted from their past; and an encoding with room for the others."""
        table, fitted = self._table(as_frames(X)), self._fitted
        ages = ages_in(table, lengths)
        given = windows_of(table, self._encoding, ages, fitted.n_lags)
        outcome = "are replaced by their predictions"
        if to_score:
            outcome = "get low scores, and later frames see their predictions instead"
        is_wild = self._fences.wild_cells(table, ages, outcome)
        if not is_wild.any():
            return given, with_room_for(self._encoding, table)
        tame = table.with_values(np.where(is_wild, np.nan, table.dense(slice(None))))
        encoding = with_room_for(self._encoding, tame)
        units = is_wild.repeat(encoding.layout.sizes, axis=1)
        windows = fitted.autoregression.filled(given, units, unit_limits(encoding))
        return replace(windows, scored=given.frames if to_score else None), encoding

    def _map(self, windows: Windows, compute: Callable[..., np.ndarray], dtype: Any) -> np.ndarray:
        with self._device.backend(dtype) as backend:
            own = blocks(len(windows), windows.width + self._n_features_out)
            parts = (compute(backend, windows.read(x, windows.frames.dtype)) for x in own)
            return gather(parts, len(windows), windows.frames.dtype)

    @property
    def components_(self) -> np.ndarray:
        return np.array(self._fitted.first_weights.T)

    @property
    def _n_features_out(self) -> int:
        return self._stored.hidden[0].width

    def _header(self) -> Record:
        own = {"series_column": self._series_column, "fences": self._fences.record()}
        return super()._header() | own

    def _set_header(self, record: Record) -> None:
        super()._set_header(record)
        remember_series_column(self, record["series_column"])
        self._fences = Fences.from_record(record["fences"])

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedConditional.from_record(state, self._encoding.layout))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags


def series_column(model: ConditionalRBM) -> str | None:
    return model._series_column


def remember_series_column(model: ConditionalRBM, name: Any) -> None:
    model._series_column = name
