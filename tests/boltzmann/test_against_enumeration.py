"""A Boltzmann machine's scores, draws and gradients, against sums over all of its states."""

from dataclasses import replace

import numpy as np
import pytest
from coupled import APART, COLUMNS, ROWS, UNITS, Tiny, follows, positions
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT
from samples import PLAIN
from scipy.special import logsumexp, softmax

from harmonium import BoltzmannMachine
from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Moments, Pairs, UpdateRule
from harmonium._estimators.base import fitted_of
from harmonium._models.boltzmann.training import CouplingLearner
from harmonium._models.rbm.fitted import TrainingState
from harmonium._sampling.sites import Couplings
from harmonium._training.batches import Batch
from harmonium._units.layout import Layout


@pytest.fixture(params=[0, 3], ids=["visible", "hidden"])
def tiny(request):
    return Tiny.random(request.param)


@pytest.fixture
def too_large_to_list(monkeypatch):
    monkeypatch.setattr("harmonium._models.rbm.drawing._MOST_TERMS_TO_SAMPLE_EXACTLY", 0)
    monkeypatch.setattr("harmonium._likelihood.completions.MOST_LISTED", 0)
    monkeypatch.setattr("harmonium._models.boltzmann.fitted._ANNEALING_WORK", 0)


def bent(model):
    """With a ladder that strays far from the straight one."""
    bends = np.random.default_rng(0).normal(0, 0.5, (4, 6)) * [[0], [1], [1], [0]]
    state = TrainingState(0, UNITS.mean(axis=0), 24, None, 1, learner={"bends": bends.astype("f4")})
    model._stored = replace(model._stored, training=state)
    return model


def test_likelihoods_are_exact(tiny):
    model = tiny.model()
    assert model.log_partition()[:3] == (pytest.approx(tiny.log_z), 0, "exact")
    assert_allclose(model.score_samples(ROWS), tiny.log_p)
    assert_allclose(model.free_energy(ROWS), -tiny.log_p - tiny.log_z)


def test_the_energy_and_the_hidden_means():
    model = (tiny := Tiny.random(3)).model()
    assert_allclose(model.energy(ROWS, np.tile(tiny.hidden[5], (24, 1))), -tiny.log_joint[:, 5])
    assert_allclose(model.transform(ROWS), softmax(tiny.log_joint, axis=1) @ tiny.hidden)


def test_the_pseudo_likelihood(tiny):
    expected = np.zeros(len(ROWS))
    for column in range(4):
        others = UNITS[:, column != COLUMNS]
        agree = (others[:, None] == others).all(axis=2)
        expected += tiny.log_p - np.log(agree @ np.exp(tiny.log_p))
    assert_allclose(tiny.model().pseudo_log_likelihood(ROWS), expected)


@pytest.mark.parametrize("path", [lambda model: model, bent], ids=["straight", "bent"])
def test_ais_and_reverse_ais_find_log_z(tiny, path):
    model = path(tiny.model())
    found = model.log_partition("ais", n_temperatures=60, n_chains=2000)
    assert abs(found.value - tiny.log_z) < Z_LIMIT * found.std_error < 0.1
    fitted_of(model).cache.ais_size = 400, 2000
    errors = model.score_samples(ROWS, method="reverse_ais") - tiny.log_p
    assert abs(errors.mean()) < Z_LIMIT * errors.std() / len(ROWS) ** 0.5 < 0.15


def test_exact_draws(tiny):
    model = tiny.model()
    assert follows(model.sample(4000, random_state=0), tiny.log_p)
    assert follows(model.sample(4000, temperature=0.6, random_state=0), tiny.log_p / 0.6)


@pytest.mark.parametrize("method", ["auto", "pt"])
def test_annealed_and_tempered_draws(tiny, too_large_to_list, method):
    assert follows(bent(tiny.model()).sample(2000, method=method, random_state=0), tiny.log_p)


@pytest.mark.parametrize("temperature", [0.4, 0.7, 2.5])
def test_draws_at_a_temperature_with_a_column_held(tiny, too_large_to_list, temperature):
    drawn = tiny.model().sample(3000, given={"bit": 1}, temperature=temperature, random_state=0)
    assert follows(drawn, np.where(ROWS.bit == 1, tiny.log_p / temperature, -np.inf))
    assert not follows(drawn, np.where(ROWS.bit == 1, tiny.log_p, -np.inf))


def test_the_step_at_a_temperature_tempers_the_marginal_and_not_the_joint(too_large_to_list):
    J, a, W, b = Tiny.random(3).arrays
    tiny = Tiny(J / 2, a / 2, 3 * W, b)
    drawn = tiny.model().sample(20_000, temperature=3, random_state=0)
    assert follows(drawn, tiny.log_p / 3)
    assert not follows(drawn, logsumexp(tiny.log_joint / 3, axis=1))


