"""The deep models beside scikit-learn's multi-layer perceptrons."""

import warnings

import common
import numpy as np
from sklearn.datasets import load_diabetes, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harmonium
from harmonium import DBNClassifier, DBNRegressor


def regress(title, X, y, peer):
    """Default settings on unscaled columns. The peer is given scaled ones."""
    ours = DBNRegressor(random_state=0)
    for named, model in (ours, ours), (peer, make_pipeline(StandardScaler(), peer)):
        scores = cross_val_score(model, X, y, cv=KFold(5, shuffle=True, random_state=0))
        print(f"{title}, {type(named).__name__}: R² {scores.mean():.3f}")


def concrete(folder):
    X = harmonium.read_data(folder / "tables" / "concrete.csv")
    y = X.pop("strength")
    peer = MLPRegressor(hidden_layer_sizes=(256, 256), max_iter=2000, random_state=0)
    regress("concrete", X, y, peer)


def diabetes(_):
    regress("diabetes", *load_diabetes(return_X_y=True), RidgeCV())


def small_digits(_):
    """Default settings on scikit-learn's 8 x 8 digits, whose values run from 0 to 16."""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    for model in DBNClassifier(random_state=0), MLPClassifier((256, 256), random_state=0):
        print(f"digits, {type(model).__name__}: {model.fit(X, y).score(X_test, y_test):.3f}")


def epoch(folder):
    """The whole `fit` of one epoch of Adam on MNIST, in float32."""
    X, y = common.labelled_mnist(folder)
    for layers in (256, 256), (500, 500, 2000):
        peer = MLPClassifier(layers, batch_size=128, max_iter=1)
        ours = DBNClassifier(layers, batch_size=128, n_iter=1, pretrain=False)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            ours.fit(X[:2000], y[:2000])  # compiles
            times = [[common.timed(m.fit, X, y)[0] for m in (peer, ours)] for _ in range(3)]
        theirs, own = np.median(times, axis=0)
        print(f"{layers}: MLPClassifier {theirs:.2f} s, ours {own:.2f} s, {theirs / own:.1f}x")


if __name__ == "__main__":
    common.run_cases(__doc__, concrete, diabetes, small_digits, epoch)
