"""Test log-likelihoods of RBMs, with default settings unless a case says otherwise."""

from unittest import mock

import common
import numpy as np
from sklearn.neural_network import BernoulliRBM

from harmonium import RBM

LONG_RUN = {"n_gibbs_steps": 15, "n_iter": 200, "weight_decay": 5e-5}
N_REVERSE_ROWS = 500


def small(folder):
    """MNIST with 16 hidden units, scored exactly."""
    model = RBM(16, random_state=0).fit(common.mnist(folder))
    print(f"16 hidden, exact: {model.score(common.reference_test_set(folder)):.2f}")


def default(folder):
    """MNIST with 500 hidden units, timed beside 30 epochs of BernoulliRBM."""
    train, test = common.mnist(folder), common.reference_test_set(folder)
    RBM(500, n_iter=30).fit(train[:2000])  # compiles
    ours, model = common.timed(RBM(500, random_state=0).fit, train)
    peer = BernoulliRBM(500, learning_rate=0.01, batch_size=100, n_iter=30, random_state=0)
    theirs, _ = common.timed(peer.fit, common.binarised(train))
    print(f"defaults: {model.score(test):.2f} in {ours:.0f} s")
    print(f"BernoulliRBM: {common.as_ours(peer).score(test):.2f} in {theirs:.0f} s")


def rounding(folder):
    """The default MNIST model over three seeds, with and without training's 16-bit weights."""
    train, test = common.mnist(folder), common.reference_test_set(folder)
    for name, fewest in ("16 bits", 0), ("float32", np.inf):
        with mock.patch("harmonium._backends.numba.backend._FEWEST_ROUNDED", fewest):
            scores = [RBM(500, random_state=seed).fit(train).score(test) for seed in range(3)]
        print(name, np.round(scores, 2))


def long(folder):
    """MNIST with 500 hidden units and a longer run, checked by reverse AIS."""
    test = common.reference_test_set(folder)
    seconds, model = common.timed(RBM(500, random_state=0, **LONG_RUN).fit, common.mnist(folder))
    model.log_partition(n_temperatures=30_000)
    print(f"long run: {model.score(test):.2f} in {seconds:.0f} s, {model.log_partition()}")
    common.print_reverse_gap(model, test, N_REVERSE_ROWS)


if __name__ == "__main__":
    common.run_cases(__doc__, small, default, rounding, long)
