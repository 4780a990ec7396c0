"""What holds for each deep estimator."""

import pickle
import signal
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, DEEP, answers, data_for, quick_deep, table
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harmonium
from harmonium._training.optimizers import Optimizer


@pytest.fixture(scope="module", params=DEEP)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def data(kind):
    return data_for(kind)


@pytest.fixture(scope="module")
def model(kind, data):
    return quick_deep(kind).fit(*data)


def test_it_learns(kind, model):
    # Independent columns have -7.8 nats, and a squared error of 2.7.
    bar = {"dbn": -7.2, "autoencoder": -0.8}.get(kind, 0.9)
    assert model.score(*data_for(kind, seed=1)) > bar
    assert len(model.history_["loss"]) == model.n_iter_


def test_the_container_threads_and_progress_bar_change_nothing(kind, model, data, capsys):
    X, y = data
    other = quick_deep(kind, n_threads=2, verbose=1).fit(sparse.csr_array(X), list(y))
    assert_array_equal(answers(other, X), answers(model, X))
    assert "loss" in capsys.readouterr().err


def test_a_row_alone_gives_the_same_in_the_same_precision(kind, model, data):
    X = data[0]
    assert_allclose(answers(model, X[5:6]), answers(model, X)[5:6])
    single = answers(model, X.astype(np.float32))
    assert single.dtype == (np.float64 if kind == "regressor" else np.float32)
    assert_allclose(single, answers(model, X), atol=1e-3)


@pytest.mark.parametrize("by_pickle", [False, True])
def test_it_comes_back_whole(model, data, tmp_path, by_pickle):
    model.save(tmp_path / "model")
    copy = pickle.loads(pickle.dumps(model)) if by_pickle else harmonium.load(tmp_path / "model")
    assert vars(copy).keys() == vars(model).keys()
    assert (repr(copy), copy.history_) == (repr(model), model.history_)
    assert_array_equal(answers(copy, data[0]), answers(model, data[0]))
    if hasattr(model, "sample"):
        assert_array_equal(copy.sample(5, random_state=1), model.sample(5, random_state=1))


def test_a_run_interrupted_in_every_stage_ends_like_an_unbroken_one(kind, model, data, tmp_path):
    begin, updates = Optimizer.begin, []

    def pressing(*arguments):
        updates.append(None)
        if len(updates) % 101 == 0:
            signal.raise_signal(signal.SIGINT)
        return begin(*arguments)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Optimizer, "begin", pressing)
        resumed = None
        while resumed is None:
            with suppress(KeyboardInterrupt):
                resumed = quick_deep(kind).fit(*data, checkpoint=tmp_path / "run")
    signal.signal(signal.SIGINT, usual)
    assert len(updates) > 202
    assert resumed.history_ == model.history_
    for other in resumed, harmonium.load(tmp_path / "run"):
        assert_array_equal(answers(other, data[0]), answers(model, data[0]))
    with pytest.raises(ValueError, match="not of this run"):
        quick_deep(kind).fit(data[0][::-1], data[1], checkpoint=tmp_path / "run")


def test_a_callback_sees_a_usable_model_and_can_stop_the_run(kind, data):
    seen = []

    def watch(model):
        seen.append(answers(model, data[0]))
        return model.n_iter_ == 3

    stopped = quick_deep(kind).fit(*data, callback=watch)
    assert len(seen) == 3
    assert_array_equal(answers(stopped, data[0]), seen[-1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_early_stopping_keeps_the_best_epoch(kind, data):
    X, y = data
    noise = np.random.default_rng(0).integers(2, size=X.shape)
    against = {"X_val": noise} if kind in ("dbn", "autoencoder") else {"X_val": 1 - X, "y_val": y}
    seen = []
    model = quick_deep(kind, early_stopping=True)
    model.fit(X, y, callback=lambda m: seen.append(answers(m, X)), **against)
    losses = np.array(model.history_["val_loss"])
    best = np.argmin(losses / 1000 + model.history_.get("val_error_rate", 0))
    assert best < model.n_iter_ - 1
    assert_array_equal(answers(model, X), seen[best])


def test_it_takes_a_mixed_table(kind):
    frame = table()
    y = frame.pop("grams") if kind == "regressor" else frame.grams > 4000
    model = quick_deep(kind).fit(frame, y)
    if hasattr(model, "predict"):
        assert model.score(frame, y) > 0.85
    else:
        rebuilt = model.reconstruct(frame)
        assert isinstance(rebuilt, pd.DataFrame)
        assert np.corrcoef(rebuilt.grams, frame.grams)[0, 1] > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_in_a_pipeline_and_a_grid_search(kind, data):
    model = quick_deep(kind)
    name = "n_components" if kind == "hybrid" else "rbm__weight_decay"
    grid = {f"{type(model).__name__.lower()}__{name}": [1, 8] if kind == "hybrid" else [0, 9]}
    scoring = "neg_log_loss" if kind in CLASSIFIERS else None  # accuracies would tie
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, grid, cv=2, scoring=scoring, error_score="raise")
    first, second = search.fit(*data).cv_results_["mean_test_score"]
    assert first != second


def test_a_failed_fit_loses_nothing(model, data):
    X, y = data
    before = answers(model, X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :5], y, sample_weight=[1, 2])
    assert_array_equal(answers(model, X), before)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:One layer needs no")
@pytest.mark.parametrize("sizes", [(1,), (1, 5)], ids=str)
def test_degenerate_shapes_work(kind, data, sizes):
    X, y = data[0][:6, :1], data[1][:6]
    shape = {"n_components": 1} if kind == "hybrid" else {"hidden_layer_sizes": sizes}
    assert np.isfinite(answers(quick_deep(kind, **shape).fit(X, y), X)).all()
