"""Time the whole `fit` beside peers: plain SGD, float32, all cores.

`pytorch` and `to_target` need PyTorch, `libraries` also learnergy and rbms, and `fashion` the
Debian package dataset-fashion-mnist.
"""

import warnings
from functools import partial
from pathlib import Path

import common
import numpy as np
from scipy import sparse
from sklearn.neural_network import BernoulliRBM

from harmonium import RBM, read_data

SHAPES = [(500, 100, 4), (100, 128, 8), (500, 10, 2)]  # hidden units, batch size, epochs
RATE, N_TURNS = 0.01, 3
TARGET, TUNED_RATE = -120, 0.3  # held-out nats; the best of 0.1, 0.3 and 1 with a falling rate
FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def race(*contestants, n_turns=N_TURNS):
    """Seconds, by turn and contestant. Turns spread a noisy machine's slow spells over all."""
    return np.array([[common.timed(run)[0] for run in contestants] for _ in range(n_turns)])


def ratio(theirs, ours):
    ratios = theirs / ours
    return f"{np.median(ratios):.1f}x ({ratios.min():.1f} to {ratios.max():.1f})"


def settings(batch_size, n_iter):
    return {"learning_rate": RATE, "batch_size": batch_size, "n_iter": n_iter, "random_state": 0}


