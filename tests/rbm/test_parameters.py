"""Models that go to other packages, and come from them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import clusters, quick
from scipy.integrate import quad

from harmonium import RBM, load

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BITS = clusters(100, 4)
NOISE = np.random.default_rng(0).normal(size=(100, 4))
DATA = {
    "bits": BITS,
    "pixels": 255 * BITS,
    "spins": 2 * BITS - 1,
    "numbers": 50 + 10 * BITS + NOISE,
    "table": pd.DataFrame(
        {
            "income": np.exp(2 * NOISE[:, 0] + BITS[:, 0]),
            "children": (BITS[:, 1] + abs(NOISE[:, 1])).round(),
            "town": np.where(BITS[:, 2], "Ayr", "Wick"),
            "size": pd.Categorical.from_codes(BITS[:, 1].astype(int), ["S", "L"], ordered=True),
            "owner": BITS[:, 3] > 0,
        }
    ),
}
ZEROS = np.zeros((2, 4)), np.zeros(4), np.zeros(2)


def same(first, second):
    return pd.DataFrame(first).equals(pd.DataFrame(second))


@pytest.mark.parametrize(
    ("name", "hidden"),
    [(name, "bernoulli") for name in DATA]
    + [("table", "drelu"), ("spins", "spin"), ("bits", "relu"), ("numbers", "gaussian")],
)
def test_a_round_trip_through_json_gives_the_same_answers(name, hidden, tmp_path):
    X = DATA[name]
    model = quick(3, hidden=hidden, n_iter=5).fit(X)
    copy = RBM.from_parameters(**model.to_parameters())
    assert (copy.visible_, copy.input_range_) == (model.visible_, model.input_range_)
    for method in "free_energy", "transform", "reconstruct":
        assert same(getattr(copy, method)(X), getattr(model, method)(X))
    assert same(copy.gibbs(X, random_state=0), model.gibbs(X, random_state=0))
    if hidden == "bernoulli":
        assert same(copy.sample(20, random_state=0), model.sample(20, random_state=0))
        assert copy.score(X) == model.score(X)
        holed = pd.DataFrame(X).mask(np.eye(100, X.shape[1], dtype=bool))
        assert same(copy.complete(holed), model.complete(holed))

    text = json.dumps(model.to_parameters(), default=np.ndarray.tolist)
    RBM.from_parameters(**json.loads(text)).save(tmp_path / "copy")
    assert_allclose(load(tmp_path / "copy").free_energy(X), model.free_energy(X), rtol=1e-5)


@pytest.mark.parametrize(("name", "hidden"), [("table", "bernoulli"), ("spins", "drelu")])
def test_training_goes_on_from_given_parameters(name, hidden):
    X = DATA[name]
    model = quick(3, hidden=hidden, covariance_type="diag", n_iter=2).fit(X)
    given, before = model.to_parameters(), model.components_.copy()
    more = RBM.from_parameters(**given, warm_start=True, n_iter=200, random_state=0).fit(X)
    assert more.pseudo_log_likelihood(X).mean() > model.pseudo_log_likelihood(X).mean() + 0.1
    given["components"][:] = 0
    assert_array_equal(model.components_, before)


def test_the_double_relu_is_tubianas():
    gammas, thetas, weight = (0.5, 3.0), (0.8, -0.3), 1.5
    own = {"precision_above": gammas[:1], "precision_below": gammas[1:], "kink": [1.1 / 2]}
    model = RBM.from_parameters([[weight]], [0], [-0.5 / 2], hidden="drelu", hidden_parameters=own)

    def density(h, v):
        return np.exp(weight * v * h - gammas[h < 0] * h**2 / 2 - thetas[h < 0] * h)

    masses = [quad(density, -30, 30, (v,), points=[0])[0] for v in (0, 1)]
    assert_allclose(model.free_energy([[0], [1]]), -np.log(masses), rtol=1e-6)


def test_gaussian_columns_follow_the_documented_energy():
    own, coding = {"precision": [4.0]}, {"shift": [10], "scale": [2]}
    model = RBM.from_parameters(
        [[0.0]], [2.0], [0.0], visible="gaussian", visible_parameters=own, coding=coding
    )
    x = np.array([[9.0], [11], [14]])  # a mean of 10 + 2 * 2 / 4, and a deviation of 2 / 2
    assert_allclose(model.score_samples(x), -((x[:, 0] - 11) ** 2 + np.log(2 * np.pi)) / 2)


def test_weights_by_site_and_letter_take_one_alphabet():
    weights, fields = NOISE[:6].reshape(2, 3, 4), NOISE[6:9]
    model = RBM.from_parameters(weights, fields, [0, 0], categories="UGCA", feature_names=[*"xyz"])
    chosen = range(3), [3, 0, 1]
    expected = -fields[chosen].sum() - np.logaddexp(0, weights[:, *chosen].sum(axis=1)).sum()
    assert_allclose(
        model.free_energy(pd.DataFrame([[*"AUG"]], columns=[*"xyz"])), expected, atol=1e-6
    )


@pytest.mark.parametrize("categories", [None, "AB"])
def test_weights_by_site_and_letter_refuse_another_alphabet(categories):
    with pytest.raises(ValueError, match="3 sites of 4 letters"):
        RBM.from_parameters(np.zeros((1, 3, 4)), np.zeros((3, 4)), [0], categories=categories)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"visible": "categorical"}, "Give categories"),
        ({"visible": "poisson"}, "visible"),
        ({"visible": ["spin"] * 3}, "one for 4 columns"),
        ({"categories": "ABC"}, "make 3 visible units"),
        ({"categories": "AA"}, "repeated"),
        ({"categories": {"a": [1, 2]}}, "one alphabet"),
        ({"categories": [3, None]}, "one alphabet"),
        ({"base_intercept": [1j] * 4}, "base_intercept holds complex numbers"),
        ({"base_intercept": "abcd"}, "base_intercept holds text"),
        ({"hidden_parameters": {"kink": [0, 0]}}, "keys among"),
        ({"hidden": "drelu", "hidden_parameters": {"kink": [0]}}, r"shape \(2,\)"),
        ({"hidden": "drelu", "hidden_parameters": {"precision_below": [1, 0]}}, "above 0"),
        ({"coding": {"scale": [1, 1, 1, 0]}}, "scale above 0"),
        ({"coding": {"shift": [1]}}, "needs a shift"),
        ({"coding": {"scales": [1] * 4}}, "scales"),
        ({"coding": {"images": 3}}, "images must be"),
        ({"coding": {"images": [[3, 3, 1], "", 0]}}, "for 4 values"),
        ({"feature_names": [*"aabc"]}, "4 different names"),
        ({"base_intercept": [0]}, r"shape \(4,\)"),
    ],
)
def test_parameters_that_do_not_fit_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        RBM.from_parameters(*ZEROS, **options)
