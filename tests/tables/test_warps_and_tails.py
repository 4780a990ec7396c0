"""How a table's numbers are prepared for a full covariance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import hidden

from harmonium import RBM
from harmonium._data.joint_warp import joint_warp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PARTS = np.random.default_rng(0).lognormal(0, 0.5, (400, 2))
NOISE = np.random.default_rng(1).normal(0, 0.01, 400)
GAUSSIAN = np.random.default_rng(2).normal(size=(60, 3))


def warp_of(rows):
    return joint_warp(rows, list(range(rows.shape[1])), rows[:, :0])


def brief(X):
    return RBM(3, n_iter=5, random_state=0).fit(X)


@pytest.mark.parametrize("share", [0, 0.2])
def test_a_product_becomes_a_plane(share):
    rows = np.c_[PARTS, PARTS.prod(axis=1) * np.exp(NOISE)]
    warped = warp_of(hidden(rows, share))(rows)
    assert np.linalg.eigvalsh(np.corrcoef(warped.T))[0] < 0.001
    assert np.linalg.eigvalsh(np.corrcoef(rows.T))[0] > 0.01


@pytest.mark.parametrize("share", [0, 0.2])
def test_a_sum_stays_a_plane_though_its_parts_are_skewed(share):
    assert not warp_of(hidden(np.c_[PARTS, PARTS.sum(axis=1) + NOISE], share))
    assert len(warp_of(hidden(PARTS, share)).columns) == 2


def test_gaussian_columns_get_no_warp():
    assert not warp_of(np.random.default_rng(0).normal(10, 1, (60, 8)))


@pytest.mark.parametrize("n_missing", [0, 1])
def test_the_density_has_a_mass_of_one(n_missing):
    model, steps = brief(GAUSSIAN[:, :2]), np.linspace(-12, 12, 401)
    axes = [np.sinh(steps), [np.nan] if n_missing else np.sinh(steps)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    volumes = np.nanprod(np.hypot(1, grid) * (steps[1] - steps[0]), axis=1)
    masses = np.exp(model.score_samples(grid)) * volumes
    assert masses.sum() == pytest.approx(1, abs=0.003)
    assert masses[np.nanmax(np.abs(grid), axis=1) > 5].sum() > 1e-4  # a Gaussian has 1e-6


def test_a_far_row_is_unlikely_but_does_not_swamp_the_others():
    scores = brief(GAUSSIAN).score_samples(np.array([[3.0], [10], [40]]) * [1, 0, 0])
    assert scores[0] > scores[1] > scores[2] > -40  # a Gaussian gives -800


def test_the_tails_follow_a_tight_relation():
    model = RBM(3, n_iter=200, random_state=0).fit(GAUSSIAN[:, :2] @ [[1, 0, 1], [0, 1, 1]])
    kept, broken = model.score_samples([[7.0, 1, 8], [1, 1, 0]])
    assert kept > -20 > broken > -100  # a Gaussian as tight gives the second far below -10,000


def test_the_tails_start_beyond_later_chunks():
    model = RBM(3, random_state=0).partial_fit(GAUSSIAN).partial_fit(3 * GAUSSIAN)
    parts = model.to_parameters()
    del parts["coding"]["tails"]
    plain = RBM.from_parameters(**parts)
    assert_allclose(model.free_energy(3 * GAUSSIAN), plain.free_energy(3 * GAUSSIAN), rtol=1e-6)
    assert model.free_energy([[30.0, 0, 0]]) < plain.free_energy([[30.0, 0, 0]]) / 2


def test_integer_columns_are_drawn_as_integers():
    table = pd.DataFrame({"count": np.arange(60) % 30, "bit": np.arange(60) % 2, "x": NOISE[:60]})
    model = brief(table)
    assert model.sample(5, random_state=0).dtypes.equals(table.dtypes)
    assert (model.sample(5, given={"count": 2.5}, random_state=0)["count"] == 2.5).all()
