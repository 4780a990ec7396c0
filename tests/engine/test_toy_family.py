"""A family that the library lacks, with a learnt parameter, needs no code but its own."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import has_mean
from samples import PLAIN, clusters, independent_score, quick
from scipy.special import logsumexp

import harmonium
from harmonium._estimators.base import fitted_of
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._training.batches import Batch
from harmonium._units.family import Family, Parameter
from harmonium._units.layout import FAMILIES, Layout

VALUES = np.array([-1.0, 0.0, 1.0])


class Ternary(Family):
    """`p(x) ∝ exp(field · x - cost · x²)` on -1, 0 and 1."""

    support = (-1, 1)
    parameters = {"cost": Parameter(0.0)}  # noqa: RUF012

    def _odds(self, field):
        """Of -1 and of 1, against 0."""
        return np.exp(-field - self.values["cost"]), np.exp(field - self.values["cost"])

    def mean(self, field):
        down, up = self._odds(field)
        return (up - down) / (1 + up + down)

    def variance(self, field, means):
        return -self.mean_statistics(field)["cost"] - means**2

    def draw(self, field, key):
        down, up = self._odds(field)
        point = self.backend.uniforms(key, *field.shape) * (1 + up + down)
        return self.backend.array(point > 1 + down) - self.backend.array(point < down)

    def log_normalizer(self, field):
        return np.log(1 + sum(self._odds(field))).sum(axis=1, dtype=np.float64)

    def statistics(self, states):
        return {"cost": -(states**2)}

    def mean_statistics(self, field):
        return {"cost": 1 / (1 + sum(self._odds(field))) - 1}

    @staticmethod
    def base_field(means, n_rows, edges):
        return 1.5 * means

    @staticmethod
    def count_states(edges):
        return 3 ** int(edges[-1])

    @staticmethod
    def states(codes, edges):
        return VALUES[codes[:, None] // 3 ** np.arange(edges[-1]) % 3]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "ternary", Ternary)


def log_weights(v, h, weights, visible_bias, hidden_bias, visible_cost, hidden_cost):
    own = v @ visible_bias - v**2 @ visible_cost, h @ hidden_bias - h**2 @ hidden_cost
    return v @ weights @ h.T + own[0][:, None] + own[1]


def test_an_rbm_trains_scores_and_saves_with_it(tmp_path):
    X = clusters()
    quick(4, hidden="ternary").fit(X).save(tmp_path / "model")
    model = harmonium.load(tmp_path / "model")
    parameters = fitted_of(model).parameters
    cost = parameters.of_hidden["cost"]
    assert np.abs(cost).min() > 0.05

    v, h = (np.array(list(product(x, repeat=n))) for x, n in (((0.0, 1.0), 12), (VALUES, 4)))
    arrays = *parameters[:3], np.zeros(12), cost
    log_z = logsumexp(log_weights(v, h, *arrays))
    assert_allclose(model.score_samples(X), logsumexp(log_weights(X, h, *arrays), axis=1) - log_z)
    assert model.score(X) > independent_score(X, X) + 2
    estimate = model.log_partition("ais", n_temperatures=50, n_chains=2000)
    assert abs(estimate.value - log_z) < 4.5 * estimate.std_error < 0.2


def test_its_parameter_follows_the_gradient_on_either_layer(backend):
    rng, (v, h) = (
        np.random.default_rng(0),
        (np.array(list(product(VALUES, repeat=n))) for n in (3, 2)),
    )
    centre, rows = rng.normal(0, 0.7, 16), v[rng.integers(27, size=10)]

    def arrays(flat):
        weights, *vectors = np.split(flat, [6, 9, 11, 14])
        return weights.reshape(3, 2), *vectors

    def score(flat):
        of_rows, of_all = (log_weights(x, h, *arrays(flat)) for x in (rows, v))
        return logsumexp(of_rows, axis=1).mean() - logsumexp(of_all)

    def step(key):
        *shared, visible_cost, hidden_cost = arrays(centre)
        start = Parameters(*shared, {"cost": visible_cost}, {"cost": hidden_cost})
        machine = Machine.on(
            backend, start, (Layout.uniform("ternary", 3), Layout.uniform("ternary", 2))
        )
        p_h = np.exp(log_weights(v, h, *arrays(centre))).sum(axis=0)
        state = {"chains": np.random.default_rng(key).choice(h, 1000, p=p_h / p_h.sum())}
        learner = ContrastiveLearner(machine, PLAIN, np.zeros(3), np.zeros(3), state)
        learner.step(Batch(backend.array(rows), np.full(10, 0.1)), 1.0, key)
        *shared, of_visible, of_hidden = machine.parameters()
        moved = [*map(np.ravel, shared), of_visible["cost"], of_hidden["cost"]]
        return np.concatenate(moved) - centre

    gradient = [(score(centre + x) - score(centre - x)) / 2e-5 for x in 1e-5 * np.eye(16)]
    assert has_mean([step(key) for key in range(40)], gradient)