@pytest.mark.parametrize("held", [{1: 1.0}, {0: 0.0, 1: 1.0, 2: 1.0}])
def test_draws_with_hidden_units_held(too_large_to_list, held):
    tiny = Tiny.random(3)
    agree = (tiny.hidden[:, list(held)] == list(held.values())).all(axis=1)
    log_p = logsumexp(tiny.log_joint[:, agree], axis=1)
    drawn = bent(tiny.model()).sample(2000, hidden=held, given={"letter": "b"}, random_state=0)
    assert follows(drawn, np.where(ROWS.letter == "b", log_p, -np.inf))


def test_gibbs_steps_reach_the_distribution(tiny):
    starts = ROWS.iloc[[0] * 3000]
    assert follows(tiny.model().gibbs(starts, 40, random_state=0), tiny.log_p)


@pytest.mark.parametrize(("is_listed", "error"), [(True, 1e-9), (False, 0.08)])
def test_missing_cells_are_summed_over(tiny, request, is_listed, error):
    if not is_listed:
        request.getfixturevalue("too_large_to_list")
    model, row = tiny.model(), ROWS.iloc[[23]].assign(letter=None, bit=np.nan)
    agree = (ROWS.spin == 1) & (ROWS.other == 1)
    assert model.score(row) == pytest.approx(logsumexp(tiny.log_p[agree]), abs=error)
    mean = softmax(tiny.log_p[agree]) @ ROWS.bit[agree]
    assert model.complete(row).bit.item() == pytest.approx(mean, abs=error)


def test_a_grey_cell_keeps_its_value_while_others_are_drawn(tiny, request):
    row = ROWS.iloc[[0]].assign(letter=None, bit=0.4, other=np.nan)
    listed = tiny.model().score(row)
    request.getfixturevalue("too_large_to_list")
    assert tiny.model().score(row) == pytest.approx(listed, abs=0.08)


@pytest.mark.parametrize("backend", [NumpyBackend(np.float32), NumbaBackend()])
def test_a_step_follows_the_gradient_of_the_likelihood(tiny, backend):
    """With means of zero and plain SGD, it is the rate times the gradient."""
    rows, n_chains, rate = Tiny.random(1, seed=1).draw(50), 20_000, 1e-2
    weights = softmax(np.random.default_rng(0).random(50))
    config = replace(PLAIN, learning_rate=rate, n_gibbs_steps=20, n_chains=n_chains)
    means = np.array([-1.0, 0, 0, 0, 0, 0])
    start = replace(fitted_of(tiny.model()), training=TrainingState(0, means, 50, config, 1))
    state = {"hidden_means": np.zeros(len(tiny.arrays[3]))}
    learner = CouplingLearner(start, backend, state)
    before = learner._machine.parameters()
    learner.step(Batch(backend.states(UNITS[positions(rows)]), weights), 1.0, 0)
    after = learner._machine.parameters()

    bits = np.column_stack([UNITS[:, 0] > 0, UNITS[:, 1:]])
    signed = np.bincount(positions(rows), weights, len(ROWS)) - np.exp(tiny.log_p)
    hidden = softmax(tiny.log_joint, axis=1) @ tiny.hidden
    expected = [
        bits.T * signed @ hidden,
        signed @ bits,
        signed @ hidden,
        bits.T * signed @ bits * APART,
    ]
    for new, old, gradient in zip(after.arrays(), before.arrays(), expected, strict=True):
        haste = 1.5 if new is after.visible_bias else 1  # the units to a column
        assert_allclose((new - old) / rate / haste, gradient, atol=Z_LIMIT / 2 / n_chains**0.5)
    assert np.abs(expected[3]).max() > 0.1


@pytest.mark.parametrize("n_threads", [1, 3])
def test_the_kernel_steps_as_numpy_does_and_keeps_the_couplings_symmetric(n_threads, monkeypatch):
    monkeypatch.setattr(NumbaBackend, "_threads", lambda *_: n_threads)
    rng, layout = np.random.default_rng(0), Layout(["bernoulli", "categorical"] * 7, [1, 20] * 7)
    states, row_weights = rng.random((3, 70, layout.width)) < 0.3, rng.normal(size=70)
    row_weights -= row_weights.mean()
    means, roots = rng.random((2, layout.width))

    def stepped(backend):
        zeros = np.zeros((layout.width,) * 2)
        couplings, moments = (
            Couplings.on(backend, layout, zeros),
            Moments(None, backend.matrix(zeros)),
        )
        for rows in states:
            pairs = Pairs(backend.array(rows), row_weights, means, row_weights @ rows, roots)
            couplings.ascend(moments, UpdateRule(0.1, 0, 0.9, 0.5, 0.3), pairs)
        return backend.copy_of(couplings.weights)

    ours = stepped(NumbaBackend())
    assert_allclose(ours, stepped(NumpyBackend()), atol=1e-4)
    assert_array_equal(ours, ours.T)
    assert not ours[1:21, 1:21].any()


def test_parameters_go_out_and_come_back(tiny):
    twin = BoltzmannMachine.from_parameters(**tiny.model().to_parameters())
    assert_allclose(twin.score_samples(ROWS), tiny.log_p)
    assert_array_equal(twin.couplings_, tiny.arrays[0])
