"""What the benchmarks share: their command line, data sets and timing."""

import argparse
import platform
import sys
import time
from pathlib import Path

import joblib
import llvmlite.binding
import numpy as np
import scipy.io
import threadpoolctl

import harmonium


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the data folder; see docs/benchmarks.md")
    return result


def run_cases(description, *cases, **flags):
    """Run the cases named on the command line, or all of them.

    Each takes the data folder, and whether each of `flags` (given with its help) is set.
    """
    by_name = {case.__name__: case for case in cases}
    command = parser(description)
    command.add_argument("--only", nargs="+", choices=by_name, default=by_name, help="some cases")
    for flag, text in flags.items():
        command.add_argument(f"--{flag}", action="store_true", help=text)
    options = command.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print_machine()
    for name in options.only:
        by_name[name](options.data, **{flag: getattr(options, flag) for flag in flags})


def print_machine():
    """With the kernels of BLAS, as a peer that is held to older ones would flatter us."""
    cpu = llvmlite.binding.get_host_cpu_name()
    blas = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()} - {None}
    print(f"{platform.machine()} {cpu}, {joblib.cpu_count()} cores, BLAS for", *blas, flush=True)


def mnist(folder, part="train", name="mnist"):
    """Grey values in [0, 1], as float32."""
    pixels = harmonium.read_data(folder / name / f"{part}-images-idx3-ubyte.gz")
    return pixels.astype(np.float32) / 255


def labelled_mnist(folder, part="train", name="mnist"):
    labels = harmonium.read_data(folder / name / f"{part}-labels-idx1-ubyte.gz")
    return mnist(folder, part, name), labels[:, 0]


def binarised(grey, seed=0):
    """Each pixel drawn once, with its grey value as the chance of being on."""
    return (np.random.default_rng(seed).random(grey.shape, np.float32) < grey).astype(np.float32)


def reference_test_set(folder):
    """The binarised MNIST test set of Salakhutdinov and Murray (2008)."""
    batches = scipy.io.loadmat(folder / "reference_rbm" / "testdata.mat")["testbatchdata"]
    return batches.transpose(0, 2, 1).reshape(-1, 784).astype(np.float32)


def as_ours(peer):
    """A fitted `BernoulliRBM`, in a form that can give its likelihood."""
    return harmonium.RBM.from_parameters(
        peer.components_, peer.intercept_visible_, peer.intercept_hidden_
    )


def print_reverse_gap(model, test, n_rows):
    """How far reverse AIS lies below AIS, on the same random rows."""
    rows = np.random.default_rng(0).choice(test, n_rows, replace=False)
    gaps = model.score_samples(rows) - model.score_samples(rows, method="reverse_ais")
    print(f"AIS less reverse AIS: {gaps.mean():.2f} ± {gaps.std() / np.sqrt(n_rows):.2f}")


def timed(function, *arguments, **options):
    """The seconds that a call takes, and its result."""
    time.sleep(0.3)  # lets the previous call's threads stop spinning
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result
