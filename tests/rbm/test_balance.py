"""Correcting the weights of clusters, and the bent ladder, against enumeration."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Z_LIMIT, Oracle, follows
from samples import independent_score

import harmonium
from harmonium import RBM
from harmonium._backends.device import Device
from harmonium._estimators.base import fitted_of
from harmonium._estimators.energy import weighted_rows
from harmonium._likelihood.ais import ais_log_partition, reverse_ais_log_likelihood
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm import drawing
from harmonium._models.rbm.balance import balanced
from harmonium._sampling.bent import BentLadder
from harmonium._sampling.population import sample_by_annealing

SHARES, PATTERNS = np.array([0.6, 0.3, 0.1]), np.eye(3).repeat(4, axis=1)
X = PATTERNS.repeat((200 * SHARES).astype(int), axis=0)
X = np.abs(X - (np.random.default_rng(0).random(X.shape) < 0.02))
TINY = Oracle.random()
# A unit for each pattern, of which the commonest has all but no weight.
LOST = Parameters(
    np.where(PATTERNS.T, 7.8, -8).astype("f"), np.full(12, -3.9, "f"), np.float32([-14, -8, -8])
)


def oracle_of(model):
    weights, *biases = (x.astype(float) for x in fitted_of(model).parameters[:3])
    return Oracle(weights, *biases)


def shares_of(oracle, chances):
    return np.bincount((oracle.v @ PATTERNS.T).argmax(axis=1), chances / chances.sum())


@pytest.fixture(scope="module")
def mended():
    model = RBM(3, n_iter=1, learning_rate=1e-9, random_state=0)
    with pytest.warns(UserWarning, match="no better than independent"):
        model.fit(X)
    model._set_fitted(replace(fitted_of(model), parameters=LOST))
    assert shares_of(before := oracle_of(model), before.p_v)[0] < 0.01
    data = weighted_rows(model, X, None)
    model._set_fitted(balanced(fitted_of(model), data, 400, 2000, Device(), 0))
    return model


def test_a_lost_cluster_gets_its_share(mended):
    oracle = oracle_of(mended)
    # At least half of the 2,000 chains count.
    assert_allclose(shares_of(oracle, oracle.p_v), SHARES, atol=Z_LIMIT * np.sqrt(0.25 / 1000))


@pytest.mark.parametrize("key", range(3))
def test_a_rare_value_that_no_chain_has_does_not_upset_the_correction(mended, key):
    lost = replace(fitted_of(mended), parameters=LOST)
    model = deepcopy(mended)
    model._set_fitted(balanced(lost, weighted_rows(model, X, None), 200, 512, Device(), key))
    assert model.score(X) > mended.score(X) - 0.2


@pytest.mark.filterwarnings("error")
def test_fit_gives_no_warning_of_a_fault_that_it_has_mended(monkeypatch):
    monkeypatch.setattr("harmonium._tuning.rbm._BALANCING_RUNGS", 200)
    monkeypatch.setattr("harmonium._tuning.rbm_checks._ROUGH_RUNGS", (100, 100))
    model = RBM.from_parameters(LOST.weights.T, *LOST[1:3], warm_start=True, random_state=0)
    assert model.score(X) < independent_score(X, X)
    model.set_params(n_iter=15, batch_size=10, optimizer="sgd", learning_rate=1e-9).fit(X)
    assert model.score(X) > independent_score(X, X) + 3


def test_partial_fit_warns_that_it_cannot_keep_the_weights(mended):
    with pytest.warns(UserWarning, match="do not keep clusters.*warm_start=True"):
        deepcopy(mended).partial_fit(X)


@pytest.mark.parametrize("n_given", [0, 2])
def test_samples_along_saved_bends_follow_the_model(mended, n_given, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "_MOST_TERMS_TO_SAMPLE_EXACTLY", 0)
    monkeypatch.setattr(drawing, "sample_by_tempering", None)
    monkeypatch.setattr(type(fitted_of(mended)), "population", lambda *_: (10_000, 100))
    mended.save(tmp_path / "model")
    oracle, given = oracle_of(mended), np.where(np.isin(range(12), [0, 4][:n_given]), 0, np.nan)
    samples = harmonium.load(tmp_path / "model").sample(2000, given=given, random_state=0)
    fits = (oracle.v[:, given == 0] == 0).all(axis=1)
    found = np.bincount((samples @ PATTERNS.T).argmax(axis=1), minlength=3) / 2000
    assert_allclose(
        found, shares_of(oracle, oracle.p_v * fits), atol=Z_LIMIT * np.sqrt(0.25 / 1000)
    )


@pytest.fixture
def ladder(backend, round_any):
    """With bends that have nothing to do with the model."""
    bends = np.pad(np.random.default_rng(0).normal(size=(3, 4)), ((1, 1), (0, 0))).astype("f")
    parameters = Parameters(*(x.astype("f") for x in TINY.parameters))
    landmarks = backend.states(TINY.draw(4).astype("f"))
    return BentLadder(Machine.on(backend, parameters), np.zeros(4, "f"), landmarks, bends)


def test_any_bends_give_log_z_from_both_ends(ladder):
    estimate = ais_log_partition(ladder, 100, 2000, 0)
    assert abs(estimate.value - TINY.log_z) < Z_LIMIT * estimate.std_error < 0.25
    rows = TINY.v[:2].astype("f")
    found = reverse_ais_log_likelihood(ladder, rows, 100, 2000, 0)
    assert_allclose(found, TINY.log_likelihood(rows), atol=Z_LIMIT * estimate.std_error)


def test_any_bends_give_the_models_samples(ladder):
    states = sample_by_annealing(ladder, 2000, 2000, 60, 0)
    assert follows(np.asarray(ladder.machine.visible.dense(states)), TINY.p_v)
