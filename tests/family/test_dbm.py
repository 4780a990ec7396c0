"""The deep Boltzmann machine, against a sum over every state of tiny ones."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import all_states, codes, follows, has_mean
from samples import clusters, hidden, independent_score, labelled, quick, table
from scipy.special import expit, logsumexp
from sklearn.exceptions import ConvergenceWarning

from harmonium import DBM, RBM, DBNClassifier

X = clusters(300, 6)


def brief(sizes, **params):
    own = {"rbm": quick(n_iter=10), "n_iter": 30, "batch_size": 20, "random_state": 0}
    return DBM(sizes, **own | params)


def log_joint(model):
    """With an axis for each layer. It reads only the public attributes."""
    biases = [model.intercept_visible_, *model.intercepts_]
    states, n_layers = [all_states(len(bias)) for bias in biases], len(biases)
    total = 0
    for depth, bias in enumerate(biases):
        others = [axis for axis in range(n_layers) if axis != depth]
        total = total + np.expand_dims(states[depth] @ bias, others)
        if depth:
            pair = states[depth - 1] @ model.coefs_[depth - 1] @ states[depth].T
            total = total + np.expand_dims(pair, [axis for axis in others if axis != depth - 1])
    return total - logsumexp(total)


def log_marginal(model):
    return logsumexp(log_joint(model).reshape(64, -1), axis=1)


@pytest.fixture(scope="module", params=[(4, 3), (3, 2, 3), (3, 2, 2, 2)], ids=str)
def model(request):
    return brief(request.param, weight_decay=1e-4).fit(X)


def test_the_bound_is_just_below_the_likelihood_which_training_has_raised(model):
    gaps = log_marginal(model) - model.log_likelihood_bound(all_states(6))
    assert gaps.min() > -1e-4
    assert gaps[codes(X)].mean() < 0.1
    assert model.score(X) > independent_score(X, X) + 0.5


def test_a_bound_by_draws_has_the_listed_one_as_its_mean(model, monkeypatch):
    listed = model.log_likelihood_bound(all_states(6))
    monkeypatch.setattr("harmonium._models.dbm.model._MOST_STATES_LISTED", 0)
    assert has_mean(model.log_likelihood_bound(all_states(6)) - listed, 0)


def test_samples_follow_the_model(model):
    assert follows(model.sample(4000, random_state=0), np.exp(log_marginal(model)))


def test_completions_are_conditional_means(model):
    chances = np.exp(log_marginal(model)).reshape(2, 32)
    rows = np.column_stack([np.full(32, np.nan), all_states(5)])
    assert_allclose(model.complete(rows)[:, 0], chances[1] / chances.sum(axis=0), atol=1e-4)


def test_features_are_a_fixed_point_of_mean_field():
    model = brief((4, 3)).fit(X)
    top, (lower, upper), (first, second) = model.transform(X), model.coefs_, model.intercepts_
    assert_allclose(
        expit(expit(X @ lower + top @ upper.T + first) @ upper + second), top, atol=1e-3
    )


@pytest.mark.parametrize("device", ["cpu", "torch:cpu"])
def test_only_neighbouring_layers_are_joined(device):
    if device != "cpu":
        pytest.importorskip("torch")
    fitted = brief((3, 2, 3), n_iter=3, device=device).fit(X)._fitted
    weights, connections = fitted.joint.parameters.weights, fitted.layers.connections()
    assert_array_equal(np.abs(weights) > 1e-20, connections)


def test_a_table_with_missing_cells():
    model, whole = brief((6, 4)).fit(hidden(table(), 0.05)), table(40, seed=1)
    assert np.corrcoef(model.complete(whole.assign(grams=np.nan)).grams, whole.grams)[0, 1] > 0.8
    assert np.isfinite(model.score(hidden(whole)))
    assert list(model.sample(3)) == list(whole)


def test_a_classifier_starts_from_its_weights_and_leaves_it_unchanged():
    rows, y = labelled()
    model = brief((8, 6)).fit(rows)
    before = model.transform(rows)
    still = DBNClassifier(n_iter=1, learning_rate=1e-12, random_state=0)
    with pytest.warns(ConvergenceWarning):
        still.fit(rows, y, start_from=model)
    for ours, theirs in zip(still.coefs_, model.coefs_, strict=False):
        assert_allclose(ours, theirs, atol=1e-6)
    tuned = DBNClassifier(n_iter=30, batch_size=20, random_state=0).fit(rows, y, start_from=model)
    assert tuned.score(*labelled(seed=1)) > 0.9
    assert_array_equal(model.transform(rows), before)


def test_a_useless_model_and_impossible_layers_are_explained():
    noise = np.array(list(product((0, 1), repeat=6)), float)
    with pytest.warns(ConvergenceWarning, match="no better than independent columns"):
        brief((4, 3)).fit(noise)
    with pytest.raises(ValueError, match="two or more hidden layers"):
        brief((4,)).fit(X)
    with pytest.raises(ValueError, match="are Bernoulli"):
        brief((4, 3), rbm=RBM(hidden="relu")).fit(X)
