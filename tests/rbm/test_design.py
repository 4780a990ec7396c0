"""Draws at a temperature or with hidden units held, and couplings, against brute force."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, codes, follows
from samples import clusters, from_oracle, quick
from scipy.linalg import block_diag
from scipy.special import softmax
from scipy.stats import binom

from harmonium import RBM, BoltzmannMachine

ORACLE = Oracle.random(5, 3)
MODEL = from_oracle(ORACLE)  # shared, as it keeps its ladders
N = 3000
# Annealed draws share ancestors and a ladder, so they count as a third as many independent ones.
# A distribution function is then off by this much with a chance of 1e-5 (Dvoretzky's bound).
FARTHEST = np.sqrt(np.log(2 / 1e-5) / (2 * N / 3))


@pytest.fixture(autouse=True)
def short_ladders(monkeypatch):
    """Models this small need no more."""
    monkeypatch.setattr("harmonium._sampling.equilibrium._COOLING_STEPS", 51)
    monkeypatch.setattr("harmonium._models.rbm.fitted.FittedRBM.population", lambda *_: (2048, 50))


def tempered(chances, temperature):
    return softmax(np.log(chances) / temperature)


def distance(positions, chances):
    """The largest difference between two distribution functions."""
    seen = np.bincount(positions, minlength=len(chances)) / len(positions)
    return np.abs(np.cumsum(seen - chances)).max()


@pytest.mark.parametrize("method", ["auto", pytest.param("pt", marks=pytest.mark.slow)])
@pytest.mark.parametrize("temperature", [0.07, 0.5, 0.7, 3])
def test_the_marginal_is_tempered(temperature, method):
    rows = MODEL.sample(N, temperature=temperature, method=method, random_state=0)
    assert follows(rows, tempered(ORACLE.p_v, temperature))
    if temperature == 0.5:  # scaled weights would give another distribution
        assert not follows(rows, Oracle(*(2 * x for x in ORACLE.parameters)).p_v)


@pytest.mark.parametrize("method", ["auto", pytest.param("pt", marks=pytest.mark.slow)])
def test_extreme_temperatures_give_the_likeliest_row_and_any_row(method):
    cold, hot = (
        MODEL.sample(600, temperature=x, method=method, random_state=0) for x in (1e-320, 1e300)
    )
    assert set(codes(cold)) == {ORACLE.p_v.argmax()}
    assert follows(hot, np.full(32, 1 / 32))


@pytest.mark.parametrize("method", ["auto", pytest.param("pt", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("hidden", "temperature"), [({1: 1}, 1), ({0: 0, 2: 1.0}, 0.6), ({0: 1, 1: 0, 2: 1}, 1.5)]
)
def test_held_units_and_cells_condition_the_draws(hidden, temperature, method):
    is_allowed = (ORACLE.h[:, list(hidden)] == list(hidden.values())).all(axis=1)
    chances = ORACLE.joint[ORACLE.v[:, 0] == 1][:, is_allowed].sum(axis=1)
    rows = MODEL.sample(
        N, given={0: 1}, hidden=hidden, temperature=temperature, method=method, random_state=0
    )
    assert (rows[:, 0] == 1).all()
    assert follows(rows[:, 1:], tempered(chances, temperature))


@pytest.mark.slow
def test_a_model_too_large_to_list():
    """It is twelve separate copies of the oracle."""
    weights, visible, hidden = ORACLE.parameters
    arrays = block_diag(*[weights.T] * 12), np.tile(visible, 12), np.tile(hidden, 12)
    model = RBM.from_parameters(*arrays)
    for temperature in 0.4, 2.5:
        rows = model.sample(400, temperature=temperature, random_state=0)
        assert follows(rows.reshape(-1, 5), tempered(ORACLE.p_v, temperature))


def two_modes(log_odds, n_idle=0):
    """Sixty bits, which one hidden unit turns nearly all on. Otherwise they are fair coins."""
    weights = np.r_[np.full((1, 60), 5.0), np.zeros((n_idle, 60))]
    bias = log_odds - 60 * (np.logaddexp(0, 5) - np.log(2))
    return RBM.from_parameters(weights, np.zeros(60), [bias] + [0] * n_idle)


@pytest.mark.parametrize(
    ("log_odds", "temperature", "n_idle"),
    [
        (-9, 0.8, 0),
        (-9, 0.5, 0),
        *(pytest.param(9, 1.5, n, marks=pytest.mark.slow) for n in (0, 30)),
    ],
)
def test_a_mode_that_is_rare_at_temperature_1_gets_its_weight(log_odds, temperature, n_idle):
    model, n_on = two_modes(log_odds, n_idle), np.arange(61)
    energies = model.free_energy(np.arange(60) < n_on[:, None])
    chances = softmax(binom.logpmf(n_on, 60, 0.5) - energies / temperature)
    rows = model.sample(N, temperature=temperature, random_state=0)
    assert distance(rows.sum(axis=1).astype(int), chances) < FARTHEST


@pytest.mark.slow
def test_a_peak_that_cooling_misses_brings_a_warning():
    model = two_modes(-14, n_idle=30)
    assert model.sample(100, temperature=0.95, random_state=0).mean() < 0.55
    with pytest.warns(UserWarning, match="missed likely rows"):
        model.sample(100, temperature=0.5, random_state=0)


def test_heat_does_not_hide_an_infinite_z():
    model = RBM.from_parameters([[1.5]], [0], [0], visible="gaussian", hidden="gaussian")
    with pytest.raises(ValueError, match="too large for Z"):
        model.sample(temperature=10)


def test_runs_that_end_in_different_modes_bring_a_warning(monkeypatch):
    ends = iter([0, 1])
    monkeypatch.setattr(
        "harmonium._sampling.powers.PowerSampler.sample", lambda _, x, *__: 0 * x + next(ends)
    )
    with pytest.warns(UserWarning, match="wrong weights"):
        two_modes(0).sample(temperature=0.5, random_state=0)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["spin", "drelu"])
def test_other_hidden_families_with_mixed_columns(hidden):
    rng = np.random.default_rng(0)
    model = RBM.from_parameters(
        *(0.7 * rng.normal(size=shape) for shape in [(2, 5), 5, 2]),
        visible=["spin", "categorical", "bernoulli"],
        categories=[None, [0, 1, 2], None],
        hidden=hidden,
        hidden_parameters={"kink": [1, -1], "precision_above": [2, 1]} if hidden == "drelu" else {},
    )
    states = np.array(list(product((-1, 1), range(3), (0, 1))))
    rows = model.sample(N, temperature=0.7, method="pt", random_state=0)
    positions = (rows[:, None] == states).all(axis=2).argmax(axis=1)
    assert distance(positions, softmax(-model.free_energy(states) / 0.7)) < FARTHEST


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0.4, 2])
def test_a_density_is_tempered_in_the_users_units(temperature):
    warp = {"columns": [0], "centres": [0.0], "widths": [1.0]}
    coding = {"shift": [1.0], "scale": [0.7], "warp": warp}
    model = RBM.from_parameters([[2.0]], [-1], [0], visible="gaussian", coding=coding)
    edges = np.sinh(np.linspace(-8, 12, 4001))
    middles = (edges[1:] + edges[:-1])[:, None] / 2
    chances = softmax(-model.free_energy(middles) / temperature + np.log(np.diff(edges)))
    rows = model.sample(N, temperature=temperature, random_state=0)
    assert distance(edges.searchsorted(rows[:, 0]) - 1, chances) < FARTHEST


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["pcd", "ptt"])
def test_a_trained_model_holds_a_unit_on_every_path(algorithm, monkeypatch):
    model = quick(4, algorithm=algorithm).fit(clusters(n_columns=5))
    oracle = Oracle(model.components_.T, model.intercept_visible_, model.intercept_hidden_)
    monkeypatch.setattr("harmonium._models.rbm.drawing._MOST_TERMS_TO_SAMPLE_EXACTLY", 0)
    for value in 0, 1:
        chances = oracle.joint[:, oracle.h[:, 2] == value].sum(axis=1)
        rows = model.sample(500, hidden={2: value}, random_state=0)
        assert follows(rows, chances / chances.sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0}, "temperature.*above 0"),
        ({"temperature": np.nan}, "temperature.*above 0"),
        ({"hidden": [1, 0, 0]}, "must be a dict"),
        ({"hidden": {3: 1}}, "from 0 to 2"),
        ({"hidden": {0: 2}}, "from 0 to 1"),
        ({"hidden": {0: "on"}}, "from 0 to 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        MODEL.sample(**options)


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_a_model_without_hidden_units_has_none_to_hold():
    model = BoltzmannMachine(n_iter=1).fit(ORACLE.v)
    with pytest.raises(ValueError, match="no hidden units"):
        model.sample(hidden={0: 1})


@pytest.mark.parametrize(
    ("options", "values"),
    [({}, (0, 1)), ({"visible": "spin"}, (-1, 1)), ({"input_range": (1, 5)}, (1, 5))],
)
@pytest.mark.parametrize("hidden", ["bernoulli", "gaussian", "drelu"])
def test_couplings_are_the_pair_terms_of_the_likelihood(options, values, hidden):
    model = from_oracle(ORACLE, hidden=hidden, **options)
    states, (i, j) = np.array(list(product(values, repeat=5)), float), np.triu_indices(5, 1)
    terms = np.c_[states[:, i] * states[:, j], states, np.ones(32)]
    expected = np.zeros((5, 5))
    expected[i, j] = np.linalg.lstsq(terms, -model.free_energy(states))[0][:10]
    assert_allclose(model.couplings(states), expected + expected.T, atol=1e-6)


def test_couplings_of_many_weak_weights_from_many_rows_with_missing_cells():
    rng = np.random.default_rng(0)
    model = RBM.from_parameters(rng.normal(0, 0.05, (2, 40)), np.zeros(40), [1, -1])
    rows = (rng.random((1200, 40)) < 0.5).astype(float)
    chances = model.transform(rows)
    expected = model.components_.T * np.mean(chances * (1 - chances), axis=0) @ model.components_
    rows[:50, 3] = np.nan
    assert_allclose(model.couplings(rows), expected * (1 - np.eye(40)), rtol=0.02, atol=2e-5)


def test_couplings_of_categories_beside_a_bit():
    weights = np.random.default_rng(0).normal(size=(2, 6))
    categories = [[0, 1, 2], None, [0, 1]]
    model = RBM.from_parameters(weights, [0] * 6, [0, 0], hidden="gaussian", categories=categories)
    states = np.array(list(product(range(3), (0, 1), (0, 1))))
    units, couplings = model.visible_features(states), model.couplings(states)
    rest = -model.free_energy(states) - np.sum(units @ couplings * units, axis=1) / 2
    assert_allclose(units @ np.linalg.lstsq(units, rest)[0], rest, atol=1e-9)
    assert_allclose(couplings[:3].sum(axis=0), 0, atol=1e-12)
    assert_array_equal(couplings[:3, :3], 0)


def test_couplings_weigh_their_rows_and_need_discrete_columns():
    model, rows = from_oracle(ORACLE), ORACLE.v[[3, 30]]
    weighted = model.couplings(rows, sample_weight=[3, 1])
    assert_allclose(weighted, model.couplings(rows[[0, 0, 0, 1]]))
    assert not np.allclose(weighted, model.couplings(rows))
    with pytest.raises(ValueError, match="discrete columns"):
        from_oracle(ORACLE, visible="gaussian").couplings(rows)
