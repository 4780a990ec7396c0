import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from harmonium import RBMRecommender
from harmonium._estimators.base import fitted_of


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


@pytest.mark.parametrize("visible", ["auto", "softmax"])
@pytest.mark.parametrize(("codes", "every"), [([-999], 5000), ([99], 2), ([9999, -99], 30)])
def test_fit_takes_a_code_for_unrated_as_unrated(train, quick, visible, codes, every):
    is_coded = np.arange(len(train)) % every == 0
    expected = quick(visible=visible).fit(train[~is_coded]).predict_ratings(0, range(40))
    train.loc[is_coded, "rating"] = np.resize(codes, is_coded.sum())
    with pytest.warns(UserWarning, match=rf"row 0 .* {codes[0]} is far .*\({is_coded.sum()} in"):
        model = quick(visible=visible).fit(train)
    assert_array_equal(model.predict_ratings(0, range(40)), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("levels", [[1, 20], [0, 100], [0.01, 1, 2, 3], [-10, 0, 10]])
def test_an_uneven_scale_loses_no_rating(train, quick, levels):
    train["rating"] = np.resize(levels, len(train))
    assert fitted_of(quick().fit(train)).predictor.seen.nnz == len(train)


def test_a_code_for_unrated_changes_no_score_and_no_list(gaussian, train, quick):
    coded = pd.concat([train, pd.DataFrame({"user": [0], "item": [1], "rating": [-999]})])
    with pytest.warns(UserWarning, match="-999 is far"):
        assert gaussian.score(coded) == gaussian.score(train)
    with pytest.warns(UserWarning, match="X_val, the rating -999"):
        assert quick().fit(train, X_val=coded).history_["val_rmse"][-1] < 1
    with pytest.warns(UserWarning, match="999 is far"):
        assert_array_equal(gaussian.recommend_for({0: 5, 1: 999}), gaussian.recommend_for({0: 5}))
    with pytest.raises(ValueError, match="No rating of ratings is near"):
        gaussian.score(coded[-1:])


@pytest.mark.filterwarnings("ignore:The rating .* is outside")
@pytest.mark.parametrize(
    ("visible", "values", "message"),
    [
        ("gaussian", [3, -999], "row 1 .* -999 .* 1 to 5"),
        ("softmax", [99], "99 is far"),
        ("softmax", np.linspace(1.01, 1.5, 30), "from 2 to 32 .* there are 35"),
    ],
)
def test_partial_fit_refuses_what_would_spoil_the_model(train, quick, visible, values, message):
    model = quick(visible=visible).fit(train)
    before = model.predict_ratings(0, range(40))
    with pytest.raises(ValueError, match=message):
        model.partial_fit([("new", item, value) for item, value in enumerate(values)])
    assert_array_equal(model.predict_ratings(0, range(40)), before)
    assert "new" not in model.users_


def test_exchanged_users_and_items_get_a_warning(train, quick):
    train["item"] += 100
    with pytest.warns(UserWarning, match="the other way round"):
        quick().fit(train).predict_ratings(train.item, train.user)


def test_ratings_of_strangers_only_get_a_warning(gaussian):
    with pytest.warns(UserWarning, match="Most of these users are unknown"):
        gaussian.score([("x", 1, 3)])
