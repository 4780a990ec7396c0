"""Peak memory of `fit`, each case in a process of its own. It reads /proc, so it needs Linux."""

import multiprocessing
import tempfile
import threading
from pathlib import Path

import common
import numpy as np

from harmonium import RBM


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def fit_loaded(path):
    X = np.load(path)
    RBM(500, n_iter=1, random_state=0).fit(X)
    size = X.nbytes / 1e6
    print(f"{len(X):,} rows of {X.dtype}, {size:,.0f} MB: peak {megabytes('VmHWM'):,.0f} MB")


def fit_mapped(path):
    X, peaks, done = np.load(path, mmap_mode="r"), [], threading.Event()

    def watch():
        while not done.wait(0.01):
            peaks.append(megabytes("RssAnon"))

    threading.Thread(target=watch, daemon=True).start()
    RBM(500, n_iter=1, random_state=0).fit(X)
    done.set()
    print(f"memory-mapped, {X.nbytes / 1e6:,.0f} MB: peak anonymous {max(peaks):,.0f} MB")


def measure(fit, rows, n_copies):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "rows.npy"
        copies = np.lib.format.open_memmap(path, "w+", rows.dtype, (n_copies * len(rows), 784))
        copies.reshape(n_copies, *rows.shape)[:] = rows
        process = multiprocessing.get_context("spawn").Process(target=fit, args=(path,))
        process.start()
        process.join()


def loaded(folder):
    """60,000 and 600,000 rows, as floats and as bytes."""
    grey = common.mnist(folder)
    RBM(500, n_iter=30).fit(grey[:2000])  # compiles
    for rows in grey, np.rint(grey * 255).astype(np.uint8):
        for n_copies in 1, 10:
            measure(fit_loaded, rows, n_copies)


def mapped(folder):
    """A memory-mapped file of 4 GB."""
    measure(fit_mapped, common.mnist(folder), 22)


if __name__ == "__main__":
    common.run_cases(__doc__, loaded, mapped)
