"""What the classifiers and the regressor share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from harmonium._common.digests import digest_of_record
from harmonium._common.notices import literal
from harmonium._data.containers import standard_form
from harmonium._data.targets import Classes, RealTargets
from harmonium._data.validation import weighted
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator, FilePath, key_from
from harmonium._estimators.composite import Composite, Start
from harmonium._io.model_file import Record
from harmonium._likelihood.completions import Completions
from harmonium._models.examples import Examples
from harmonium._rows import Rows
from harmonium._training.dataset import Dataset
from harmonium._units.layout import Layout


class Supervised(Composite):
    _target_kind: ClassVar[type[Classes] | type[RealTargets]]
    _targets: Classes | RealTargets

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        X_unlabeled: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
        start_from: Start = None,
    ) -> Self:
        """Train the model. After an error it is as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            A regressor also takes shape (n_samples, n_targets).
        X_unlabeled : {array-like, sparse matrix} of shape (n_more, n_features), optional
            Rows without a target, for the parts of training that need none.
        X_val, y_val : array-like, optional
            Rows for `history_` and early stopping. They are not trained on.
        callback : callable, optional
            Called with this model after each epoch of the last stage. A true result stops the run.
        sample_weight, checkpoint
            As in `RBM.fit`.
        start_from
            As in `DBN.fit`: a fitted model, or a list of RBMs, in place of pre-training.
        """
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if (X_val is None) != (y_val is None):
            given, lacking = ("X_val", "y_val") if y_val is None else ("y_val", "X_val")
            raise ValueError(f"{given} was given without {lacking}. Give both, or neither.")

        y, y_val = standard_form(y), standard_form(y_val)

        def with_targets(examples: Examples, resumed: Record | None) -> Examples:
            own = self._target_kind.of(y, examples.train.group)
            state = resumed and resumed.get("state")  # during a search there may be none
            self._set_targets(own.following(state) if state else own)
            data, targets = self._paired(examples.train, y, "y")
            held_out = (
                self._paired(examples.validation, y_val, "y_val") if examples.validation else ()
            )
            return Examples(data, targets, examples.unlabelled, *held_out)

        return self._fit(
            X,
            sample_weight=sample_weight,
            X_unlabeled=X_unlabeled,
            X_val=X_val,
            callback=callback,
            checkpoint=checkpoint,
            start_from=start_from,
            with_targets=with_targets,
        )

    def _set_targets(self, targets: Classes | RealTargets) -> None:
        self._targets = targets

    @property
    def _target_layout(self) -> Layout:
        return self._targets.layout

    def _paired(self, data: Dataset, y: Any, name: str) -> tuple[Dataset, Rows]:
        targets = self._targets.rows(y, name, data.group)
        if len(targets) != len(data.rows):
            raise ValueError(
                f"{name} has {len(targets)} rows, but needs one for each of {len(data.rows)}."
            )
        return data, targets

    def _digests(self, examples: Examples) -> dict[str, str]:
        y, unlabelled = (
            Dataset(rows, group=examples.train.group).digest() if rows else ""
            for rows in (examples.targets, examples.unlabelled)
        )
        own = {"y": y + digest_of_record(self._targets.record()), "X_unlabeled": unlabelled}
        return super()._digests(examples) | own

    def _state(self) -> Record:
        return super()._state() | self._targets.record() | {"target_names": self._targets.names}

    def _set_state(self, state: Record) -> None:
        self._set_targets(self._target_kind.from_record(state, state["target_names"]))
        super()._set_state(state)


class _IfGenerative:
    """A method that only a generative classifier has. Unlike `available_if`, it names the fix."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type | None = None) -> Callable[..., Any]:
        if model is not None and not model._can_sample():
            raise AttributeError(
                f"This {type(model).__name__} only classifies, and cannot draw rows. For that, fit "
                "DBNClassifier(fine_tune='wake_sleep') or RBMClassifier(objective='generative')."
            )
        return self._method.__get__(model, owner)


class Classifier(ClassifierMixin, Supervised):
    _target_kind: ClassVar = Classes
    _targets: Classes

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give each row's likeliest class."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give each class's probability, in the order of `classes_`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Give the logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._log_posteriors(self._rows(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the accuracy. A label that is no class counts as an error, with a warning.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        """
        self._check_is_fitted()
        y = standard_form(y)
        self._targets.warn_of_unknown(y)
        return float(super().score(X, y, sample_weight))

    @_IfGenerative
    def sample(self, n_samples: int = 1, *, label: Any = None, random_state: Any = None) -> Any:
        """Draw rows from the model. It must be generative.

        So a `DBNClassifier` needs ``fine_tune="wake_sleep"``, and an `RBMClassifier` an objective
        other than "discriminative".

        Parameters
        ----------
        n_samples : int, default=1
        label : optional
            The class to draw from. By default, all of them.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        fitted = self._fitted
        code = None if label is None else self._targets.code_of(label, "label")
        allow.check("n_samples", n_samples, allow.whole(1))
        units = fitted.sample(self._device, n_samples, code, key_from(random_state))
        return self._for_user(units, drawn=True)

    def _log_posteriors(self, rows: Rows) -> np.ndarray:
        return self._inference.map(rows, lambda net, v: net.log_posteriors(v), Completions.log_mean)

    def _set_targets(self, targets: Classes | RealTargets) -> None:
        super()._set_targets(targets)
        self.classes_ = self._targets.labels

    def _paired(self, data: Dataset, y: Any, name: str) -> tuple[Dataset, Rows]:
        data, targets = super()._paired(data, y, name)
        if self.class_weight is None:
            return data, targets
        codes = self._targets.codes(y, name).astype(int)
        weights = data.weights_at(np.arange(len(codes)))
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            by_class = totals.mean() / np.where(totals > 0, totals, 1)
        else:
            for label, weight in self.class_weight.items():
                self._targets.code_of(label, "class_weight")
                allow.check(f"The class_weight of {literal(label)}", weight, allow.NOT_NEGATIVE)
            by_class = np.array([self.class_weight.get(c, 1) for c in self.classes_.tolist()])
        return weighted(data.rows, weights * by_class[codes], data.group), targets


def targets_of(estimator: Estimator) -> Classes | RealTargets | None:
    return estimator._targets if isinstance(estimator, Supervised) else None
