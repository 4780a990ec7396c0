"""Training a `BoltzmannMachine`, and what it shares with the rest of the package."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from coupled import ROWS, Tiny
from numpy.testing import assert_allclose, assert_array_equal
from samples import clusters, hidden, independent_score, table
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

import harmonium
from harmonium import BoltzmannMachine
from harmonium._backends.device import Device
from harmonium._cli import main
from harmonium._estimators.base import fitted_of
from harmonium._estimators.energy import weighted_rows
from harmonium._models.rbm.balance import balanced
from harmonium._models.rbm.fitted import TrainingState


@pytest.fixture(autouse=True)
def with_brief_annealing(monkeypatch):
    monkeypatch.setattr("harmonium._models.boltzmann.fitted._ANNEALING_WORK", 0)


def quick(n_components=0, **params):
    return BoltzmannMachine(
        n_components, **{"n_iter": 25, "batch_size": 20, "random_state": 0, **params}
    )


def ring(n_rows, coupling=0.5, n_spins=8):
    matrix = coupling * np.roll(np.eye(n_spins), 1, axis=1)
    truth = BoltzmannMachine.from_parameters(matrix + matrix.T, np.zeros(n_spins), visible="spin")
    return truth.couplings_, truth.sample(n_rows, random_state=0)


def divergence(model, tiny):
    return np.exp(tiny.log_p) @ (tiny.log_p - model.score_samples(ROWS))


def test_the_defaults_recover_an_ising_model(monkeypatch):
    monkeypatch.setattr("harmonium._tuning.boltzmann._MOST_UPDATES", 1000)
    truth, X = ring(4000)
    model = BoltzmannMachine(random_state=0).fit(X)
    assert model.visible_ == "spin"
    assert_allclose(model.couplings_, truth, atol=0.1)  # five standard errors
    assert model.couplings_[truth > 0].mean() == pytest.approx(0.5, abs=0.03)
    assert model.diagnose(X).problems == []


def test_the_search_raises_the_penalty_where_it_is_too_weak(monkeypatch):
    monkeypatch.setattr("harmonium._tuning.boltzmann._L1_ERRORS", 0.4)
    monkeypatch.setattr("harmonium._tuning.boltzmann._FEWEST_UPDATES", 250)
    monkeypatch.setattr("harmonium._tuning.boltzmann._MOST_UPDATES", 250)
    X = np.hstack([ring(400)[1] > 0, np.random.default_rng(0).random((400, 40)) < 0.5])
    assert BoltzmannMachine(random_state=0).fit(hidden(X, 0.01)).l1_ == 0.032  # 1.6 * 0.4 / 20
    assert BoltzmannMachine(l1=0.1, random_state=0).fit(X).l1_ == 0.1


def test_the_search_drops_the_sparse_penalty_for_a_spin_glass(monkeypatch):
    monkeypatch.setattr("harmonium._tuning.boltzmann._MOST_UPDATES", 300)
    monkeypatch.setattr("harmonium._tuning.boltzmann._SETTLED_UPDATES", 0)
    upper = np.triu(np.random.default_rng(0).normal(0, 0.5, (12, 12)), 1)
    truth = BoltzmannMachine.from_parameters(upper + upper.T, np.zeros(12), visible="spin")
    model = BoltzmannMachine(random_state=0).fit(truth.sample(1000, random_state=0))
    assert model.l1_ < 1.7 / 1000**0.5 / 2


def test_a_few_sparse_spikes_give_modest_couplings_and_fields():
    X = np.zeros((38, 6))
    X[[0, 0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 4]] = 1  # one coincidence, and a silent cell
    model = quick(n_iter=300, batch_size=38, l1=0).fit(X)
    assert 0.3 < model.couplings_[0, 1] < 1  # one row's pull, against a prior of precision 1
    assert np.exp(model.score([[np.nan] * 5 + [1]])) == pytest.approx(1 / 40, rel=0.3)


def test_spins_and_bits_give_one_model():
    X = clusters()
    bits, spins = quick(2).fit(X), quick(2).fit(2 * X - 1)
    assert_allclose(spins.couplings_, bits.couplings_ / 4, atol=2e-3)
    assert_allclose(spins.score_samples(2 * X - 1), bits.score_samples(X), atol=0.05)
    assert bits.score(X) > independent_score(X, X) + 2


@pytest.mark.parametrize("n_components", [0, 2])
def test_mixed_columns_with_missing_cells_are_learnt(n_components):
    X = hidden((tiny := Tiny.random(0)).draw(2000), 0.3)
    model = quick(n_components, n_iter=15, batch_size=100).fit(X)
    assert list(model.visible_.values()) == ["spin", "categorical", "bernoulli", "bernoulli"]
    error = divergence(model, tiny)
    model.couplings_[:] = 0
    assert error < 0.03 < 0.2 < divergence(model, tiny)


def test_cells_that_are_missing_because_of_another_column_bias_no_mean():
    rng = np.random.default_rng(0)
    first = rng.random(3000) < 0.5
    X = np.column_stack([first, first ^ (rng.random(3000) < 0.1)]).astype(float)
    X[first & (rng.random(3000) < 0.6), 1] = np.nan  # the rest of that column has a mean of 0.33
    model = quick(n_iter=12, batch_size=100).fit(X)
    assert np.exp(model.score([[np.nan, 1]])) == pytest.approx(0.5, abs=0.04)


def test_a_given_ferromagnet_draws_both_of_its_states():
    along = np.roll(np.eye(12), 1, axis=1)
    bonds = 0.7 * (np.kron(along, np.eye(12)) + np.kron(np.eye(12), along))
    model = BoltzmannMachine.from_parameters(bonds + bonds.T, np.zeros(144), visible="spin")
    magnetisations = model.sample(1024, random_state=0).mean(axis=1)
    assert np.mean(magnetisations > 0) == pytest.approx(0.5, abs=0.15)
    onsager = (1 - np.sinh(1.4) ** -4) ** 0.125
    assert np.abs(magnetisations).mean() == pytest.approx(onsager, abs=0.005)


def test_weights_count_as_repeats():
    tiny = Tiny.random(0)
    model = quick(n_iter=280, batch_size=24).fit(ROWS, sample_weight=1e4 * np.exp(tiny.log_p))
    assert divergence(model, tiny) < 0.01


def test_hidden_units_learn_what_pairs_cannot():
    bits = np.random.default_rng(0).integers(2, size=(400, 4))
    X = np.eye(4)[bits[:, 0] + 2 * bits[:, 1]][:, 1:].repeat(3, axis=1) @ np.kron(
        [[1, 0, 1], [0, 1, 1], [1, 1, 0]], np.eye(3)
    )  # three blocks of copies, of which the last is the parity of the others
    plain, with_hidden = (quick(n, n_iter=14, learning_rate=0.2).fit(X).score(X) for n in (0, 8))
    assert plain < np.log(1 / 8) < with_hidden - 0.3


@pytest.mark.parametrize("n_components", [0, 2])
def test_chains_start_again_at_rows_or_with_hidden_units_at_crosses(n_components, monkeypatch):
    monkeypatch.setattr("harmonium._tuning.boltzmann._CHAIN_LIFETIME", 1)
    monkeypatch.setattr("harmonium._models.boltzmann.training.gibbs", lambda _, starts, *__: starts)
    X = pd.DataFrame([[letter] * 12 for letter in "abc" * 10])
    chains = fitted_of(quick(n_components).partial_fit(X)).trained.learner["sites"]
    letters = chains.reshape(-1, 12, 3)
    assert (letters.sum(axis=2) == 1).all()
    assert letters.any(axis=1).sum(axis=1).max() == (2 if n_components else 1)


def test_balancing_gives_a_lost_cluster_its_weight():
    """Two ferromagnetic states, of which a field has all but erased one."""
    n, share = 40, 0.3
    matrix = (1 - np.eye(n)) * 3 / n
    model = BoltzmannMachine.from_parameters(matrix, np.full(n, 0.1), visible="spin")
    rows = np.where(np.arange(200) < 200 * share, -1, 1)[:, None].repeat(n, axis=1).astype("f4")
    assert np.mean(model.sample(512, random_state=0).sum(axis=1) < 0) < 0.01
    start = replace(fitted_of(model), training=TrainingState(0, rows.mean(axis=0), 200, None, 1))
    data = weighted_rows(model, rows, None)
    bias = balanced(start, data, 400, 2000, Device(), 0).parameters.visible_bias
    assert expit(-2 * bias.sum()) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("n_components", [0, 3])
def test_a_broken_run_resumes_to_the_same_model(n_components, tmp_path):
    X, path = 2 * clusters() - 1, tmp_path / "run"
    unbroken = quick(n_components, n_iter=31, n_threads=1).fit(X, X_val=X[:40])
    model = quick(n_components, n_iter=31, n_threads=2)
    model.fit(X, X_val=X[:40], checkpoint=path, callback=lambda m: m.n_iter_ == 7)
    with pytest.warns(UserWarning, match="unfinished"):
        assert harmonium.load(path).n_iter_ == 7
    for _ in range(2):  # the second finds it finished
        model.fit(X, X_val=X[:40], checkpoint=path)
        for twin in model, harmonium.load(path):
            assert_array_equal(twin.couplings_, unbroken.couplings_)
            assert_array_equal(twin.intercept_visible_, unbroken.intercept_visible_)
            assert twin.history_ == unbroken.history_


def test_a_saved_model_scores_and_draws_alike(tmp_path):
    model = quick(2, n_iter=31).fit(X := clusters(n_columns=30))
    model.log_partition(n_temperatures=50)
    model.save(tmp_path / "model")
    twin = harmonium.load(tmp_path / "model")
    assert_array_equal(twin.free_energy(X), model.free_energy(X))
    assert_array_equal(twin.sample(5, random_state=0), model.sample(5, random_state=0))


def test_more_training_goes_on_from_the_model():
    X, stream = clusters(), quick()
    for _ in range(20):
        stream.partial_fit(X)
    assert stream.score(X) > independent_score(X, X) + 2
    model = quick().fit(X)
    before = model.score(X)
    assert model.set_params(warm_start=True, n_iter=2).fit(X).n_iter_ == 27
    assert model.partial_fit(X).score(X) > before - 0.1


def test_containers_give_one_model():
    X = clusters()
    for other in sparse.csr_array(X), X.astype(bool), pd.DataFrame(X):
        assert_array_equal(quick(n_iter=8).fit(other).couplings_, quick(n_iter=8).fit(X).couplings_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "X", [np.ones((1, 3)), clusters()[:, :1], np.ones((200, 2)), pd.DataFrame(["a", "a"])]
)
def test_degenerate_rows_give_finite_scores(X):
    model = quick(n_iter=31).fit(X)
    assert np.isfinite(model.score(X))
    assert np.shape(model.sample(2)) == (2, np.shape(X)[1])


def test_whole_numbers_are_categories_and_measurements_are_refused():
    codes = (clusters()[:, :4] + clusters()[:, 4:8]).astype(int)
    for X in codes, sparse.csr_array(codes):
        assert quick().fit(X).categories_[0] == [0, 1, 2]
    with pytest.raises(ValueError, match=r"'grams' holds measurements.*qcut"):
        quick().fit(table())
    with pytest.raises(ValueError, match="only discrete units"):
        quick(visible="gaussian").fit(codes)


@pytest.mark.parametrize(("width", "error"), [(40_000, ValueError), (20_000, MemoryError)])
def test_too_many_couplings_are_refused_at_once(width, error, monkeypatch):
    monkeypatch.setattr("harmonium._common.limits._machine_memory", lambda: 4 * 10**9)
    started = time.process_time()
    with pytest.raises(error, match=f"each pair of {width:,} units. Keep fewer columns"):
        BoltzmannMachine().fit(sparse.eye_array(100, width))
    assert time.process_time() - started < 5


def test_a_model_no_better_than_independent_columns_brings_a_warning():
    with pytest.warns(ConvergenceWarning, match="no better than independent columns"):
        quick(l1=100, weight_decay=100).fit(clusters())


def test_the_command_writes_the_couplings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bonds, X = ring(5, n_spins=3)
    names = ["a", "b", "c"]
    model = BoltzmannMachine.from_parameters(bonds, [0] * 3, visible="spin", feature_names=names)
    model.save("model")
    pd.DataFrame(X, columns=names).to_csv("spins.csv", index=False)
    assert main(["couplings", "model", "spins.csv", "-o", "J.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("J.csv"), pd.DataFrame(bonds, None, names, float))


def test_what_needs_hidden_units_says_so():
    with pytest.raises(ValueError, match="no hidden units"):
        Tiny.random(0).model().transform(ROWS)


@pytest.mark.parametrize(
    ("couplings", "fault"),
    [
        (sparse.eye_array(3, k=1), r"J \+ J.T"),
        (np.eye(3), "zero on the diagonal"),
        (np.eye(2), r"intercept_visible has shape \(3,\), so couplings must have shape \(3, 3\)"),
    ],
)
def test_couplings_in_another_convention_are_refused(couplings, fault):
    with pytest.raises(ValueError, match=fault):
        BoltzmannMachine.from_parameters(couplings, np.zeros(3))
