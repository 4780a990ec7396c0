"""Collaborative filtering with an RBM."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.ratings.data import Ratings
from harmonium._engine.ratings.predictor import Predictor
from harmonium._estimators import settings as allow
from harmonium._estimators.base import Estimator
from harmonium._estimators.recommender import fitting, inputs
from harmonium._estimators.recommender.ids import Catalogue
from harmonium._estimators.recommender.job import quality
from harmonium._estimators.supervisor import History
from harmonium._io.model_file import Record

# An item is established once it has this share of the ratings that a typical rating's item has.
_ESTABLISHED_SHARE = 0.2
_ESTABLISHED_COUNTS = (2, 20)


class RBMRecommender(Estimator):
    """Predicts ratings and recommends items. An unrated item is absent from the model, not zero.

    Parameters
    ----------
    n_components : int, default=128
        The number of hidden units.
    visible : {"auto", "gaussian", "softmax", "implicit"}, default="auto"
        "gaussian" models what is left of a rating after user and item biases. "softmax" has a unit
        for each level of the scale, as in Salakhutdinov, Mnih and Hinton (2007). "implicit" takes
        each row as a liking, unless its rating is 0. "auto" is "implicit" if there are no ratings
        or all are 1, and otherwise "gaussian".
    n_iter : int or "auto", default="auto"
        Epochs.
    learning_rate : float or "auto", default="auto"
        Adam's. It warms up, then falls to zero at the end of the run.
    weight_decay : float or "auto", default="auto"
        "auto" is chosen by trial runs, which hold out a tenth of the ratings.
    early_stopping : bool, default=False
        Whether to stop once the validation ratings have ceased to improve, and keep the best
        weights. Without `X_val`, a tenth of the ratings (at most 50,000) is held out.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    users_, items_ : ndarray
        The IDs that `fit` saw.
    visible_, learning_rate_, weight_decay_
        What each "auto" became.
    n_iter_ : int
    history_ : dict of str to list of float
        "rmse", or "ndcg" for implicit feedback, on a sample of the training ratings; and "val_rmse"
        or "val_ndcg" if there are validation ratings.
    """

    _allowed: ClassVar = {
        **allow.COMMON,
        "n_components": allow.whole(1),
        "visible": allow.one_of("auto", "gaussian", "softmax", "implicit"),
        "n_iter": allow.AUTO | allow.whole(1),
        "learning_rate": allow.AUTO | allow.POSITIVE,
        "weight_decay": allow.AUTO | allow.NOT_NEGATIVE,
        "early_stopping": allow.FLAG,
    }
    _encoding: Any  # a `Catalogue`

    def __init__(
        self,
        n_components: int = 128,
        *,
        visible: str = "auto",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.visible = visible
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        ratings: Any,
        y: Any = None,
        *,
        X_val: Any = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train on ratings, or on implicit feedback.

        Parameters
        ----------
        ratings : DataFrame, array-like, sparse matrix or path
            (user, item, rating) rows, or (user, item) rows for implicit feedback. IDs may be text
            or numbers. A DataFrame's columns may come in any order if they have such names as
            "userId", "movie" and "rating". A sparse matrix is users by items, and each of its
            stored values is a rating. A text file is read as the command reads it.
        y : array-like of shape (n_ratings,), optional
            The ratings, if the rows have only users and items.
        X_val : DataFrame, array-like, sparse matrix or path, optional
            Ratings to score after each epoch. They are never an input.
        callback : callable, optional
            Called with the model after each epoch. A true result stops the run.
        checkpoint : str or path-like, optional
            A file that is written as training goes, and resumed from if it holds this run.

        Returns
        -------
        self
        """
        self._check_params()
        allow.check("callback", callback, allow.NONE | allow.CALLABLE)
        triples = inputs.triples_of(ratings, y, "ratings")
        visible = fitting.resolve_visible(self.visible, triples.values)
        implicit = visible == "implicit"
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint):
            self._encoding, known = inputs.to_learn(
                inputs.as_feedback(triples) if implicit else triples
            )
            # Ctrl-C in a trial must not leave an earlier model under the new IDs.
            self.__dict__.pop("_predictor", None)
            validation = None if X_val is None else self._to_score(X_val, None, "X_val", implicit)
            fitting.fit(self, visible, known, validation, callback, checkpoint)
        return self

    def predict_ratings(self, users: Any, items: Any) -> np.ndarray:
        """Predict each user's rating of the item beside it.

        An unknown user gets the item's usual rating, and an unknown item the user's.

        Parameters
        ----------
        users, items : array-like of shape (n_pairs,), or one ID for all the pairs

        Returns
        -------
        ndarray of shape (n_pairs,)
            Within the range of the training ratings. For implicit feedback, scores that order one
            user's items.
        """
        check_is_fitted(self)
        columns = inputs.as_column(users, "users"), inputs.as_column(items, "items")
        n_users, n_items = map(len, columns)
        if n_users != n_items and all(map(pd.api.types.is_list_like, (users, items))):
            raise ValueError(
                f"There are {n_users:,} users and {n_items:,} items. Give one item for each user, "
                "or a single ID for either."
            )
        pairs = inputs.numbered_pairs(*columns, self._encoding)
        return self._predictor.predict(*np.broadcast_arrays(*pairs))

    def recommend(self, user: Hashable, n: int = 10) -> np.ndarray:
        """Give the best items that the user has not rated.

        Items with very few ratings come after all the others. An unknown user gets the items that
        are best liked overall.

        Parameters
        ----------
        user : ID
        n : int, default=10

        Returns
        -------
        ndarray of shape (n,)
            Item IDs, best first. There are fewer if fewer are left.
        """
        return self._top_for_user(user, n)[0]

    def recommend_for(
        self, ratings: Mapping[Any, float] | Iterable[Hashable], n: int = 10
    ) -> np.ndarray:
        """`recommend`, for a new user. The model is not changed.

        Parameters
        ----------
        ratings : dict or Series from items to ratings
            For implicit feedback, a list of items, or a dict. Unknown items are passed over.
        n : int, default=10

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._top_for_newcomer(ratings, n)[0]

    def score(self, ratings: Any, y: Any = None) -> float:
        """Score held-out ratings. Higher is better.

        Parameters
        ----------
        ratings, y
            As in `fit`.

        Returns
        -------
        float
            Minus the RMSE. For implicit feedback, the mean over the users in `ratings` of NDCG at
            10, in a ranking of all items but their other training items.
        """
        check_is_fitted(self)
        implicit = self._predictor.is_implicit
        measured = quality(self._predictor, self._to_score(ratings, y, "ratings", implicit))
        return measured if implicit else -measured

    def _to_score(self, ratings: Any, y: Any, name: str, implicit: bool) -> Ratings:
        triples = inputs.triples_of(ratings, y, name, self._encoding.names)
        return inputs.to_score(triples, self._encoding, implicit=implicit, name=name)

    def _knows_user(self, user: Hashable) -> bool:
        return self._number_of(user) < len(self.users_)

    def _number_of(self, user: Hashable) -> int:
        check_is_fitted(self)
        allow.check("user", user, allow.Allowed("one ID", pd.api.types.is_hashable))
        return int(self._encoding.users.numbers(pd.Series([user]))[0])

    def _top_for_user(self, user: Hashable, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The items, and their predictions."""
        number = self._number_of(user)
        return self._top(self._predictor, number, n)

    def _top_for_newcomer(self, ratings: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        trained = self._predictor
        known = inputs.newcomer(
            ratings, self._encoding, trained.form.scale, implicit=trained.is_implicit
        )
        if not len(known):
            return self._top(trained, len(self.users_), n)
        prior = self.weight_decay_ * len(trained.factors.codes)
        return self._top(trained.for_newcomer(known, prior), 0, n)

    def _top(self, predictor: Predictor, user: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        allow.check("n", n, allow.whole(1))
        items = predictor.top(user, n, self._established)
        return self.items_[items], predictor.predict(np.full(len(items), user), items)

    def _set_fitted(
        self, predictor: Predictor, history: History, learning_rate: float, weight_decay: float
    ) -> None:
        self._predictor, self.visible_ = predictor, predictor.form.name
        self.users_, self.items_ = (ids.index.to_numpy() for ids in self._encoding[:2])
        self.learning_rate_, self.weight_decay_ = learning_rate, weight_decay
        self.history_, self.n_iter_ = history, len(next(iter(history.values()), ()))
        counts = np.bincount(predictor.seen.indices, minlength=len(self.items_))
        # Popularity is already part of an implicit score.
        share = 0 if predictor.is_implicit else _ESTABLISHED_SHARE
        typical = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        self._established = counts >= np.clip(share * typical, *_ESTABLISHED_COUNTS)

    def _state(self) -> Record:
        return {
            "predictor": self._predictor.record(),
            "history": {name: np.array(values) for name, values in self.history_.items()},
            "learning_rate": self.learning_rate_,
            "weight_decay": self.weight_decay_,
        }

    def _set_state(self, state: Record) -> None:
        history = {name: values.tolist() for name, values in state["history"].items()}
        predictor = Predictor.from_record(state["predictor"])
        self._set_fitted(predictor, history, state["learning_rate"], state["weight_decay"])

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        model = cls(**cls._params_from(record["params"]))
        model._encoding = Catalogue.from_record(record["encoding"])
        model._set_state(record["state"])
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")
