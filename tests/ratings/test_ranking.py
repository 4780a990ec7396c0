"""Lists of what users will pick and like, and how they follow new ratings."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import tastes
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_score

import harmonium
from harmonium import RBMRecommender
from harmonium._baselines.ease import EASE
from harmonium._estimators.base import fitted_of
from harmonium._models.ratings.ranking import by_score

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def genres():
    """Users mostly pick from their own genre of three, and like whatever they pick."""
    rng = np.random.default_rng(0)
    is_own = np.arange(90)[:, None] % 3 == np.arange(60) % 3
    users, items = np.nonzero(rng.random(is_own.shape) < np.where(is_own, 0.5, 0.03))
    return pd.DataFrame({"user": users, "item": items, "rating": rng.integers(3, 6, len(users))})


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_ease_gives_the_conditional_means_of_a_gaussian(shape):
    rows = np.random.default_rng(0).random(shape) < 0.4
    ease = EASE.fit(sparse.csr_array(rows.astype(float)), 8, 2.0, 0)
    precision = np.linalg.inv(1.0 * rows.T @ rows + 2 * np.eye(shape[1]))
    # The credited average item, and an item's own value, add to its score in the same way.
    given = rows + rows.sum(axis=0) / rows.sum()
    means = given * (1 / (2 * np.diag(precision))) - given @ precision / np.diag(precision)
    scores = ease.user_factors(sparse.csr_array(rows.astype(float))) @ ease.item_factors.T
    assert_allclose(scores / scores.max(1)[:, None], means / means.max(1)[:, None], atol=1e-4)
    partial = -precision[0] / np.sqrt(precision[0, 0] * np.diag(precision))
    assert_allclose(ease.couplings(0)[1:], partial[1:], atol=1e-5)


def test_lists_follow_who_rated_what_where_the_ratings_say_nothing(quick):
    users = np.arange(90)
    both = fitted_of(quick(visible="implicit", n_iter=10).fit(genres())).predictor
    for part in replace(both, ease=None), replace(both, blend=0.0):
        assert (by_score(part, users, 3) % 3 == users[:, None] % 3).mean() > 0.95
    model = quick().fit(genres())
    lists = model.recommend_all(n=3)
    assert (lists.item % 3 == lists.user % 3).mean() > 0.95
    lists = model.recommend_all(n=3, rank_by="rating")
    assert (lists.item % 3 == lists.user % 3).mean() < 0.5
    for genre in range(3):
        assert (model.recommend_for({genre: 5, genre + 3: 5}, 5) % 3 == genre).all()
        assert (model.similar_items(genre, 5) % 3 == genre).all()
    assert (model.recommend_for({0: 5, 3: 5, 1: 3, 4: 3, 7: 3}, 5) % 3 == 0).all()


def test_the_rbm_improves_lists_where_only_the_ratings_show_a_taste(gaussian):
    both, users = fitted_of(gaussian).predictor, np.arange(80)
    misses = [
        (by_score(part, users, 6) % 2 != users[:, None] % 2).sum()
        for part in (both, replace(both, blend=0.0))
    ]
    assert misses[0] < misses[1] / 2


def test_a_stated_taste_holds_popular_items_back():
    rows = sparse.csr_array((np.random.default_rng(0).random((30, 8)) < 0.4).astype(float))
    ease, counts = EASE.fit(rows, 8, 2.0, 0), np.arange(1, 9)
    none, few, many = (
        ease.with_popularity_discount(np.ones(n), counts).discounts for n in (0, 1, 20)
    )
    assert_array_equal(none, 1)
    assert (np.diff(few) < 0).all()
    assert many[-1] / many[0] < few[-1] / few[0]


def test_the_lists_of_many_are_those_of_each(model, monkeypatch):
    monkeypatch.setattr("harmonium._common.blocks.BLOCK_CELLS", 100)
    users = [5, "stranger", 2, 5, 70]
    lists = model.recommend_all(users, 30)
    expected = [
        (user, rank, item)
        for user in users
        for rank, item in enumerate(model.recommend(user, 30), 1)
    ]
    assert list(lists) == ["user", "rank", "item"]
    assert list(lists.itertuples(index=False, name=None)) == expected


def test_the_lists_of_many_need_no_table_of_all_pairs(gaussian, monkeypatch):
    monkeypatch.setattr("harmonium._common.blocks.BLOCK_CELLS", 2**14)
    tracemalloc.start()
    gaussian.recommend_all(np.arange(20_000) % 80, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 40 * 4


def test_partial_fit_learns_new_users_items_and_ratings(visible, quick, tmp_path):
    train, test = tastes(visible)
    is_new = (train.user < 6) | (train.item < 4)
    quick(visible=visible, n_iter=12).fit(train[~is_new]).save(tmp_path / "model")
    model = harmonium.load(tmp_path / "model").partial_fit(train[is_new])
    assert (model.n_iter_, list(model.users_[-6:])) == (4, list(range(6)))
    fresh = quick(visible=visible, n_iter=12).fit(train)
    assert model.score(test) > fresh.score(test) - 0.05
    lists = model.recommend_all(range(6), 3)
    assert (lists.item % 2 == lists.user % 2).all()
    assert lists.merge(train).empty


def test_a_stream_starts_afresh_once_it_has_doubled(train, quick):
    model = quick().partial_fit(train[:300]).partial_fit(train[300:])
    assert model.score(train) == quick().fit(train).score(train)


def test_the_last_rating_of_a_pair_counts(train, quick):
    revised = train.assign(rating=6 - train.rating)[:5]
    expected = quick().fit(pd.concat([revised, train[5:]])).predict_ratings(0, range(40))
    with pytest.warns(UserWarning, match="User 0 has different ratings .* The last row"):
        model = quick().fit(pd.concat([train, revised]))
    assert_array_equal(model.predict_ratings(0, range(40)), expected)
    twice = pd.Series([1, 5], [3, 3])
    assert_array_equal(model.recommend_for(twice), model.recommend_for({3: 5}))
    assert fitted_of(model.partial_fit(train[:5])).predictor.seen.data.tolist() == list(
        train.rating
    )


def test_a_matrix_is_not_cross_validated_by_its_rows(visible, split, quick):
    train, test = (
        sparse.csr_array((x.get("rating", x.user * 0 + 1), (x.user, x.item)), (80, 40))
        for x in split
    )
    with pytest.raises(ValueError, match=r"\(user, item, rating\) rows"):
        cross_val_score(quick(visible=visible), train, cv=KFold(3), error_score="raise")
    model = quick(visible=visible).fit(train)
    with pytest.warns(UserWarning, match="may not be the same users"):
        model.score(train[np.roll(np.arange(80), 2)])
    assert model.score(test[:50]) == model.score(split[1][split[1].user < 50])
    assert model.score(train[:50]) == model.score(split[0][split[0].user < 50])


def test_a_model_of_format_1_ranks_as_it_did_and_says_what_it_lacks():
    model = harmonium.load(Path(__file__).parents[1] / "formats" / "recommender-1.safetensors")
    user = model.users_[0]
    assert list(model.recommend_all([user]).item) == list(model.recommend(user, rank_by="rating"))
    with pytest.raises(ValueError, match="Fit it again"):
        model.partial_fit([(user, model.items_[0], 3)])


def test_a_notebook_can_show_the_model(gaussian):
    for model in RBMRecommender(), gaussian:
        assert "partial_fit" in dir(model)
        assert "RBMRecommender" in model._repr_html_()
