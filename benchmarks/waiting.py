"""Where users wait, apart from plain training: each as a ratio of two times in one run."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial

import common
import numpy as np
from scipy.special import expit
from speed import race, ratio

from harmonium import RBM, DBNClassifier
from harmonium._estimators.base import fitted_of


def python(*arguments, **variables):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | variables
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


def cold_and_warm(title, *arguments):
    with tempfile.TemporaryDirectory() as full:
        python("-m", "harmonium", "demo", "-o", f"{full}/demo", NUMBA_CACHE_DIR=full)

        def cold():
            with tempfile.TemporaryDirectory() as empty:
                warm(empty)

        def warm(cache=full):
            own = (argument.format(full) for argument in arguments)
            python("-m", "harmonium", *own, "--force", NUMBA_CACHE_DIR=cache)

        seconds = race(cold, warm)
    medians = "{:.1f} s with an empty cache, {:.1f} s with a full one".format(
        *np.median(seconds, 0)
    )
    print(f"{title}: {medians}: {ratio(*seconds.T)}")


def demo(folder):
    cold_and_warm("demo", "demo", "-o", "{}/demo")


def transform(folder):
    with tempfile.TemporaryDirectory() as scratch:
        digits = common.mnist(folder, "t10k")
        np.save(f"{scratch}/whole.npy", digits)
        gaps = np.random.default_rng(0).random(digits[:20].shape) < 0.1
        np.save(f"{scratch}/gaps.npy", np.where(gaps, np.nan, digits[:20]))
        for title, name in ("10,000 digits", "whole"), ("20 digits with gaps", "gaps"):
            arguments = "{}/demo/model.safetensors", f"{scratch}/{name}.npy", "-o", "{}/out.npy"
            cold_and_warm(f"transform, {title}", "transform", *arguments)


def families(folder):
    """The second epoch of each fit: from the end of the first to its own."""
    digits, families = common.mnist(folder), {"binary": {}, "spin hidden": {"hidden": "spin"}}
    families["ReLU hidden"] = {"hidden": "relu"}
    families["Gaussian visible"] = {"visible": "gaussian"}

    def epoch(**params):
        ends = []

        def note(_):
            ends.append(time.perf_counter())
            if len(ends) == 2:
                raise KeyboardInterrupt  # which spares the checks at the end

        try:
            RBM(256, random_state=0, **params).fit(digits, callback=note)
        except KeyboardInterrupt:
            return ends[1] - ends[0]

    seconds = np.array([[epoch(**params) for params in families.values()] for _ in range(5)]).T
    for name, own in zip(families, seconds, strict=True):
        print(f"an epoch, {name}: {np.median(own):.2f} s, {ratio(own, seconds[0])}")


def one_row(folder):
    digits, labels = (x[:2000] for x in common.labelled_mnist(folder))
    model, row = DBNClassifier(n_iter=1, rbm=RBM(n_iter=1)).fit(digits, labels), digits[:1]
    *layers, (last, last_bias) = (link[:2] for link in fitted_of(model).parameters.links)

    def plain():
        values = row
        for weights, bias in layers:
            values = expit(values @ weights + bias)
        return model.classes_[(values @ last + last_bias).argmax(axis=1)]

    calls = partial(model.predict, row), plain
    seconds = np.array([[timeit.timeit(call, number=200) for call in calls] for _ in range(15)])
    times = "{:.0f} µs against plain NumPy's {:.0f}".format(*np.median(seconds, 0) / 200 * 1e6)
    print(f"one row through {[len(bias) for _, bias in layers]}: {times}, {ratio(*seconds.T)}")


def busy(folder):
    """On two cores, which this process and its children are held to."""
    digits, cores = common.binarised(common.mnist(folder)), os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    recipes = {"defaults": {}, "batch 10": {"batch_size": 10, "learning_rate": 0.01}}
    for name, params in (recipes | {"ReLU": {"hidden": "relu"}}).items():
        fit = partial(
            RBM(256, n_iter=2, n_threads=2, random_state=0, **params).fit, digits[:30_000]
        )

        def beside_another(fit=fit):
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
                try:
                    fit()
                finally:
                    other.kill()

        fit()
        print(f"beside a busy process, {name}: {ratio(*race(beside_another, fit, n_turns=5).T)}")
    os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="harmonium|__main__|common|speed")
    common.run_cases(__doc__, demo, transform, families, one_row, busy)
