"""What a full covariance does for tables, and how it works with the rest."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import hidden, quick, table
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

import harmonium
from harmonium import DBM, DBN, RBM, DeepAutoencoder, RBMClassifier, RBMImputer

COVARIANCE = np.array([[1, 0.999, 0.5], [0.999, 1, 0.5], [0.5, 0.5, 1]])
TIGHT, NEW = np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, (2, 1000))


def rides(n_rows=1000):
    rng = np.random.default_rng(0)
    fare, by_card = rng.gamma(4, 3, n_rows) + 3, rng.random(n_rows) < 0.6
    tip = by_card * fare * rng.uniform(0.1, 0.3, n_rows) + 0.1
    payment, total = np.where(by_card, "card", "cash"), fare + tip + rng.uniform(1, 2, n_rows)
    return pd.DataFrame({"fare": fare, "tip": tip, "total": total, "payment": payment})


@pytest.fixture(scope="module")
def taxi():
    return RBM(16, n_iter=150, random_state=0).fit(rides())


def test_a_tight_relation_is_learnt_and_a_diagonal_covariance_gets_a_warning():
    model = RBM(8, n_iter=40, random_state=0).fit(TIGHT)
    truth = multivariate_normal(cov=COVARIANCE).logpdf(NEW).mean()
    assert (model.covariance_type_, model.score(NEW)) == ("full", pytest.approx(truth, abs=0.05))
    with pytest.warns(ConvergenceWarning, match="one Gaussian.*covariance_type='full'"):
        model.set_params(covariance_type="diag").fit(TIGHT)


def test_a_stream_learns_it_too():
    model = RBM(8, random_state=0)
    for chunk in np.tile(TIGHT.reshape(4, 250, 3), (30, 1, 1)):
        model.partial_fit(chunk)
    assert model.score(NEW) > multivariate_normal(cov=COVARIANCE).logpdf(NEW).mean() - 0.1


def test_an_imputers_draws_are_as_wide_as_the_truth_and_centred_on_its_means():
    X = TIGHT.copy()
    X[:200, 1] = np.nan
    imputer = RBMImputer(8, n_iter=40, random_state=0).fit(X)
    errors = np.array(imputer.sample(X[:200], 3, random_state=0)) - imputer.transform(X[:200])
    assert np.sqrt(np.mean(errors[..., 1] ** 2)) == pytest.approx(np.sqrt(1 - 0.999**2), rel=0.15)


@pytest.mark.slow
def test_few_rows_still_show_clear_clusters():
    truth = table(200, seed=1)
    filled = RBMImputer(32, random_state=0).fit(table(70)).transform(truth.assign(home=None))
    assert ((filled.home == "north") == (truth.home == "north")).mean() > 0.95


def test_a_common_value_is_drawn_exactly_and_where_it_belongs(taxi):
    drawn = taxi.sample(2000, random_state=0)
    is_common = (drawn.tip == 0.1).groupby(drawn.payment).mean()
    assert is_common["cash"] > 0.85
    assert is_common["card"] < 0.1
    assert (drawn.total < drawn.fare).mean() < 0.03


def test_a_common_value_survives_float32_files_and_onnx(taxi, tmp_path):
    rows = rides(50)
    rough = rows.astype(dict.fromkeys(["fare", "tip", "total"], np.float32))
    assert_allclose(taxi.visible_features(rough), taxi.visible_features(rows), atol=1e-5)
    taxi.save(tmp_path / "model")
    for copy in harmonium.load(tmp_path / "model"), RBM.from_parameters(**taxi.to_parameters()):
        assert_array_equal(copy.score_samples(rows), taxi.score_samples(rows))
    taxi.save_onnx(tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    inputs = {"X": rough.iloc[:, :3].to_numpy(), "text": rows[["payment"]].to_numpy(object)}
    assert_allclose(session.run(None, inputs)[0], taxi.transform(rows), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(1, 3), (15, 40), (200, 1)])
def test_few_rows_and_flat_columns_give_finite_answers(shape):
    rng = np.random.default_rng(0)
    X, new = (np.c_[x, 2 * x[:, 0], np.full(len(x), 7.0)] for x in rng.normal(size=(2, *shape)))
    model = RBM(8, n_iter=100, random_state=0).fit(X)
    assert model.score(new) > -3 * X.shape[1]
    assert np.isfinite(model.complete(hidden(new, 0.5))).all()


@pytest.mark.parametrize(
    "params", [{"hidden": "relu"}, {"algorithm": "cd"}, {"sparsity_target": 0.1}]
)
def test_other_units_and_algorithms_keep_a_diagonal_covariance(params):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert quick(n_iter=1, **params).fit(table()).covariance_type_ == "diag"
    with pytest.raises(ValueError, match="A full covariance needs"):
        quick(covariance_type="full", **params).fit(table())


def test_a_warm_start_keeps_the_covariance(taxi):
    model = RBM.from_parameters(**taxi.to_parameters(), warm_start=True, random_state=0)
    model.set_params(n_iter=10, learning_rate=0.003, optimizer="rmsprop").fit(rides())
    assert model.score(rides()) > taxi.score(rides()) - 0.2
    with pytest.raises(ValueError, match="being continued has 'full'"):
        model.set_params(covariance_type="diag").fit(rides())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_deep_models_start_from_it(taxi):
    rows, brief = hidden(rides(300), 0.05), {"n_iter": 3, "random_state": 0}
    above = {"hidden_layer_sizes": (16, 6), "rbm": RBM(n_iter=20), "random_state": 0}
    for deep in DBN(**above), DBM(**above, n_iter=3):
        drawn = deep.fit(rows, start_from=taxi).sample(300, random_state=0)
        assert (drawn.total - drawn.fare - drawn.tip).std() < 0.3 * drawn.total.std()
    coder = DeepAutoencoder((16,), **brief).fit(rows, start_from=taxi)
    assert (coder.reconstruct(rides()).fare - rides().fare).std() < 0.7 * rides().fare.std()
    classifier = RBMClassifier(16, **brief).fit(rows, rides(300).fare > 15, start_from=taxi)
    assert np.isfinite(classifier.predict_proba(rows)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_pytorch_gives_the_same_model_and_answers():
    pytest.importorskip("torch")
    rows = hidden(rides(200))
    ours, theirs = (quick(n_iter=3, device=name).fit(rows) for name in ("cpu", "torch:cpu"))
    assert_array_equal(theirs.components_, ours.components_)
    assert theirs.score(rows[:20]) == pytest.approx(ours.score(rows[:20]), abs=0.01)
    assert_allclose(theirs.complete(rows[:20]).total, ours.complete(rows[:20]).total, atol=0.1)
    assert theirs.sample(5, temperature=0.9).notna().all(axis=None)


@pytest.mark.slow
def test_features_follow_the_rows_even_where_one_gaussian_explains_them():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(150, 3))
    features = RBM(16, random_state=0).fit_transform(causes @ rng.normal(size=(3, 3)))
    # The penalty is there to rule out features that vary only in their last digits.
    assert Ridge(0.5).fit(features, causes).score(features, causes) > 0.9


def test_idle_units_beside_a_full_covariance_bring_no_warning():
    model = RBM(16, n_iter=40, random_state=0).fit(TIGHT)
    model.intercept_hidden_[4:] = -30
    with warnings.catch_warnings(action="error"):
        model.set_params(warm_start=True, n_iter=40).fit(TIGHT)
    assert (model.transform(TIGHT).mean(axis=0) < 0.01).sum() > 8
