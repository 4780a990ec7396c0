"""Filling the missing cells of a table."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from harmonium._baselines.gaussian import JointGaussian
from harmonium._common.keys import fold
from harmonium._common.limits import check_result
from harmonium._data.filling import completed
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator, FilePath, feature_names, fitted_of, key_from
from harmonium._estimators.composite import Composite
from harmonium._estimators.rbm import RBM, settings_of
from harmonium._io.model_file import Record
from harmonium._models.deep.stack import GivenLayers
from harmonium._models.examples import Examples
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._training.run import Run
from harmonium._tuning.rbm import fit_part, fit_rbm
from harmonium._tuning.rbm_defaults import RBMSettings, brief

_TAKEN_BY_THE_RBM = ("visible", "input_range", "n_iter", "weight_decay", "early_stopping")


@dataclass(repr=False, eq=False)
class RBMImputer(OneToOneFeatureMixin, TransformerMixin, Composite):
    """Fills missing cells from an RBM of the whole table, which it learns from all rows.

    `transform`, `sample` and `score` all answer from that one model.

    Parameters
    ----------
    n_components : int, default=128
        Number of hidden units.
    visible, input_range, n_iter, weight_decay, early_stopping
        As in `RBM`, except that "auto" finds a column of 0 and 1 among other numbers too.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_ : list of RBM
        The one RBM.
    n_iter_ : int
    history_ : dict of str to list of float

    Notes
    -----
    Up to 300 columns of numbers get a full covariance, and the training that `RBM` gives it. For
    other tables, "auto" makes ``clip(30 * sqrt(rows), 1000, 20000)`` updates. A table that is
    mostly between 0 and 1 is read as Gaussian.

    A DataFrame keeps its library, index and types, so an integer column is filled with whole
    numbers. Other means are not rounded, and a column of 0 and 1 gets the probability of 1. `score`
    is the log-likelihood of the observed cells.
    """

    _purpose: ClassVar = "cells"
    _size_parameter: ClassVar = "n_components"
    _ranges = None  # bound the filled values, if the encoding has no support that does
    _linear = None  # the `JointGaussian` that only files of earlier releases have

    n_components: int = 128
    _: KW_ONLY
    visible: str | dict[Any, str] = "auto"
    input_range: tuple[float, float] | str = "auto"
    n_iter: int | str = "auto"
    weight_decay: float | str = "auto"
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Learn the table. The arguments are those of `RBM.fit`."""
        return self._fit(
            X, sample_weight=sample_weight, X_val=X_val, callback=callback, checkpoint=checkpoint
        )

    def transform(self, X: ArrayLike) -> Any:
        """Fill each missing cell with its mean given the row's others, or its likeliest category.

        A number stays within the range that its column had in `fit`.

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
            A copy, in which the observed cells are unchanged.
        """
        rows = self._rows(X)
        return self._imputed(X, completed(rows, self._inference, self._encoding, self._linear))

    def sample(self, X: ArrayLike, n_draws: int = 5, *, random_state: Any = None) -> list[Any]:
        """Give multiple imputations: copies of `X` whose missing cells are drawn independently.

        Parameters
        ----------
        X : {array-like, DataFrame} of shape (n_samples, n_features)
        n_draws : int, default=5
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        list of {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        allow.check("n_draws", n_draws, allow.whole(1))
        rows, key = self._rows(X), key_from(random_state)
        check_result(n_draws * len(rows), self.n_features_in_)
        draws = (self._inference.filled(rows, fold(key, draw)) for draw in range(n_draws))
        return [self._imputed(X, self._encoding.decode(units, drawn=True)) for units in draws]

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean log-likelihood of a row's observed cells, in nats."""
        self._check_is_fitted()
        return self.layers_[0].score(X)

    def _imputed(self, X: Any, values: np.ndarray) -> Any:
        if self._ranges is not None and self._encoding.support is None:
            values = values.clip(*self._ranges, out=values)
        filled = self._filled_in(X, values)
        # Names that `fit` did not see would contradict `get_feature_names_out`.
        has_names = isinstance(filled, pd.DataFrame) and isinstance(filled.columns[0], str)
        return filled.to_numpy() if has_names and not feature_names(self) else filled

    def _template(self) -> RBM:
        return RBM(**{name: getattr(self, name) for name in _TAKEN_BY_THE_RBM})

    def _train(self, examples: Examples, given: GivenLayers, run: Run[FittedRBM]) -> None:
        settings = self._with_covariance(self._own_rbm(), run.start)
        if run.start is None:
            self._linear = self._ranges = None
        if settings.is_full_on(self._encoding.layout):
            with run.on_host(True) as own:
                fit_rbm(settings, examples, own, afresh=True)
        else:
            stage = run.stage(0, run.start, run.publish)
            fit_part(brief(settings, len(examples.train)), examples, stage, generates=True)

    def _own_rbm(self) -> RBMSettings:
        return replace(settings_of(self._template()), n_components=self.n_components)

    def _current(self) -> FittedRBM:
        return fitted_of(self.layers_[0])

    def _rbms_in(self, fitted: FittedRBM) -> list[FittedRBM]:
        return [fitted]

    def _resolved(self) -> Mapping[str, object]:
        return self._stored.trained.config.resolved()

    def _own_state(self) -> Record:
        return {"ranges": self._ranges, "linear": self._linear and self._linear.record()}

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> FittedRBM:
        self._ranges = state["ranges"]
        self._linear = state["linear"] and JointGaussian.from_record(state["linear"])
        return rbms[0]


def rbm_if_imputer(model: Estimator) -> Estimator:
    """An imputer's `transform` and `sample` impute. Its RBM's give features and new rows."""
    return model.layers_[0] if isinstance(model, RBMImputer) else model
