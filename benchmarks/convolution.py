"""Linear classifiers on the pools of one convolutional RBM, and of two that are stacked."""

import common
import numpy as np
from deep import split
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, SGDClassifier
from sklearn.pipeline import make_pipeline

from harmonium import RBM, ConvolutionalRBM

N_FITTED = 20_000  # filters are shared between places, so more images add little


def digits(folder, validate, name="mnist"):
    (X, y), (X_scored, y_scored) = split(folder, validate, name)
    layers = make_pipeline(
        ConvolutionalRBM(32, filter_size=5, sparsity_target=0.08, random_state=0),
        ConvolutionalRBM(320, filter_size=5, random_state=0),
    )
    seconds, _ = common.timed(layers.fit, X[:N_FITTED])
    print(f"{name}: {layers[0].visible_} pixels, fitted in {seconds:.0f} s")
    inputs = {"pools": map(layers.transform, (X, X_scored)), "pixels": (X, X_scored)}
    for kind, (train, scored) in inputs.items():
        few = RidgeClassifierCV(np.logspace(0, 3, 7)).fit(train[:1000], y[:1000])
        svm = SGDClassifier(alpha=5e-5, average=100_000, max_iter=6, tol=None, random_state=0)
        errors = (1 - model.score(scored, y_scored) for model in (svm.fit(train, y), few))
        print("  {}: {:.2%} error; from 1,000 labels {:.2%}".format(kind, *errors))


def fashion(folder, validate):
    digits(folder, validate, "fashion-mnist")


def defaults(folder, validate):
    """From 6,000 images of Fashion-MNIST, of which 1,000 have labels."""
    (X, y), (X_scored, y_scored) = split(folder, validate, "fashion-mnist")
    for model in ConvolutionalRBM(random_state=0), RBM(algorithm="pcd", random_state=0):
        train, scored = map(model.fit(X[:6000]).transform, (X[:1000], X_scored))
        for linear in RidgeClassifierCV(np.logspace(0, 3, 7)), LogisticRegression(max_iter=1000):
            error = 1 - linear.fit(train, y[:1000]).score(scored, y_scored)
            print(f"{type(model).__name__}, {type(linear).__name__}: {error:.2%} error")


if __name__ == "__main__":
    cases = defaults, digits, fashion
    common.run_cases(__doc__, *cases, validate="score the last 10,000 training images")
