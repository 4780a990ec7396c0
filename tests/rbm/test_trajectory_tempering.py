"""`algorithm="ptt"`, against enumeration of tiny models of clustered data."""

import signal
from itertools import count
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Z_LIMIT, Oracle
from samples import hidden, independent_score, quick, same_weights, table

import harmonium
from harmonium._estimators.base import fitted_of
from harmonium._models.rbm import drawing, reservoir
from harmonium._models.rbm.trajectory_tempering import TrajectoryLearner

SHARES = np.array([0.6, 0.3, 0.1])
PATTERNS = np.eye(3).repeat(4, axis=1)
_rng = np.random.default_rng(0)
MEMBERS = np.repeat(np.arange(3), (600 * SHARES).astype(int))
X = np.abs(PATTERNS[MEMBERS] - (_rng.random((600, 12)) < 0.02))
pytestmark = pytest.mark.slow


def ptt(**params):
    return quick(4, **{"algorithm": "ptt", "batch_size": 100, "n_chains": 100, **params})


@pytest.fixture(scope="module")
def model():
    return ptt(n_iter=60).fit(X, X_val=X[::2])


@pytest.fixture(scope="module")
def oracle(model):
    return Oracle(
        model.components_.T.astype(float), model.intercept_visible_, model.intercept_hidden_
    )


@pytest.fixture
def small_reservoir(monkeypatch):
    monkeypatch.setattr(reservoir, "_SIZES", (1000, 1000))


def test_each_cluster_gets_its_share(oracle):
    nearest = (oracle.v @ PATTERNS.T).argmax(axis=1)
    # The shares are set by 6,144 samples, of which at least 70% count.
    assert_allclose(np.bincount(nearest, oracle.p_v), SHARES, atol=Z_LIMIT * np.sqrt(0.25 / 4300))


def test_the_tracked_likelihood_is_the_enumerated_one(model):
    assert model.score(X) > independent_score(X, X) + 3
    assert model.history_["log_likelihood"][-1] == pytest.approx(model.score(X), abs=0.05)
    assert model.history_["val_log_likelihood"][-1] == pytest.approx(model.score(X[::2]), abs=0.05)


def test_ais_along_the_trajectory_gives_log_z(model, oracle):
    estimate = model.log_partition("ais", n_temperatures=30, n_chains=5000)
    assert abs(estimate.value - oracle.log_z) < Z_LIMIT * estimate.std_error < 0.15


@pytest.mark.parametrize("n_given", [0, 2])
def test_samples_along_a_saved_trajectory_follow_the_model(
    model, oracle, n_given, tmp_path, monkeypatch
):
    monkeypatch.setattr(drawing, "_MOST_TERMS_TO_SAMPLE_EXACTLY", 0)
    monkeypatch.setattr(
        "harmonium._models.rbm.fitted.FittedRBM.population", lambda *_: (20_000, 30)
    )
    model.save(tmp_path / "model")
    given = np.where(np.arange(12) < n_given, 0, np.nan)
    samples = harmonium.load(tmp_path / "model").sample(2000, given=given, random_state=0)
    fits = (oracle.v[:, :n_given] == 0).all(axis=1)
    expected = np.bincount((oracle.v @ PATTERNS.T).argmax(axis=1), oracle.p_v * fits)
    found = np.bincount((samples @ PATTERNS.T).argmax(axis=1), minlength=3) / 2000
    assert_allclose(found, expected / expected.sum(), atol=Z_LIMIT * np.sqrt(0.25 / 2000))


def test_an_interrupted_run_resumes_bit_for_bit_on_other_threads(tmp_path, small_reservoir):
    step = TrajectoryLearner.step

    def pressing(learner, *arguments):
        step(learner, *arguments)
        if next(updates) in (3, 22, 41):  # between freezes, and on both sides of the half-way mark
            signal.raise_signal(signal.SIGINT)

    updates, usual = count(1), signal.signal(signal.SIGINT, signal.default_int_handler)
    with mock.patch.object(TrajectoryLearner, "step", pressing):
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                ptt(n_iter=10).fit(X, checkpoint=tmp_path / "run")
    signal.signal(signal.SIGINT, usual)
    resumed = ptt(n_iter=10, n_threads=2).fit(X, checkpoint=tmp_path / "run")
    unbroken = ptt(n_iter=10).fit(X)
    assert same_weights(resumed, unbroken)
    assert (resumed.history_, resumed.weight_decay_) == (unbroken.history_, unbroken.weight_decay_)


def test_early_stopping_keeps_the_likeliest_model(small_reservoir):
    model = ptt(n_iter=40, early_stopping=True).fit(X, X_val=1 - X)
    assert model.n_iter_ < 40
    assert model.score(1 - X) == pytest.approx(max(model.history_["val_log_likelihood"]), abs=0.1)


@pytest.mark.parametrize(
    ("data", "params"),
    [
        (2 * X - 1, {"hidden": "spin"}),
        (hidden(X, 0.1), {}),
        (table(), {}),
        (X, {"device": "torch:cpu"}),
    ],
    ids=["spins", "missing cells", "a mixed table", "PyTorch"],
)
def test_it_tracks_log_z_for_other_units_and_inputs(data, params, small_reservoir):
    if params.get("device"):
        pytest.importorskip("torch")
    model = ptt(n_iter=12, **params).fit(data)
    tracked = fitted_of(model).trained.learner["log_z"]
    assert tracked == pytest.approx(model.log_partition().value, abs=0.25)
    assert model.history_["log_likelihood"][-1] > model.history_["log_likelihood"][0]


def test_row_weights_set_the_shares_and_a_warm_start_goes_on(small_reservoir):
    model = ptt(n_iter=40, warm_start=True).fit(X).set_params(algorithm="auto")
    samples = model.fit(X, sample_weight=1 / SHARES[MEMBERS]).sample(4000, random_state=0)
    assert_allclose(np.bincount((samples @ PATTERNS.T).argmax(axis=1)) / 4000, 1 / 3, atol=0.08)
    assert model.algorithm_ == "ptt"
    with pytest.warns(UserWarning, match="partial_fit uses persistent chains"):
        assert model.partial_fit(X).algorithm_ == "pcd"


def test_what_it_cannot_train_is_refused():
    with pytest.raises(ValueError, match="continuous units on both sides"):
        ptt(hidden="relu").fit(table())
    with pytest.raises(ValueError, match="on its own"):
        harmonium.DBN((4, 4), rbm=ptt()).fit(X)


def test_one_heavy_row_among_many_gets_its_weight(small_reservoir):
    rows = np.vstack([np.ones(12), np.random.default_rng(0).random((2999, 12)) < 0.2])
    weights = np.append(2999, np.ones(2999))
    samples = ptt(n_iter=10).fit(rows, sample_weight=weights).sample(4000, random_state=0)
    assert np.mean(samples.sum(axis=1) > 8) == pytest.approx(0.5, abs=0.1)
