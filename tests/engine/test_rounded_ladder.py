"""The ladder of rounded weights against enumeration, with a unit so coarse that an error shows."""

import numpy as np
import pytest
from grid import Grid, products
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, has_mean
from scipy.special import softmax

from harmonium._backends.numba.backend import NumbaBackend
from harmonium._common.keys import fold
from harmonium._likelihood.ais import ais_log_partition, reverse_ais_log_likelihood
from harmonium._machine import Machine, Parameters
from harmonium._sampling import rounded
from harmonium._sampling.equilibrium import fill_rungs, sample_by_tempering
from harmonium._sampling.population import sample_by_annealing
from harmonium._sampling.rounded import RoundedLadder, temperature_ladder
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._sampling.trajectory import Trajectory, TrajectoryLadder
from harmonium._units.layout import Layout

from .test_kernels import SERIAL, THREADED

pytestmark = pytest.mark.usefixtures("round_any")
PAIRS = [
    ("bernoulli", "bernoulli"),
    ("spin", "bernoulli"),
    ("spin", "spin"),
    ("categorical", "spin"),
]


class Coarse(NumbaBackend):
    def rounded(self, weights):
        copy = super().rounded(weights)
        copy.weights.up.whole.round_at(1.0)
        return copy


@pytest.fixture(params=PAIRS, ids="-".join)
def grid(request):
    visible, hidden = request.param
    return Grid([visible] * 3, [hidden] * 2)


@pytest.fixture
def ladder(grid):
    machine, layout = grid.on(Coarse()), grid.layouts[0]
    landmarks = layout.pack(machine.backend, grid.v[[1, 6]])
    ladder = temperature_ladder(machine, np.full(layout.width, 0.2), landmarks)
    assert isinstance(ladder, RoundedLadder)
    return ladder


def moments(grid, parameters):
    return softmax(grid.scores(grid.v, parameters)).sum(axis=1) @ products(grid.v)


def coarse(grid):
    return grid.parameters._replace(weights=np.rint(grid.parameters.weights))


def test_ais_gives_the_z_of_the_exact_weights(grid, ladder):
    value, error, *_ = ais_log_partition(ladder, 32, 20_000, key=6)
    assert abs(value - grid.log_z) < Z_LIMIT * error < abs(value - grid.log_partition(coarse(grid)))


def test_so_does_ais_along_a_trajectory(grid, monkeypatch):
    machine, end = grid.on(Coarse()), grid.parameters
    start = end._replace(weights=0 * end.weights, hidden_bias=0 * end.hidden_bias)
    ladder = TrajectoryLadder(machine, Trajectory([start, end], np.ones(1), grid.v))
    value, error, *_ = ais_log_partition(ladder, 10, 20_000, key=6)
    assert abs(value - grid.log_z) < Z_LIMIT * error
    monkeypatch.setattr(rounded, "_MOST_ERROR", 0)
    assert ais_log_partition(ladder, 10, 20_000, key=6).std_error < error


def test_reverse_ais_gives_a_distribution(grid, ladder):
    runs = [reverse_ais_log_likelihood(ladder, grid.v, 12, 50, fold(8, run)) for run in range(20)]
    assert has_mean(np.exp(runs).sum(axis=1), 1)


@pytest.mark.parametrize("method", ["tempering", "annealing"])
def test_samples_follow_the_exact_weights(grid, ladder, method, monkeypatch):
    for name, value in {"_COOLING_STEPS": 16, "_BURN_IN": 8, "_THINNING": 4}.items():
        monkeypatch.setattr(f"harmonium._sampling.equilibrium.{name}", value)
    monkeypatch.setattr("harmonium._sampling.population._PARTING_STEPS", 0)

    def sample(key):
        if method == "annealing":
            return sample_by_annealing(ladder, 500, 2000, 8, key)
        return sample_by_tempering(ladder, fill_rungs(ladder, 2000, key, int), 500, key, int)[0]

    means = [products(ladder.machine.visible.dense(sample(key))).mean(axis=0) for key in range(25)]
    assert has_mean(means, moments(grid, grid.parameters))
    assert not has_mean(means, moments(grid, coarse(grid)))


@pytest.mark.parametrize("families", PAIRS[:3], ids="-".join)
@pytest.mark.parametrize("scale", [0.05, 1.0])
def test_the_fused_steps_equal_the_composed_ones(families, scale, monkeypatch):
    monkeypatch.setattr(rounded, "_MOST_ERROR", np.inf)
    rng, layouts = np.random.default_rng(0), tuple(map(Layout.uniform, families, (150, 70)))
    parameters = Parameters(*(scale * rng.normal(size=n) for n in ((150, 70), 150, 70)))
    base, rungs = rng.normal(size=150), np.float32([0.7, 0.75, 0.8, 0.9, 0.95, 0.99])
    keys, results = rng.integers(2**63, size=300, dtype=np.uint64), []
    for backend, is_fused in (SERIAL, False), (SERIAL, True), (THREADED, True):
        ladder = temperature_ladder(Machine.on(backend, parameters, layouts), base)
        if not is_fused:
            ladder._plain = None
        results.append(ladder.advance(ladder.draw_base(300, 0), rungs, 1, keys))
    (gains, chains), (serial_gains, serial), (threaded_gains, threaded) = results
    alike = (serial.visible == chains.visible).all(axis=1)
    assert alike.mean() > 0.98  # rounding may tip a draw
    assert_allclose(serial_gains[:, alike], gains[:, alike], rtol=1e-5, atol=1e-4)
    assert_array_equal(serial.field[alike], chains.field[alike])
    assert_array_equal(threaded_gains, serial_gains)
    assert_array_equal(threaded.visible, serial.visible)


def test_weights_that_would_round_badly_stay_exact():
    weights = np.zeros((300, 300))
    for peak, kind in (3, RoundedLadder), (100, TemperatureLadder):
        weights[0, 0] = peak
        machine = Machine.on(SERIAL, Parameters(weights, np.zeros(300), np.zeros(300)))
        assert type(temperature_ladder(machine, np.zeros(300))) is kind
