"""Two stacked convolutional RBMs, and a linear classifier on the second one's pools."""

import common
import numpy as np
from deep import split
from sklearn.linear_model import RidgeClassifierCV, SGDClassifier
from sklearn.pipeline import make_pipeline

from harmonium import ConvolutionalRBM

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


if __name__ == "__main__":
    common.run_cases(__doc__, digits, fashion, validate="score the last 10,000 training images")
