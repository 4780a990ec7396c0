import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from harmonium import RBMRecommender

pytestmark = pytest.mark.filterwarnings("error")


def test_the_defaults_learn_tastes(model, split):
    assert np.mean([model.recommend(user, 3) % 2 == user % 2 for user in range(80)]) > 0.95
    assert model.score(split[1]) > -0.7  # biases alone have an RMSE of 1.1, and the noise is 0.57


def test_the_score_is_of_the_public_answers(model, split):
    test = split[1]
    if model.visible_ == "implicit":
        discounts = 1 / np.log2(np.arange(2, 12))
        expected = np.mean(
            [
                np.isin(model.recommend(user), items) @ discounts / discounts[: len(items)].sum()
                for user, items in test.groupby("user").item
            ]
        )
    else:
        errors = model.predict_ratings(test.user, test.item) - test.rating
        expected = -np.sqrt(np.mean(errors**2))
    assert model.score(test) == pytest.approx(expected)


def test_a_pair_does_not_depend_on_its_company(model):
    assert model.predict_ratings(3, 4)[0] == model.predict_ratings(3, range(40))[4]
    assert model.predict_ratings([], []).shape == (0,)


def test_top_items_are_the_unrated_ones_in_order(model, split):
    rated = split[0].item[split[0].user == 2]
    for rank_by in "auto", "rating":
        everything = model.recommend(2, 1000, rank_by=rank_by)
        assert sorted(everything) == sorted(set(model.items_) - set(rated))
        assert_array_equal(model.recommend(2, 3, rank_by=rank_by), everything[:3])
    assert np.all(np.diff(model.predict_ratings(2, everything)) <= 0)


def test_by_rating_items_with_one_rating_come_last(train, quick):
    train["rating"] -= 5 * (train.item % 3)
    rare = pd.DataFrame({"user": [0, 1], "item": [100, 101], "rating": 50.0})
    model = quick().fit(pd.concat([train, rare]))
    assert model.predict_ratings(2, [100, 0]).argmax() == 0
    for found in (
        model.recommend(2, 99, rank_by="rating"),
        model.recommend("new", 99, rank_by="rating"),
        model.recommend_for({0: 5}, 99, rank_by="rating"),
    ):
        assert set(found[-2:]) == {100, 101}


@pytest.mark.parametrize("parity", [0, 1])
def test_a_new_user_gets_items_to_their_taste(model, parity):
    given = {item: 4 if item % 2 == parity else 2 for item in range(10)}
    given = list(range(parity, 10, 2)) if model.visible_ == "implicit" else given
    before = model.predict_ratings(0, range(40))
    found = model.recommend_for(given)
    assert np.all(found % 2 == parity)
    assert not set(found) & set(given)
    assert_array_equal(model.predict_ratings(0, range(40)), before)


def test_a_new_user_with_no_known_items_is_an_unknown_user(model):
    assert_array_equal(model.recommend_for({}), model.recommend("stranger"))
    with pytest.warns(UserWarning, match="knows none of these"):
        assert_array_equal(model.recommend_for({"x": 3}), model.recommend("stranger"))


def test_unknown_users_and_items_fall_back_to_biases(train, quick):
    train["rating"] += 4 * (train.user % 3 == 0) - 4 * (train.item % 3 == 0)
    with pytest.warns(UserWarning, match="Most of these (users|items) are unknown.* like 0"):
        guesses = quick().fit(train).predict_ratings(["x", 0, "x"], ["y", "y", 0])
    assert guesses[0] == pytest.approx(train.rating.mean())
    assert guesses[1] - 1.5 > guesses[0] > guesses[2] + 1.5


@pytest.mark.parametrize("visible", ["gaussian", "softmax"])
@pytest.mark.parametrize(("scale", "shift"), [(0.5, 0), (1, -3), (20, 0)])
def test_any_scale_gives_the_same_model_and_zero_is_a_rating(train, quick, visible, scale, shift):
    expected = quick(visible=visible).fit(train).predict_ratings(0, range(40))
    train["rating"] = scale * train.rating + shift
    guesses = quick(visible=visible).fit(train).predict_ratings(0, range(40))
    assert_allclose((guesses - shift) / scale, expected, atol=1e-3)


