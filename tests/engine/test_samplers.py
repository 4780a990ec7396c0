"""Chains that start from the exact distribution must stay there."""

import numpy as np
import pytest
from oracle import Oracle, follows, has_mean

from harmonium._common.keys import fold
from harmonium._likelihood.ais import ais_log_partition, reverse_ais_log_likelihood
from harmonium._likelihood.exact import sample_exactly
from harmonium._machine import Machine, Parameters
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.population import cool
from harmonium._sampling.temperatures import TemperatureLadder, annealing_betas
from harmonium._sampling.tempering import respaced, swap

N = 40_000
ORACLE = Oracle.random(scale=1.5)
BASE = np.array([0.5, -1.0, 0.0, 1.0])


@pytest.fixture
def ladder(backend):
    return TemperatureLadder(Machine.on(backend, Parameters(*ORACLE.parameters)), BASE)


def tempered(beta):
    weights, visible_bias, hidden_bias = ORACLE.parameters
    return Oracle(beta * weights, BASE + beta * (visible_bias - BASE), beta * hidden_bias)


def pack(backend, rows):
    return backend.draw_from_rows(rows, np.arange(len(rows)), 0)


def test_gibbs_keeps_the_distribution(backend, ladder):
    start = ORACLE.draw(N)
    end = backend.dense(gibbs(ladder.machine, pack(backend, start), 3, key=1), 4)
    assert follows(end, ORACLE.p_v)
    assert (np.asarray(end) != start).any(axis=1).mean() > 0.2


@pytest.mark.parametrize("beta", [1.0, 0.6])
def test_jumps_keep_the_distribution_whatever_the_landmarks(backend, ladder, beta):
    ladder = TemperatureLadder(ladder.machine, BASE, landmarks=pack(backend, ORACLE.v[[1, 1, 14]]))
    rung = tempered(beta)
    hidden = pack(backend, np.random.default_rng(0).choice(rung.h, N, p=rung.p_h))
    for step in range(3):
        hidden, moved = ladder.jump(hidden, beta, fold(5, step))
    assert follows(backend.dense(hidden, 3), rung.p_h)
    assert 0.1 < np.asarray(moved).mean() < 0.95


def test_the_check_can_fail():
    assert not follows(tempered(0.9).draw(N), ORACLE.p_v)


@pytest.mark.parametrize("shape", [(4, 3), (3, 5)])
def test_exact_draws_from_either_layer(backend, shape):
    oracle = Oracle.random(*shape)
    states = sample_exactly(Machine.on(backend, Parameters(*oracle.parameters)), N, key=2)
    assert follows(backend.dense(states, shape[0]), oracle.p_v)


def test_tempering_keeps_the_distribution_of_every_rung(backend, ladder):
    betas = np.array([1.0, 0.6, 0.3, 0.0])
    rungs = [tempered(beta) for beta in betas]
    start = np.concatenate([rung.draw(N, seed) for seed, rung in enumerate(rungs)])
    chains = ladder.chains_at(pack(backend, start))
    for turn in range(4):
        chains = ladder.sweep(chains, betas.repeat(N), fold(3, turn))
        chains, rates = swap(
            ladder, chains, backend.array(betas.repeat(N)), N, turn % 2, fold(4, turn)
        )
        offered = np.asarray(rates)[turn % 2 :: 2]
        assert ((offered > 0.3) & (offered < 1)).all()
    end = backend.dense(chains.visible, 4).reshape(len(betas), N, 4)
    assert all(follows(states, rung.p_v) for states, rung in zip(end, rungs, strict=True))


def test_rungs_move_towards_the_pair_that_swaps_least():
    betas = respaced(np.array([1.0, 0.5, 0.0]), np.array([0.1, 0.9]))
    assert (betas[0], betas[-1]) == (1, 0)
    assert betas[1] > 0.5


def test_a_cooled_population_has_the_right_means(backend, ladder):
    def estimate(key):
        *_, last = cool(ladder, 2000, 6, key)
        return backend.dense(last.draw(500, key).visible, 4).mean(axis=0)

    assert has_mean([estimate(fold(5, run)) for run in range(30)], ORACLE.p_v @ ORACLE.v)


@pytest.mark.parametrize("n_temperatures", [2, 3, 30])
def test_the_mean_ais_weight_is_z_however_few_the_temperatures(ladder, n_temperatures):
    estimate = ais_log_partition(ladder, n_temperatures, N, key=6)
    assert abs(estimate.value - ORACLE.log_z) < 4.5 * estimate.std_error < 0.1


def test_the_standard_error_matches_the_spread_of_repeats(ladder):
    runs = [ais_log_partition(ladder, 5, 300, fold(7, run)) for run in range(100)]
    ratio = np.std([run.value for run in runs]) / np.mean([run.std_error for run in runs])
    assert abs(ratio - 1) < 4.5 / np.sqrt(2 * len(runs))


def test_reverse_ais_is_the_likelihood_of_the_annealing_chain(ladder):
    """With three temperatures, that chain's distribution can be written out."""
    middle = annealing_betas(3)[1]
    chances = tempered(0).p_v
    for rung in (tempered(middle), ORACLE):
        chances = chances @ (rung.joint / rung.p_v[:, None]) @ (rung.joint / rung.p_h).T
    runs = [reverse_ais_log_likelihood(ladder, ORACLE.v, 3, 100, fold(8, run)) for run in range(40)]
    assert has_mean(np.exp(runs), chances)
