"""How near a training step comes to the rate at which this machine can add rows of weights.

A *row addition* loads 64 weights of 16 bits, and adds them to a sum in registers. A step needs one
for each unit that is on and each 64 units of the other layer: going down, going up, and for the
gradient. The ceiling leaves out the draws, the update and all else. Tables of sums need fewer
additions where many units are on.
"""

import cProfile
import pstats
from unittest import mock

import common
import joblib
import numpy as np
from speed import SHAPES, race, ratio, settings, whole_batches

from harmonium import RBM
from harmonium._backends.numba import backend, layout, shorts, vector
from harmonium._backends.numba.threads import Kernel

N_THREADS = joblib.cpu_count()
N_ROWS, N_PASSES = 128, 2_000_000  # 16 KB, which the first-level cache holds


@Kernel
def add_in_order(part, rows, out):
    a = b = c = d = shorts.load(rows, 0)
    for step in range(N_ROWS // 4 * N_PASSES):
        row = 4 * step & (N_ROWS - 1)
        a, b = shorts.add(a, shorts.load(rows, row)), shorts.add(b, shorts.load(rows, row + 1))
        c = shorts.add(c, shorts.load(rows, row + 2))
        d = shorts.add(d, shorts.load(rows, row + 3))
    vector.store(out, (part[0], 0), shorts.widened(shorts.add(shorts.add(a, b), shorts.add(c, d))))


def additions_a_second():
    rows, out = layout.allocate(1, N_ROWS)[0], np.empty((N_THREADS, 64), np.float32)
    fastest = min(common.timed(add_in_order, N_THREADS, rows, out)[0] for _ in range(8))
    return N_THREADS * N_ROWS * N_PASSES / fastest


def time_in_kernels(model, X):
    """Seconds in the half-steps, and in the gradient with its update, when called one by one."""
    profile = cProfile.Profile()
    with mock.patch.object(backend.NumbaBackend, "fuse", return_value=None):
        model.fit(X)  # compiles
        profile.runcall(model.fit, X)
    rows = pstats.Stats(profile).stats.items()
    own = {place[2]: row[3] for place, row in rows if place[0] == backend.__file__}
    return own["activate"], own["ascend"]


def steps(folder):
    digits, rate = common.binarised(common.mnist(folder)), additions_a_second()
    print(f"{rate / 1e9:.1f} billion row additions a second, on {N_THREADS} threads")
    for n_hidden, batch_size, n_iter in SHAPES:
        X = whole_batches(digits, batch_size)
        model = RBM(n_hidden, centered=False, **settings(batch_size, n_iter)).fit(X)
        down = np.mean(model.history_["hidden_activity"]) * n_hidden * layout.n_words(X.shape[1])
        up = 2 * X[:1000].sum(axis=1).mean() * layout.n_words(n_hidden)  # data and chains
        n_additions, n_steps = batch_size * (down + 2 * up), n_iter * len(X) / batch_size
        whole = np.median(race(lambda X=X, model=model: model.fit(X)))
        micros = 1e6 * np.array([n_additions / rate * n_steps, whole, *time_in_kernels(model, X)])
        print(
            f"{n_hidden} hidden, batch {batch_size}: {n_additions:,.0f} additions;",
            "ceiling {:.0f} µs, step {:.0f}, half-steps {:.0f}, update {:.0f};".format(
                *micros / n_steps
            ),
            f"{micros[0] / micros[1]:.0%} of the ceiling",
        )


def rounding(folder):
    """What 16 bits gain: for plain SGD, and for the default recipe."""
    X = common.binarised(common.mnist(folder))
    plain = RBM(500, centered=False, **settings(100, 4))
    for name, model in ("plain", plain), ("default", RBM(500, n_iter=2, random_state=0)):

        def rounded(model=model):
            model.fit(X)

        def exact(model=model):
            with mock.patch.object(backend, "_FEWEST_ROUNDED", np.inf):
                model.fit(X)

        rounded(), exact()  # compiles
        print(f"{name}: {ratio(*race(exact, rounded).T)} float32")


if __name__ == "__main__":
    common.run_cases(__doc__, steps, rounding)
