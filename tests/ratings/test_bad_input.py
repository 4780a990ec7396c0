import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from harmonium import RBMRecommender


def named(*columns):
    return pd.DataFrame([range(len(columns))], columns=columns)


@pytest.mark.parametrize(
    ("ratings", "params", "message"),
    [
        (None, {}, "not a NoneType"),
        ([], {}, "is empty"),
        ([1, 2, 3], {}, "no column of items"),
        (np.ones((5, 9)), {}, "not all of a user's"),
        (named("id", "critic", "movie", "rating"), {}, "which column holds the users"),
        ([(1, 2, 3), (None, 2, 3)], {}, "Row 1 of ratings has no user"),
        ([(1, 2, 3), (1, 3, np.nan)], {}, "Row 1 .* needs no row"),
        ([(1, 2, np.inf)], {}, "finite numbers"),
        ([(1, 2, "good")], {}, "'good'"),
        ([(n % 9, n % 5, n) for n in range(99)], {}, "in the order user, item, rating"),
        ([(1, 2)], {"visible": "softmax"}, "needs ratings"),
        ([(1, n, n) for n in range(99)], {"visible": "softmax"}, "there are 99"),
        ([(1, 2, -1)], {"visible": "implicit"}, "must be counts"),
        ([(1, 2, 3)], {"visible": "bernoulli"}, "visible"),
        ([(1, 2, 3)], {"early_stopping": True}, "Give X_val"),
        ([(1, 2, 3)], {"n_components": 10**9}, "the limit"),
    ],
)
def test_fit_names_the_fault_and_leaves_the_model_unfitted(ratings, params, message):
    model = RBMRecommender(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(ratings)
    with pytest.raises(NotFittedError):
        model.recommend(1)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("predict_ratings", ([1, 2], [1]), "2 users and 1 items"),
        ("predict_ratings", (np.ones((2, 2)), 1), "flat sequence"),
        ("recommend", ([1, 2],), "one ID"),
        ("recommend", (1, 0), "n must"),
        ("recommend_for", ([1, 2],), "dict from items to ratings"),
        ("recommend_for", ({1: np.nan},), "needs no row"),
        ("similar_items", ("x",), "has no item 'x'"),
        ("partial_fit", ([(1, 2)],), "has none"),
        ("score", ([(1, 2)],), "has none"),
    ],
)
def test_bad_questions_are_refused(gaussian, method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(gaussian, method)(*arguments)


def test_a_column_of_items_is_not_taken_for_counts(implicit):
    with pytest.raises(ValueError, match=r"list\(series\)"):
        implicit.recommend_for(pd.Series([2, 4]))


def test_a_rating_off_the_scale_gets_a_warning(gaussian):
    with pytest.warns(UserWarning, match="outside the model's scale, 1 to 5"):
        assert list(gaussian.recommend_for({0: 10})) == list(gaussian.recommend_for({0: 5}))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_code_for_unrated_gets_a_warning(train, quick):
    train.iloc[0, 2] = -999
    with pytest.warns(UserWarning, match="-999 is far from the others"):
        quick().fit(train)


def test_exchanged_users_and_items_get_a_warning(train, quick):
    train["item"] += 100
    with pytest.warns(UserWarning, match="the other way round"):
        quick().fit(train).predict_ratings(train.item, train.user)


def test_ratings_of_strangers_only_get_a_warning(gaussian):
    with pytest.warns(UserWarning, match="Most of these users are unknown"):
        gaussian.score([("x", 1, 3)])
