"""The deep models on MNIST: permutation-invariant, and with no augmentation."""

from unittest import mock

import common
import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.semi_supervised import LabelSpreading

from harmonium import DBM, DBN, DBNClassifier, DeepAutoencoder, RBMClassifier
from harmonium._tuning import backprop as fine_tuning

LAYERS = (500, 500, 2000)
N_HELD_OUT, N_FEW, N_TEMPERATURES = 10_000, 10_000, 30_000


def split(folder, validate, name="mnist"):
    """Images and labels to train on, and to score."""
    X, y = common.labelled_mnist(folder, "train", name)
    if validate:
        return (X[:-N_HELD_OUT], y[:-N_HELD_OUT]), (X[-N_HELD_OUT:], y[-N_HELD_OUT:])
    return (X, y), common.labelled_mnist(folder, "t10k", name)


def print_error(name, predict, X, y):
    print(f"{name}: {np.mean(predict(X) != y):.2%}")


def fitted(model, *data):
    seconds, _ = common.timed(model.set_params(random_state=0).fit, *data)
    print(f"{type(model).__name__} took {seconds / 60:.1f} minutes")
    return model


def backprop(folder, validate):
    train, scored = split(folder, validate)
    print_error("back-propagation", fitted(DBNClassifier(LAYERS), *train).predict, *scored)


def wake_sleep(folder, validate):
    before_and_after(DBNClassifier(LAYERS, fine_tune="wake_sleep"), *split(folder, validate))


def small_wake_sleep(folder, validate):
    (X, y), scored = split(folder, validate)
    model = DBNClassifier((256, 256, 1000), fine_tune="wake_sleep")
    before_and_after(model, (X[:N_FEW], y[:N_FEW]), scored)


def before_and_after(model, train, scored):
    fitted(model, *train)

    def predict_before(X):
        first, second, top = model.layers_
        features = second.transform(first.transform(X))
        labelled = (np.insert(features, features.shape[1], digit, axis=1) for digit in range(10))
        return np.argmin(list(map(top.free_energy, labelled)), axis=0)

    print_error("before wake-sleep", predict_before, *scored)
    print_error("after wake-sleep", model.predict, *scored)


def autoencoder(folder, validate):
    (train, _), (X, _) = split(folder, validate)
    model = fitted(DeepAutoencoder((1000, 500, 250, 30)), train)
    print(f"autoencoder: {model.reconstruction_error(X):.2f}")
    pca = PCA(30, random_state=0).fit(train)
    print(f"PCA: {np.square(pca.inverse_transform(pca.transform(X)) - X).sum(axis=1).mean():.2f}")


def hybrid(folder, validate):
    train, scored = split(folder, validate)
    print_error("hybrid", fitted(RBMClassifier(1000), *train).predict, *scored)


def bound(folder, validate):
    (train, _), (X, _) = split(folder, validate)
    model = fitted(
        DBN((500, 2000), n_wake_sleep_iter=80, learning_rate=0.002, weight_decay=2e-5), train
    )
    X = common.binarised(X) if validate else common.reference_test_set(folder)
    first = model.layers_[0]
    first.log_partition(n_temperatures=N_TEMPERATURES)
    bounds = model.log_likelihood_bound(X, n_temperatures=N_TEMPERATURES)
    print(f"first layer {first.score(X):.2f}, bound {bounds.mean():.2f}")


def boltzmann(folder, validate):
    (train, labels), (X, y) = split(folder, validate)
    model = fitted(DBM((500, 1000), n_iter=100, weight_decay=5e-5), train)
    binary = common.binarised(X) if validate else common.reference_test_set(folder)
    print(f"bound: {model.log_likelihood_bound(binary, n_temperatures=N_TEMPERATURES).mean():.2f}")
    classifier = DBNClassifier(random_state=0).fit(train, labels, start_from=model)
    print_error("a classifier started from it", classifier.predict, X, y)


def few_labels(folder, validate, name="mnist", label_counts=(100, 1000)):
    """Some labels among 10,000 images: each use of the others alone, both, and neither."""
    (X, y), scored = split(folder, validate, name)
    X, y = X[:N_FEW], y[:N_FEW].astype(int)
    for n_labels in label_counts:
        errors = [few_label_errors(X, y, n_labels, seed, *scored) for seed in range(3)]
        for method in errors[0]:
            own = [each[method] for each in errors]
            draws = ", ".join(f"{error:.1%}" for error in own)
            print(f"{name}, {n_labels} labels, {method}: {np.mean(own):.1%} ({draws})")


def few_label_errors(X, y, n_labels, seed, X_scored, y_scored):
    known, rest = train_test_split(
        range(len(X)), train_size=n_labels, stratify=y, random_state=seed
    )

    def classifier(pretrain, X_unlabeled=None):
        model = DBNClassifier(pretrain=pretrain, random_state=seed)
        return model.fit(X[known], y[known], X_unlabeled=X_unlabeled)

    models = {"neither": classifier(False)}
    with without_adversarial_training():
        models["pre-training"] = classifier(True, X[rest])
    models["adversarial training"] = classifier(False, X[rest])
    models["both"] = classifier(True, X[rest])
    kept = [name for name, model in models.items() if model.semi_supervised_]
    print(f"{n_labels} labels, draw {seed}: adversarial training was kept in {kept}")
    hidden = y.copy()
    hidden[rest] = -1
    for alpha in 0.2, 0.9:  # its default, and one that lets labels spread further
        peer = LabelSpreading("knn", alpha=alpha, max_iter=200)
        models[f"LabelSpreading, alpha {alpha}"] = peer.fit(X, hidden)
    return {name: 1 - model.score(X_scored, y_scored) for name, model in models.items()}


def without_adversarial_training():
    """No setting turns it off, so this takes the unlabelled rows away from fine-tuning."""
    return mock.patch.object(fine_tuning, "_with_or_without_pool", lambda _, without, *__: without)


def few_fashion_labels(folder, validate):
    few_labels(folder, validate, "fashion-mnist", [100])


if __name__ == "__main__":
    common.run_cases(
        __doc__,
        *(backprop, wake_sleep, small_wake_sleep, autoencoder, hybrid, bound, boltzmann),
        *(few_labels, few_fashion_labels),
        validate="hold out the last 10,000 training images, and score those: to choose settings",
    )
