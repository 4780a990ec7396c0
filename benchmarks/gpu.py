"""Training on a GPU beside learnergy, rbms and a plain PyTorch loop; and the default MNIST model.

A rate of updates is that of the epochs by which a long run exceeds a short one, so it leaves out
each library's set-up. Ours includes the shuffle and the history's measurements in each epoch.
"""

import multiprocessing
import os
import tempfile
import warnings

import common
import numpy as np

from harmonium import RBM

# Visible units, hidden units, batch size, Gibbs steps, batches an epoch.
SHAPES = [(784, 500, 128, 1, 468), (784, 500, 128, 25, 468), (4096, 4096, 4096, 1, 32)]
PEERS_BATCHES = 32  # an epoch, as they do no more in one than shuffle
LEAST_SECONDS = 1.5  # by which the long run exceeds the short one


def ours(X, n_hidden, batch_size, k, n_epochs, device):
    from peers import RATE

    model = RBM(n_hidden, learning_rate=RATE, centered=False, batch_size=batch_size)
    device = "torch:cpu" if device == "cpu" else device
    model.set_params(n_gibbs_steps=k, n_iter=n_epochs, device=device, random_state=0).fit(X)


def updates_a_second(train, X, n_hidden, batch_size, k, device):
    def seconds(n_epochs):
        return common.timed(train, X, n_hidden, batch_size, k, n_epochs, device)[0]

    few = 3 if train is ours else 1  # by the third epoch, our graphs are recorded
    seconds(few)  # compiles
    short, n_more = seconds(few), 1
    while (extra := seconds(few + n_more) - short) < LEAST_SECONDS:
        n_more = int(n_more * np.clip(1.5 * LEAST_SECONDS / max(extra, 1e-3), 2, 16))
    return n_more * (len(X) // batch_size) / extra


def matrix_rate(device, size):
    """Floating-point operations a second, in the 16-bit products that tensor cores do."""
    import torch

    square = torch.randn(size, size, device=device, dtype=torch.half if device == "cuda" else None)

    def multiply():
        return float([square @ square for _ in range(20)][-1].sum())

    multiply()
    return 20 * 2 * size**3 / common.timed(multiply)[0]


def updates(data, trial):
    import peers
    import torch

    device, shrink = ("cpu", 16) if trial else ("cuda", 1)
    warnings.filterwarnings("ignore", ".*independent columns")
    print("CPU" if trial else torch.cuda.get_device_name(), "PyTorch", torch.__version__)
    ceiling, others = matrix_rate(device, 8192 // shrink), [peers.eager, *peers.installed()]
    digits = common.binarised(common.mnist(data))
    for *sizes, k, n_batches in SHAPES:
        n_visible, n_hidden, batch_size = (size // shrink for size in sizes)
        rows = np.arange(n_batches * batch_size) % len(digits)
        X = digits.take((np.arange(n_visible) + 300) % 784, axis=1)[rows]
        print(f"{n_visible} x {n_hidden}, batch {batch_size}, k = {k}")
        rates = []
        for train in ours, *others:
            own = X if train is ours else X[: PEERS_BATCHES * batch_size]
            rates.append(updates_a_second(train, own, n_hidden, batch_size, k, device))
            print(f"  {train.__name__}: {rates[-1]:,.0f} updates a second")
        # A step has 2k + 1 products to draw and infer, and two for the gradient.
        work = (2 * k + 3) * 2 * batch_size * n_visible * n_hidden
        print(
            f"  {rates[0] / max(rates[1:]):.1f}x the fastest peer; "
            f"{rates[0] * work / ceiling:.0%} of the matrix rate, {ceiling / 1e12:.3g} TFLOP/s"
        )


def defaults(data, trial):
    """In two new processes, of which the first has no compiled kernels."""
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        for title, n_fits in ("with an empty cache", 3), ("with a full cache", 1):
            print(f"A new process, {title}")
            process = multiprocessing.get_context("spawn").Process(
                target=fits, args=(data, trial, n_fits)
            )
            process.start()
            process.join()
    del os.environ["TRITON_CACHE_DIR"]


def fits(data, trial, n_fits):
    """The first one also imports PyTorch and starts CUDA."""
    train, test = common.mnist(data), common.reference_test_set(data)
    for seed in range(n_fits):
        model = RBM(500, device="cuda", random_state=seed)
        if trial:
            model.set_params(n_components=8, n_iter=1, device="torch:cpu")
        fitting, _ = common.timed(model.fit, train)
        scoring, score = common.timed(model.score, test)
        sampling, _ = common.timed(model.sample, 100)
        times = f"fit {fitting:.2f} s, score {scoring:.2f} s, sample(100) {sampling:.2f} s"
        print(f"  seed {seed}: {times}; log-likelihood {score:.2f}", flush=True)


if __name__ == "__main__":
    common.run_cases(
        __doc__, updates, defaults, trial="small models on the CPU, to try the program"
    )
