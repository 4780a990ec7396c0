"""Small data sets with structure to learn."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from harmonium import (
    DBM,
    DBN,
    RBM,
    ConditionalRBM,
    ConvolutionalRBM,
    DBNClassifier,
    DBNRegressor,
    DeepAutoencoder,
    RBMClassifier,
)
from harmonium._models.rbm.config import TrainingConfig

# One step of it is the gradient itself.
PLAIN = TrainingConfig(
    algorithm="pcd",
    n_gibbs_steps=1,
    n_chains=1000,
    centered=False,
    optimizer="sgd",
    learning_rate=1.0,
    schedule="constant",
    momentum=0.0,
    weight_decay=0.0,
    batch_size=1000,
)


def clusters(n_rows=200, n_columns=12, seed=0):
    """Three fixed patterns, with one bit in twenty flipped."""
    patterns = np.random.default_rng(99).random((3, n_columns)) < 0.5
    rng = np.random.default_rng(seed)
    noise = rng.random((n_rows, n_columns)) < 0.05
    return (patterns[rng.integers(3, size=n_rows)] ^ noise).astype(float)


def digits():
    """scikit-learn's 1,797 digits, binarised and shuffled."""
    return np.random.default_rng(0).permutation(load_digits().data > 7).astype(np.float32)


def quick(n_components=6, **params):
    """Enough updates to learn `clusters`, and no more."""
    return RBM(n_components, **{"n_iter": 25, "batch_size": 20, "random_state": 0, **params})


def from_oracle(oracle, **params):
    weights, visible_bias, hidden_bias = oracle.parameters
    return RBM.from_parameters(weights.T, visible_bias, hidden_bias, **params)


def same_weights(first, second):
    names = ("components_", "intercept_visible_", "intercept_hidden_")
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in names)


def independent_score(train, test):
    chances = (train.sum(axis=0) + 1) / (len(train) + 2)
    return np.mean(test @ np.log(chances) + (1 - test) @ np.log1p(-chances))


def labelled(n_rows=150, seed=0):
    """Noisy copies of three far-apart patterns, whose names are not in alphabetical order."""
    rng = np.random.default_rng(seed)
    codes = np.arange(n_rows) % 3
    patterns = np.eye(3, dtype=bool).repeat(4, axis=1)
    X = patterns[codes] ^ (rng.random((n_rows, 12)) < 0.05)
    return X.astype(float), np.array(["z", "a", "m"])[codes]


def table(n_rows=300, seed=0):
    """Two kinds of animal, in columns of every type and scale."""
    rng = np.random.default_rng(seed)
    big = rng.random(n_rows) < 0.3
    return pd.DataFrame(
        {
            "grams": rng.normal(np.where(big, 5000, 3000), 200),
            "metres": rng.normal(np.where(big, 0.06, 0.04), 0.003),
            "home": np.where(big, "north", rng.choice(["south", "west"], n_rows)),
            "swims": big ^ (rng.random(n_rows) < 0.05),
        }
    )


def hidden(X, share=0.2, seed=0):
    """With this share of the cells missing."""
    gaps = np.random.default_rng([seed, 1]).random(X.shape) < share
    return X.mask(gaps) if isinstance(X, pd.DataFrame) else np.where(gaps, np.nan, X)


def quick_deep(kind, **params):
    """Each deep estimator, with enough updates to learn `labelled` and no more."""
    brief = {"hidden_layer_sizes": (8, 6), "rbm": quick(n_iter=20, random_state=None)}
    tuned = {**brief, "n_iter": 30, "batch_size": 20, "learning_rate": 0.03}
    model = {
        "dbn": DBN(**brief, n_wake_sleep_iter=12),
        "autoencoder": DeepAutoencoder(**tuned).set_params(hidden_layer_sizes=(8, 2)),
        "backprop": DBNClassifier(**tuned),
        "wake_sleep": DBNClassifier(**tuned, fine_tune="wake_sleep"),
        "regressor": DBNRegressor(**tuned),
        "hybrid": RBMClassifier(8, n_iter=30, batch_size=20),
    }[kind]
    return model.set_params(**{"random_state": 0, **params})


DEEP = ["dbn", "autoencoder", "backprop", "wake_sleep", "regressor", "hybrid"]
CLASSIFIERS = ["backprop", "wake_sleep", "hybrid"]


def data_for(kind, **options):
    X, y = labelled(**options)
    return X, np.unique(y, return_inverse=True)[1] * 100.0 if kind == "regressor" else y


def answers(model, X):
    """The numbers that a model of any kind gives for rows."""
    method = next(filter(partial(hasattr, model), ["predict_proba", "predict", "transform"]))
    return getattr(model, method)(X)


def documents():
    """Counts of 24 words, and each document's subject. A subject favours its own 8 words."""
    rng = np.random.default_rng(0)
    subjects = rng.integers(3, size=300)
    chances = np.where(np.arange(24) // 8 == subjects[:, None], 0.9 / 8, 0.1 / 16)
    counts = rng.multinomial(rng.integers(10, 60, size=300), chances)
    counts.flags.writeable = False
    return counts, subjects


def tastes(visible="gaussian"):
    """Ratings to train on and to test. Even users like even items, and odd users odd ones."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((80, 40)) < 0.5)
    stars = np.where((users + items) % 2, 2, 4) + rng.normal(0, 0.5, len(users))
    table = pd.DataFrame({"user": users, "item": items, "rating": stars.round().clip(1, 5)})
    is_test = rng.random(len(table)) < 0.15
    parts = table[~is_test], table[is_test]
    return (
        [x.loc[x.rating > 3, ["user", "item"]] for x in parts] if visible == "implicit" else parts
    )


def rounds(n_frames=300, seed=0):
    """One bit that goes round four columns, with one cell in twenty flipped."""
    noise = np.random.default_rng(seed).random((n_frames, 4)) < 0.05
    return (np.eye(4, dtype=bool)[np.arange(n_frames) % 4] ^ noise).astype(float)


def waves(n_frames=200):
    angles = np.arange(n_frames)[:, None] / 3 + [0, 1.5]
    return np.sin(angles) + np.random.default_rng(0).normal(0, 0.03, angles.shape)


def bars(n_images=160, seed=0):
    """Images of 12 x 12, each with a short thick bar anywhere; and whether that is upright."""
    rng, images = np.random.default_rng(seed), np.zeros((n_images, 12, 12))
    for number, image in enumerate(images):
        top, left = rng.integers(1, 10), rng.integers(1, 5)
        (image.T if number % 2 else image)[top : top + 2, left : left + 7] = 1
    return images, np.arange(n_images) % 2


FAMILY = ["conditional", "dbm", "convolutional"]


def quick_family(kind, **params):
    """An estimator, and data for it."""
    model, X = {
        "conditional": (ConditionalRBM(4), np.hstack([waves(80), rounds(80)])),
        "dbm": (DBM((5, 3), rbm=quick(n_iter=3, random_state=None)), clusters(80)),
        "convolutional": (ConvolutionalRBM(3), bars(80)[0]),
    }[kind]
    return model.set_params(n_iter=6, batch_size=20, random_state=0, **params), X
