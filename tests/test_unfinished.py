"""A model knows whether its training ended, and its file says so."""

import warnings

import pytest
from numpy.testing import assert_array_equal
from samples import answers, clusters, data_for, documents, quick, quick_deep, same_weights, tastes

import harmonium
from harmonium._training.monitor import MonitoredRows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RUNS = {
    "rbm": lambda: (quick(n_iter=3), [clusters()]),
    "deep": lambda: (quick_deep("backprop", n_iter=3), data_for("backprop")),
    "imputer": lambda: (harmonium.RBMImputer(3, n_iter=3), [clusters()]),
    "topics": lambda: (harmonium.RBMTopicModel(3, n_iter=3), [documents()[0]]),
    "ratings": lambda: (harmonium.RBMRecommender(2, n_iter=3), [tastes()[0]]),
}


def interrupt(*_):
    raise KeyboardInterrupt


def saved_and_loaded(model, folder):
    model.save(folder / "model")
    return harmonium.load(folder / "model")


@pytest.mark.parametrize("kind", RUNS)
def test_load_warns_until_a_fit_has_ended(kind, tmp_path):
    model, data = RUNS[kind]()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, callback=interrupt)
    for _ in range(2):
        with pytest.warns(UserWarning, match="unfinished model: it was saved after epoch 1"):
            model = saved_and_loaded(model, tmp_path)
    model.fit(*data, callback=lambda model: model.n_iter_ == 2)  # which ends it on purpose
    with warnings.catch_warnings(action="error"):
        assert saved_and_loaded(model, tmp_path).n_iter_ == 2


def test_a_refit_that_stops_before_it_has_a_whole_model_leaves_the_old_one(monkeypatch):
    X, y = data_for("backprop")
    model = quick_deep("backprop").fit(X, y)
    before = answers(model, X)
    monkeypatch.setattr("harmonium._models.rbm.monitor.RBMMonitor.measure", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[::2], y[::2])
    assert_array_equal(answers(model, X), before)


def test_a_warm_start_that_stops_before_training_leaves_a_finished_model(monkeypatch, tmp_path):
    model = quick(warm_start=True).fit(clusters())
    monkeypatch.setattr(MonitoredRows, "__init__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(clusters())
    monkeypatch.undo()
    with warnings.catch_warnings(action="error"):
        assert same_weights(saved_and_loaded(model, tmp_path), quick().fit(clusters()))
