"""Where biases differ by row, each row has the machine with its own."""

import numpy as np
import pytest
from hardware import rounding_of
from numpy.testing import assert_allclose
from oracle import Oracle, codes, follows, has_mean

from harmonium._likelihood.ais import anneal
from harmonium._machine import Machine, Parameters
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.temperatures import TemperatureLadder

N = 20_000
WEIGHTS = Oracle.random().parameters[0]
ORACLES = [Oracle(WEIGHTS, *Oracle.random(seed=seed).parameters[1:]) for seed in (1, 2)]


@pytest.fixture
def machine(backend):
    """The first N rows have the biases of one oracle, and the next N those of the other."""
    biases = (np.repeat([x.parameters[side] for x in ORACLES], N, axis=0) for side in (1, 2))
    return Machine.on(backend, Parameters(WEIGHTS, *biases))


def test_free_energies_and_gibbs_steps(machine):
    start = np.concatenate([oracle.draw(N) for oracle in ORACLES])
    states = machine.visible.layout.pack(machine.backend, start)
    energies = np.asarray(machine.free_energy(states)).reshape(2, N)
    end = np.asarray(machine.visible.dense(gibbs(machine, states, 3, key=1))).reshape(2, N, 4)
    for oracle, own, before, after in zip(ORACLES, energies, np.split(start, 2), end, strict=True):
        assert_allclose(
            -own - oracle.log_z,
            np.log(oracle.p_v[codes(before)]),
            atol=1e-4 + rounding_of(machine.backend),
        )
        assert follows(after, oracle.p_v)


def test_one_ais_run_gives_each_rows_z(machine):
    ladder = TemperatureLadder(machine, np.zeros(4))
    log_weights, _ = anneal(ladder, ladder.draw_base(2 * N, 0), np.linspace(0, 1, 5), 1)
    for oracle, own in zip(ORACLES, log_weights.reshape(2, N), strict=True):
        assert has_mean(np.exp(own + ladder.log_base_partition() - oracle.log_z), 1)
