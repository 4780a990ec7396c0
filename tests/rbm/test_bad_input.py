import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import clusters, quick
from scipy import sparse
from sklearn.exceptions import NotFittedError

from harmonium import RBM

X = clusters()


@pytest.fixture(scope="module")
def model():
    return quick().fit(X)


def spoilt(value):
    data = X.copy()
    data[5, 3] = value
    return data


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (-np.inf, "-inf in row 5, column 3"),
        (16, r"16 in row 5, column 3, outside .* input_range=\(0, 16\)"),
        (-0.5, "-0.5 in row 5, column 3, outside"),
    ],
)
def test_a_bad_cell_is_named(container, value, message):
    with pytest.raises(ValueError, match=message):
        quick(visible="bernoulli").fit(container(spoilt(value)))


def test_columns_are_named_by_name():
    frame = pd.DataFrame(spoilt(np.inf)).add_prefix("c")
    with pytest.raises(ValueError, match="row 5, column 'c3'"):
        quick().fit(frame)
    with pytest.raises(ValueError, match="Column 'city' of X is not numeric"):
        quick(visible="bernoulli").fit(frame.assign(city="Oslo"))


@pytest.mark.parametrize(
    "params",
    [
        {"n_components": 0},
        {"n_components": 2.5},
        {"n_components": True},
        {"visible": "poisson"},
        {"input_range": (1, 0)},
        {"algorithm": "PCD"},
        {"learning_rate": -1},
        {"learning_rate": np.nan},
        {"momentum": 1.0},
        {"sparsity_target": 0},
        {"n_iter": "many"},
        {"centered": "no"},
        {"device": "tpu"},
        {"n_threads": 0},
        {"random_state": "seed"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=f"^{next(iter(params))} must be .*, not "):
        quick(**params).fit(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.transform(X[:, :5]), "5 features, but RBM is expecting 12"),
        (lambda m: m.transform(X[:0]), "0 sample"),
        (lambda m: m.transform(X * 255), "Scale it like the training data"),
        (lambda m: m.transform(X[:1] * 255), "Scale it like the training data"),
        (lambda m: m.score(spoilt(1.1)), "1.1 in row 5, column 3"),
        (lambda m: m.inverse_transform(X), "H must have 6 columns, not 12"),
        (lambda m: m.inverse_transform(np.full((1, 6), 2)), "values from 0 to 1"),
        (lambda m: m.energy(X, X[:3, :6]), "200 rows and H 3"),
        (lambda m: m.kl_divergence(spoilt(0.5)), "row 5, column 3 is in between"),
        (lambda m: m.sample(0), "n_samples must be"),
        (lambda m: m.hidden_states(X, threshold=2), "threshold must be"),
        (lambda m: m.score_samples(X, method="guess"), "method must be"),
        (lambda m: m.fit(X, sample_weight=[1, 2]), "each of the 200 rows"),
        (lambda m: m.fit(X, sample_weight=-np.ones(200)), "-1 in row 0"),
        (lambda m: m.fit(X, sample_weight=np.zeros(200)), "Every sample weight is zero"),
        (lambda m: m.fit(X[:, :5], X_val=X), "12 features, but RBM is expecting 5"),
        (lambda m: m.partial_fit(X[:, :5]), "5 features"),
    ],
)
def test_a_bad_call_is_explained_and_loses_nothing(model, call, message):
    before = model.transform(X)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_array_equal(model.transform(X), before)


def test_a_scalers_overshoot_is_clipped(model):
    assert_array_equal(model.transform(spoilt(1 + 1e-12)), model.transform(spoilt(1)))
    with pytest.warns(UserWarning, match="1.2 in row 5, column 3.*clipped"):
        assert_array_equal(model.transform(spoilt(1.2)), model.transform(spoilt(1)))


@pytest.mark.parametrize("far", [7, 1e300])
def test_a_few_values_are_clipped_however_far(model, far):
    with pytest.warns(UserWarning, match="row 5, column 3.*clipped"):
        assert_array_equal(model.transform(spoilt(far)), model.transform(spoilt(1)))
    spins = quick().fit(2 * X - 1)
    with pytest.warns(UserWarning, match="row 5, column 3.*clipped"):
        assert_array_equal(spins.transform(2 * spoilt(far) - 1), spins.transform(2 * spoilt(1) - 1))


def test_chances_given_to_a_model_of_pixels_are_flagged():
    with pytest.warns(UserWarning, match="multiply them by 255"):
        quick().fit(X * 255).transform(X)


def test_going_on_with_another_size_is_refused():
    with pytest.raises(ValueError, match="n_components=9, but the model being continued has 6"):
        quick(warm_start=True).fit(X).set_params(n_components=9).fit(X)


def test_given_parameters_are_checked_and_copied():
    with pytest.raises(ValueError, match="transposed"):
        RBM.from_parameters(np.zeros((5, 2)), np.zeros(5), np.zeros(2))
    with pytest.raises(ValueError, match="intercept_hidden holds NaN"):
        RBM.from_parameters(np.zeros((1, 5)), np.zeros(5), [np.nan])
    with pytest.raises(ValueError, match="than 25 binary units"):
        RBM.from_parameters(np.zeros((30, 30)), np.zeros(30), np.zeros(30)).log_partition("exact")
    weights = np.zeros((2, 5))
    assert not np.shares_memory(RBM.from_parameters(weights, [0] * 5, [0, 0]).components_, weights)


@pytest.mark.parametrize("call", [lambda m: m.sample(), lambda m: m.score(X), RBM.log_partition])
def test_an_unfitted_model_says_so(call):
    with pytest.raises(NotFittedError):
        call(RBM())
