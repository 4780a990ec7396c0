"""Training's 16-bit weights against enumeration, with tiny models made to use them."""

from unittest import mock

import numpy as np
import pytest
from samples import clusters, quick, same_weights

from harmonium._backends.numba.backend import NumbaBackend
from harmonium._models.rbm.learner import ContrastiveLearner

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


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    quick().fit(clusters(), checkpoint=tmp_path / "run", callback=lambda model: model.n_iter_ == 9)
    resumed = quick().fit(clusters(), checkpoint=tmp_path / "run")
    assert same_weights(resumed, quick().fit(clusters()))
