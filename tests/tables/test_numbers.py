"""Wild cells, heavy tails, bounds and possible values."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import quick, quick_deep, table
from scipy import sparse
from sklearn.datasets import load_digits

import harmonium
from harmonium import RBMImputer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NUMBERS = table()[["grams", "metres"]]


def skewed(n_rows=300):
    """A log-normal column, and a Gaussian one that goes with its logarithm."""
    z, noise = np.random.default_rng(0).normal(size=(2, n_rows))
    return np.c_[np.exp(2 * z), z + noise]


def survey():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "children": rng.poisson(0.5, 200),
            "visits": rng.geometric(0.03, 200),
            "dose": rng.choice([0.5, 2.5, 10], 200),
            "income": rng.lognormal(8, 1.5, 200),
            "constant": 7.3,
            "always": True,
        }
    )


@pytest.fixture(scope="module")
def warped():
    return quick(3).fit(skewed())


@pytest.mark.parametrize("wild", [[999_999], [-99_999] * 15, [4e4, 5e5, -1e9]], ids=len)
def test_wild_cells_are_named_and_leave_the_model_useful(wild):
    X = NUMBERS.copy()
    X.loc[: len(wild) - 1, "grams"] = wild
    with pytest.warns(UserWarning, match=f"row 0, column 'grams'.*{len(wild)} in column 'grams'"):
        model = quick(n_iter=50).fit(X)
    error = model.reconstruct(NUMBERS)[:, 0] - NUMBERS.grams
    assert np.sqrt(np.mean(error**2)) < 0.6 * NUMBERS.grams.std()


def test_every_column_with_a_wild_cell_is_named_even_among_bits():
    X = NUMBERS.assign(smokes=np.arange(300) % 2)
    X.iloc[7] = -9999
    with pytest.warns(UserWarning, match="column 'grams', 1 in column 'metres', 1 in .*'smokes'"):
        quick(n_iter=1).fit(X)


def test_a_wild_target_is_named_and_does_no_harm():
    y = np.r_[1e7, NUMBERS.grams[1:]]
    with pytest.warns(UserWarning, match="y has 1e.07 in row 0"):
        model = quick_deep("regressor", n_iter=10).fit(NUMBERS[["metres"]], y)
    assert model.score(NUMBERS[["metres"]], NUMBERS.grams) > 0.8


@pytest.mark.parametrize("X", [skewed(2000), survey(), load_digits().data], ids=np.shape)
def test_long_tails_and_rare_counts_are_not_wild(X):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*clipped")
        quick(n_iter=1, batch_size=500).fit(X).transform(X)


def test_a_heavy_tail_is_modelled_nearly_as_well_as_by_the_truth(warped):
    X = skewed()
    truth = -np.log(2 * np.pi * np.e * 2) - np.log(X[:, 0]).mean()
    assert warped.score(X) > truth - 0.8  # a Gaussian column would lose more than 2 nats


def test_a_warped_density_integrates_to_one_and_has_the_completed_mean(warped):
    first, second = 1e-3 * np.sinh(np.linspace(-20, 25, 900)), np.linspace(-10, 10, 81)
    grid = np.stack(np.meshgrid(first, second, indexing="ij"), axis=-1).reshape(-1, 2)
    density = np.exp(warped.score_samples(grid)).reshape(len(first), -1)
    marginal = np.trapezoid(density, second)
    assert np.trapezoid(marginal, first) == pytest.approx(1, abs=2e-3)
    assert warped.score([[first[600], np.nan]]) == pytest.approx(np.log(marginal[600]), abs=0.15)

    near = np.abs(second) <= 2
    values = first.clip(skewed()[:, 0].min(), skewed()[:, 0].max())[:, None]
    means = np.trapezoid(density * values, first, axis=0) / np.trapezoid(density, first, axis=0)
    filled = warped.complete(np.c_[second * np.nan, second][near])[:, 0]
    assert np.mean(filled / means[near]) == pytest.approx(1, abs=0.2)  # medians give about 0.4


def test_energies_keep_the_jacobian(warped):
    X, states = skewed()[:5], np.indices((2, 2, 2)).reshape(3, -1).T
    weights = [np.exp(-warped.energy(X, np.tile(h, (5, 1)))) for h in states]
    assert_allclose(-np.log(np.sum(weights, axis=0)), warped.free_energy(X))


def test_a_warped_model_comes_back_whole(warped, tmp_path):
    warped.save(tmp_path / "model")
    copy = harmonium.load(tmp_path / "model")
    assert_array_equal(copy.score_samples(skewed()), warped.score_samples(skewed()))
    assert_array_equal(copy.sample(9, random_state=0), warped.sample(9, random_state=0))


def test_sparse_rows_get_the_same_encoding(warped):
    assert_array_equal(quick(3).fit(sparse.csr_array(skewed())).components_, warped.components_)


def test_a_far_value_is_clipped_to_predict_but_not_to_score(warped):
    far, edge = [[1.0, 1e4]], [[1.0, skewed()[:, 1].max()]]
    with pytest.warns(UserWarning, match="10000 in row 0, column 1.*clipped"):
        assert_array_equal(warped.transform(far), warped.transform(edge))
    with pytest.warns(UserWarning, match="clipped"):
        error = warped.reconstruction_error(far)
    assert error == pytest.approx(np.square(warped.reconstruct(edge) - far).sum())
    assert warped.score([[1.0, 1e5]]) < warped.score(far) < warped.score(edge) - 30


def test_a_value_a_little_out_of_range_still_counts(warped):
    edge = skewed()[:, 1].max()
    assert not np.array_equal(*warped.transform([[1, edge], [1, edge + 1]]))


def test_a_column_that_has_moved_is_named():
    with pytest.warns(UserWarning, match="column 'grams'.*Check their units"):
        quick(n_iter=1).fit(NUMBERS).transform(NUMBERS.assign(grams=NUMBERS.grams + 5000))


def test_later_chunks_widen_the_bounds():
    low, high = np.split(NUMBERS.sort_values("grams").to_numpy(), 2)
    model = quick().partial_fit(low).partial_fit(high)
    assert not np.array_equal(*model.transform([[4900, 0.06], [5100, 0.06]]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda X: quick(n_iter=2).fit(X).sample(200),
        lambda X: quick(n_iter=2).fit(X).sample(200, given={"dose": 10}),
        lambda X: pd.DataFrame(quick(n_iter=2).fit(X).gibbs(X), columns=X.columns),
        lambda X: quick_deep("dbn", rbm__n_iter=1, n_wake_sleep_iter=1).fit(X).sample(200),
        lambda X: quick_deep("hybrid", n_iter=1).fit(X, X.index % 2).sample(200),
        lambda X: RBMImputer(4, n_iter=2).fit(X).sample(X[:30].astype(float) * np.nan, 1)[0],
    ],
)
def test_draws_are_possible_rows(draw):
    X = survey()
    rows, X = draw(X).astype(float), X.astype(float)
    assert ((X.min() <= rows) & (rows <= X.max())).all(axis=None)
    assert (rows[["children", "visits"]] % 1 == 0).all(axis=None)
    assert set(rows.dose) <= {0.5, 2.5, 10}
    assert rows.income.nunique() > 10


@pytest.mark.parametrize("n_copies", [1, 10])
def test_a_table_whose_largest_value_is_255_is_no_image(n_copies):
    weight = np.arange(100, 256)
    X = np.tile(np.c_[weight, weight // 3 + 120, weight % 2], n_copies)
    assert quick(n_iter=1).fit(X).visible_ == "gaussian"
    assert quick(n_iter=1).fit(load_digits().data[:50] * 255 // 16).input_range_ == (0, 255)


@pytest.mark.parametrize("n_rows", [1, 8])
def test_a_wild_cell_in_a_small_chunk_is_named_and_does_no_harm(n_rows):
    X = np.random.default_rng(0).normal(size=(200, 1)) + np.random.default_rng(1).normal(
        size=(200, 4)
    )
    model, chunk = quick().fit(X), X[:n_rows].copy()
    before, chunk[0, 2] = model.score(X), 1e6
    with pytest.warns(UserWarning, match="far from the rest"):
        model.partial_fit(chunk)
    assert model.score(X) > before - 1
