"""The conditional RBM, against the enumerated RBM that each frame's past gives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, Oracle, all_states, codes, follows, has_mean
from samples import PLAIN, rounds
from sklearn.exceptions import ConvergenceWarning

from harmonium import ConditionalRBM
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._models.conditional.training import ConditionalLearner
from harmonium._training.batches import Batch
from harmonium._training.windows import Futures
from harmonium._tuning import conditional as tuning
from harmonium._tuning.auto import UpdateBudget

X, LENGTHS = rounds(), [100, 60, 140]
BRIEF = {"n_iter": 30, "batch_size": 30, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return ConditionalRBM(3, n_lags=2, learning_rate=0.03, **BRIEF).fit(X, LENGTHS)


def windows(model, frames):
    return model._windows(model._arranged(frames, None))[0]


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
    fitted, rows = model._fitted, windows(model, X[:40]).read(slice(None))
    exact = fitted.log_likelihoods(backend, rows, (2, 1))
    monkeypatch.setattr("harmonium._models.conditional.model._MOST_STATES_ENUMERATED", 0)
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


def test_draws_and_forecasts_follow_the_model(model, backend):
    oracle = oracle_after(model, X[:7])
    futures = Futures(windows(model, X), np.array([6]), 4000)
    frames, _ = next(model._fitted.continuations(backend, futures, 1, 1, 0))
    assert follows(frames, oracle.p_v)
    assert_allclose(model.forecast(X[:7])[0], oracle.p_v @ oracle.v, atol=Z_LIMIT * 0.5 / 16)
    assert_array_equal(*(model.sample(9, start=X[:3], random_state=1) for _ in range(2)))


def test_missing_cells_are_summed_out_of_a_score(model):
    oracle, gappy = oracle_after(model, X[:5]), X[:7].copy()
    gappy[5, 1:3] = gappy[6] = np.nan
    agrees = (oracle.v[:, [0, 3]] == X[5, [0, 3]]).all(axis=1)
    assert_allclose(model.score_samples(gappy)[5:], [np.log(oracle.p_v @ agrees), 0], atol=0.05)


def test_missing_bits_are_learnt_around_and_guessed():
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    model = ConditionalRBM(3, n_lags=2, learning_rate=0.03, **BRIEF).fit(gappy)
    assert model.score(rounds(seed=1)) > -1.4  # without the past, the best is -2.1
    past = np.vstack([np.eye(4), np.eye(4), np.full((2, 4), np.nan)])
    assert model.forecast(past)[0].argmax() == 2


def test_a_crowded_frame_joins_the_past_no_fuller_than_any_in_training(model):
    frames = np.array([[1.0, 1, 1, 1], [0, 1, 0, 0]])
    assert_allclose(
        replace(model._fitted, max_active=2)._limit_active(frames), [[0.5] * 4, [0, 1, 0, 0]]
    )


def test_no_frame_sees_another_series(model):
    for method in model.score_samples, model.transform:
        apart = [method(part) for part in np.split(X, np.cumsum(LENGTHS)[:-1])]
        assert_allclose(method(X, LENGTHS), np.concatenate(apart), atol=1e-5)


def test_a_real_series_has_a_density_a_forecast_and_shows_an_anomaly():
    """Two pendulums get much the same kicks. Only the RBM can learn that they do."""
    rng, swings = np.random.default_rng(0), [np.array([0, 6.0]), np.array([6.5, 0])]
    for kicks in rng.normal(0, 0.1, (698, 1)) + rng.normal(0, 0.03, (698, 2)):
        swings.append([1.89, 1.5] * swings[-1] - swings[-2] + kicks)
    series = 500 + np.array(swings)
    model = ConditionalRBM(8, n_lags=2, learning_rate=0.03, **BRIEF).fit(series[:600])
    best_if_independent = -np.log(2 * np.pi * np.e * (0.1**2 + 0.03**2))
    assert model.score_samples(series[598:])[2:].mean() > best_if_independent + 0.4
    assert np.abs(model.forecast(series[:640], 30) - series[640:670]).max() < 3
    offsets = np.linspace(-0.8, 0.8, 50)
    pieces = np.tile(series[600:603], (50, 50, 1, 1))
    pieces[:, :, 2] += np.stack(np.meshgrid(offsets, offsets), axis=2)
    density = np.exp(model.score_samples(pieces.reshape(-1, 2), [3] * 2500)[2::3])
    assert density.sum() * (offsets[1] - offsets[0]) ** 2 == pytest.approx(1, abs=1e-3)
    spoilt = series[598:671] + np.outer(np.arange(73) == 72, [0.25, -0.25])
    assert model.score_samples(spoilt)[2:].argmin() == 70


@pytest.mark.filterwarnings("ignore:X has .* change of level")
def test_a_trend_goes_on_and_a_season_sets_the_lags():
    """The autoregression forecasts the first column. The second is binary, so the RBM must."""
    rng, time = np.random.default_rng(0), np.arange(480)
    sales = np.tile(rng.normal(size=12), 40) + time / 20 + rng.normal(0, 0.1, 480)
    series = np.column_stack([sales, time % 12 < 4])
    model = ConditionalRBM(4, **BRIEF).fit(series[:420])
    assert model.n_lags_ >= 12
    errors = np.abs(model.forecast(series[:420], 60) - series[420:]).mean(axis=0)
    assert (errors < [0.5, 0.2]).all()  # a constant chance would miss the second by 0.44
    for shift in -500, 500:  # far beyond the training values
        assert model.forecast(series[:420] + np.array([shift, 0]))[0, 0] == pytest.approx(
            shift, rel=0.1
        )


@pytest.mark.slow
def test_trials_drop_noise_that_hides_a_curve(monkeypatch):
    monkeypatch.setattr(tuning, "_TRIAL_RUN", UpdateBudget(0, 800, 800))
    monkeypatch.setattr(tuning, "_RUN", UpdateBudget(0, 800, 800))
    monkeypatch.setattr(tuning, "_MOST_TRIALS", 0)
    series = [0.3]
    for _ in range(600):
        series.append(3.9 * series[-1] * (1 - series[-1]))
    series = np.array(series)[:, None]
    model = ConditionalRBM(64, random_state=0).fit(series)
    errors = [model.forecast(series[:at])[0] - series[at] for at in range(500, 540)]
    assert (model.past_noise_, model.n_lags_) == (0, 2)
    assert np.mean(np.square(errors)) < 0.5 * series.var()  # a line leaves 0.7


@pytest.mark.filterwarnings("error")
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
