"""Training steps against the derivative of the enumerated likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from hardware import rounding_of
from numpy.testing import assert_allclose
from oracle import Oracle, codes, has_mean
from samples import PLAIN

from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Moments
from harmonium._common.keys import fold
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._training.batches import Batch
from harmonium._training.config import rate_factor
from harmonium._training.optimizers import rule_for

ORACLE = Oracle.random()
ROWS = np.tile(Oracle.random(seed=1).draw(10), (100, 1))
SHARES = np.tile(np.arange(1.0, 11), 100) / 5500
MEANS = SHARES @ ROWS


def one_step(backend, config, key, saved=None, n_idle_steps=0):
    """The change in the parameters, flattened, and the learner."""
    machine = Machine.on(backend, Parameters(*ORACLE.parameters))
    learner = ContrastiveLearner(machine, config, MEANS, np.zeros(4), saved or {})
    batch = Batch(backend.draw_from_rows(ROWS, np.arange(len(ROWS)), 0), SHARES)
    for step in range(n_idle_steps):
        learner.step(batch, 0.0, fold(key, step))
    learner.step(batch, 1.0, key)
    changes = zip(machine.parameters()[:3], ORACLE.parameters, strict=True)
    return np.concatenate([(after - before).ravel() for after, before in changes]), learner


def chains_at_equilibrium(seed):
    return {"chains": np.random.default_rng(seed).choice(ORACLE.h, 1000, p=ORACLE.p_h)}


@pytest.mark.parametrize("n_gibbs_steps", [1, 3])
def test_pcd_follows_the_gradient(backend, n_gibbs_steps):
    config = replace(PLAIN, n_gibbs_steps=n_gibbs_steps)
    steps = [one_step(backend, config, key, chains_at_equilibrium(key))[0] for key in range(100)]
    assert has_mean(steps, ORACLE.gradient(ROWS, SHARES))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["pcd", "pt"])
def test_chains_that_start_at_the_data_persist_until_they_give_the_gradient(backend, algorithm):
    config = replace(PLAIN, algorithm=algorithm, n_chains=200)
    steps = [one_step(backend, config, key, n_idle_steps=15)[0] for key in range(40)]
    assert has_mean(steps, ORACLE.gradient(ROWS, SHARES))


@pytest.mark.parametrize("k", [1, 2])
def test_cd_follows_its_own_enumerated_direction(backend, k):
    up = ORACLE.joint / ORACLE.p_v[:, None]
    data = np.bincount(codes(ROWS), SHARES, minlength=16)
    excess = data - data @ np.linalg.matrix_power(up @ (ORACLE.joint / ORACLE.p_h).T, k)
    hidden = excess[:, None] * (up @ ORACLE.h)
    expected = np.concatenate([(ORACLE.v.T @ hidden).ravel(), excess @ ORACLE.v, hidden.sum(0)])
    config = replace(PLAIN, algorithm="cd", n_gibbs_steps=k)
    assert has_mean([one_step(backend, config, key)[0] for key in range(100)], expected)


def test_the_centred_step_is_the_gradient_of_the_centred_model(backend):
    plain, _ = one_step(backend, PLAIN, 1)
    centred, learner = one_step(backend, replace(PLAIN, centered=True), 1)
    # Centred biases are b + Wλ and c + W'μ. A gradient step there is J J' gradient here.
    jacobian = np.eye(19)
    jacobian[12:16, :12] = -np.kron(np.eye(4), learner.state_dict()["activity"])
    jacobian[16:, :12] = -np.kron(MEANS, np.eye(3))
    assert_allclose(centred, jacobian @ jacobian.T @ plain, atol=1e-5 + rounding_of(backend))


def test_penalties_act_on_the_weights_alone(backend):
    plain, _ = one_step(backend, PLAIN, 1)
    penalised, _ = one_step(backend, replace(PLAIN, weight_decay=0.1, l1=0.03, l1_squared=0.2), 1)
    weights = ORACLE.parameters[0]
    shrinkage = 0.03 + 0.2 * np.abs(weights).mean(axis=0)
    pull = np.append(-0.1 * weights - shrinkage * np.sign(weights), np.zeros(7))
    assert_allclose(penalised - plain, pull, atol=1e-5)


@pytest.mark.parametrize(("optimizer", "beta"), [("sgd", 0.5), ("rmsprop", 0.0), ("adam", 0.9)])
def test_optimizers_match_their_textbook_forms(optimizer, beta):
    config = replace(PLAIN, optimizer=optimizer, momentum=beta)
    memory = 0.999 if optimizer == "adam" else 0.99
    ours, moments = np.zeros(3), Moments(np.zeros(3), None if optimizer == "sgd" else np.zeros(3))
    expected = first = second = 0
    for t, gradient in enumerate(np.random.default_rng(0).normal(size=(20, 3)), 1):
        NumpyBackend().update(ours, gradient, moments, rule_for(config, 0.1, t))
        if optimizer == "sgd":
            first = beta * first + gradient
            expected = expected + 0.1 * first
        else:
            first = beta * first + (1 - beta) * gradient
            second = memory * second + (1 - memory) * gradient**2
            scale = np.sqrt(second / (1 - memory**t)) + 1e-3
            expected = expected + 0.1 * first / (1 - beta**t) / scale
    assert_allclose(ours, expected)


@pytest.mark.parametrize(("schedule", "at_quarter"), [("linear", 0.75), ("cosine", 0.8536)])
def test_schedules_warm_up_and_fall_to_zero(schedule, at_quarter):
    factors = [rate_factor(schedule, step, 4000) for step in (0, 1000, 3999)]
    assert_allclose(factors, [0.01, at_quarter, 0], atol=1e-3)
