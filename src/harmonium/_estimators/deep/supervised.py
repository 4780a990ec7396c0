"""What the classifiers and the regressor share."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from harmonium._engine.likelihood.completions import Completions
from harmonium._engine.rows import Rows
from harmonium._engine.training.batches import Dataset
from harmonium._engine.units.layout import Layout
from harmonium._estimators import inputs
from harmonium._estimators import settings as allow
from harmonium._estimators.deep.stacked import Checkpoint, Stacked
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.table import Table, code_column
from harmonium._io.model_file import Record


class Supervised(Stacked):
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        X_unlabeled: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: Checkpoint = None,
    ) -> Self:
        """Train the model. After an error it is as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            A regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        X_unlabeled : {array-like, sparse matrix} of shape (n_more, n_features), optional
            Rows without a target, for the parts of training that need none.
        X_val, y_val : array-like, optional
            Rows for `history_` and early stopping. They are not trained on.
        callback : callable, optional
            Called with this model after each epoch of the last stage. A true result stops the run.
        checkpoint : str or path-like, optional
            A file that is written as training goes, and resumed from if it holds this run.

        Returns
        -------
        self
        """
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if X_val is not None and y_val is None:
            raise ValueError("X_val was given without y_val. Give both, or neither.")
        names = getattr(y, "columns", [getattr(y, "name", None)])
        target_names = list(names) if all(isinstance(name, str) for name in names) else []
        return self._fit(
            X,
            y,
            sample_weight=sample_weight,
            X_unlabeled=X_unlabeled,
            X_val=X_val,
            y_val=y_val,
            callback=callback,
            checkpoint=checkpoint,
            target_names=target_names,
        )

    @staticmethod
    def _check_length(y: np.ndarray, name: str, n_rows: int) -> None:
        if len(y) != n_rows:
            raise ValueError(f"{name} has {len(y)} rows, but needs one for each of {n_rows}.")


class Classifier(ClassifierMixin, Supervised):
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give each row's likeliest class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give each class's probability, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Give the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map(self._rows(X), self._log_posteriors, Completions.log_mean)

    def _log_posteriors(self, engine: Any, features: Any) -> np.ndarray:
        raise NotImplementedError

    @property
    def _label_layout(self) -> Layout:
        return Layout(["categorical"], [len(self.classes_)])

    def _target_rows(self, y: Any, name: str, n_rows: int) -> Rows:
        labels = column_or_1d(y, warn=True)
        self._check_length(labels, name, n_rows)
        if name == "y":
            self.classes_ = _classes_in(labels)
        codes, unknown = code_column(labels, self.classes_.tolist(), name)
        if unknown:
            raise ValueError(f"{unknown}. Correct it, or drop the row.")
        return Encoding.plain(self._label_layout).rows(Table(codes[:, None], name))

    def _row_weights(self, data: Dataset, targets: Any) -> Dataset:
        if self.class_weight is None:
            return data
        codes = targets.table.values[:, 0].astype(int)
        weights = data.weights_at(np.arange(len(codes)))
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            by_class = totals.mean() / np.where(totals > 0, totals, 1)
        else:
            for label, weight in self.class_weight.items():
                self._code_of(label, "class_weight")
                allow.check(f"The class_weight of {label!r}", weight, allow.NOT_NEGATIVE)
            by_class = np.array([self.class_weight.get(c, 1) for c in self.classes_.tolist()])
        return inputs.weighted(data.rows, weights * by_class[codes])

    def _code_of(self, label: Any, name: str) -> int:
        classes = self.classes_.tolist()
        if label not in classes:
            raise ValueError(f"{name} names {label!r}, which is no class. Choose from {classes}.")
        return int(classes.index(label))

    def _target_state(self) -> Record:
        return {"classes": (self.classes_.tolist(), self.classes_.dtype.str)}

    def _set_state(self, state: Record) -> None:
        self.classes_ = np.array(*state["classes"])
        super()._set_state(state)


def _classes_in(labels: np.ndarray) -> np.ndarray:
    if len(missing := np.flatnonzero(pd.isna(labels))):
        raise ValueError(
            f"y has NaN, not a label, in row {missing[0]}. Give rows without one as X_unlabeled."
        )
    labels = labels if labels.dtype != object else pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        raise ValueError("Unknown label type: y mixes text with other values. Make them all text.")
    if labels.dtype.kind not in "biufUO":
        raise ValueError(f"Unknown label type: y holds {labels.dtype}. Give numbers or text.")
    if labels.dtype.kind == "f" and len(real := labels[labels != labels.round()]):
        raise ValueError(
            f"Unknown label type: y holds continuous values, such as {real[0]:g}. To predict "
            "numbers, use DBNRegressor (--task regress). If they are classes, give them as text."
        )
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. Give two or more.")
    return classes
