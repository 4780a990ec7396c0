"""Each user's best items, and how good such lists are."""

import numpy as np
from scipy import sparse

from harmonium._common.blocks import blocks
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.predictor import Predictor

NO_ITEM = -1  # in the places of a user who has no more unrated items
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))  # of the first ten places
_SPARE = 5  # candidates, in case rounding has misplaced some


def by_score(
    predictor: Predictor, users: np.ndarray, n: int, excused: sparse.csr_array | None = None
) -> np.ndarray:
    """Each user's unrated items, best first, as users x n. Those `excused` count as unrated."""
    n_items = predictor.seen.shape[1]
    result, n_candidates = np.empty((len(users), min(n, n_items)), int), min(n + _SPARE, n_items)
    for block in blocks(len(users), n_items):
        own = users[block]
        is_out = predictor.rated_by(own)
        if excused is not None:
            is_out &= excused[own][:, :n_items].toarray() == 0
        # A matrix product only finds candidates, as its rounding depends on the other users.
        rough = predictor.scores_of_all(own)
        rough[is_out] = -np.inf
        items = np.argpartition(rough, -n_candidates)[:, -n_candidates:]
        scores = predictor.scores(own.repeat(n_candidates), items.ravel()).reshape(items.shape)
        is_out = np.take_along_axis(is_out, items, 1)
        order = np.lexsort((items, -scores, is_out))[:, :n]
        result[block] = np.take_along_axis(np.where(is_out, NO_ITEM, items), order, 1)
    return result


def by_rating(predictor: Predictor, users: np.ndarray, n: int, is_rare: np.ndarray) -> np.ndarray:
    """As `by_score`, but by the predicted rating alone, and with the rare items last."""
    items = np.arange(len(is_rare))
    result = np.empty((len(users), min(n, len(items))), int)
    for row, user in zip(result, users[:, None], strict=True):
        ratings = predictor.unclipped_ratings(user.repeat(len(items)), items)
        (is_out,) = predictor.rated_by(user)
        row[:] = np.where(is_out, NO_ITEM, items)[np.lexsort((-ratings, is_rare, is_out))[:n]]
    return result


def ndcgs(predictor: Predictor, wanted: Ratings) -> np.ndarray:
    """Each user's NDCG at 10, in a ranking that leaves out their other items.

    The values of `wanted` are the gains, which are above zero.
    """
    users, gains = np.unique(wanted.users), wanted.by_user(wanted.values)
    if predictor.is_implicit:  # a repeated row counts once
        gains.data[:] = 1
    best = by_score(predictor, users, len(_DISCOUNTS), gains)
    found = gains[users.repeat(best.shape[1]), best.clip(min=0).ravel()].reshape(best.shape)
    discounted = found * (best != NO_ITEM) * _DISCOUNTS[: best.shape[1]]
    return discounted.sum(axis=1) / _ideal(gains[users])


def _ideal(gains: sparse.csr_array) -> np.ndarray:
    owners = np.arange(gains.shape[0]).repeat(np.diff(gains.indptr))
    descending = gains.data[np.lexsort((-gains.data, owners))]
    places = np.arange(len(owners)) - gains.indptr[owners]
    return np.bincount(owners, descending * np.append(_DISCOUNTS, 0).take(places, mode="clip"))


def quality(predictor: Predictor, ratings: Ratings) -> float:
    """NDCG at 10, or RMSE."""
    if predictor.is_implicit:
        return float(ndcgs(predictor, ratings).mean())
    return float(np.sqrt(predictor.squared_errors(ratings).mean()))
