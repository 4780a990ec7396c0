"""Fine-tuning a model that is fitted already."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import DEEP, answers, data_for, hidden, labelled, quick, quick_deep, table

import harmonium
from harmonium import DBN, RBM, DBNClassifier

X, Y = labelled()


@pytest.fixture(scope="module")
def rbm():
    return quick(8).fit(X)


@pytest.fixture(scope="module")
def dbn():
    return quick_deep("dbn").fit(X)


@pytest.mark.parametrize("kind", DEEP)
def test_an_rbm_is_the_first_layer_and_stays_as_it_was(kind, rbm, tmp_path):
    before = pickle.dumps(rbm)
    model = quick_deep(kind).fit(*data_for(kind), start_from=rbm)
    if kind != "hybrid":  # whose one RBM goes on learning
        assert_array_equal(model.layers_[0].components_, rbm.components_)
    if hasattr(model, "predict"):
        assert model.score(*data_for(kind, seed=1)) > 0.85
    model.save(tmp_path / "model")
    assert_array_equal(answers(harmonium.load(tmp_path / "model"), X), answers(model, X))
    model.layers_[0].components_[:] = 0
    assert pickle.dumps(rbm) == before


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["dbn", "autoencoder", "backprop", "regressor"])
def test_a_dbn_gives_the_weights_that_wake_sleep_left(kind, dbn):
    model = quick_deep(kind, hidden_layer_sizes=(8, 6), learning_rate=1e-12)
    model.fit(*data_for(kind), start_from=dbn)
    assert not np.allclose(dbn.coefs_[0], dbn.layers_[0].components_.T, atol=0.001)
    assert_allclose(model.hidden_features(X), dbn.transform(X), atol=1e-5)
    if hasattr(model, "reconstruct"):
        assert_allclose(model.reconstruct(X), dbn.reconstruct(X), atol=1e-5)


def test_labels_join_a_dbns_top_and_no_epochs_give_the_pretrained_classifier(dbn):
    model = quick_deep("wake_sleep", n_iter=0).fit(X, Y, start_from=dbn)
    assert (model.n_iter_, model.history_) == (0, {})
    assert_array_equal(model.coefs_[0], dbn.coefs_[0])
    assert model.score(*labelled(seed=1)) > 0.9


@pytest.fixture(scope="module")
def by_hand():
    first = quick(8, n_iter=60).fit(X)
    return first, quick(12, n_iter=60).fit(first.transform(X))


@pytest.mark.parametrize("kind", [kind for kind in DEEP if kind != "hybrid"])
def test_rbms_that_were_stacked_by_hand_are_the_layers(kind, by_hand, tmp_path):
    (rbm, second), model = by_hand, quick_deep(kind)
    model.set_params(hidden_layer_sizes=(8, 12, 10) if kind == "wake_sleep" else (8, 12))
    model.fit(*data_for(kind), start_from=[rbm, second])
    features = model.layers_[1].transform(model.layers_[0].transform(X))
    assert_array_equal(features, second.transform(rbm.transform(X)))
    if hasattr(model, "predict"):
        assert model.score(*data_for(kind, seed=1)) > 0.85
    model.save(tmp_path / "model")
    assert_array_equal(answers(harmonium.load(tmp_path / "model"), X), answers(model, X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rbms_that_do_not_fit_together_are_named(by_hand, dbn):
    rbm, second = by_hand
    features, rectified = rbm.transform(X), quick(8, hidden="relu").fit(X)
    for start, message in [
        ([second, second], r"start_from\[1\] takes 8 columns, but start_from\[0\] gives 12"),
        ([rbm, quick(6, visible="gaussian").fit(features)], "visible='bernoulli'"),
        ([rbm, quick(6, input_range=(0, 2)).fit(features)], r"input_range=\(0, 1\)"),
        ([rectified, quick(6).fit(rectified.transform(X))], "relu units .* Leave it out"),
        ([rbm, RBM()], "not fitted"),
        ([dbn, second], r"not \[DBN, RBM\]"),
        ([], r"not \[\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            DBNClassifier().fit(X, Y, start_from=start)


def test_sizes_that_were_left_out_follow_the_model(dbn):
    model = DBNClassifier(n_iter=20, batch_size=20, random_state=0).fit(X, Y, start_from=dbn)
    assert [weights.shape for weights in model.coefs_] == [(12, 8), (8, 6), (6, 3)]


def test_arrays_from_elsewhere_can_be_built_upon(rbm):
    arrays = rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_
    model = quick_deep("dbn").fit(X, start_from=RBM.from_parameters(*arrays))
    assert model.score(X) > rbm.score(X) - 0.5


def test_the_columns_keep_the_scale_and_categories_that_the_weights_expect():
    rows = table()
    start, some = quick(8).fit(rows), hidden(rows[rows.home != "north"], 0.05)
    model = quick_deep("dbn", n_wake_sleep_iter=0).fit(some, start_from=start)
    assert_allclose(model.transform_layers(rows)[0], start.transform(rows), atol=1e-6)
    with pytest.raises(ValueError, match="feature names should match"):
        quick_deep("dbn").fit(rows.rename(columns={"home": "place"}), start_from=start)


@pytest.mark.parametrize("kind", ["backprop", "wake_sleep"])
def test_a_checkpoint_resumes_only_from_the_same_start(kind, dbn, rbm, tmp_path):
    options = {"start_from": dbn, "checkpoint": tmp_path / "run"}
    quick_deep(kind).fit(X, Y, callback=lambda model: model.n_iter_ == 3, **options)
    with pytest.raises(ValueError, match="start_from differs"):
        quick_deep(kind).fit(X, Y, **options | {"start_from": rbm})
    resumed, whole = (
        quick_deep(kind).fit(X, Y, **options),
        quick_deep(kind).fit(X, Y, start_from=dbn),
    )
    assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))


def test_a_fitted_template_is_not_trained_again_in_silence(rbm):
    with pytest.warns(UserWarning, match="pass it to fit as start_from"):
        DBN((8,), rbm=rbm).fit(X)


def test_bad_starts_are_named(rbm, dbn):
    for model, rows, start, message in [
        (quick_deep("backprop"), X, RBM(), "not fitted"),
        (quick_deep("backprop"), X, "model.safetensors", "not a str"),
        (quick_deep("backprop"), X[:, :5], rbm, "5 features, but RBM is expecting 12"),
        (quick_deep("backprop", pretrain=False), X, rbm, "random weights"),
        (quick_deep("backprop", hidden_layer_sizes=(8,)), X, dbn, r"layers of \[8, 6\] units"),
        (harmonium.RBMClassifier(), X, dbn, "one hidden layer"),
        (quick_deep("backprop", n_iter=0), X, rbm, "output layer would stay random"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(rows, Y, start_from=start)
