"""Two stacked convolutional RBMs, and ridge regression on both layers' pooled maps."""

import common
import numpy as np
from deep import split
from scipy import linalg

from harmonium import ConvolutionalRBM

PENALTIES = 3, 10, 30, 100, 300, 1000


def ridge_error(features, X, y, X_scored, y_scored):
    """The last sixth of the labelled rows chooses the penalty. Features are never all held."""

    def moments(X, y):
        gram = pulls = 0
        for first in range(0, len(X), 5000):
            own = features(X[first : first + 5000])
            gram, pulls = (
                gram + own.T @ own,
                pulls + own.T @ np.eye(10, dtype="f4")[y[first:][:5000]],
            )
        return gram, pulls

    def error(gram, pulls, penalty, rows, y):
        weights = linalg.solve(
            gram + penalty * np.eye(len(gram), dtype="f4"), pulls, assume_a="pos"
        )
        return np.mean((rows @ weights).argmax(axis=1) != y)

    n_kept = len(X) * 5 // 6
    kept, held_out = moments(X[:n_kept], y[:n_kept]), (features(X[n_kept:]), y[n_kept:])
    penalty = min(PENALTIES[::-1], key=lambda penalty: error(*kept, penalty, *held_out))
    whole = map(np.add, kept, moments(X[n_kept:], y[n_kept:]))
    return error(*whole, penalty, features(X_scored), y_scored)


def digits(folder, validate, name="mnist"):
    (X, y), scored = split(folder, validate, name)
    some = X[:20_000]  # filters are shared, so more images add little
    seconds, first = common.timed(ConvolutionalRBM(random_state=0).fit, some)
    more, second = common.timed(ConvolutionalRBM(160, random_state=0).fit, first.transform(some))
    print(f"{name}: {first.visible_} pixels, fitted in {seconds:.0f} s and {more:.0f} s")

    def features(images):
        lower = first.transform(images)
        return np.hstack([lower, second.transform(lower), np.ones((len(images), 1), "f4")])

    for n_labels in 1000, len(X):
        ours, plain = (
            ridge_error(f, X[:n_labels], y[:n_labels], *scored) for f in (features, np.asarray)
        )
        print(f"{name}, {n_labels:,} labels: {ours:.2%}; on the pixels {plain:.2%}")


def fashion(folder, validate):
    digits(folder, validate, "fashion-mnist")


if __name__ == "__main__":
    common.run_cases(__doc__, digits, fashion, validate="score the last 10,000 training images")