CONTAINERS = {
    "shuffled": lambda t: (t.sample(frac=1, random_state=0),),
    "repeated": lambda t: (pd.concat([t, t[:9]]),),
    "array": lambda t: (t.to_numpy(),),
    "tuples": lambda t: (list(t.itertuples(index=False, name=None)),),
    "named": lambda t: (
        t.assign(t=0).set_axis(["userId", "Movie", "stars", "x"], axis=1).iloc[:, ::-1],
    ),
    "categories": lambda t: (t.astype({"user": "category", "item": "Int64"}),),
    "y": lambda t: (t[["user", "item"]], t.rating),
    "sparse": lambda t: (sparse.csr_array((t.rating, (t.user, t.item)), (10**6, 10**9)),),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_the_container_does_not_matter(train, quick, convert):
    train["rating"] -= 2  # a stored zero is a rating
    expected = quick().fit(train).predict_ratings(1, range(40))
    assert_array_equal(quick().fit(*convert(train)).predict_ratings(1, range(40)), expected)


@pytest.mark.parametrize("name", ["é{:03}".format, lambda n: 2**62 + n, lambda n: ("shelf", n)])
def test_ids_come_back_as_they_went_in(train, quick, name):
    expected = list(map(name, quick().fit(train).recommend(3).tolist()))
    renamed = train.assign(user=train.user.map(name), item=train.item.map(name))
    assert quick().fit(renamed).recommend(name(3)).tolist() == expected


def test_a_path_is_read_and_its_columns_are_later_found_by_name(train, quick, tmp_path):
    table = train.set_axis(["who", "what", "verdict"], axis=1)
    table.to_csv(tmp_path / "ratings.csv", index=False)
    model = quick().fit(tmp_path / "ratings.csv")
    assert model.score(table.iloc[:, ::-1].rename(columns=str.upper)) == quick().fit(train).score(
        train
    )


def test_a_number_and_its_spelling_are_one_id(gaussian):
    assert_array_equal(gaussian.recommend("7"), gaussian.recommend(7.0))


def test_pairs_and_ones_are_implicit_and_a_zero_count_is_no_feedback(train, quick):
    liked = train.rating > 3
    pairs = train.loc[liked, ["user", "item"]]
    counts = quick(visible="implicit").fit(train.assign(rating=liked * train.rating))
    for model in quick().fit(pairs), quick().fit(pairs.assign(rating=1)):
        assert model.visible_ == "implicit"
        assert_array_equal(model.recommend(0), counts.recommend(0))


@pytest.mark.parametrize("rows", [[(1, 1, 3)], [(1, 1, 3), (2, 2, 3)], [("a", "b")]])
@pytest.mark.filterwarnings("ignore:Most of these")
def test_degenerate_ratings_work(rows):
    model = RBMRecommender(1, n_iter=2).fit(rows)
    assert np.isfinite(model.predict_ratings([1, "a"], [1, "b"])).all()
    assert len(model.recommend(rows[0][0])) == len(rows) - 1


def test_noise_gets_a_warning_and_the_answers_of_the_biases(train):
    train["rating"] = np.random.default_rng(0).permutation(train.rating)
    with pytest.warns(ConvergenceWarning, match="no better than user and item biases"):
        model = RBMRecommender(4, n_iter=5, random_state=0).fit(train)
    assert model.predict_ratings(0, range(40)).std() < 0.3


@pytest.mark.parametrize("visible", ["gaussian", "softmax"])
def test_a_wild_learning_rate_is_named(visible, split, quick):
    with pytest.warns(ConvergenceWarning, match="learning_rate=1000"):
        quick(visible=visible, learning_rate=1000).fit(split[0])


def test_a_grid_search_prefers_the_better_setting(train, quick):
    search = GridSearchCV(
        quick(), {"weight_decay": [1e4, 0.05]}, cv=ShuffleSplit(1, random_state=0)
    )
    with pytest.warns(ConvergenceWarning, match="weight_decay=10000"):
        search.fit(train)
    assert search.best_params_ == {"weight_decay": 0.05}


def test_validation_ratings_and_logging_are_no_input(visible, split, quick):
    plain = quick(visible=visible).fit(split[0])
    watched = quick(visible=visible, verbose=1, n_threads=2).fit(split[0], X_val=split[1])
    assert_array_equal(watched.predict_ratings(0, range(40)), plain.predict_ratings(0, range(40)))
    *_, last = watched.history_.values()
    assert last[-1] == pytest.approx(abs(plain.score(split[1])))


def test_early_stopping_does_not_recommend_what_it_held_out(train, quick):
    model = quick(early_stopping=True).fit(train)
    assert "val_rmse" in model.history_
    for user, items in train.groupby("user").item:
        assert not set(model.recommend(user, 40)) & set(items)
