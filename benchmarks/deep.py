"""The deep models on MNIST: permutation-invariant, and with no augmentation."""

import time
from copy import copy
from dataclasses import replace
from unittest import mock

import common
import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.semi_supervised import LabelSpreading

from harmonium import DBM, DBN, RBM, DBNClassifier, DeepAutoencoder, RBMClassifier
from harmonium._models.deep.belief_network import BeliefParameters
from harmonium._models.deep.link import pass_draws
from harmonium._models.rbm.fitted import ModelCache
from harmonium._models.rbm.scoring import log_partition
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


def fitted(model, *data, **options):
    seconds, _ = common.timed(model.set_params(random_state=0).fit, *data, **options)
    print(f"{type(model).__name__} took {seconds / 60:.1f} minutes")
    return model


def backprop(folder, validate):
    train, scored = split(folder, validate)
    print_error("back-propagation", fitted(DBNClassifier(LAYERS), *train).predict, *scored)


def wake_sleep(folder, validate):
    train, scored = split(folder, validate)
    before_and_after(fitted(DBNClassifier(LAYERS, fine_tune="wake_sleep"), *train), train, scored)


def small_wake_sleep(folder, validate):
    """From two RBMs that were trained by hand."""
    train, scored = split(folder, validate)
    X, y = (part[:N_FEW] for part in train)
    first = fitted(RBM(256), X)
    second = fitted(RBM(256), first.transform(X))
    model = DBNClassifier((256, 256, 1000), fine_tune="wake_sleep")
    before_and_after(fitted(model, X, y, start_from=[first, second]), train, scored, n_rounds=10)


def before_and_after(model, train, scored, n_rounds=1):
    """The judge of the drawn digits is a perceptron that has seen only real ones.

    A round draws 1,000. Digits from one call are related, so rounds differ more than binomials do.
    """
    X, y = scored
    binary, judge = common.binarised(X), MLPClassifier((256,), random_state=0)
    for epoch in range(8):
        judge.partial_fit(common.binarised(train[0], epoch), train[1], classes=range(10))
    print(f"the judge recognises {judge.score(binary, y):.1%} of the real digits")
    for name, own in ("before", pretrained(model)), ("after", model):
        print_error(f"error {name} wake-sleep", own.predict, X, y)
        print(f"bound: {joint_bound(own, binary, y)}")
        started = time.process_time()
        shares = [recognised(own, judge, 10 * number) for number in range(n_rounds)]
        seconds = (time.process_time() - started) / 10 / n_rounds
        rounds = ", ".join(f"{share:.1%}" for share in shares)
        print(f"recognised: {np.mean(shares):.1%} ({rounds})")
        print(f"100 of a class take {seconds:.1f} CPU seconds")


def recognised(model, judge, seed):
    drawn = [model.sample(100, label=digit, random_state=seed + digit) for digit in range(10)]
    return judge.score(np.vstack(drawn), np.arange(10).repeat(100))


def pretrained(model):
    """What `n_iter=0` would have given, without training the layers again."""
    earlier, stack = copy(model), model._fitted
    untied = BeliefParameters.untied([rbm.parameters for rbm in stack.rbms])
    earlier._set_fitted(replace(stack, parameters=untied, cache=ModelCache()))
    return earlier


def joint_bound(model, X, y):
    """On `log p(image, label)`, from four up-passes. A classifier has no method for it."""
    log_z, bounds = log_partition(model._fitted.top, model._device), []
    with model._device.backend() as backend:
        network = model._fitted.on(backend)
        for key in range(4):
            layers = pass_draws(network.up, backend.states(X), key)
            log_p, log_q = network.directed_terms(layers)
            top = np.hstack([network.up[-1].layer.dense(layers[-1]), np.eye(10, dtype="f")[y]])
            bounds.append(log_p - log_q - network.top.free_energy(top))
    return f"{np.mean(bounds) - log_z.value:.2f} ± {log_z.std_error:.2f}"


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
    model = fitted(DBN((500, 2000)), train)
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
