import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, data_for, labelled, quick_deep
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import harmonium
from harmonium import DBNClassifier

X, Y = labelled()
each_classifier = pytest.mark.parametrize("kind", CLASSIFIERS)


@each_classifier
def test_columns_follow_the_sorted_classes(kind):
    model = quick_deep(kind).fit(X, Y)
    chances = model.predict_proba(X)
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert (model.classes_[chances.argmax(axis=1)] == Y).mean() > 0.95
    assert_allclose(chances.sum(axis=1), 1)


@pytest.mark.parametrize("classes", [[-3, 7, 10**12], [False, True, True], ["=a", "b", "ç"]])
def test_labels_of_any_type_survive_saving(classes, tmp_path):
    y = np.array(classes)[np.unique(Y, return_inverse=True)[1]]
    quick_deep("hybrid").fit(X, pd.Series(y)).save(tmp_path / "model")
    predicted = harmonium.load(tmp_path / "model").predict(X)
    assert list(map(type, predicted.tolist())) == list(map(type, y.tolist()))
    assert (predicted == y).mean() > 0.95


@pytest.mark.slow
@each_classifier
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_class_and_row_weights_set_the_odds(kind):
    """Each row comes with both labels, so only the weights tell them apart."""
    twice, y = np.tile(X, (2, 1)), np.repeat([0, 1], len(X))
    by_class = quick_deep(kind, class_weight={1: 4}).fit(twice, y)
    by_row = quick_deep(kind).fit(twice, y, sample_weight=1 + 3 * y)
    by_cluster = quick_deep(kind).fit(twice, y, sample_weight=1 + 3 * (y == np.tile(Y == "a", 2)))
    balanced = quick_deep(kind, class_weight="balanced").fit(twice, y, sample_weight=1 + 3 * y)
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    assert by_row.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.05)
    assert balanced.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.05)
    assert by_cluster.score(X, (Y == "a").astype(int)) > 0.9  # which the base rates cannot give


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model is no better")  # from the 15 rows alone
@each_classifier
def test_unlabelled_rows_teach_the_first_layer(kind):
    few = np.unique(Y, return_index=True)[1].repeat(5)
    unlabelled, test = labelled(600, seed=1)[0], labelled(200, seed=2)[0]
    alone = quick_deep(kind).fit(X[few], Y[few])
    helped = quick_deep(kind).fit(X[few], Y[few], X_unlabeled=unlabelled)
    if kind == "hybrid":
        test = np.column_stack([test, np.searchsorted(alone.classes_, labelled(200, seed=2)[1])])
    assert helped.layers_[0].score(test) > alone.layers_[0].score(test) + 0.2
    assert helped.score(X, Y) > 0.9


@pytest.mark.parametrize("kind", ["wake_sleep", "hybrid"])
def test_draws_of_a_class_look_like_it(kind):
    model = quick_deep(kind, n_iter=100).fit(X, Y)
    for label in model.classes_:
        drawn = model.sample(200, label=label, random_state=0)
        assert_array_equal(drawn.mean(axis=0).round(), X[label == Y].mean(axis=0).round())
    with pytest.raises(ValueError, match=r"'b', which is no class. Choose from \['a'"):
        model.sample(label="b")


@pytest.mark.parametrize(("width", "target"), [(50, None), (200, 0.2), (1000, 0.1)])
def test_a_wide_layer_that_learns_the_label_is_sparse(width, target):
    model = quick_deep("wake_sleep", hidden_layer_sizes=(100, width), n_iter=0).fit(X, Y)
    assert [rbm.sparsity_target for rbm in model.layers_] == [None, target]
    assert model.score(X, Y) > 0.9
    if target:
        assert model.hidden_features(X).mean() == pytest.approx(target, rel=0.25)


def test_only_generative_models_can_draw():
    with pytest.raises(AttributeError, match="fine_tune='wake_sleep'"):
        quick_deep("backprop").sample()
    assert not hasattr(quick_deep("hybrid", objective="discriminative"), "sample")


