"""Against sums over every hidden state, in which a row has only the units of its rated cells."""

from itertools import product

import numpy as np
from numpy.testing import assert_allclose
from oracle import Z_LIMIT, has_mean
from scipy import optimize
from scipy.special import logsumexp, softmax

from harmonium._baselines.biases import Biases
from harmonium._estimators.base import fitted_of
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.model import SparseLearner, SparseMachine
from harmonium._models.ratings.representations import REPRESENTATIONS
from harmonium._training.batches import Batch
from harmonium._training.config import OptimizerConfig

# No one has rated item 3.
TINY = Ratings(
    np.array([0, 0, 1, 1, 2, 2]),
    np.array([0, 1, 1, 2, 0, 2]),
    np.array([1.0, 2.5, 4.0, 4.0, 1.0, 2.5]),
    (3, 4),
)
SPINS = np.array(list(product((-1.0, 1.0), repeat=2)))
ONE_GRADIENT = OptimizerConfig(
    optimizer="sgd",
    learning_rate=1,
    schedule="constant",
    momentum=0,
    weight_decay=0,
    batch_size=1,
    centered=False,
)


def log_likelihood(visible, values, bias, weights, hidden_bias):
    """Of one row, less a constant. The arrays have only its present units."""
    fields = bias + SPINS @ weights.T
    normalizers = {
        "gaussian": lambda: fields**2 / 2,
        "implicit": lambda: np.logaddexp(0, fields),
        "softmax": lambda: logsumexp(fields.reshape(len(SPINS), -1, 3), axis=2),
    }[visible]().sum(axis=1)
    own = SPINS @ hidden_bias
    return logsumexp(own + fields @ values) - logsumexp(own + normalizers)


def hidden_means(values, weights, hidden_bias):
    spins = np.array(list(product((-1.0, 1.0), repeat=len(hidden_bias))))
    return softmax([values @ weights @ h + hidden_bias @ h for h in spins]) @ spins


def test_the_mean_step_is_the_gradient_of_the_likelihood(visible, backend):
    ratings = TINY if visible != "implicit" else Ratings(TINY.users, TINY.items, np.ones(6), (3, 4))
    form = REPRESENTATIONS[visible].of(ratings)
    units, rows = form.units(ratings), form.dataset(ratings).rows.draw(backend, np.arange(3), 0)
    start = np.random.default_rng(0).normal(0, 0.5, (rows.shape[1] + 1, 2))

    def mean_log_likelihood(flat):
        weights, hidden_bias, total = flat[:-2].reshape(-1, 2), flat[-2:], 0
        for number in range(3):
            row = rows[[number]]
            bias = units.bias[row.indices].astype(float)
            if visible == "softmax":
                bias += np.resize(units.row_bias[number], len(bias))
            total += log_likelihood(visible, row.data, bias, weights[row.indices], hidden_bias)
        return total / 3

    def step(key):
        machine = SparseMachine.on(backend, units, start[:-1], start[-1])
        which = np.arange(60) % 3
        batch = Batch(rows[which], np.full(60, 1 / 60), which)
        SparseLearner(machine, ONE_GRADIENT, {}, n_gibbs_steps=8).step(batch, 1, key)
        return (np.vstack(machine.parameters()) - start).ravel()

    steps = np.array([step(key) for key in range(30)])
    exact = optimize.approx_fprime(start.ravel(), mean_log_likelihood)
    assert has_mean(steps, exact)
    assert not has_mean(steps, 1.5 * exact)
    if visible == "softmax":
        assert_allclose(steps[:, 18:24], 0, atol=1e-7)  # the weights of item 3


def test_predictions_follow_from_the_enumerated_hidden_means(visible, split, quick):
    train = split[0]
    model = quick(visible=visible).fit(train)
    form, (weights, hidden_bias, _), gain = (
        getattr(fitted_of(model).predictor, name) for name in ("representation", "factors", "gain")
    )
    biases, user, item = form.biases, 5, 7
    usual = biases.mean + biases.users[user] + biases.items[item]
    own = train[train.user == user]
    if visible == "gaussian":
        raters = train[train.item == item]
        left = raters.rating - biases.mean - biases.users[raters.user] - biases.items[item]
        means = hidden_means(left.to_numpy() / biases.spread, weights[raters.user], hidden_bias)
        interaction = biases.spread * weights[user] @ means
    elif visible == "softmax":
        on = 5 * own.item + own.rating.astype(int) - 1
        means = hidden_means(np.ones(len(own)), weights[on], hidden_bias)
        bias = form.level_bias + (usual - biases.mean) * form.tilt
        field = bias + weights[5 * item : 5 * item + 5] @ means
        interaction = (softmax(field) - softmax(bias)) @ np.arange(1, 6)
    else:
        interaction = weights[item] @ hidden_means(
            np.ones(len(own)), weights[own.item], hidden_bias
        )
    assert abs(interaction) > 0.1
    found = fitted_of(model).predictor.unclipped_ratings(np.array([user]), np.array([item]))
    assert_allclose(found, usual + gain * interaction, rtol=1e-5)
    if visible != "implicit":
        assert model.predict_ratings(user, item) == found


def test_a_new_user_gets_the_most_probable_gaussian_weights(train, quick):
    trained = fitted_of(quick().fit(train)).predictor
    given = Ratings(np.zeros(3, int), np.array([0, 1, 4]), np.array([5.0, 1, 4]), (1, 40))
    found = trained.for_new_user(given, 2.0)
    left = (
        given.values - found.representation.biases.at(given.users, given.items)
    ) / found.representation.biases.spread
    spins = np.array(list(product((-1.0, 1.0), repeat=4)))
    chances = ((1 + trained.factors.hidden_means[given.items, None] * spins) / 2).prod(axis=2)

    def loss(weights):
        return (chances * (left[:, None] - spins @ weights) ** 2).sum() + 2 * weights @ weights

    assert_allclose(found.factors.weights[0], optimize.minimize(loss, np.zeros(4)).x, atol=1e-4)


def test_implicit_rows_keep_their_items_on_and_draw_others_from_the_table():
    ratings = Ratings(np.array([0, 1, 1, 1]), np.array([0, 0, 1, 2]), np.ones(4), (2, 40))
    rows = REPRESENTATIONS["implicit"].of(ratings).dataset(ratings).rows
    drawn = rows.draw(None, np.zeros(4000, int), 0)
    assert np.array_equal(drawn.toarray(), np.eye(40)[[0] * 4000])
    table = rows.negative_sampling_table
    expected = 4000 * 4 * np.bincount(table)[1:] / len(table)
    assert np.all(abs(np.bincount(drawn.indices)[1:] - expected) < Z_LIMIT * expected**0.5)


def test_biases_solve_their_ridge_regression(train):
    train["rating"] += train.user % 3 + train.item % 5
    ratings = Ratings(*(train[name].to_numpy() for name in train), (80, 40))
    biases = Biases.fit(ratings.users, ratings.items, ratings.values, ratings.shape)
    left = ratings.values - biases.at(ratings.users, ratings.items)
    pull = np.bincount(ratings.users, left)
    assert_allclose(pull, biases.user_shrinkage * biases.users[:-1], atol=1e-2)
    assert np.corrcoef(biases.items[:-1], np.arange(40) % 5)[0, 1] > 0.95
