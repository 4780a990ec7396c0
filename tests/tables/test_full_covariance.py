"""A full covariance, against the mixture of Gaussians that a tiny model is."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, all_states, has_mean
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from harmonium import RBM
from harmonium._backends.numpy import NumpyBackend
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.covariance import CovarianceLearner
from harmonium._models.rbm.fitted import TrainingState
from harmonium._training.batches import Batch

# Columns: a number, three categories, two numbers and a bit.
FAMILIES = ["gaussian", "categorical", "gaussian", "gaussian", "bernoulli"]
NUMBERS, NUMBER_UNITS = [0, 2, 3], [0, 4, 5]


class Mixture:
    """Each hidden state gives a Gaussian of the numbers, and independent other columns."""

    def __init__(self, weights, visible_bias, hidden_bias, precision):
        self.arrays = weights, visible_bias, hidden_bias, precision
        self.h, self.covariance = all_states(len(hidden_bias)), np.linalg.inv(precision)
        fields = self.h @ weights.T + visible_bias
        self.means = fields[:, NUMBER_UNITS] @ self.covariance
        self.categories = softmax(fields[:, 1:4], axis=1)
        self.bits = softmax(fields[:, 6:] * [0, 1], axis=1)
        masses = self.h @ hidden_bias + (self.means * fields[:, NUMBER_UNITS]).sum(axis=1) / 2
        masses += logsumexp(fields[:, 1:4], axis=1) + np.logaddexp(0, fields[:, 6])
        self.log_z = logsumexp(masses) + np.linalg.slogdet(2 * np.pi * self.covariance)[1] / 2
        self.shares = softmax(masses)

    @classmethod
    def random(cls):
        """Two numbers have a correlation of 0.98, and one unit parts two far clusters."""
        rng = np.random.default_rng(0)
        factor = np.linalg.cholesky(np.linalg.inv([[1, 0.98, 0.3], [0.98, 1, 0.2], [0.3, 0.2, 1]]))
        weights, factor = 0.7 * rng.normal(size=(7, 5)), 3 * factor
        weights[NUMBER_UNITS, 0] = 1, 2, 7
        hidden_bias = rng.normal(size=5) * 0.5
        weights[NUMBER_UNITS] = factor @ weights[NUMBER_UNITS]
        return cls(weights, -weights.sum(axis=1) / 2, hidden_bias, factor @ factor.T)

    def model(self, **params):
        weights, visible_bias, hidden_bias, precision = self.arrays
        own = {"visible": FAMILIES, "categories": [None, [0, 1, 2], None, None, None]}
        own |= {"visible_parameters": {"precision_matrix": precision}}
        return RBM.from_parameters(weights.T, visible_bias, hidden_bias, **own, **params)

    def joint(self, row):
        """The density of each hidden state with the row's observed cells."""
        seen, terms = ~np.isnan(row[NUMBERS]), self.shares.copy()
        if seen.any():
            gaussian = multivariate_normal(row[NUMBERS][seen], self.covariance[seen][:, seen])
            terms *= gaussian.pdf(self.means[:, seen])
        for value, chances in (row[1], self.categories), (row[4], self.bits):
            terms *= 1 if np.isnan(value) else chances[:, int(value)]
        return terms

    def log_likelihoods(self, rows):
        return np.log([self.joint(row).sum() for row in rows])

    def moments(self, row):
        """Of the numbers, given the observed cells."""
        seen, shares = ~np.isnan(row[NUMBERS]), self.joint(row) / self.joint(row).sum()
        slopes = np.linalg.solve(self.covariance[seen][:, seen], self.covariance[seen])
        means = self.means + (row[NUMBERS] - self.means)[:, seen] @ slopes
        within, mean = self.covariance - self.covariance[:, seen] @ slopes, shares @ means
        return mean, within + (shares * (means - mean).T) @ (means - mean)

    def draw(self, n_rows, rng):
        states, rows = rng.choice(len(self.h), n_rows, p=self.shares), np.empty((n_rows, 5))
        noise = rng.multivariate_normal(np.zeros(3), self.covariance, n_rows)
        rows[:, NUMBERS] = self.means[states] + noise
        for column, chances in (1, self.categories), (4, self.bits):
            rows[:, column] = (chances[states].cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
        return rows


TRUTH = Mixture.random()
ROWS = TRUTH.draw(200, np.random.default_rng(1))
GAPPY = np.where(np.random.default_rng(2).random(ROWS.shape) < 0.4, np.nan, ROWS)


@pytest.fixture(scope="module")
def model():
    return TRUTH.model()


def plain_learner(model, **settings):
    plain = {"algorithm": "pcd", "n_gibbs_steps": 1, "n_chains": 64, "centered": False}
    plain |= {"optimizer": "sgd", "learning_rate": 1.0, "schedule": "constant", "jumps": True}
    config = TrainingConfig(**plain | settings, momentum=0.0, batch_size=128)
    means = np.zeros(len(model.intercept_visible_))
    start = replace(model._stored, training=TrainingState(0, means, 1e12, config, 1))
    return CovarianceLearner(start, NumpyBackend(), SINGLE_PROCESS)


def assert_moments(draws, row):
    mean, covariance = TRUTH.moments(row)
    errors = np.asarray(draws, float)[:, NUMBERS] - mean
    assert has_mean(errors, 0)
    assert has_mean(errors[:, :, None] * errors[:, None], covariance)
    # The tight direction, whose variance the covariances above could hide.
    assert has_mean((errors @ [1, -1, 0]) ** 2, covariance @ [1, -1, 0] @ [1, -1, 0])


def test_likelihoods_and_variances_are_exact(model):
    assert model.log_partition().value == pytest.approx(TRUTH.log_z, abs=1e-9)
    assert_allclose(model.score_samples(ROWS), TRUTH.log_likelihoods(ROWS), atol=1e-9)
    assert_allclose(model.visible_variance_[NUMBERS], TRUTH.covariance.diagonal())


def test_ais_and_its_reverse_agree_with_enumeration(model):
    estimate = model.log_partition("ais", n_temperatures=300, n_chains=200)
    assert abs(estimate.value - TRUTH.log_z) < Z_LIMIT * estimate.std_error < 0.3
    errors = model.score_samples(ROWS[:50], method="reverse_ais") - model.score_samples(ROWS[:50])
    assert has_mean(np.exp(errors), 1)


def test_the_pseudo_likelihood_is_exact(model):
    rows = ROWS[:10]
    rest = (TRUTH.log_likelihoods(np.where(one, np.nan, rows)) for one in np.eye(5, dtype=bool))
    expected = 5 * TRUTH.log_likelihoods(rows) - sum(rest)
    assert_allclose(model.pseudo_log_likelihood(rows), expected, atol=1e-6)


@pytest.mark.parametrize("given", [{}, {2: 0.3, 1: 2}, {0: 0.1, 2: 0.2, 3: 1.0}])
def test_exact_draws_have_the_true_moments(model, given):
    row = np.array([given.get(column, np.nan) for column in range(5)])
    assert_moments(model.sample(4000, given=given, random_state=0), row)


@pytest.mark.parametrize("given", [{}, {2: 0.3, 1: 2}])
def test_chains_have_the_true_moments(model, given, monkeypatch):
    monkeypatch.setattr("harmonium._models.rbm.drawing._MOST_TERMS_TO_SAMPLE_EXACTLY", 0)
    row = np.array([given.get(column, np.nan) for column in range(5)])
    assert_moments(model.sample(2000, given=given, random_state=0)[:500], row)


def test_a_low_temperature_draws_from_a_power_of_the_density(model):
    rows = TRUTH.draw(20_000, np.random.default_rng(3))
    scores = model.score_samples(rows)
    drawn = model.score_samples(model.sample(2000, temperature=0.5, random_state=0)[:300])
    assert has_mean(drawn, softmax(scores) @ scores)


def test_the_likelihood_of_observed_cells_is_unbiased(model):
    ratios = np.exp(model.score_samples(GAPPY) - TRUTH.log_likelihoods(GAPPY))
    assert has_mean(ratios, 1)
    assert ratios.std() < 0.1


def test_missing_numbers_get_their_conditional_means(model):
    filled, is_gap = model.complete(GAPPY)[:, NUMBERS].astype(float), np.isnan(GAPPY[:, NUMBERS])
    means, covariances = map(np.array, zip(*map(TRUTH.moments, GAPPY), strict=True))
    errors = (filled - means)[is_gap] / np.linalg.diagonal(covariances)[is_gap] ** 0.5
    assert np.mean(errors**2) < 1 / 32  # as good as the mean of so many true draws
    assert_array_equal(
        model.complete(GAPPY[7:12])[:, NUMBERS].astype(float).round(5), filled[7:12].round(5)
    )


@pytest.mark.parametrize("row", [[np.nan, 1, np.nan, np.nan, 0], [0.2, np.nan, np.nan, np.nan, 1]])
def test_missing_cells_are_drawn_with_the_true_moments(model, row):
    units = model._inference.filled(model._rows(np.tile(row, (1000, 1))), 0)
    assert_moments(units[:, [0, 1, 4, 5, 6]], np.array(row))


@pytest.mark.parametrize(
    "rows", [ROWS[:64] * [1.2, 1, 1.1, 1, 1], GAPPY[:64]], ids=["whole", "gaps"]
)
def test_the_mean_step_follows_the_gradient_of_the_likelihood(model, rows, monkeypatch):
    """Each step is so small that the model stays as it is, and the prior is worth nothing."""
    monkeypatch.setattr("harmonium._models.rbm.covariance._LEAST_WEIGHT", 0)  # nor any constraint
    rate, factor = 1e-7, np.linalg.cholesky(TRUTH.arrays[3])
    learner = plain_learner(model, n_gibbs_steps=3, weight_decay=0.0)

    def numbers():
        change = np.linalg.solve(factor, learner._factor) - np.eye(3)
        own = learner._rbm.parameters()
        return np.concatenate([x.ravel() for x in (*own[:3], change / learner._rate)])

    def score(flat):
        weights, visible_bias, hidden_bias, change = np.split(flat.copy(), [35, 42, 47])
        own, weights = factor + factor @ change.reshape(3, 3), weights.reshape(7, 5)
        weights[NUMBER_UNITS] = own @ weights[NUMBER_UNITS]
        visible_bias[NUMBER_UNITS] = own @ visible_bias[NUMBER_UNITS]
        return Mixture(weights, visible_bias, hidden_bias, own @ own.T).log_likelihoods(rows).mean()

    centre = numbers()
    expected = [(score(centre + x) - score(centre - x)) / 2e-5 for x in 1e-5 * np.eye(len(centre))]
    expected[47:] -= 1e-5 * (factor.T @ factor).ravel()  # the least variance
    batch = Batch(
        model.visible_features(rows), np.full(64, 1 / 64), has_missing=np.isnan(rows).any()
    )
    marks = []
    for step in range(320):
        learner.step(batch, rate, step)
        if step % 10 == 9:
            marks.append(numbers())
    steps = np.diff(marks[1:], axis=0) / (10 * rate)
    # For whole rows, L's steps have no noise but that of float32 and of their own small drift.
    noise = Z_LIMIT * steps.std(axis=0, ddof=1) / np.sqrt(len(steps)) + 1e-3
    assert (np.abs(steps.mean(axis=0) - expected) < noise).all()


def test_weight_decay_eases_for_long_weights(model, monkeypatch):
    monkeypatch.setattr("harmonium._models.rbm.covariance._LEAST_WEIGHT", 0)
    free, decayed = (plain_learner(model, weight_decay=decay) for decay in (0.0, 0.1))
    before = free._rbm.parameters().weights.copy()
    for learner in free, decayed:
        learner.step(Batch(model.visible_features(ROWS[:64]), np.full(64, 1 / 64)), 1.0, 0)
    loss = free._rbm.parameters().weights - decayed._rbm.parameters().weights
    shares = 0.06 + 0.94 / (1 + np.square(before).sum(axis=0) / 3)
    assert_allclose(loss, 0.1 * shares * before, atol=1e-5)


def test_chains_find_a_heavy_mode_that_no_row_leads_to():
    """All 40 units on is 200 nats likelier than none, and half of them on is 100 nats less so."""
    own = {"visible": "gaussian", "visible_parameters": {"precision_matrix": np.eye(1)}}
    model = RBM.from_parameters(np.ones((40, 1)), [0.0], np.full(40, -15.0), **own)
    learner = plain_learner(model, weight_decay=0.0)
    for step in range(60):
        learner.step(Batch(np.zeros((16, 1), np.float32), np.full(16, 1 / 16)), 0.0, step)
    assert learner.state_dict()["chains"].mean() > 0.9


def test_a_matrix_that_is_no_precision_is_refused():
    with pytest.raises(ValueError, match="positive definite"):
        Mixture(*TRUTH.arrays[:3], -TRUTH.arrays[3]).model()