@pytest.mark.parametrize("objective", ["generative", "discriminative"])
def test_the_other_objectives_classify(objective):
    assert quick_deep("hybrid", objective=objective).fit(X, Y).score(*labelled(seed=1)) > 0.9


def test_a_regressor_takes_several_targets_on_any_scale():
    targets = np.column_stack([1e9 + 1e6 * (Y == "a"), 1e-8 * (Y == "m"), np.full(len(Y), 3.0)])
    predicted = quick_deep("regressor").fit(X, targets).predict(X)
    errors = np.square(predicted - targets).mean(axis=0)
    assert (errors[:2] < 0.1 * targets.var(axis=0)[:2]).all()
    assert_allclose(predicted[:, 2], 3, atol=0.05)


@pytest.mark.slow
def test_unrelated_columns_do_not_leave_the_network_linear():
    """Pre-training finds nothing here, and the best line has an R² of 0."""
    X = np.random.default_rng(0).random((400, 2))
    y = (X - 0.5).prod(axis=1)
    model = quick_deep("regressor", hidden_layer_sizes=(32, 32), rbm__weight_decay=1, n_iter=60)
    assert model.fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("kind", ["backprop", "regressor"])
def test_a_checkpoint_of_renamed_or_rescaled_targets_is_refused(kind, tmp_path):
    y = np.unique(Y, return_inverse=True)[1]
    quick_deep(kind).fit(X, y, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="y differs"):
        quick_deep(kind).fit(X, 4 * y, checkpoint=tmp_path / "run")


@each_classifier
def test_narrow_columns_between_0_and_1_are_standardised(kind):
    rates = 0.02 + 0.001 * X
    assert quick_deep(kind).fit(rates, Y).score(rates, Y) > 0.9


@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
def test_unlabelled_rows_count_towards_the_columns_family_and_scale(holder):
    wider = X * np.append(np.ones(11), 5000)
    model = quick_deep("hybrid").fit(X * (wider <= 1), Y, X_unlabeled=holder(wider))
    assert model.visible_ == "gaussian"
    assert model.score(wider, Y) > 0.9


def test_unlabelled_rows_that_nothing_uses_are_warned_of():
    with pytest.warns(UserWarning, match="pretrain=False it is not used"):
        quick_deep("regressor", pretrain=False).fit(*data_for("regressor"), X_unlabeled=X)


@pytest.mark.slow
def test_unlabelled_rows_move_the_border_to_the_gap_between_clusters():
    # Two long bands, with their labels at opposite ends, so that the labels alone tilt the border.
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    rows = np.column_stack([rng.uniform(-1, 1, 400), y + rng.normal(0, 0.05, 400)])
    known = np.flatnonzero(rows[:, 0] * (2 * y - 1) > 0.8)[:8]
    model = DBNClassifier(16, pretrain=False, n_iter=400, weight_decay=1e-4, random_state=0)
    model.fit(rows[known], y[known], X_unlabeled=rows)
    assert model.semi_supervised_
    assert model.score(rows, y) > 0.97 > 0.85 > model.fit(rows[known], y[known]).score(rows, y)


def test_class_weights_reach_the_validation_rows():
    history = quick_deep("backprop", class_weight={"a": 9}).fit(X, Y, X_val=X, y_val=Y).history_
    assert_allclose(history["val_loss"], history["loss"], rtol=1e-4)


def test_float32_rows_do_not_blur_a_target_with_a_large_offset():
    rows, y = X.astype(np.float32), 1.7e9 + 10 * (Y == "a")
    assert quick_deep("regressor").fit(rows, y).score(rows, y) > 0.9


def test_validation_targets_are_matched_by_name():
    y = pd.DataFrame({"u": X[:, 0], "v": 100 * X[:, 5]})
    history = quick_deep("regressor").fit(X, y, X_val=X, y_val=y[["v", "u"]]).history_
    assert_allclose(history["val_loss"], history["loss"], rtol=1e-4)


