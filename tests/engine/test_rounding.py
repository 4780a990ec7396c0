"""Training's 16-bit weights against enumeration, with tiny models made to use them."""

import copy
from unittest import mock

import numpy as np
import pytest
from grid import Grid, products
from oracle import has_mean
from samples import clusters, quick, same_weights

from harmonium._backends.numba.backend import NumbaBackend
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._sampling.gibbs import gibbs

from . import test_gradients, test_samplers

pytestmark = pytest.mark.usefixtures("round_any")


class Rough(NumbaBackend):
    def weights(self, values, **_):
        return super().weights(values, rounded_copy=True)


@pytest.fixture
def backend():
    return Rough()


ladder = test_samplers.ladder
test_pcd = test_gradients.test_pcd_follows_the_gradient
test_cd = test_gradients.test_cd_follows_its_own_enumerated_direction
test_gibbs = test_samplers.test_gibbs_keeps_the_distribution
test_jumps = test_samplers.test_jumps_keep_the_distribution_whatever_the_landmarks


@pytest.mark.parametrize("visible", ["bernoulli", "spin"])
@pytest.mark.parametrize("hidden", ["bernoulli", "spin"])
def test_each_chain_on_the_tape_is_exact(backend, visible, hidden):
    """One call's chains share noise, so each call gives one independent draw of their mean."""
    grid = Grid([visible] * 3, [hidden] * 2)
    machine, layout = grid.on(backend), grid.layouts[0]
    ends = (gibbs(machine, layout.pack(backend, grid.draw(500, key)), 4, key) for key in range(200))
    means = [products(machine.visible.dense(end)).mean(axis=0) for end in ends]
    assert has_mean(means, grid.joint.sum(axis=1) @ products(grid.v))


def test_chains_on_one_tape_count_as_independent_ones(backend):
    """The mean over all units is the statistic that shared noise would sway most."""
    machine = Machine.on(backend, Parameters(np.zeros((64, 500)), np.zeros(64), np.zeros(500)))
    start = machine.visible.layout.pack(backend, np.zeros((128, 64)))
    means = [machine.hidden.dense(machine.sample_h_from_v(start, key)).mean() for key in range(400)]
    assert abs(np.std(means) / np.sqrt(0.25 / (128 * 500)) - 1) < 4.5 / np.sqrt(2 * len(means))


@pytest.mark.parametrize(
    ("visible", "hidden"), [("spin", "bernoulli"), ("bernoulli", "spin"), ("spin", "spin")]
)
@pytest.mark.filterwarnings("ignore:.*independent columns")
def test_the_fused_step_of_spins_follows_the_composed_one(visible, hidden, monkeypatch):
    """Their noise differs, so two seeds of the composed step show how much that counts."""
    X = 2 * clusters(2000, 70) - 1 if visible == "spin" else clusters(2000, 70)
    start = quick(5, hidden=hidden, n_iter=1, batch_size=100).fit(X)

    def moves(seed):
        model = copy.deepcopy(start).set_params(
            warm_start=True, random_state=seed, n_iter=2, batch_size=2000, learning_rate=0.05
        )
        model.fit(X)
        return np.append(
            model.components_ - start.components_,
            model.intercept_visible_ - start.intercept_visible_,
        )

    with mock.patch.object(ContrastiveLearner, "_composed_step", None):
        fused = moves(1)
    monkeypatch.setattr(NumbaBackend, "fuse", lambda *_: None)
    first, second = moves(2), moves(3)
    assert np.std(fused - first) < 1.5 * np.std(second - first) < 0.3 * np.std(first)


@pytest.mark.slow
def test_the_exact_likelihood_cannot_tell_it_from_float32(monkeypatch):
    def scores():
        models = (quick(n_gibbs_steps=2, random_state=seed).fit(clusters()) for seed in range(8))
        return np.array([model.score(clusters()) for model in models])

    rounded = scores()
    monkeypatch.undo()
    exact = scores()
    assert not np.array_equal(rounded, exact)
    assert abs(rounded.mean() - exact.mean()) < 3 * exact.std(ddof=1) * np.sqrt(2 / len(exact))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"learning_rate": 0.1, "centered": False},
        {"optimizer": "adam", "l1": 1e-3, "n_chains": 7},
    ],
    ids=["default", "textbook", "adam"],
)
@pytest.mark.filterwarnings("ignore:.*independent columns")
def test_the_fused_step_gives_the_same_bits_as_the_composed_one(params, monkeypatch):
    def train():
        return quick(70, n_iter=6, **params).fit(clusters(203, 130))

    with mock.patch.object(ContrastiveLearner, "_composed_step", None):
        model = train()
    monkeypatch.setattr(NumbaBackend, "fuse", lambda *_: None)
    assert same_weights(model, train())


@pytest.mark.parametrize(("batch_size", "n_chains"), [(128, 8), (8, 128)])
def test_rounding_does_not_lose_the_lighter_of_rows_and_chains(batch_size, n_chains, monkeypatch):
    def train():
        return quick(70, n_iter=1, batch_size=batch_size, n_chains=n_chains).fit(clusters(256, 130))

    model = train()
    monkeypatch.setattr(NumbaBackend, "fuse", lambda *_: None)
    assert same_weights(model, train())


@pytest.mark.parametrize("X", [clusters(), 2 * clusters() - 1], ids=["bits", "spins"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, X):
    quick().fit(X, checkpoint=tmp_path / "run", callback=lambda model: model.n_iter_ == 9)
    resumed = quick().fit(X, checkpoint=tmp_path / "run")
    assert same_weights(resumed, quick().fit(X))