def whole_batches(X, batch_size):
    """scikit-learn mis-scales a short last batch."""
    return X[: X.shape[0] // batch_size * batch_size]


def beside_scikit_learn(name, X, n_hidden, batch_size, n_iter, n_turns=N_TURNS):
    """Gives the ratio by the peer's algorithm; then the peer's model, ours and ours centred."""
    X, shared = whole_batches(X, batch_size), settings(batch_size, n_iter)
    ours = [RBM(n_hidden, centered=centred, **shared) for centred in (False, True)]
    models = [BernoulliRBM(n_hidden, **shared), *ours]
    ours[1].fit(X[:2000])  # compiles
    peer, plain, centred = race(*(partial(model.fit, X) for model in models), n_turns=n_turns).T
    rates = (X.shape[0] * n_iter / np.median(seconds) for seconds in (peer, plain))
    print(
        f"{name}, {n_hidden} hidden, batch {batch_size}:",
        "{:,.0f} rows/s against our {:,.0f},".format(*rates),
        f"{ratio(peer, plain)}; centred {ratio(peer, centred)}",
    )
    return np.median(peer / plain), models


def mnist(folder, scores):
    digits, ratios = common.binarised(common.mnist(folder)), []
    for shape in SHAPES:
        gain, (peer, *ours) = beside_scikit_learn("MNIST", digits, *shape)
        ratios.append(gain)
        if scores:
            test = common.reference_test_set(folder)
            found = (f"{model.score(test):.1f}" for model in (common.as_ours(peer), *ours))
            print("  test likelihood: peer {}, ours {}, centred {}".format(*found))
    print(f"geometric mean: {np.exp(np.log(ratios).mean()):.1f}x")


def short(folder, scores):
    """Fits of a second or less, in which the fixed costs show."""
    digits = common.binarised(common.mnist(folder)[:20_000])
    ratios = [beside_scikit_learn("20,000 digits", digits, *shape[:2], 3, 5)[0] for shape in SHAPES]
    print(f"geometric mean: {np.exp(np.log(ratios).mean()):.1f}x")


def pytorch(folder, scores):
    import peers

    beside_peers(folder, [peers.eager], SHAPES[:1])


def libraries(folder, scores):
    import peers

    beside_peers(folder, peers.installed(), SHAPES)


def beside_peers(folder, others, shapes):
    digits = common.binarised(common.mnist(folder))
    for n_hidden, batch_size, _ in shapes:
        for k in 1, 25:
            X = whole_batches(digits[: None if k == 1 else 200 * batch_size], batch_size)
            model = RBM(n_hidden, centered=False, n_gibbs_steps=k, **settings(batch_size, 1))
            model.fit(X[:2000])
            runs = (partial(peer, X, n_hidden, batch_size, k, 1, "cpu") for peer in others)
            ours, *theirs = race(partial(model.fit, X), *runs).T
            cells = (
                f"{peer.__name__} {len(X) / np.median(seconds):,.0f}, {ratio(seconds, ours)}"
                for peer, seconds in zip(others, theirs, strict=True)
            )
            shape = f"{n_hidden} hidden, batch {batch_size}, k = {k}"
            print(f"{shape}: ours {len(X) / np.median(ours):,.0f} rows/s", *cells, sep="; ")


def to_target(folder, scores):
    """Ours doubles its epochs until it gets there. The same recipe in PyTorch then runs as many."""
    import peers

    # Not at the top, as `beside` imports this file with other versions.
    from harmonium._training.config import rate_factor

    digits, held_out = np.split(common.binarised(common.mnist(folder)), [50_000])

    def likelihood(model):
        log_z = model.log_partition(n_temperatures=2000, random_state=0).value
        return -model.free_energy(held_out).mean() - log_z

    def reach(name, **params):
        RBM(500, n_iter=1, **params).fit(digits[:500])  # compiles
        for n_epochs in 1, 2, 4, 8:
            model = RBM(500, n_iter=n_epochs, random_state=0, **params)
            seconds, found = common.timed(model.fit, digits)[0], likelihood(model)
            if found >= TARGET:
                break
        print(f"ours, {name}: {found:.1f} after {n_epochs} epochs, in {seconds:.1f} s")
        return n_epochs

    print(f"time to {TARGET} nats on held-out digits")
    reach("its own recipe", algorithm="pcd")
    plain = {"learning_rate": TUNED_RATE, "schedule": "linear", "batch_size": 100}
    for k in 1, 25:
        n_epochs = reach(f"plain PCD-{k}", n_gibbs_steps=k, centered=False, **plain)

        def rate_at(step, n_epochs=n_epochs):
            return TUNED_RATE * rate_factor("linear", step, n_epochs * len(digits) // 100)

        seconds, arrays = common.timed(peers.train, digits, 500, 100, k, n_epochs, "cpu", rate_at)
        weights, *biases = (x.numpy() for x in arrays)
        model = RBM.from_parameters(weights.T, *biases)
        print(f"PyTorch, plain PCD-{k}: {likelihood(model):.1f}, in {seconds:.1f} s")


def fashion(folder, scores):
    beside_scikit_learn("Fashion-MNIST", read_data(FASHION).astype(np.float32) / 255, 500, 100, 2)


def random_bits(folder, scores):
    bits = common.binarised(np.full((60_000, 784), 0.5, np.float32))
    beside_scikit_learn("Half-dense random bits", bits, 500, 100, 1)


def wide(folder, scores):
    shape, random = (20_000, 20_000), np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.01, format="csr", dtype=np.float32, rng=random).sign()
    beside_scikit_learn("20,000 columns at 1%", X, 500, 100, 2)


def transform(folder, scores):
    digits = common.mnist(folder)
    ours = RBM(500, **settings(100, 1)).fit(digits)
    peer = BernoulliRBM(500, **settings(100, 1)).fit(digits[:1000])
    for name, X in ("binarised", common.binarised(digits)), ("grey", digits):
        ours.transform(X)
        seconds = race(partial(peer.transform, X), partial(ours.transform, X))
        print(f"transform, {name} MNIST: {ratio(*seconds.T)}")


def more_rows(folder, scores):
    digits = common.binarised(common.mnist(folder))
    model, copies = RBM(500, centered=False, **settings(100, 1)), np.tile(digits, (10, 1))
    model.fit(digits)
    few, many = race(partial(model.fit, digits), partial(model.fit, copies)).T
    print(f"ten times the rows take {ratio(many, few)} the time")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*independent columns")  # true of the random data
    common.run_cases(
        __doc__,
        *(
            mnist,
            short,
            pytorch,
            to_target,
            libraries,
            fashion,
            random_bits,
            wide,
            transform,
            more_rows,
        ),
        scores="also give the likelihoods of the MNIST models",
    )
