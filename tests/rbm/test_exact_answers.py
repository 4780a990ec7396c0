"""The public methods against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, Oracle, codes, follows, has_mean
from samples import from_oracle
from scipy.special import expit, logsumexp, softmax

from harmonium import RBM

ORACLE = Oracle.random(5, 3)


@pytest.fixture
def model():
    return from_oracle(ORACLE)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (1, 1)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_conditionals_energies_and_likelihood(shape, dtype, tolerance):
    o = Oracle.random(*shape)
    model, v, h = from_oracle(o), o.v.astype(dtype), o.h.astype(dtype)
    up = o.joint @ o.h / o.p_v[:, None]
    pairs = [
        (model.transform(v), up),
        (model.inverse_transform(h), o.joint.T @ o.v / o.p_h[:, None]),
        (model.reconstruct(v), expit(up @ o.parameters[0].T + o.parameters[1])),
        (model.energy(np.repeat(v, len(h), 0), np.tile(h, (len(v), 1))), o.energy.ravel()),
        (model.free_energy(v), -logsumexp(-o.energy, axis=1)),
        (model.score_samples(v), np.log(o.p_v)),
    ]
    for result, expected in pairs:
        assert result.dtype == dtype
        assert_allclose(result, expected, atol=tolerance)
    assert model.log_partition() == (pytest.approx(o.log_z, abs=1e-12), 0, "exact", np.inf)


@pytest.mark.slow
def test_enumeration_in_float32_agrees_with_a_closed_form():
    """Each hidden unit has a visible unit to itself, so Z factorises."""
    couplings = np.linspace(-2, 2, 21)
    model = RBM.from_parameters(np.eye(21, 140) * couplings[:, None], np.zeros(140), np.zeros(21))
    expected = np.log(3 + np.exp(couplings)).sum() + 119 * np.log(2)
    assert model.log_partition("exact").value == pytest.approx(expected, abs=1e-4)


def test_pseudo_likelihood(model):
    expected = 0
    for unit in np.eye(5):
        flipped = ORACLE.p_v[codes(np.abs(ORACLE.v - unit))]
        expected += np.log(ORACLE.p_v / (ORACLE.p_v + flipped))
    assert_allclose(model.pseudo_log_likelihood(ORACLE.v), expected)


def test_pseudo_likelihood_of_a_grey_value_is_a_cross_entropy():
    oracle = Oracle.random(1, 3)
    result = from_oracle(oracle).pseudo_log_likelihood([[0.3], [0.8]])
    assert_allclose(result, np.array([[0.7, 0.3], [0.2, 0.8]]) @ np.log(oracle.p_v))


def test_kl_divergence(model):
    rows, shares = ORACLE.v[[1, 1, 1, 20]], np.array([0.75, 0.25])
    assert model.kl_divergence(rows) == pytest.approx(shares @ np.log(shares / ORACLE.p_v[[1, 20]]))


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [10, 1000])
def test_zero_parameters_give_a_bit_a_column(n_columns):
    model = RBM.from_parameters(np.zeros((4, n_columns)), np.zeros(n_columns), np.zeros(4))
    rows = np.eye(2, n_columns)
    assert_allclose(model.score_samples(rows), -n_columns * np.log(2))
    assert_allclose(model.pseudo_log_likelihood(rows), -n_columns * np.log(2))
    estimate = model.log_partition("ais", n_temperatures=300, random_state=0)
    error = abs(estimate.value - (n_columns + 4) * np.log(2))
    assert error < Z_LIMIT * estimate.std_error + 1e-4


@pytest.mark.slow
def test_ais_and_reverse_ais(model):
    estimate = model.log_partition("ais")
    assert abs(estimate.value - ORACLE.log_z) < Z_LIMIT * estimate.std_error < 0.02
    assert 100 < estimate.effective_sample_size <= 128
    rows = ORACLE.v[[3, 17, 3, 30]]
    reverse = model.score_samples(rows, method="reverse_ais")
    one_chain = estimate.std_error * np.sqrt(128)
    assert_allclose(reverse, ORACLE.log_likelihood(rows), atol=Z_LIMIT * one_chain)
    assert_array_equal(model.score_samples(rows[1:2], method="reverse_ais"), reverse[1:2])


def test_hidden_states(model):
    row = ORACLE.v[[7]]
    drawn = model.hidden_states(np.repeat(row, 20_000, 0), random_state=0)
    assert follows(drawn, ORACLE.joint[7] / ORACLE.p_v[7])
    assert_array_equal(
        model.hidden_states(ORACLE.v, threshold=0.3), model.transform(ORACLE.v) > 0.3
    )


def test_gibbs_takes_the_asked_number_of_steps(model):
    step = (ORACLE.joint / ORACLE.p_v[:, None]) @ (ORACLE.joint / ORACLE.p_h).T
    starts = np.repeat(ORACLE.v[[7]], 20_000, 0)
    assert follows(model.gibbs(starts, random_state=0), step[7])
    assert follows(model.gibbs(starts, 2, random_state=0), (step @ step)[7])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "pt"])
def test_sample(model, method):
    assert follows(model.sample(5000, method=method, random_state=0), ORACLE.p_v)


def two_modes(n_visible=40, n_hidden=30):
    """Nearly all off or nearly all on, 70 to 30. Units are alike, so counts can be enumerated."""
    from scipy.optimize import brentq
    from scipy.special import gammaln

    coupling, n_on = 0.5, np.arange(n_visible + 1)
    hidden_bias = -0.4 * coupling * n_visible  # lopsided, so that weights shift with temperature

    def share_on(bias):
        ways = -gammaln(n_on + 1) - gammaln(n_visible - n_on + 1)
        score = ways + bias * n_on + n_hidden * np.logaddexp(0, hidden_bias + coupling * n_on)
        return softmax(score)[n_on > n_visible / 2].sum()

    bias = brentq(lambda b: share_on(b) - 0.3, -30, 0)
    return RBM.from_parameters(
        np.full((n_hidden, n_visible), coupling), [bias] * n_visible, [hidden_bias] * n_hidden
    )


@pytest.mark.slow
def test_far_apart_modes_get_their_true_weights_where_gibbs_is_stuck():
    model = two_modes()
    assert model.gibbs(np.zeros((200, 40)), 300, random_state=0).mean(axis=1).max() < 0.5
    runs = [model.sample(1000, return_swap_rates=True, random_state=seed) for seed in range(6)]
    shares = [(samples.mean(axis=1) > 0.5).mean() for samples, _ in runs]
    assert has_mean(shares, 0.3)
    assert np.std(shares) < 0.05
    assert all(rates.min() > 0.1 for _, rates in runs)
