"""What `fit` and `partial_fit` learn, and what must not change it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT, Oracle
from samples import clusters, digits, from_oracle, independent_score, quick, same_weights
from scipy import sparse

from harmonium import RBM
from harmonium._common import blocks
from harmonium._training import batches

X, TEST = clusters(), clusters(seed=1)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"algorithm": "cd"},
        {"algorithm": "pt"},
        {"centered": False},
        {"optimizer": "adam", "learning_rate": 0.03, "schedule": "cosine"},
        {"optimizer": "sgd", "learning_rate": 0.05, "momentum": 0.9},
        {"learning_rate": 0.2},
        {"l1": 1e-3},
    ],
    ids=str,
)
def test_every_recipe_learns(params):
    assert quick(n_iter=100, **params).fit(X).score(TEST) > independent_score(X, TEST) + 1.5


@pytest.mark.slow
def test_defaults_recover_a_known_distribution():
    truth = Oracle.random(5, 2, scale=2)
    model = RBM(4, random_state=0).fit(truth.v, sample_weight=truth.p_v * 1e6)
    assert truth.p_v @ (np.log(truth.p_v) - model.score_samples(truth.v)) < 0.01


def test_a_numeric_rate_is_the_textbook_recipe():
    model = quick(learning_rate=0.1).fit(X)
    resolved = model.optimizer_, model.schedule_, model.momentum_, model.weight_decay_
    assert (*resolved, model.n_gibbs_steps_, model.n_chains_) == ("sgd", "constant", 0, 0, 1, 20)
    assert (model.learning_rate_, model.batch_size_, model.n_iter_) == (0.1, 20, 25)


@pytest.fixture(scope="module")
def expected():
    return quick().fit(X)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def with_split_entries(values):
    half = sparse.csr_matrix(values / 2)
    return sparse.csr_matrix(
        (half.data.repeat(2), half.indices.repeat(2), half.indptr * 2), X.shape
    )


@pytest.mark.parametrize(
    "container",
    [
        sparse.csr_matrix,
        sparse.csr_array,
        sparse.coo_array,
        with_split_entries,
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda x: x.astype(bool),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float32),
        lambda x: pd.DataFrame(x, index=np.random.default_rng(0).permutation(len(x))),
        lambda x: pd.DataFrame(x).astype({0: bool, 1: "Int64", 2: object}),
    ],
)
def test_the_container_does_not_matter(container, expected):
    model = quick().fit(container(X))
    assert same_weights(model, expected)
    assert_allclose(model.transform(container(X)), expected.transform(X), atol=1e-6)
    assert model.score(container(X)) == pytest.approx(expected.score(X), abs=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pixels_are_learnt_as_chances_and_come_back_as_pixels(container):
    pixels = np.where(X > 0, np.random.default_rng(0).integers(200, 256, X.shape), 0)
    chances = pixels.astype(np.float32) / 255
    model, expected = quick().fit(container(pixels)), quick().fit(chances)
    assert model.input_range_ == (0, 255)
    assert same_weights(model, expected)
    assert_allclose(model.reconstruct(pixels), 255 * expected.reconstruct(chances), atol=1e-3)
    assert set(np.unique(model.sample(20))) == {0, 255}
    error = np.square(model.reconstruct(pixels) - pixels).sum(axis=1).mean()
    assert model.reconstruction_error(pixels) == pytest.approx(error)


def test_a_range_that_does_not_start_at_zero():
    model = quick(input_range=(-1, 1)).fit(2 * X - 1)
    assert same_weights(model, quick().fit(X))
    assert set(np.unique(model.gibbs(2 * X - 1))) == {-1, 1}
    assert_allclose(model.transform(sparse.csr_array((1, 12))), model.transform(np.zeros((1, 12))))


@pytest.mark.parametrize("params", [{}, {"algorithm": "pt", "n_chains": 4}], ids=str)
def test_one_seed_gives_one_model_on_any_thread_count(params):
    grey = np.tile(digits()[:600], 3) * 0.9
    one, two = (
        quick(130, n_iter=8, batch_size=64, n_threads=n, **params).fit(grey) for n in (1, 2)
    )
    assert same_weights(one, two)
    assert one.history_ == two.history_


def test_seeds_fix_training_but_not_later_noise():
    model = quick().fit(X)
    assert same_weights(model, quick().fit(X))
    assert not same_weights(model, quick(random_state=1).fit(X))
    assert not np.array_equal(model.gibbs(X), model.gibbs(X))
    assert_array_equal(model.gibbs(X, random_state=3), model.gibbs(X, random_state=3))


def test_watching_does_not_change_the_run(capsys):
    watched = quick(verbose=1).fit(
        sparse.csr_array(X), X_val=TEST, callback=lambda m: m.score(X) > 0
    )
    assert same_weights(watched, quick().fit(X))
    output = capsys.readouterr()
    assert "reconstruction error" in output.err
    assert output.out == ""


def test_one_row_more_does_not_unbalance_the_gradient():
    data = digits()
    models = (quick(12, learning_rate=0.1, batch_size=100).fit(data[:n]) for n in (1400, 1401))
    even, odd = (model.score(data[1401:]) for model in models)
    assert even > independent_score(data[:1400], data[1401:]) + 1
    assert abs(even - odd) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"learning_rate": 0.05}], ids=str)
@pytest.mark.parametrize("chunk", [3, 500])
def test_partial_fit_does_about_as_well_as_fit_whatever_the_chunk(chunk, params):
    train, test = digits()[:1500], digits()[1500:]
    streamed = quick(12, batch_size=10, **params)
    for _ in range(4):
        for first in range(0, len(train), chunk):
            streamed.partial_fit(train[first : first + chunk])
    whole = quick(12, batch_size=10, n_iter=4, **params).fit(train)
    assert streamed.score(test) > whole.score(test) - 0.7
    assert (np.abs(streamed.transform(test).mean(axis=0) - 0.5) < 0.45).all()


def test_warm_start_goes_on_and_a_cold_one_starts_over():
    model = quick(warm_start=True).fit(X)
    first = model.score(TEST)
    assert model.fit(X).score(TEST) > first
    assert model.n_iter_ == len(model.history_["hidden_activity"]) == 50
    assert same_weights(model.set_params(warm_start=False).fit(X), quick().fit(X))


@pytest.mark.filterwarnings("ignore:.*independent columns")
@pytest.mark.parametrize("batch_size", [10, 50])
def test_weight_decay_is_the_stated_penalty_at_every_fit(batch_size):
    """An always-off column has no gradient, so its weights feel the decay alone."""
    oracle = Oracle([[1.0, -2.0], [0.5, 0.5]], [-60, 0], [0, 0])
    params = {"learning_rate": 0.1, "weight_decay": 0.05, "n_iter": 1, "warm_start": True}
    model = from_oracle(oracle, batch_size=batch_size, **params)
    for n_fits in (1, 2):
        model.fit(np.tile([[0, 0], [0, 1]], (50, 1)))
        shrink = (1 - 0.1 * 0.05) ** (n_fits * 100 // batch_size)
        assert_allclose(model.components_[:, 0], shrink * np.array([1, -2]), rtol=1e-5)
    assert params.items() <= model.get_params().items()


@pytest.mark.filterwarnings("ignore:.*independent columns")
def test_double_relu_units_are_sparse_and_near_unit_variance_by_default():
    X = digits()[:600]
    dense, sparse = (
        quick(8, hidden="drelu", l1_squared=penalty, batch_size=60, n_iter=50).fit(X)
        for penalty in (0, "auto")
    )
    assert (sparse.weight_decay_, quick(n_iter=1).fit(X).l1_squared_) == (0, 0)
    n_dense, n_sparse = (np.sum(np.abs(x.components_) > 0.02) for x in (dense, sparse))
    assert n_sparse < 0.7 * n_dense
    assert np.abs(np.log2(sparse.hidden_states(X, random_state=0).var(axis=0))).max() < 1


def test_l1_empties_weights():
    plain, penalised = (quick(16, n_iter=60, l1=l1).fit(digits()[:400]) for l1 in (0, 0.01))
    near_zero = [(np.abs(model.components_) < 0.01).mean() for model in (plain, penalised)]
    assert near_zero[1] > near_zero[0] + 0.3


@pytest.mark.slow
@pytest.mark.parametrize("centered", [True, False])
def test_hidden_units_settle_near_a_sparsity_target(centered):
    data = digits()
    model = RBM(32, n_iter=100, sparsity_target=0.1, centered=centered, random_state=0).fit(data)
    assert_allclose(model.transform(data).mean(axis=0), 0.1, atol=0.04)
    assert model.score(data) > independent_score(data, data) + 2


@pytest.mark.slow
@pytest.mark.parametrize("by_weight", [False, True])
def test_repeated_rows_are_learnt_in_proportion(by_weight):
    pair = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]])
    model = RBM(4, random_state=0)
    model.fit(pair, sample_weight=[99, 1]) if by_weight else model.fit(pair.repeat([99, 1], 0))
    assert_allclose(np.exp(model.score_samples(pair)), [0.99, 0.01], rtol=0.03, atol=0.004)


def test_rows_of_weight_zero_have_no_effect():
    weights = np.r_[np.zeros(50), np.ones(len(X))]
    assert same_weights(
        quick().fit(np.r_[np.ones((50, 12)), X], sample_weight=weights), quick().fit(X)
    )


@pytest.mark.filterwarnings("ignore:.*independent columns")
@pytest.mark.parametrize(
    ("data", "n_hidden"),
    [(X[:1], 3), (X[:, :1], 5), (X, 1), (X[:7], 3), (np.zeros((9, 4)), 3), (np.ones((9, 4)), 3)],
)
@pytest.mark.parametrize("algorithm", ["pcd", "cd", "pt"])
def test_degenerate_shapes_and_constant_columns(data, n_hidden, algorithm):
    model = quick(n_hidden, algorithm=algorithm, n_iter=5).fit(data)
    assert model.transform(data).shape == (len(data), n_hidden)
    assert model.sample(2).shape == (2, data.shape[1])
    assert np.isfinite([model.score(data), *np.ravel(list(model.history_.values()))]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_do_not_depend_on_the_other_rows(dtype, monkeypatch):
    model, data = quick().fit(X), X.astype(dtype)
    methods = model.transform, model.reconstruct, model.score_samples, model.pseudo_log_likelihood
    whole, error = [method(data) for method in methods], model.reconstruction_error(data)
    for block_rows in (1, 7):
        monkeypatch.setattr(blocks, "BLOCK_CELLS", 16 * block_rows)
        assert model.reconstruction_error(data) == pytest.approx(error)
        for method, expected in zip(methods, whole, strict=True):
            assert_allclose(method(data), expected, rtol=200 * np.finfo(dtype).eps)


@pytest.mark.slow
def test_a_memory_mapped_file_sorted_by_class_does_as_well_as_a_shuffled_one(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 16 * 2000)
    monkeypatch.setattr(batches, "_SHUFFLED_ROW_BY_ROW", 0)
    monkeypatch.setattr(batches, "_RUN_CELLS", 12 * 5)
    shuffled = clusters(30_000)
    np.save(tmp_path / "sorted.npy", shuffled[np.lexsort(shuffled.T)])
    on_disk = np.load(tmp_path / "sorted.npy", mmap_mode="r")
    scores = [quick(n_iter=2).fit(data).score(TEST) for data in (on_disk, shuffled)]
    assert scores[0] > scores[1] - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["pcd", "pt"])
def test_far_apart_clusters_are_learnt_sampled_and_scored_at_their_true_weights(algorithm):
    rng = np.random.default_rng(0)
    data = (np.arange(1000) < 300)[:, None] ^ (rng.random((1000, 60)) < 0.05)
    model = RBM(12, algorithm=algorithm, n_iter=200, random_state=0).fit(data)
    for method in ("auto", "pt"):
        share = (model.sample(2000, method=method, random_state=0).mean(axis=1) > 0.5).mean()
        assert share == pytest.approx(0.3, abs=0.06)
    estimate = model.log_partition("ais", n_temperatures=4000)
    assert abs(estimate.value - model.log_partition().value) < Z_LIMIT * estimate.std_error
