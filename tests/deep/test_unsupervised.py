import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import all_states, follows
from samples import clusters, labelled, quick_deep
from sklearn.exceptions import ConvergenceWarning

X = clusters()


@pytest.mark.parametrize("kind", ["dbn", "autoencoder"])
def test_reconstruction_is_up_then_down_in_the_users_units(kind):
    pixels = 255 * X
    model = quick_deep(kind).fit(pixels)
    rebuilt = model.reconstruct(pixels)
    assert_allclose(model.inverse_transform(model.transform(pixels)), rebuilt)
    error = np.square(rebuilt - pixels).sum(axis=1).mean()
    assert model.reconstruction_error(pixels) == pytest.approx(error)
    assert error < 0.8 * pixels.var(axis=0).sum()


def test_an_autoencoders_code_is_linear_and_fine_tuning_helps():
    model = quick_deep("autoencoder").fit(X)
    errors = model.history_["reconstruction_error"]
    assert model.transform(X).min() < 0
    assert errors[-1] < 0.9 * errors[0]


@pytest.mark.slow
def test_an_autoencoder_keeps_the_variance_of_faint_grey_values():
    grey = 0.4 + 0.2 * np.random.default_rng(0).permutation(labelled()[0])
    errors = [
        quick_deep("autoencoder", n_iter=100, weight_decay=decay)
        .fit(grey)
        .reconstruction_error(grey)
        for decay in ("auto", 0)
    ]
    assert errors[0] < 1.5 * errors[1] < 0.5 * grey.var(axis=0).sum()


def test_without_wake_sleep_the_layers_are_the_stacked_rbms():
    model = quick_deep("dbn", n_wake_sleep_iter=0).fit(X)
    first, second = model.transform_layers(X)
    assert_allclose(first, model.layers_[0].transform(X))
    assert_allclose(second, model.layers_[1].transform(first))
    assert_allclose(second, model.transform(X))


def test_wake_sleep_that_does_harm_names_the_rate():
    with pytest.warns(ConvergenceWarning, match="raised the loss.*1000 is probably too high"):
        quick_deep("dbn", learning_rate=1000).fit(X)


def test_wake_sleep_settings_for_one_layer_are_warned_of():
    with pytest.warns(UserWarning, match="One layer needs no wake-sleep"):
        quick_deep("dbn", hidden_layer_sizes=(5,)).fit(X)


def test_one_layer_is_an_rbm_whose_bound_is_its_likelihood():
    model = quick_deep("dbn", hidden_layer_sizes=(5,), n_wake_sleep_iter="auto").fit(X)
    assert_allclose(model.log_likelihood_bound(X), model.layers_[0].score_samples(X))
    tiny = quick_deep("dbn", hidden_layer_sizes=(3,), n_wake_sleep_iter="auto").fit(X[:, :5])
    chances = np.exp(tiny.log_likelihood_bound(all_states(5)))
    assert follows(tiny.sample(20_000, random_state=0), chances)


def test_wake_sleep_raises_the_bound_and_it_stays_below_the_chance_of_each_row():
    rows = X[:, :6]
    before, after = (
        quick_deep("dbn", n_wake_sleep_iter=n, rbm__n_iter=5, learning_rate=0.02).fit(rows)
        for n in (0, 100)
    )
    assert after.score(rows) > before.score(rows) + 0.2
    assert 0.5 < np.exp(after.log_likelihood_bound(all_states(6))).sum() < 1


def test_a_sampled_bound_does_not_depend_on_the_other_rows():
    model = quick_deep("dbn", hidden_layer_sizes=(14, 4)).fit(X)
    assert_allclose(model.log_likelihood_bound(X[9:3:-1]), model.log_likelihood_bound(X)[9:3:-1])
