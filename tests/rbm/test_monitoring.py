import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import clusters, digits, quick
from sklearn.exceptions import ConvergenceWarning

from harmonium import RBM

X, VALIDATION = clusters(100, 8), clusters(60, 8, seed=1)


def test_history_holds_what_the_public_methods_give():
    model = quick(n_iter=60).fit(X, X_val=VALIDATION)
    assert {len(values) for values in model.history_.values()} == {60}
    last = {name: values[-1] for name, values in model.history_.items()}
    assert 0 < last.pop("update_ratio") < model.history_["update_ratio"][10]
    expected = {
        "reconstruction_error": model.reconstruction_error(X),
        "pseudo_log_likelihood": model.pseudo_log_likelihood(X).mean(),
        "hidden_activity": model.transform(X).mean(),
        "val_reconstruction_error": model.reconstruction_error(VALIDATION),
        "val_pseudo_log_likelihood": model.pseudo_log_likelihood(VALIDATION).mean(),
        "free_energy_gap": model.free_energy(VALIDATION).mean() - model.free_energy(X).mean(),
    }
    assert last == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*independent columns")
def test_a_callback_sees_a_usable_model_and_can_stop_the_run():
    weights = []

    def watch(model):
        weights.append(model.components_)
        return model.n_iter_ == 3

    model = quick(batch_size=100).fit(X, callback=watch)
    assert model.n_iter_ == len(weights) == 3
    ratio = np.linalg.norm(weights[2] - weights[1]) / np.linalg.norm(weights[2])
    assert model.history_["update_ratio"][-1] == pytest.approx(ratio, rel=1e-4)


def test_metrics_that_start_late_are_padded():
    model = quick(n_iter=50, warm_start=True).fit(X).fit(X, X_val=VALIDATION)
    assert np.isnan(model.history_["free_energy_gap"]).tolist() == [True] * 50 + [False] * 50


def test_tempering_reports_even_swap_rates():
    model = quick(algorithm="pt", n_iter=200).fit(X)
    assert model.history_["swap_rate"][-1] == pytest.approx(model.swap_rates_.mean())
    assert 0.3 < model.swap_rates_.min() < model.swap_rates_.max() < model.swap_rates_.min() + 0.2


def overfitting(**params):
    return RBM(64, weight_decay=0, n_iter=800, random_state=0, **params)


@pytest.mark.slow
def test_early_stopping_keeps_the_best_epoch():
    train, held_out = digits()[:30], digits()[1000:1200]
    seen = []
    model = overfitting(early_stopping=True)
    model.fit(train, X_val=held_out, callback=lambda m: seen.append(m.components_))
    best = np.argmax(model.history_["val_pseudo_log_likelihood"])
    assert best + 1 < model.n_iter_ < 800
    assert_allclose(model.components_, seen[best], rtol=0)

    with pytest.warns(ConvergenceWarning, match="overfitted: raise weight_decay"):
        unstopped = overfitting().fit(train, X_val=held_out)
    assert model.score(held_out) > unstopped.score(held_out) + 3
    assert unstopped.history_["free_energy_gap"][-1] > 10


def test_early_stopping_holds_rows_out_by_itself():
    model = overfitting(early_stopping=True).fit(digits()[:40])
    assert model.batch_size_ == 36
    assert model.n_iter_ < 800


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_wild_rate_is_named(method):
    with pytest.warns(ConvergenceWarning, match=r"diverged.*learning_rate=1000 "):
        model = getattr(quick(learning_rate=1000), method)(digits())
    assert np.isfinite(model.transform(digits())).all()


def test_overflow_is_an_error_that_leaves_the_old_model():
    model = quick(n_iter=60).fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate=1000 "):
        model.set_params(learning_rate=1000, weight_decay=1.0).fit(digits())
    assert_allclose(model.transform(X), before, rtol=0)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"learning_rate": 5.0}, "learning_rate=5 is probably too high"),
        ({"learning_rate": 1e-5}, "learning_rate=1e-05 is probably too low"),
        ({"n_iter": 1, "batch_size": 1000}, "only 2 updates"),
        ({"weight_decay": 10.0}, "penalties too strong"),
    ],
)
def test_a_model_no_better_than_independent_columns_is_flagged(params, cause):
    with pytest.warns(ConvergenceWarning, match=f"no better than independent columns.*{cause}"):
        quick(30, **{"n_iter": 5, **params}).fit(digits())


def test_dead_and_saturated_units_are_counted():
    start = RBM.from_parameters(np.zeros((4, 8)), np.zeros(8), [-30, -30, 30, 0], warm_start=True)
    with pytest.warns(ConvergenceWarning, match=r"2 are dead \(always off\) and 1 saturated"):
        start.set_params(n_iter=5).fit(X)


def test_an_unreliable_estimate_is_flagged():
    weights = 3 * np.random.default_rng(0).normal(size=(40, 60))
    model = RBM.from_parameters(weights, np.zeros(60), np.zeros(40))
    with pytest.warns(UserWarning, match="unreliable.*n_temperatures=30"):
        model.log_partition(n_temperatures=3)
