"""Defaults that must not overfit, and verdicts that must not mislead."""

import warnings
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import hidden, labelled, quick_deep
from sklearn.exceptions import ConvergenceWarning

from harmonium import DBNRegressor, RBMImputer
from harmonium._baselines.gaussian import JointGaussian
from harmonium._tuning import backprop
from harmonium._tuning.auto import UpdateBudget


def test_the_joint_gaussian_of_an_older_imputer_gives_conditional_moments():
    covariance = np.array([[1, 0.8, 0.3], [0.8, 1, 0], [0.3, 0, 1]])
    model = JointGaussian(np.array([1, 0, -1]), np.linalg.inv(covariance))
    means, variances = model.predict(np.array([[2, np.nan, np.nan]]))
    assert_allclose(means, [[2, 0.8, -0.7]])
    assert_allclose(variances, [[0, 1 - 0.8**2, 1 - 0.3**2]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scale", [lambda X: X, lambda X: X / 40 + 0.5], ids=["any", "0 to 1"])
def test_the_imputer_uses_columns_that_all_but_determine_each_other(scale):
    rng = np.random.default_rng(0)
    truth = scale(rng.normal(size=(150, 3)) @ rng.normal(size=(3, 12)))
    model = RBMImputer(8, n_iter=20, random_state=0).fit(X := hidden(truth))
    errors = (filled := model.transform(X)) - truth
    assert np.sqrt(np.mean((errors / truth.std(axis=0))[np.isnan(X)] ** 2)) < 0.15
    assert_allclose(model.transform(X[3:4]), filled[3:4])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_trials_give_a_noisy_target_more_decay(monkeypatch):
    monkeypatch.setattr(backprop, "_RUN", UpdateBudget(0, 400, 400))
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(1600, 30)), DBNRegressor((64,), pretrain=False, random_state=0)
    X_train, X_test = np.split(X, [300])
    noisy, noisy_test = np.split(X[:, 0] + rng.normal(size=1600), [300])
    assert model.fit(X_train[:, :2], X_train[:, 0] ** 2).weight_decay_ == pytest.approx(0.01 / 300)
    assert model.fit(X_train, noisy).weight_decay_ > 0.1 / 300
    assert model.score(X_test, noisy_test) > 0.4  # of a possible 0.5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("pretrain", [False, True])
def test_an_interrupted_search_repeats_no_trial(monkeypatch, tmp_path, pretrain):
    monkeypatch.setattr(backprop, "_RUN", UpdateBudget(0, 30, 30))
    X, y = labelled()[0], np.random.default_rng(0).normal(size=150)
    model = quick_deep("regressor", n_iter="auto", pretrain=pretrain, rbm__n_iter=2)
    unbroken, trial, priors = model.fit(X, y).predict(X), backprop._FineTuning.trial, []

    def pressing(candidate, *arguments, **options):
        priors.append(candidate.prior)
        if len(priors) == 2:
            raise KeyboardInterrupt
        return trial(candidate, *arguments, **options)

    monkeypatch.setattr(backprop._FineTuning, "trial", pressing)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, checkpoint=tmp_path / "run")
    model.fit(X, y, checkpoint=tmp_path / "run", callback=lambda m: m.n_iter_ == 2)
    assert priors[:3] == [0.01, 0.1, 0.1]
    priors.clear()
    assert_array_equal(model.fit(X, y, checkpoint=tmp_path / "run").predict(X), unbroken)
    assert not priors


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [2, 19, 20_000])
def test_a_table_of_any_length_gets_trials_that_are_short_beside_the_fit(monkeypatch, n_rows):
    monkeypatch.setattr(backprop, "_RUN", UpdateBudget(0, 20, 20))
    monkeypatch.setattr("harmonium._tuning.search._AFFORDABLE_WORK", 0)
    train, lengths = backprop.train, []

    def counting(task, run):
        lengths.append(task.n_epochs * task.batches.per_epoch)
        return train(task, run)

    monkeypatch.setattr(backprop, "train", counting)
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    DBNRegressor((4,), pretrain=False, random_state=0).fit(X, X[:, 0])
    *trials, main = lengths
    assert len(trials) >= 2
    assert max(trials) <= 0.15 * main


@pytest.mark.parametrize(("kind", "seed"), list(product(["backprop", "hybrid"], range(2))))
def test_a_rare_class_brings_no_false_alarm(kind, seed):
    y = np.arange(2000) < 8
    X = np.random.default_rng(seed).normal(size=(2000, 4)) + 2 * y[:, None]
    model = quick_deep(kind, n_iter=15, batch_size=100, learning_rate=0.03, random_state=seed)
    if kind == "backprop":
        model.set_params(pretrain=False, hidden_layer_sizes=(8,), learning_rate=0.1)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        model.fit(X, y, X_val=X[8:200], y_val=y[8:200])


def test_scoring_names_labels_that_are_no_class():
    X, y = labelled()
    model = quick_deep("hybrid").fit(X, y)
    with pytest.warns(UserWarning, match="not trained on: 'Z'.*classes are 'a', 'm', 'z'"):
        assert model.score(X, np.where(y == "z", "Z", y)) == pytest.approx(2 / 3, abs=0.03)
