"""Time the whole `fit` beside scikit-learn's BernoulliRBM: PCD-1, plain SGD, float32, all cores."""

import warnings

import common
import numpy as np
from sklearn.neural_network import BernoulliRBM

from harmonium import RBM

# Data, hidden units, batch size, epochs.
CASES = [
    ("MNIST", 500, 100, 4),
    ("MNIST", 100, 128, 8),
    ("MNIST", 500, 10, 2),
    ("random bits", 500, 100, 1),
]
RATE = 0.01


def compare(X, test, n_hidden, batch_size, n_iter, repeats):
    X = X[: len(X) // batch_size * batch_size]  # the peer mis-scales a short last batch
    shared = {"learning_rate": RATE, "batch_size": batch_size, "n_iter": n_iter, "random_state": 0}
    models = [
        BernoulliRBM(n_hidden, **shared),
        RBM(n_hidden, centered=False, **shared),
        RBM(n_hidden, centered=True, **shared),
    ]
    RBM(n_hidden, **shared).fit(X[:2000])  # compiles
    # Taking turns spreads a noisy machine's slow spells over all three.
    seconds = np.array(
        [[common.timed(model.fit, X)[0] for model in models] for _ in range(repeats)]
    )
    rates = len(X) * n_iter / np.median(seconds, axis=0)
    ratios = seconds[:, :1] / seconds[:, 1:]
    cells = [f"{rates[0]:,.0f}", f"{rates[1]:,.0f}"]
    cells += [f"{np.median(r):.1f}x ({r.min():.1f} to {r.max():.1f})" for r in ratios.T]
    if test is not None:
        scored = [common.as_ours(models[0]), *models[1:]]
        cells.append(" / ".join(f"{model.score(test):.1f}" for model in scored))
    return cells


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-scores", action="store_true", help="skip the likelihoods")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*independent columns")  # true of the random bits
    common.print_machine()

    digits = common.binarised(common.mnist(options.data))
    data = {"MNIST": digits, "random bits": common.binarised(np.full(digits.shape, 0.5))}
    test = None if options.no_scores else common.reference_test_set(options.data)
    print(
        "case | peer rows/s | our rows/s | ratio | ratio, centred | test nats (peer, ours, centred)"
    )
    for name, n_hidden, batch_size, n_iter in CASES:
        scored_on = test if name == "MNIST" else None
        cells = compare(data[name], scored_on, n_hidden, batch_size, n_iter, options.repeats)
        print(f"{name}, {n_hidden} hidden, batch {batch_size}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
