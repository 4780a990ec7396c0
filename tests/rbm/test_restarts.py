"""Persistent chains that start again at rows, and the jumps that follow."""

from dataclasses import replace

import numpy as np
import pytest
from samples import clusters, quick

from harmonium._backends.numpy import NumpyBackend
from harmonium._estimators.base import fitted_of
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.negative_phase import Persistent
from harmonium._training.batches import Batch

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
N_CHAINS = 2000


def chains_of(parameters, **changes):
    config = replace(fitted_of(quick(n_iter=1).fit(clusters())).trained.config, **changes)
    machine = Machine.on(NumpyBackend(), parameters)
    return Persistent(machine, config, np.zeros(machine.n_visible), config.n_chains, {})


def update(chains, rows, key):
    chains.begin()
    return chains.current(Batch(rows, np.full(len(rows), 1 / len(rows))), key)


@pytest.mark.parametrize(("log_odds", "share"), [(0, 0.5), (-np.log(4), 0.3125), (-20, 0.25)])
def test_a_restarted_chain_takes_one_step_toward_the_models_shares(log_odds, share):
    """Half start in each of two modes, and half of those are offered the other."""
    parameters = Parameters(np.full((10, 1), 20.0), np.full(10, -10.0), np.array([log_odds - 100]))
    chains, rows = (
        chains_of(parameters, n_chains=N_CHAINS, chain_lifetime=1),
        np.eye(2)[:, [0] * 10],
    )
    update(chains, rows, 0)
    found = update(chains, rows, 1).mean()
    assert found == pytest.approx(share, abs=4 * 0.5 / np.sqrt(N_CHAINS))


def test_jumps_become_rare_if_only_restarted_chains_take_them():
    """The rows are so unlikely that no other chain would go there."""
    rng = np.random.default_rng(0)
    parameters = Parameters(rng.normal(0, 2, (60, 30)), np.full(60, -60.0), np.full(30, -5.0))
    chains, rows = (
        chains_of(parameters, n_chains=50, chain_lifetime=100),
        rng.integers(2, size=(20, 60)).astype(float),
    )
    for key in range(100):
        update(chains, rows, key)
        chains.keep(np.zeros((50, 30)))
    assert chains.state_dict()["jump_timer"][0] == 16
