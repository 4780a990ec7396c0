"""What "auto" makes of values between 0 and 1, and of whole-number codes."""

import warnings

import numpy as np
import pytest
from sklearn import datasets
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import minmax_scale

from harmonium import DBM, DBN, RBM, DeepAutoencoder, RBMImputer
from harmonium.datasets import load_mnist_5k

DIGITS = datasets.load_digits().data[:500]
WINE = minmax_scale(datasets.load_wine().data)


def rng():
    return np.random.default_rng(0)


def chosen(X):
    return RBM(2, n_iter=1, random_state=0).fit(X).visible_


def photographs():
    image = datasets.load_sample_image("china.jpg")[..., 1]
    return extract_patches_2d(image, (8, 8), max_patches=200, random_state=0).reshape(200, -1) / 255


def features(n_components, n_iter):
    return RBM(n_components, n_iter=n_iter, random_state=0).fit_transform(DIGITS / 16)


MEASUREMENTS = {
    "scaled": lambda: WINE,
    "part of a scaled table": lambda: minmax_scale(datasets.load_breast_cancer().data)[::2],
    "wide and scaled": lambda: minmax_scale(rng().normal(size=(200, 100))),
    "wide and narrow": lambda: rng().normal(0.5, 0.02, (200, 100)),
    "rounded": lambda: rng().beta(5, 5, (200, 30)).round(3).astype(np.float32),
    "shares": lambda: rng().beta(2, 5, (200, 8)),
    "beside bits": lambda: np.c_[rng().random((178, 15)) < 0.3, WINE[:, :3]],
    "with missing cells": lambda: np.where(rng().random(WINE.shape) < 0.1, np.nan, WINE),
}
INTENSITIES = {
    "digits": lambda: DIGITS / 16,
    "scaled digits": lambda: minmax_scale(DIGITS),
    "mnist": lambda: load_mnist_5k()[0][:200],
    "photographs": photographs,
    "blurred bits": lambda: abs((rng().random((200, 6)) < 0.5) - rng().uniform(0, 0.1, (200, 6))),
    "few features": lambda: features(4, 80),
    "faint features": lambda: features(32, 10),
    "many features": lambda: features(256, 20),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", MEASUREMENTS | INTENSITIES)
def test_measurements_are_told_from_pixels_and_probabilities(name):
    X = (MEASUREMENTS | INTENSITIES)[name]()
    assert chosen(X) == ("gaussian" if name in MEASUREMENTS else "bernoulli")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [DBN, DBM, DeepAutoencoder, RBMImputer])
def test_other_models_follow_the_rule(kind):
    epochs = {"n_wake_sleep_iter": 0} if kind is DBN else {"n_iter": 1}
    model = kind(4, **epochs) if kind is RBMImputer else kind((4, 2), rbm=RBM(n_iter=1), **epochs)
    assert model.fit(WINE).visible_ == "gaussian"
    assert model.fit(INTENSITIES["mnist"]()).visible_ == "bernoulli"


def test_rates_that_break_their_pattern_or_pass_1_are_anomalies():
    rates = rng().uniform(0.1, 0.2, (400, 1)) * [1, 2, 3] + rng().normal(0, 0.005, (400, 3))
    model = RBM(8, n_iter=300, random_state=0).fit(rates[:300])
    odd = np.vstack([rates[300:] + np.array([0.05, -0.1, 0]), [0.15, 0.3, 1.2]])
    scores = model.score_samples(np.vstack([rates[300:], odd]))
    assert roc_auc_score(np.arange(201) < 100, scores) > 0.9
    assert scores.argmin() == 200


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("first", "n_letters"), [(0, 4), (0, 5), (1, 21)])
def test_the_codes_of_an_alignment_get_a_hint(first, n_letters):
    source = rng()
    sites = source.dirichlet(np.full(n_letters, 0.5), 60)
    X = first + np.column_stack([source.choice(n_letters, 200, p=site) for site in sites])
    with pytest.warns(UserWarning, match="visible='categorical'"):
        chosen(X)


def test_amounts_get_no_such_hint():
    source = rng()
    answers = source.normal(source.uniform(2, 4, 30), 1, (300, 30)).round().clip(1, 5)
    unanswered = answers * (source.random(answers.shape) < 0.7)
    counts = source.poisson(source.uniform(0.2, 6, 30), (300, 30))
    with warnings.catch_warnings(record=True, action="always") as given:
        for X in DIGITS, answers, unanswered, counts, source.integers(5, size=(300, 30)):
            chosen(X)
    assert not [x for x in given if "alignment" in str(x.message)]
