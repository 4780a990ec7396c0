import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from samples import hidden, table
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import harmonium
from harmonium import RBMImputer

TRUTH = table(400)
GAPPY = hidden(TRUTH)


def imputer(**params):
    return RBMImputer(16, **{"n_iter": 150, "random_state": 0, **params})


@pytest.fixture(scope="module")
def fitted():
    return imputer().fit(GAPPY)


@pytest.mark.slow
def test_gaps_are_filled_better_than_by_mean_and_mode(fitted):
    filled = fitted.transform(GAPPY)
    errors = filled["grams"] - TRUTH["grams"]
    assert errors[GAPPY["grams"].isna()].std() < 0.5 * TRUTH["grams"].std()
    assert (filled == TRUTH)["swims"][GAPPY["swims"].isna()].mean() > 0.85
    assert filled.dtypes.equals(TRUTH.dtypes)


def test_observed_cells_the_index_and_the_input_are_unchanged(fitted):
    X = GAPPY.sample(50, random_state=0)
    before = X.copy()
    for filled in fitted.transform(X), *fitted.sample(X, 2):
        assert filled.notna().all(axis=None)
        assert ((filled == X) | X.isna()).all(axis=None)
    assert_frame_equal(X, before)


def test_each_column_keeps_its_type(fitted):
    types = {"grams": "Int64", "metres": "float32", "home": "category", "swims": "boolean"}
    X = GAPPY[:40].round({"grams": 0}).astype(types)
    assert fitted.transform(X).dtypes.equals(X.dtypes)


def test_a_column_that_is_empty_in_new_rows_is_filled(fitted):
    X = TRUTH[TRUTH["home"] == "north"][:5].assign(home=np.nan, swims=np.nan)
    assert fitted.transform(X)[["home", "swims"]].values.tolist() == [["north", True]] * 5


def test_multiple_imputations_vary_as_much_as_the_truth_and_follow_the_seed(fitted):
    X = TRUTH[TRUTH["home"] == "north"].assign(grams=np.nan)
    first, second = fitted.sample(X, 2, random_state=0)
    assert_frame_equal(first, fitted.sample(X, 1, random_state=0)[0])
    assert 100 < (first["grams"] - second["grams"]).std() / np.sqrt(2) < 450


@pytest.mark.slow
def test_numbers_stay_in_their_columns_range_and_bits_are_found():
    rng = np.random.default_rng(0)
    X = hidden(np.c_[rng.exponential(size=(200, 1)) * [1, 2], rng.random(200) < 0.5])
    model = imputer(n_iter=50).fit(X)
    drawn = model.sample(X, 1, random_state=0)[0]
    assert_array_equal(drawn.min(axis=0), np.nanmin(X, axis=0))
    assert set(drawn[:, 2]) == {0, 1}


@pytest.mark.slow
def test_it_feeds_a_pipeline():
    numbers = GAPPY[["grams", "metres"]]
    pipeline = make_pipeline(imputer(n_iter=50), LinearRegression()).fit(numbers, TRUTH["grams"])
    assert pipeline.score(numbers, TRUTH["grams"]) > 0.85


def test_a_saved_imputer_gives_the_same(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert_frame_equal(harmonium.load(tmp_path / "model").transform(GAPPY), fitted.transform(GAPPY))


@pytest.mark.slow
def test_a_resumed_run_ends_as_an_unbroken_one(fitted, tmp_path):
    imputer().fit(GAPPY, checkpoint=tmp_path / "run", callback=lambda model: model.n_iter_ == 40)
    resumed = imputer().fit(GAPPY, checkpoint=tmp_path / "run")
    assert_array_equal(resumed.layers_[0].components_, fitted.layers_[0].components_)
    assert isinstance(harmonium.load(tmp_path / "run").transform(GAPPY[:2]), pd.DataFrame)


@pytest.mark.filterwarnings("ignore:.*independent columns")
def test_large_whole_numbers_booleans_and_orders_are_kept():
    times = pd.array([2**60 + 1, None, 2**60 + 3], dtype="Int64")
    grades = pd.Categorical(["low", "high", None], ["low", "high"], ordered=True)
    model = RBMImputer(4, n_iter=2).fit(X := pd.DataFrame({"at": times, "grade": grades}))
    assert model.transform(X)["at"][[0, 2]].tolist() == [2**60 + 1, 2**60 + 3]
    assert model.layers_[0].sample(2).grade.dtype == grades.dtype

    answers = pd.DataFrame({"a": [True, False, None, True], "b": [True, False] * 2})
    assert (RBMImputer(4, n_iter=2).fit_transform(answers).dtypes == "bool").all()
