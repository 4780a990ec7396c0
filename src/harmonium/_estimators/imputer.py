"""Filling the gaps in a table."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.keys import Key, fold
from harmonium._engine.rows import Rows
from harmonium._estimators import settings as allow
from harmonium._estimators.deep import pretraining
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stacked import Checkpoint, Stacked
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.gaps import with_gaps_filled
from harmonium._estimators.rbm import RBM, fitting
from harmonium._estimators.runtime import key_from
from harmonium._estimators.table import Table, table_for
from harmonium._io.model_file import Record

_TAKEN_BY_THE_RBM = ("visible", "input_range", "n_iter", "weight_decay", "early_stopping")


class RBMImputer(OneToOneFeatureMixin, TransformerMixin, Stacked):
    """Fills missing cells from an RBM of the whole table, which it learns from rows with gaps too.

    Parameters
    ----------
    n_components : int, default=128
        Number of hidden units.
    visible, input_range, n_iter, weight_decay, early_stopping
        As in `RBM`, except that "auto" finds a column of 0 and 1 among other numbers too, and
        runs fewer epochs.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_ : list of RBM
        The one RBM.
    n_iter_ : int
    history_ : dict of str to list of float
    """

    def __init__(
        self,
        n_components: int = 128,
        *,
        visible: str | dict[Any, str] = "auto",
        input_range: tuple[float, float] | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.visible = visible
        self.input_range = input_range
        self.n_iter = n_iter
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: Checkpoint = None,
    ) -> Self:
        """Learn the table. The arguments are those of `RBM.fit`.

        Returns
        -------
        self
        """
        return self._fit(
            X, sample_weight=sample_weight, X_val=X_val, callback=callback, checkpoint=checkpoint
        )

    def transform(self, X: ArrayLike) -> Any:
        """Fill each gap with its mean given the row's other cells, or its likeliest category.

        A number stays within the range that its column had in `fit`.

        Parameters
        ----------
        X : {array-like, DataFrame} of shape (n_samples, n_features)

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
            A copy, in which the observed cells are unchanged.
        """
        return self._imputed(X, self._rows(X), None)

    def sample(self, X: ArrayLike, n_draws: int = 5, *, random_state: Any = None) -> list[Any]:
        """Give multiple imputations: copies of `X` whose gaps are drawn independently.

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
        return [self._imputed(X, rows, fold(key, draw)) for draw in range(n_draws)]

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean log-likelihood of a row's observed cells, in nats.

        Parameters
        ----------
        X : {array-like, DataFrame} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        check_is_fitted(self)
        return self.layers_[0].score(X)

    def _imputed(self, X: Any, rows: Rows, key: Key | None) -> Any:
        values = self._encoding.decode(self._filled(rows, key))
        filled = with_gaps_filled(X, values.clip(*self._ranges, out=values), self._encoding)
        # Names that `fit` did not see would contradict `get_feature_names_out`.
        has_names = isinstance(next(iter(getattr(filled, "columns", [0]))), str)
        return filled.to_numpy() if has_names and not self._names else filled

    def _learn_columns(
        self, X: Any, visible: Any, input_range: Any, X_unlabeled: Any = None
    ) -> Rows:
        rows = super()._learn_columns(X, visible, input_range)
        if visible == "auto" and self.visible_ == "gaussian" and not sparse.issparse(X):
            rows = super()._learn_columns(X, {}, input_range)
        self._ranges = _column_ranges(table_for(self, X, self._encoding.categories), self._encoding)
        return rows

    def _template(self) -> RBM:
        return RBM(**{name: getattr(self, name) for name in _TAKEN_BY_THE_RBM})

    def _planned_sizes(self) -> list[int]:
        return [int(self.n_components)]

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        plan = fitting.Plan(examples.train, examples.validation)
        pretraining.train_only_layer(self, plan, stages, brief=True)

    def _state(self) -> Record:
        return super()._state() | {"ranges": self._ranges}

    def _set_state(self, state: Record) -> None:
        self._ranges = state["ranges"]
        super()._set_state(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def rbm_if_imputer(model: Any) -> Any:
    """An imputer's `transform` and `sample` fill gaps. Its RBM's give features and new rows."""
    return model.layers_[0] if isinstance(model, RBMImputer) else model


def _column_ranges(table: Table, encoding: Encoding) -> np.ndarray:
    """The least and greatest value of each Gaussian column. Others keep within theirs anyway."""
    is_gaussian = encoding.layout.families == "gaussian"
    return np.where(is_gaussian, table.column_ranges(), [[-np.inf], [np.inf]])
