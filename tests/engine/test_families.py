"""Each family of units, and layers of several, against summation and quadrature."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from grid import MIXED, SUPPORTS, Grid, layout_of, listed, own_scores, unusual_parameters
from numpy.testing import assert_allclose
from oracle import has_mean
from samples import PLAIN
from scipy.special import logsumexp, softmax

from harmonium._backends.numpy import NumpyBackend
from harmonium._common.keys import fold
from harmonium._likelihood.ais import ais_log_partition
from harmonium._likelihood.exact import exact_log_partition
from harmonium._likelihood.pseudo import pseudo_log_likelihood
from harmonium._machine import Parameters
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._sampling.tempering import swap
from harmonium._training.batches import Batch
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

N = 20_000
PAIRS = [
    (MIXED, ("bernoulli", "bernoulli")),
    (("gaussian", "bernoulli"), ("spin", "spin")),
    (("categorical", "categorical"), ("relu",)),
    (("categorical", "spin"), ("drelu",)),
    (("spin", "spin"), ("gaussian",)),
    (("gaussian",), ("gaussian",)),
    (("gaussian",), ("relu",)),
]


@pytest.fixture(scope="module", params=PAIRS, ids=lambda pair: "/".join(map("+".join, pair)))
def grid(request):
    return Grid(*request.param)


@pytest.mark.parametrize("families", [*((name,) for name in SUPPORTS), MIXED], ids="+".join)
def test_a_layer_has_the_normaliser_moments_and_draws_of_its_density(backend, families):
    layout, (states, log_width) = layout_of(families), listed(families)
    learnt = unusual_parameters(layout)
    layer = Layer.on(backend, layout, np.zeros(layout.width), learnt)
    for row in np.random.default_rng(0).normal(0, 1.5, (3, layout.width)):
        scores = states @ row + own_scores(states, learnt)
        mean, square = softmax(scores) @ states, softmax(scores) @ states**2
        field = backend.array(np.tile(row, (N, 1)))
        means = layer.mean(field)
        assert_allclose(layer.log_normalizer(field)[0], logsumexp(scores) + log_width, atol=1e-3)
        assert_allclose(means[0], mean, atol=1e-3)
        assert_allclose(layer.variance(field, means)[0], square - mean**2, atol=1e-3)
        draws = layer.dense(layer.draw(field, 1))
        assert has_mean(np.hstack([draws, draws**2]), np.append(mean, square))


def test_rectified_units_stay_finite_far_from_zero(backend):
    layer = Layer.on(backend, Layout(["relu"]), np.zeros(1))
    field = backend.array(np.array([[-1e3], [-40], [40], [1e3]]))
    assert_allclose(layer.mean(field)[:, 0], [1e-3, 1 / 40, 40, 1e3], rtol=2e-3)
    assert np.isfinite(np.asarray(layer.log_normalizer(field))).all()
    assert (np.asarray(layer.draw(field, 0)) >= 0).all()


def test_double_rectified_units_stay_finite_far_from_zero(backend):
    layout = Layout(["drelu"])
    layer = Layer.on(backend, layout, np.zeros(1), unusual_parameters(layout))
    field = backend.array(np.array([[-1e3], [-40], [40], [1e3]]))
    expected = [-1000.7 / 1.9, -40.7 / 1.9, 40.7 / 0.8, 1000.7 / 0.8]
    assert_allclose(layer.mean(field)[:, 0], expected, rtol=1e-4)
    assert_allclose(np.asarray(layer.draw(field, 0))[:, 0], expected, atol=6)
    assert np.isfinite(np.asarray(layer.log_normalizer(field))).all()


def test_the_likelihood_is_that_of_the_grid(backend, grid):
    machine, rows = grid.on(backend), grid.draw(5)
    free_energies = machine.free_energy(backend.states(backend.array(rows)))
    expected = grid.log_likelihood(rows, grid.parameters)
    assert_allclose(-free_energies - grid.log_z, expected, atol=1e-3)
    if not all(layout.continuous for layout in grid.layouts):
        assert exact_log_partition(machine).value == pytest.approx(grid.log_z, abs=1e-3)


def test_the_pseudo_likelihood_sums_each_columns_conditional(grid):
    rows, layout = grid.draw(3), grid.layouts[0]
    expected = np.zeros(len(rows))
    for (index, row), (column, family) in product(enumerate(rows), enumerate(layout.families)):
        states, width = SUPPORTS[family]
        varied = np.tile(row, (len(states) + 1, 1))
        varied[1:, layout.edges[column] : layout.edges[column + 1]] = states
        own, *others = grid.log_likelihood(varied, grid.parameters)
        expected[index] += own - logsumexp(others) - np.log(width)
    assert_allclose(pseudo_log_likelihood(grid.on(NumpyBackend()), rows), expected, atol=2e-3)


def test_gibbs_keeps_the_distribution(backend, grid):
    machine = grid.on(backend)
    start = grid.layouts[0].pack(backend, backend.array(grid.draw(N)))
    assert grid.has_moments(machine.visible.dense(gibbs(machine, start, 3, key=1)))


def test_tempering_reaches_the_distribution(backend, grid):
    ladder = TemperatureLadder(grid.on(backend), np.zeros(grid.layouts[0].width))
    betas, n_chains = np.array([1.0, 0.5, 0.0]), N // 5
    start = backend.array(np.tile(grid.draw(1), (3 * n_chains, 1)))
    chains = ladder.chains_at(grid.layouts[0].pack(backend, start))
    for turn in range(30):
        chains = ladder.sweep(chains, betas.repeat(n_chains), fold(3, turn))
        chains, _ = swap(
            ladder, chains, backend.array(betas.repeat(n_chains)), n_chains, turn % 2, fold(4, turn)
        )
    assert grid.has_moments(ladder.machine.visible.dense(chains.visible)[:n_chains])


def test_the_mean_ais_weight_is_z(backend, grid):
    ladder = TemperatureLadder(grid.on(backend), np.full(grid.layouts[0].width, 0.2))
    estimate = ais_log_partition(ladder, 8, N, key=6)
    assert abs(estimate.value - grid.log_z) < 4.5 * estimate.std_error < 0.05


def test_pcd_follows_the_gradient(backend, grid, monkeypatch):
    monkeypatch.setattr("harmonium._models.rbm.learner.pulls_to_unit_variance", lambda *_: {})
    rate, rows = 0.05, grid.draw(200, seed=1)[:10]
    config = replace(PLAIN, n_chains=500, learning_rate=rate)
    layout, start = grid.layouts[0], grid.parameters
    names = [(side, name) for side in (3, 4) for name in sorted(start[side])]

    def flat(parameters):
        """A precision is trained as its log. That of a unit which has none stays at 0."""
        own = [parameters[side][name] for side, name in names]
        own = [
            x if name == "kink" else np.log(x + (x == 0))
            for (_, name), x in zip(names, own, strict=True)
        ]
        return np.concatenate([*map(np.ravel, parameters[:3]), *own])

    def score(vector):
        sizes = [x.size for x in (*start[:3], *(start[side][name] for side, name in names))]
        matrix, visible, hidden, *own = np.split(vector, np.cumsum(sizes)[:-1])
        moved = Parameters(matrix.reshape(start.weights.shape), visible, hidden, {}, {})
        for (side, name), x in zip(names, own, strict=True):
            moved[side][name] = x if name == "kink" else np.exp(x) * (start[side][name] > 0)
        return grid.log_likelihood(rows, moved).mean()

    def step(key):
        machine, saved = grid.on(backend), {"chains": grid.draw(500, key, axis=1)}
        learner = ContrastiveLearner(machine, config, rows.mean(0), 0 * rows[0], saved)
        learner.step(Batch(layout.pack(backend, backend.array(rows)), np.full(10, 0.1)), 1.0, key)
        return (flat(machine.parameters()) - centre) / rate

    centre = flat(grid.parameters)
    nudges = 1e-4 * np.eye(len(centre))
    gradient = [(score(centre + nudge) - score(centre - nudge)) / 2e-4 for nudge in nudges]
    assert has_mean([step(key) for key in range(40)], gradient)
