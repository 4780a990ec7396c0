"""Missing cells, against sums over every way to fill them."""

import numpy as np
import pytest
from grid import MIXED, Grid
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, follows, has_mean
from samples import PLAIN
from scipy.special import logsumexp, softmax

from harmonium._likelihood import completions
from harmonium._likelihood.completions import Completer
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._sampling.missing import fill_quickly
from harmonium._training.batches import Batch

nan = np.nan
GRID = Grid(MIXED, ("bernoulli", "bernoulli"))
BASE = np.array([-0.7, -1.0, -2.0, 0.3, -0.2, 0.4])
DISCRETE_MISSING = [nan, nan, nan, 1.0, nan, nan]
INCOMPLETE = [DISCRETE_MISSING, [0, 1, 0, nan, -1, 1], [nan, nan, nan, nan, 1, nan], [nan] * 6]


def exact(row):
    """The log weight of the observed cells, and the mean of the units."""
    fits = (np.isnan(row) | np.isclose(GRID.v, row)).all(axis=1)
    scores = logsumexp(GRID.scores(GRID.v[fits], GRID.parameters), axis=1)
    log_width = GRID.log_dv * np.isnan(row[3])
    return logsumexp(scores) + log_width, softmax(scores) @ GRID.v[fits]


def found(backend, row, n_copies):
    """The same from the engine, with the hidden means after them, once for each copy."""
    machine = GRID.on(backend)

    def answers(filled):
        states = backend.states(filled.values)
        log_weights = filled.marginal(-machine.free_energy(states))
        return np.column_stack([log_weights, filled.means, filled.mean(filled.values)])

    rows = np.tile(row, (n_copies, 1)).astype(backend.dtype)
    return Completer(machine, machine, BASE).map(rows, np.asarray, answers, 6, key=0)


def test_listed_cells_are_integrated_out_exactly(backend):
    log_weight, means = exact(np.array(DISCRETE_MISSING))
    assert_allclose(
        found(backend, DISCRETE_MISSING, 2), [[log_weight, *means, *means]] * 2, atol=1e-5
    )


@pytest.mark.parametrize("row", INCOMPLETE)
def test_annealed_cells_give_the_weight_and_means_of_the_sum(backend, row, monkeypatch):
    monkeypatch.setattr(completions, "MOST_LISTED", 0)
    log_weight, means = exact(np.array(row))
    results = found(backend, row, 100)
    assert has_mean(np.exp(results[:, 0] - log_weight), 1)
    assert has_mean(results[:, 1:], np.tile(means, 2))


@pytest.mark.parametrize("most_listed", [0, 256])
def test_draws_follow_the_distribution_given_the_observed_cells(backend, most_listed, monkeypatch):
    monkeypatch.setattr(completions, "MOST_LISTED", most_listed)
    oracle = Oracle.random()
    machine = Machine.on(backend, Parameters(*oracle.parameters))
    rows = np.tile([1, nan, nan, nan], (1000, 1)).astype(backend.dtype)
    completer = Completer(machine, machine, np.zeros(4))
    drawn = completer.map(rows, np.asarray, lambda filled: filled.draw(1), 4, key=0)
    assert follows(drawn[:, 1:], oracle.p_v[8:] / oracle.p_v[8:].sum())


def test_an_ignored_label_is_kept_and_has_no_say(backend):
    machine, rows = GRID.on(backend), np.tile([0, 1, 0, nan, nan, 1], (50, 1)).astype(backend.dtype)
    on, off = (fill_quickly(machine, BASE, x, 0, 1) for x in (rows, rows * [1, 1, 1, 1, 1, 0]))
    assert_array_equal(on[:, :-1].astype("f4"), off[:, :-1].astype("f4"))
    assert np.asarray(on)[:, -1].all()
    assert not off[:, -1].any()


def test_training_follows_the_gradient_of_the_observed_cells(backend):
    oracle = Oracle.random()
    rows = np.array([[1, nan, 0, nan], [nan, 1, 1, 0], [0, 0, 1, 1], [nan, nan, nan, 1]])
    fits = (np.isnan(rows)[:, None] | (oracle.v == rows[:, None])).all(axis=2)

    def score(flat):
        moved = Oracle(flat[:12].reshape(4, 3), flat[12:16], flat[16:])
        return np.log(fits @ moved.p_v).mean()

    def step(key):
        machine = Machine.on(backend, Parameters(*oracle.parameters))
        chains = {"chains": np.random.default_rng(key).choice(oracle.h, 1000, p=oracle.p_h)}
        learner = ContrastiveLearner(machine, PLAIN, np.zeros(4), np.zeros(4), chains)
        values = backend.array(np.tile(rows, (250, 1)))
        learner.step(Batch(values, np.full(1000, 1e-3), has_missing=True), 1.0, key)
        return np.concatenate([x.ravel() for x in machine.parameters()[:3]]) - centre

    centre = np.concatenate([x.ravel() for x in oracle.parameters])
    gradient = [(score(centre + h) - score(centre - h)) / 2e-5 for h in 1e-5 * np.eye(len(centre))]
    assert has_mean([step(key) for key in range(60)], gradient)
