"""The conditional RBM, against the enumerated RBM that each frame's past gives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, Oracle, all_states, codes, follows, has_mean
from samples import PLAIN, rounds, waves
from sklearn.exceptions import ConvergenceWarning

from harmonium import ConditionalRBM
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._models.conditional import fitting
from harmonium._models.conditional.learner import ConditionalLearner
from harmonium._training.batches import Batch
from harmonium._training.config import UpdateBudget

X, LENGTHS = rounds(), [100, 60, 140]
BRIEF = {"n_iter": 30, "batch_size": 30, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return ConditionalRBM(3, n_lags=2, learning_rate=0.03, **BRIEF).fit(X, LENGTHS)


def past_of(frames):
    lags = [[*frame, 0] for frame in frames[::-1][:2]]
    return np.ravel(lags + [[0, 0, 0, 0, 1]] * (2 - len(lags)))


def oracle_after(model, frames):
    (weights, visible_bias, hidden_bias, *_), from_past = model._fitted.parameters
    shifts = past_of(frames) @ from_past
    return Oracle(weights, visible_bias + shifts[:4], hidden_bias + shifts[4:])


def test_each_frame_has_its_exact_likelihood_and_features(model):
    oracles = [oracle_after(model, X[:at]) for at in range(6)]
    exact = [oracle.log_likelihood(X[at : at + 1])[0] for at, oracle in enumerate(oracles)]
    assert_allclose(model.score_samples(X[:6]), exact, atol=1e-4)
    joint = oracles[5].joint[codes(X[5:6])[0]]
    assert_allclose(model.transform(X[:6])[5], joint @ oracles[5].h / joint.sum(), atol=1e-5)
    assert model.score(rounds(seed=1)) > -1.3  # without the past, the best is -2.1


def test_ais_and_its_reverse_give_the_exact_likelihoods(model, backend, monkeypatch):
    fitted, rows = model._fitted, model._windows(X[:40], None)[0].read(slice(None))
    exact = fitted.log_likelihoods(backend, rows, (2, 1))
    monkeypatch.setattr("harmonium._models.conditional.fitted._MOST_STATES_LISTED", 0)
    _, distinct = np.unique(rows[:, 4:], axis=0, return_index=True)  # a past fixes the draws
    errors = fitted.log_likelihoods(backend, rows, (30, 8)) - exact
    assert has_mean(np.exp(-errors[distinct]), 1)
    assert abs(np.mean(fitted.log_likelihoods(backend, rows, (60, 4), reverse=True) - exact)) < 0.1


def test_a_step_follows_the_gradient(model, backend):
    fitted, n_rows, oracle = model._fitted, 20_000, oracle_after(model, X[:5])
    config, machine = replace(PLAIN, batch_size=n_rows), fitted.on(backend)
    learner = ConditionalLearner(machine, config, 40, np.zeros(10), {}, SINGLE_PROCESS)
    frames = np.tile(all_states(4)[[3, 8]], (n_rows // 2, 1))
    rows = np.hstack([frames, np.tile(past_of(X[:5]), (n_rows, 1))])
    learner.step(Batch(backend.states(rows), np.full(n_rows, 1 / n_rows)), 1.0, 0)
    new, old, exact = learner.parameters(), fitted.parameters, oracle.gradient(frames[:2])
    steps = np.concatenate([np.ravel(a - b) for a, b in zip(new.rbm[:3], old.rbm, strict=False)])
    error = Z_LIMIT * np.sqrt(0.25 / n_rows)
    assert_allclose(steps, exact, atol=error)
    assert_allclose(new.from_past - old.from_past, np.outer(past_of(X[:5]), exact[12:]), atol=error)


def test_draws_and_forecasts_follow_the_model(model):
    oracle = oracle_after(model, X[:7])
    frames, _ = next(model._continuations(X[:7], 1, 4000, 0)[1])
    assert follows(frames, oracle.p_v)
    assert_allclose(model.forecast(X[:7])[0], oracle.p_v @ oracle.v, atol=Z_LIMIT * 0.5 / 16)
    assert_array_equal(*(model.sample(9, start=X[:3], random_state=1) for _ in range(2)))


def test_a_crowded_frame_joins_the_past_no_fuller_than_any_in_training(model):
    frames = np.array([[1.0, 1, 1, 1], [0, 1, 0, 0]])
    assert_allclose(replace(model._fitted, most_on=2)._damped(frames), [[0.5] * 4, [0, 1, 0, 0]])


def test_no_frame_sees_another_series(model):
    for method in model.score_samples, model.transform:
        apart = [method(part) for part in np.split(X, np.cumsum(LENGTHS)[:-1])]
        assert_allclose(method(X, LENGTHS), np.concatenate(apart), atol=1e-5)


def test_a_real_series_has_a_density_a_forecast_and_shows_an_anomaly():
    series = 500 + 20 * waves(700)[:, :1]
    model = ConditionalRBM(4, **BRIEF).fit(series[:600])
    assert np.abs(model.forecast(series[:640], 30) - series[640:670]).max() < 6
    grid = np.linspace(440, 560, 2000)
    pieces = np.column_stack([np.tile(series[600:603].T, (2000, 1)), grid]).reshape(-1, 1)
    density = np.exp(model.score_samples(pieces, [4] * 2000)[3::4])
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    spoilt = series[600:] + 8 * (np.arange(100) == 70)[:, None]
    assert model.score_samples(spoilt).argmin() == 70


def test_a_trend_goes_on_and_a_season_sets_the_lags():
    rng = np.random.default_rng(0)
    series = np.tile(rng.normal(size=12), 40) + np.arange(480) / 20 + rng.normal(0, 0.1, 480)
    model = ConditionalRBM(4, **BRIEF).fit(series[:420, None])
    assert model.n_lags_ >= 12
    assert np.abs(model.forecast(series[:420, None], 60)[:, 0] - series[420:]).mean() < 0.5
    for shift in -500, 500:  # far beyond the training values, and as a flat array
        assert model.forecast(series[:420] + shift)[0, 0] == pytest.approx(shift, rel=0.1)


@pytest.mark.slow
def test_trials_drop_noise_that_hides_a_curve(monkeypatch):
    monkeypatch.setattr(fitting, "_TRIAL_RUN", UpdateBudget(0, 800, 800))
    monkeypatch.setattr(fitting, "_RUN", UpdateBudget(0, 800, 800))
    monkeypatch.setattr(fitting, "_MOST_STEPS", 0)
    series = [0.3]
    for _ in range(600):
        series.append(3.9 * series[-1] * (1 - series[-1]))
    series = np.array(series)[:, None]
    model = ConditionalRBM(64, random_state=0).fit(series)
    errors = [model.forecast(series[:at])[0] - series[at] for at in range(500, 540)]
    assert (model.past_noise_, model.n_lags_) == (0, 2)
    assert np.mean(np.square(errors)) < 0.5 * series.var()  # a line leaves 0.7


def test_a_table_keeps_its_names_and_categories():
    table = pd.DataFrame({"day": ["on", "on", "off"] * 60, "sales": [9, 12, 0] * 60})
    model = ConditionalRBM(4, learning_rate=0.05, **BRIEF).fit(table)
    assert model.forecast(table, 3).day.tolist() == ["on", "on", "off"]
    assert model.sample(4, start=table, random_state=0).sales.tolist() == [9, 12, 0, 9]
    numbers = table[["sales"]]
    assert list(model.fit(numbers).forecast(numbers, 2).columns) == ["sales"]


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        ((X, [100, 100]), "add up to the 300 rows"),
        ((X, X[:, 0]), "lengths must"),
        ((X.reshape(3, 100, 4),), "np.concatenate"),
        (([X[:5], X[5:]],), "np.concatenate"),
        ((np.where(np.arange(300)[:, None] == 7, np.nan, X),), "row 7.*Interpolate"),
        ((X, [1] * 300), "none has a past"),
    ],
)
def test_bad_series_are_explained(data, advice):
    with pytest.raises(ValueError, match=advice):
        ConditionalRBM(3, **BRIEF).fit(*data)


def test_overfitted_noise_is_reported():
    noise, other = np.random.default_rng(0).random((2, 100, 4)) < 0.5
    with pytest.warns(ConvergenceWarning, match="ignores their past"):
        ConditionalRBM(3, **BRIEF).fit(noise, X_val=other)
