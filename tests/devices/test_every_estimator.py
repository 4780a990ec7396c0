"""What holds for each estimator on each PyTorch device."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import (
    DEEP,
    clusters,
    data_for,
    documents,
    hidden,
    independent_score,
    quick,
    quick_deep,
    table,
    tastes,
)
from scipy import sparse

import harmonium
from harmonium._backends.device import is_usable

ROW_METHODS = (
    *("transform", "reconstruct", "reconstruction_error", "predict", "predict_proba", "complete"),
    *("free_energy", "score_samples", "pseudo_log_likelihood", "log_likelihood_bound"),
)
RECIPES = {
    "pcd": {},
    "cd": {"algorithm": "cd", "sparsity_target": 0.3, "optimizer": "adam"},
    "pt": {"algorithm": "pt"},
    "spin": {"hidden": "spin"},
    "categorical": {"visible": "categorical"},
    "drelu": {"hidden": "drelu", "l1_squared": 0.05},
    "relu": {"hidden": "relu", "optimizer": "rmsprop", "learning_rate": 0.01},
}


def all_answers(model, X, methods=ROW_METHODS):
    return {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}


def assert_as_on_the_cpu(model, X, tmp_path, methods=ROW_METHODS):
    model.save(tmp_path / "model")
    twin = harmonium.load(tmp_path / "model")
    assert twin.device == model.device
    expected = all_answers(twin.set_params(device="cpu"), X, methods)
    for name, answer in all_answers(model, X, methods).items():
        assert type(answer) is type(expected[name]), name
        if isinstance(answer, pd.DataFrame):
            pd.testing.assert_frame_equal(answer, expected[name], rtol=1e-3)
        elif np.asarray(answer).dtype.kind == "f":
            assert_allclose(answer, expected[name], 1e-3, 1e-3, err_msg=name, strict=True)
        else:
            assert_array_equal(answer, expected[name])


@pytest.mark.parametrize("config", RECIPES)
def test_an_rbm_learns_and_answers_as_on_the_cpu(device, config, tmp_path):
    X, test = clusters(), clusters(40, seed=1).astype(np.float32)
    model = quick(device=device, n_gibbs_steps=1, **RECIPES[config]).fit(X)
    assert_as_on_the_cpu(model, test, tmp_path)
    assert model.score(test) > independent_score(X, test) + 1
    for drawn in model.sample(3), model.gibbs(test), model.hidden_states(test):
        assert type(drawn) is np.ndarray


@pytest.mark.slow
def test_a_table_with_gaps(device, tmp_path):
    model = quick(device=device, n_gibbs_steps=1, n_iter=5).fit(hidden(table(), 0.01))
    assert_as_on_the_cpu(model, table(20), tmp_path)
    whole = table(30, seed=1)
    filled = model.complete(whole.assign(grams=np.nan))
    assert np.corrcoef(filled.grams, whole.grams)[0, 1] > 0.8
    assert set(model.sample(5, given={"home": "north"}).home) == {"north"}


@pytest.mark.slow
def test_a_seed_gives_one_model_whatever_the_container_or_the_breaks(device, tmp_path):
    def train(X, **options):
        return quick(device=device, n_gibbs_steps=1, n_iter=8).fit(X, **options)

    X, path = clusters(203), tmp_path / "run"
    train(X, checkpoint=path, callback=lambda model: model.n_iter_ == 3)
    for other in train(sparse.csr_array(X)), train(X, checkpoint=path):
        assert_array_equal(other.components_, train(X).components_)


def test_data_that_does_not_fit_is_streamed_to_the_same_model(device, monkeypatch):
    held = quick(device=device, n_iter=8, n_gibbs_steps=1).fit(clusters())
    backend = "harmonium._backends.torch.backend.TorchBackend"
    monkeypatch.setattr(f"{backend}.has_room", lambda *_: False)
    streamed = quick(device=device, n_iter=8, n_gibbs_steps=1).fit(clusters())
    assert_array_equal(streamed.components_, held.components_)


@pytest.mark.slow
def test_ais_and_tempering_give_the_exact_answers(device, monkeypatch):
    monkeypatch.setattr("harmonium._sampling.equilibrium._COOLING_STEPS", 30)
    model = quick().fit(clusters()).set_params(device=device)
    estimate = model.log_partition("ais", n_temperatures=200)
    assert abs(estimate.value - model.log_partition("exact").value) < 4.5 * estimate.std_error
    drawn, exact = (model.sample(500, method=m, random_state=0) for m in ("pt", "auto"))
    assert_allclose(drawn.mean(axis=0), exact.mean(axis=0), atol=4.5 * np.sqrt(2 * 0.25 / 500))


@pytest.mark.slow
@pytest.mark.parametrize("kind", DEEP)
def test_a_deep_model_learns_and_answers_as_on_the_cpu(device, kind, tmp_path):
    model = quick_deep(kind, device=device)
    if kind != "hybrid":
        model.set_params(rbm__n_gibbs_steps=1)
    X, y = data_for(kind, seed=1)
    model.fit(*data_for(kind))
    assert model.score(X, y) > {"dbn": -7.2, "autoencoder": -0.8}.get(kind, 0.9)
    assert_as_on_the_cpu(model, X[:20].astype(np.float32), tmp_path)
    assert_as_on_the_cpu(model, sparse.csr_array(X[:20]), tmp_path)
    if hasattr(model, "sample"):
        assert type(model.sample(2)) is np.ndarray


@pytest.mark.slow
def test_the_imputer(device, tmp_path):
    X = clusters(100)
    gappy = np.where(np.arange(1200).reshape(X.shape) == 0, np.nan, X)
    model = harmonium.RBMImputer(12, n_iter=120, device=device, random_state=0).fit(gappy)
    assert_as_on_the_cpu(model, hidden(X[:20], 0.1), tmp_path, ["transform"])
    gappy = hidden(X, 0.1)
    assert np.mean(model.transform(gappy).round()[np.isnan(gappy)] == X[np.isnan(gappy)]) > 0.8


@pytest.mark.parametrize("visible", ["gaussian", "softmax", "implicit"])
def test_the_recommender(device, visible, tmp_path):
    train, test = tastes(visible)
    settings = {"n_iter": 10, "learning_rate": 0.05, "weight_decay": 0.05, "random_state": 0}
    model = harmonium.RBMRecommender(4, visible=visible, device=device, **settings).fit(train)
    assert_as_on_the_cpu(model, test, tmp_path, ["score"])
    assert np.mean([(model.recommend(user, 3) + user) % 2 == 0 for user in range(80)]) > 0.9


def test_the_topic_model(device, tmp_path):
    counts, _ = documents()
    model = harmonium.RBMTopicModel(6, n_iter=40, device=device, random_state=0).fit(counts)
    assert_as_on_the_cpu(model, counts[:20], tmp_path, ["transform", "perplexity"])
    assert model.perplexity(counts) < 16  # word frequencies alone give 24


def test_a_model_from_a_device_that_is_not_here_loads_on_the_cpu(tmp_path):
    model = quick().fit(clusters())
    expected = model.transform(clusters())
    model.set_params(device="cuda:99").save(tmp_path / "model")
    assert not is_usable("cuda:99")
    assert_array_equal(harmonium.load(tmp_path / "model").transform(clusters()), expected)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("gpu", "'cuda:N'"), ("cuda:99", "Install|nvidia-smi|Name one"), ("cuda:x", "'cuda:N'")],
)
def test_a_missing_device_is_explained(name, advice):
    with pytest.raises(ValueError, match=advice):
        quick(device=name).fit(clusters())


def test_a_missing_pytorch_is_explained(monkeypatch):
    monkeypatch.setattr("harmonium._backends.device.find_spec", lambda name: None)
    with pytest.raises(ValueError, match="pip install torch"):
        quick(device="cuda").fit(clusters())
