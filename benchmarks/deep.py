"""The deep models on MNIST: permutation-invariant, and with no augmentation."""

import common
import numpy as np
from sklearn.decomposition import PCA

from harmonium import DBN, RBM, DBNClassifier, DeepAutoencoder, RBMClassifier

LAYERS = (500, 500, 2000)
N_HELD_OUT, N_TEMPERATURES = 10_000, 30_000


def split(folder, validate):
    """Images and labels to train on, and to score."""
    X, y = common.labelled_mnist(folder)
    if validate:
        return (X[:-N_HELD_OUT], y[:-N_HELD_OUT]), (X[-N_HELD_OUT:], y[-N_HELD_OUT:])
    return (X, y), common.labelled_mnist(folder, "t10k")


def print_error(name, predict, X, y):
    print(f"{name}: {np.mean(predict(X) != y):.2%}")


def fitted(model, *data):
    seconds, _ = common.timed(model.set_params(random_state=0).fit, *data)
    print(f"{type(model).__name__} took {seconds / 60:.1f} minutes")
    return model


def backprop(folder, validate):
    train, scored = split(folder, validate)
    sparse = RBM(algorithm="cd", n_gibbs_steps=1, sparsity_target=0.1)
    model = fitted(DBNClassifier(LAYERS, rbm=sparse), *train)
    print_error("back-propagation", model.predict, *scored)


def wake_sleep(folder, validate, label_emphasis=0):
    train, scored = split(folder, validate)
    model = DBNClassifier(LAYERS, fine_tune="wake_sleep", label_emphasis=label_emphasis)
    fitted(model, *train)

    def predict_before(X):
        first, second, top = model.layers_
        features = second.transform(first.transform(X))
        labelled = (np.insert(features, features.shape[1], digit, axis=1) for digit in range(10))
        return np.argmin(list(map(top.free_energy, labelled)), axis=0)

    print_error("before wake-sleep", predict_before, *scored)
    print_error("after wake-sleep", model.predict, *scored)


def emphasis(folder, validate):
    wake_sleep(folder, validate, label_emphasis=20)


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


def few_labels(folder, validate):
    """1,000 labels and the other rows unlabelled, beside the same network from random weights."""
    (X, y), scored = split(folder, validate)
    for seed in range(3):
        labelled, rest = np.split(np.random.default_rng(seed).permutation(len(X)), [1000])
        for pretrain in True, False:
            model = DBNClassifier((500, 500), pretrain=pretrain, random_state=seed)
            model.fit(X[labelled], y[labelled], X_unlabeled=X[rest] if pretrain else None)
            print_error(f"seed {seed}, pretrain={pretrain}", model.predict, *scored)


if __name__ == "__main__":
    common.run_cases(
        __doc__,
        *(backprop, wake_sleep, emphasis, autoencoder, hybrid, bound, few_labels),
        validate="hold out the last 10,000 training images, and score those: to choose settings",
    )
