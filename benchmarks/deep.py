"""The deep models on MNIST: permutation-invariant, and with no augmentation.

Each is trained on the first 50,000 training images. Its settings were chosen on the other 10,000.
"""

import common
import numpy as np
from sklearn.decomposition import PCA

from harmonium import DBN, DBNClassifier, DeepAutoencoder, RBMClassifier

LAYERS = (500, 500, 2000)


def print_errors(name, predict, digits):
    parts = (digits.validation, digits.test)
    rates = [np.mean(predict(X) != y) for X, y in parts]
    print(f"{name}: validation {rates[0]:.2%}, test {rates[1]:.2%}")


def fitted(model, *data, **options):
    seconds, _ = common.timed(model.set_params(random_state=0).fit, *data, **options)
    print(f"{type(model).__name__} took {seconds / 60:.1f} minutes")
    return model


def backprop(folder):
    digits = common.mnist_split(folder)
    model = fitted(DBNClassifier(LAYERS), *digits.train)
    print_errors("back-propagation", model.predict, digits)


def wake_sleep(folder):
    digits = common.mnist_split(folder)
    model = fitted(DBNClassifier(LAYERS, fine_tune="wake_sleep"), *digits.train)

    def predict_before(X):
        first, second, top = model.layers_
        features = second.transform(first.transform(X))
        labelled = (np.insert(features, features.shape[1], digit, axis=1) for digit in range(10))
        return np.argmin(list(map(top.free_energy, labelled)), axis=0)

    print_errors("before wake-sleep", predict_before, digits)
    print_errors("after wake-sleep", model.predict, digits)


def autoencoder(folder):
    (train, _), (validation, _), (test, _) = common.mnist_split(folder)
    model = fitted(DeepAutoencoder((1000, 500, 250, 30)), train)
    errors = [model.reconstruction_error(X) for X in (validation, test)]
    print(f"autoencoder: validation {errors[0]:.2f}, test {errors[1]:.2f}")
    pca = PCA(30, random_state=0).fit(train)
    errors = np.square(pca.inverse_transform(pca.transform(test)) - test).sum(axis=1)
    print(f"PCA: test {errors.mean():.2f}")


def hybrid(folder):
    digits = common.mnist_split(folder)
    print_errors("hybrid", fitted(RBMClassifier(1000), *digits.train).predict, digits)


def bound(folder):
    digits = common.mnist_split(folder)
    model = fitted(DBN((500, 2000)), digits.train[0])
    parts = common.binarised(digits.validation[0]), common.reference_test_set(folder)
    for name, X in zip(("validation", "test"), parts, strict=True):
        print(f"{name}: first layer {model.layers_[0].score(X):.2f}, bound {model.score(X):.2f}")


def few_labels(folder):
    """1,000 labels and the other rows unlabelled, beside the same network from random weights."""
    digits = common.mnist_split(folder)
    X, y = digits.train
    for seed in range(3):
        labelled, rest = np.split(np.random.default_rng(seed).permutation(len(X)), [1000])
        for pretrain in True, False:
            model = DBNClassifier((500, 500), pretrain=pretrain, random_state=seed)
            model.fit(X[labelled], y[labelled], X_unlabeled=X[rest] if pretrain else None)
            print_errors(f"seed {seed}, pretrain={pretrain}", model.predict, digits)


if __name__ == "__main__":
    common.run_cases(__doc__, backprop, wake_sleep, autoencoder, hybrid, bound, few_labels)
