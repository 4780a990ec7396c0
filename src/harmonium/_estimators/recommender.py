"""Collaborative filtering with an RBM."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._baselines.ease import EASE
from harmonium._common.digests import digest_of_record
from harmonium._common.limits import check_result
from harmonium._common.notices import literal
from harmonium._data.ids import UsersAndItems
from harmonium._data.ratings import (
    as_column,
    as_feedback,
    check_rows_are_users,
    like_training,
    new_user_ratings,
    numbered_pairs,
    to_learn,
    to_score,
    triples_of,
    warn_if_mostly_unknown,
)
from harmonium._data.wild_ratings import refuse_wild, warn_of_other_scale, without_wild
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator, FilePath, fitted_of
from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings
from harmonium._models.ratings.ranking import NO_ITEM, quality
from harmonium._tuning.ratings import RatingsSettings, fit_ratings, resolve_visible

Top = tuple[np.ndarray, np.ndarray]  # items, and their predictions
_ONE_ID = allow.Allowed("one ID", pd.api.types.is_hashable)


@dataclass(repr=False, eq=False)
class RBMRecommender(Estimator[FittedRatings]):
    """Predicts ratings and recommends items. An unrated item is absent from the model, not zero.

    A predicted rating is user and item biases, corrected by an RBM. A ranking comes mostly from
    low-rank EASE (Steck 2019), a linear model that is solved in closed form, blended with the RBM.

    Parameters
    ----------
    n_components : int, default=128
        The number of hidden units. EASE's rank is up to four times as large.
    visible : {"auto", "gaussian", "softmax", "implicit"}, default="auto"
        "gaussian" models what is left of a rating after user and item biases. "softmax" has a unit
        for each level of the scale, as in Salakhutdinov, Mnih and Hinton (2007). "implicit" takes
        each row as a like, unless its rating is 0. "auto" is "implicit" if there are no ratings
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
        The IDs that `fit` saw, then any that `partial_fit` added.
    visible_, learning_rate_, weight_decay_
        What each "auto" became.
    n_iter_ : int
    history_ : dict of str to list of float
        "rmse", or "ndcg" for implicit feedback, on a sample of the training ratings; and "val_rmse"
        or "val_ndcg" if there are validation ratings.

    Notes
    -----
    **Columns** are found by such names as userId, customer, movie, product, rating and stars, and
    otherwise taken in order. Times and row numbers are passed over. A third column under an unknown
    name, such as price, is refused. In a sparse matrix of users by items, each stored value is a
    rating, even 0. In a file, IDs are numbers only if all of a column's are whole, so "007" is not
    7.

    **Units.** With "gaussian", a row of the RBM is an item. With "softmax" it is a user, and the
    scale has at most 32 levels. With "implicit" it is a user's items, on, and four times as many
    others, drawn in each epoch, off. Training is CD-1 with spin hidden units.

    **Trials.** From 50 ratings, up to six runs hold out a tenth. They choose the decay, the scale
    of the RBM's correction to the biases and the ranking's penalty. They warn if the model is not
    clearly better than its biases, or than popularity.

    **Wild ratings**, such as -999, are over six times the size of any other. They count as unrated,
    with a warning. `partial_fit` refuses them.

    **Ranking.** For EASE, each item is 0 if unrated, and otherwise its rating's rank. The trials
    give the RBM a weight of 0, 0.25 or 1 beside it. `similar_items` uses EASE alone. With
    ``rank_by="rating"``, the RBM and biases rank alone. Items with fewer than
    ``clip(median / 5, 2, 20)`` ratings then come last, where the median is the count of the
    median rating's item.

    A model from a file of format 1 ranks by rating. Fit it again for `similar_items` and, unless it
    is implicit, for `partial_fit`.
    """

    _allowed: ClassVar = {"visible": allow.one_of("auto", "gaussian", "softmax", "implicit")}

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
        callback, checkpoint
            As in `RBM.fit`.
        """
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint) as group:
            triples = triples_of(ratings, y, "ratings")
            if self.visible != "implicit":
                triples = without_wild(triples, "ratings")
            visible = resolve_visible(self.visible, triples.values)
            implicit = visible == "implicit"
            self._ids, known = to_learn(as_feedback(triples) if implicit else triples)
            validation, scale = None, np.array([known.values.min(), known.values.max()])
            if X_val is not None:
                validation = self._to_score(X_val, None, "X_val", scale, implicit)

            def digests() -> dict[str, str]:
                own = known.digest() + digest_of_record(self._ids.record())
                return {"ratings": own, "X_val": validation.digest() if validation else ""}

            with self._run(group, callback, checkpoint, digests) as run:
                fit_ratings(
                    self._settings(RatingsSettings, visible=visible), known, validation, run
                )
        return self

    def partial_fit(self, ratings: Any, y: Any = None) -> Self:
        """Learn more ratings, which may be by new users and of new items.

        A new rating of a pair replaces the old. Training goes on from the present weights, over
        all ratings so far, for a third of the epochs. It starts afresh, with trials, each time
        that the ratings have doubled.

        Parameters
        ----------
        ratings, y
            As in `fit`.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(ratings, y)
        earlier = self._stored
        if not earlier.predictor.is_implicit:
            _ease_of(self, "partial_fit")
        with self._fitting(afresh=False) as group:
            triples = triples_of(ratings, y, "ratings", self._ids.names)
            triples = like_training(triples, "ratings", implicit=earlier.predictor.is_implicit)
            scale = earlier.predictor.representation.scale
            refuse_wild(cast(np.ndarray, triples.values), scale)
            ids, new = to_learn(triples, self._ids)
            warn_of_other_scale(new.values, scale)
            settings = self._settings(RatingsSettings, visible=self.visible_)

            def publish(fitted: FittedRatings) -> None:
                self._ids = ids
                self._set_fitted(fitted)

            with self._run(group) as run:
                run = replace(run, start=None, publish=publish)
                fit_ratings(settings, new.after(earlier.predictor.seen), None, run, earlier)
        return self

    def predict_ratings(self, users: Any, items: Any) -> np.ndarray:
        """Predict each user's rating of the item beside it.

        An unknown user gets the item's usual rating, and an unknown item the user's. If most
        are unknown, there is a warning.

        Parameters
        ----------
        users, items : array-like of shape (n_pairs,), or one ID for all the pairs

        Returns
        -------
        ndarray of shape (n_pairs,)
            Within the range of the training ratings. For implicit feedback, scores that order one
            user's items.
        """
        self._check_is_fitted()
        columns = as_column(users, "users"), as_column(items, "items")
        n_users, n_items = map(len, columns)
        if n_users != n_items and all(map(pd.api.types.is_list_like, (users, items))):
            raise ValueError(
                f"There are {n_users:,} users and {n_items:,} items. Give one item for each user, "
                "or a single ID for either."
            )
        pairs = numbered_pairs(*columns, self._ids)
        return self._stored.predictor.predict(*np.broadcast_arrays(*pairs))

    def recommend(self, user: Hashable, n: int = 10, *, rank_by: str = "auto") -> np.ndarray:
        """Give the best items that the user has not rated. An unknown user gets popular ones.

        Parameters
        ----------
        user : ID
        n : int, default=10
        rank_by : {"auto", "rating"}, default="auto"
            "auto" ranks by how likely the user is to pick an item and like it. "rating" ranks by
            `predict_ratings`, but with the items that have very few ratings last.

        Returns
        -------
        ndarray of shape (n,)
            Item IDs, best first. There are fewer if fewer are left.
        """
        return top_for_user(self, user, n, rank_by)[0]

    def recommend_for(
        self,
        ratings: Mapping[Any, float] | Iterable[Hashable],
        n: int = 10,
        *,
        rank_by: str = "auto",
    ) -> np.ndarray:
        """`recommend`, for a new user. The model is not changed.

        Popular items are held back, so that the list follows the taste that the ratings state.
        Low ratings alone say little about that taste.

        Parameters
        ----------
        ratings : dict or Series from items to ratings
            For implicit feedback, a list of items, or a dict. Unknown items are passed over.
        n, rank_by
            As in `recommend`.

        Returns
        -------
        ndarray of shape (n,)
        """
        return top_for_new_user(self, ratings, n, rank_by)[0]

    def recommend_all(
        self, users: Any = None, n: int = 10, *, rank_by: str = "auto"
    ) -> pd.DataFrame:
        """`recommend`, for many users at once and in bounded memory.

        Parameters
        ----------
        users : array-like of IDs, optional
            By default, all of `users_`.
        n, rank_by
            As in `recommend`.

        Returns
        -------
        DataFrame
            A row for each recommendation, with the columns "user", "rank" (from 1) and "item".
        """
        _check_request(self, n, rank_by)
        if users is None:
            names, numbers = self.users_, np.arange(len(self.users_))
        else:
            column = as_column(users, "users")
            names, numbers = column.to_numpy(), self._ids.users.numbers(column)
            warn_if_mostly_unknown(numbers, self._ids.users, "users")
        check_result(len(numbers), 5 * min(n, len(self.items_)))
        best = self._stored.best_items(numbers, n, rank_by)
        rows, places = np.nonzero(best != NO_ITEM)
        items = self.items_[best[rows, places]]
        return pd.DataFrame({"user": names[rows], "rank": places + 1, "item": items})

    def similar_items(self, item: Hashable, n: int = 10) -> np.ndarray:
        """Give the items that most go with this one, beyond what any other item explains.

        Parameters
        ----------
        item : ID
        n : int, default=10

        Returns
        -------
        ndarray of shape (n,)
            Item IDs, the most similar first.
        """
        _check_request(self, n)
        allow.check("item", item, _ONE_ID)
        (number,) = self._ids.items.numbers(pd.Series([item]))
        if number >= len(self.items_):
            raise ValueError(
                f"The model has no item {literal(item)}. Check the ID, or add its ratings first."
            )
        order = np.argsort(-_ease_of(self, "similar_items").couplings(number), kind="stable")
        return self.items_[order[order != number][:n]]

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
        scale = predictor.representation.scale
        given = self._to_score(ratings, y, "ratings", scale, predictor.is_implicit)
        if sparse.issparse(ratings) and (predictor.ease or predictor.is_implicit):
            check_rows_are_users(ratings, given, self._ids, predictor.seen)
        measured = quality(predictor, given)
        return measured if predictor.is_implicit else -measured

    def _to_score(
        self, ratings: Any, y: Any, name: str, scale: np.ndarray, implicit: bool
    ) -> Ratings:
        triples = triples_of(ratings, y, name, self._ids.names)
        return to_score(triples, self._ids, scale, implicit=implicit, name=name)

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
    model._check_is_fitted()
    return model._ids


def user_number(model: RBMRecommender, user: Hashable) -> int:
    """An unknown user gets a number past the last."""
    allow.check("user", user, _ONE_ID)
    return int(ids_of(model).users.numbers(pd.Series([user]))[0])


def top_for_user(model: RBMRecommender, user: Hashable, n: int, rank_by: str) -> Top:
    return _top(model, user_number(model, user), n, rank_by)


def top_for_new_user(model: RBMRecommender, ratings: Any, n: int, rank_by: str) -> Top:
    predictor = fitted_of(model).predictor
    scale, implicit = predictor.representation.scale, predictor.is_implicit
    given = new_user_ratings(ratings, ids_of(model), scale, implicit=implicit)
    return _top(model, given, n, rank_by)


def _top(model: RBMRecommender, user: int | Ratings, n: int, rank_by: str) -> Top:
    _check_request(model, n, rank_by)
    items, predictions = fitted_of(model).top(user, n, rank_by)
    return model.items_[items], predictions


def _check_request(model: RBMRecommender, n: int, rank_by: str = "auto") -> None:
    model._check_is_fitted()
    allow.check("n", n, allow.whole(1))
    allow.check("rank_by", rank_by, allow.one_of("auto", "rating"))


def _ease_of(model: RBMRecommender, needed_by: str) -> EASE:
    if (ease := fitted_of(model).predictor.ease) is None:
        raise ValueError(
            f"This model was saved in format 1, which lacks what {needed_by} needs. Fit it again."
        )
    return ease
