"""Small data sets with structure to learn."""

import numpy as np
from sklearn.datasets import load_digits

from harmonium import RBM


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