def test_without_pretraining_there_are_no_rbms():
    model = quick_deep("backprop", pretrain=False).fit(X, Y)
    assert model.layers_ == []
    assert model.score(X, Y) > 0.9


def test_a_templates_parameter_can_be_set_without_a_template():
    model = DBNClassifier().set_params(rbm__l1=0.1)
    assert (model.rbm.l1, DBNClassifier().rbm) == (0.1, None)


@pytest.mark.parametrize(("fine_tune", "algorithm"), [("backprop", "cd"), ("wake_sleep", "pcd")])
def test_pretraining_suits_the_fine_tuning_in_whatever_order_they_are_set(fine_tune, algorithm):
    other = "backprop" if fine_tune == "wake_sleep" else "wake_sleep"
    model = DBNClassifier((4, 3), n_iter=1, fine_tune=other).set_params(rbm__n_iter=1)
    model.set_params(fine_tune=fine_tune)
    assert repr(model.rbm) == "RBM(n_iter=1)"
    assert model.fit(X, Y).layers_[0].algorithm_ == algorithm


def test_a_checkpoint_resumes_if_its_template_spells_out_the_default(tmp_path):
    """As those do that format 2 has from `--pretrain-epochs`."""
    spelt = quick_deep("backprop", rbm__algorithm="cd", rbm__n_gibbs_steps=1)
    spelt.fit(X, Y, checkpoint=tmp_path / "run", callback=lambda model: model.n_iter_ == 28)
    epochs = []
    quick_deep("backprop").fit(X, Y, checkpoint=tmp_path / "run", callback=epochs.append)
    assert len(epochs) == 2


@pytest.mark.parametrize("kind", ["backprop", "regressor", "autoencoder"])
@pytest.mark.parametrize(("rate", "fault"), [(1e-9, "too low"), (1000, "too high")])
def test_a_useless_rate_is_named(kind, rate, fault):
    y = np.unique(Y, return_inverse=True)[1]
    with pytest.warns(ConvergenceWarning, match=f"learning_rate={rate:g} is probably {fault}"):
        quick_deep(kind, learning_rate=rate, pretrain=False).fit(X, y)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"y": Y[:9]}, "y has 9 rows, but needs one for each of 150"),
        ({}, {"y": np.zeros(150)}, "only one class"),
        ({}, {"y": [None, *Y[1:]]}, "row 0. Give rows without one as X_unlabeled"),
        ({}, {"y": X[:, 0] + 0.5}, "use DBNRegressor"),
        ({}, {"y": X[:, 0].astype("datetime64[D]")}, "Give numbers or text"),
        ({}, {"X_val": X}, "X_val was given without y_val"),
        ({}, {"X_val": X[:1], "y_val": ["b"]}, "y_val has 'b' in row 0"),
        ({}, {"X_unlabeled": X[:, :3]}, "3 features"),
        ({"class_weight": {"b": 2}}, {}, "class_weight names 'b'"),
        ({"hidden_layer_sizes": (4, 0)}, {}, "hidden_layer_sizes"),
        ({"rbm__n_iter": 0}, {}, "n_iter"),
        ({"fine_tune": "wake_sleep", "dropout": 0.5}, {}, "belong to fine_tune='backprop'"),
    ],
)
def test_bad_input_is_named(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        quick_deep("backprop", **params).fit(**{"X": X, "y": Y, **arguments})


@pytest.mark.slow
def test_label_emphasis_lowers_the_loss_of_wake_sleep():
    X, y = labelled()
    plain, emphatic = (
        quick_deep("wake_sleep", n_iter=10, label_emphasis=weight).fit(X, y).history_["loss"][-1]
        for weight in (0, 20)
    )
    assert emphatic < 0.5 * plain
    with pytest.raises(ValueError, match="belongs to fine_tune='wake_sleep'"):
        quick_deep("backprop", label_emphasis=1).fit(X, y)
