"""Collaborative filtering with an RBM."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from harmonium._common.digests import digest_of_record
from harmonium._data.ids import UsersAndItems
from harmonium._data.ratings import (
    as_column,
    as_feedback,
    new_user_ratings,
    numbered_pairs,
    to_learn,
    to_score,
    triples_of,
)
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator, FilePath, fitted_of
from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings
from harmonium._models.ratings.fitting import fit_ratings, resolve_visible
from harmonium._models.ratings.problem import RatingsSettings


@dataclass(repr=False, eq=False)
class RBMRecommender(Estimator[FittedRatings]):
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

    n_components: int = 128
    _: KW_ONLY
    visible: str = "auto"
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def fit(
        self,
        ratings: Any,
        y: Any = None,
        *,
        X_val: Any = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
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
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint) as group:
            triples = triples_of(ratings, y, "ratings")
            visible = resolve_visible(self.visible, triples.values)
            implicit = visible == "implicit"
            self._ids, known = to_learn(as_feedback(triples) if implicit else triples)
            validation = None if X_val is None else self._to_score(X_val, None, "X_val", implicit)

            def digests() -> dict[str, str]:
                own = known.digest() + digest_of_record(self._ids.record())
                return {"ratings": own, "X_val": validation.digest() if validation else ""}

            with self._run(group, callback, checkpoint, digests) as run:
                fit_ratings(
                    self._settings(RatingsSettings, visible=visible), known, validation, run
                )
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
        columns = as_column(users, "users"), as_column(items, "items")
        n_users, n_items = map(len, columns)
        if n_users != n_items and all(map(pd.api.types.is_list_like, (users, items))):
            raise ValueError(
                f"There are {n_users:,} users and {n_items:,} items. Give one item for each user, "
                "or a single ID for either."
            )
        pairs = numbered_pairs(*columns, self._ids)
        return self._stored.predictor.predict(*np.broadcast_arrays(*pairs))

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
        return top_for_user(self, user, n)[0]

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
        return top_for_new_user(self, ratings, n)[0]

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
        predictor = self._fitted.predictor
        measured = predictor.quality(self._to_score(ratings, y, "ratings", predictor.is_implicit))
        return measured if predictor.is_implicit else -measured

    def _to_score(self, ratings: Any, y: Any, name: str, implicit: bool) -> Ratings:
        triples = triples_of(ratings, y, name, self._ids.names)
        return to_score(triples, self._ids, implicit=implicit, name=name)

    def _set_fitted(self, fitted: FittedRatings) -> None:
        super()._set_fitted(fitted)
        self.users_, self.items_ = (ids.index.to_numpy() for ids in self._ids[:2])

    def _header(self) -> Record:
        return super()._header() | {"encoding": self._ids.record()}

    def _set_header(self, record: Record) -> None:
        self._ids = UsersAndItems.from_record(record["encoding"])

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedRatings.from_record(state))


def ids_of(model: RBMRecommender) -> UsersAndItems:
    check_is_fitted(model)
    return model._ids


def user_number(model: RBMRecommender, user: Hashable) -> int:
    """Past the last for an unknown user."""
    allow.check("user", user, allow.Allowed("one ID", pd.api.types.is_hashable))
    return int(ids_of(model).users.numbers(pd.Series([user]))[0])


def top_for_user(model: RBMRecommender, user: Hashable, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The items, and their predictions."""
    return _top(model, user_number(model, user), n)


def top_for_new_user(model: RBMRecommender, ratings: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    predictor = fitted_of(model).predictor
    scale, implicit = predictor.representation.scale, predictor.is_implicit
    return _top(model, new_user_ratings(ratings, ids_of(model), scale, implicit=implicit), n)


def _top(model: RBMRecommender, user: int | Ratings, n: int) -> tuple[np.ndarray, np.ndarray]:
    allow.check("n", n, allow.whole(1))
    items, predictions = fitted_of(model).top(user, n)
    return model.items_[items], predictions
