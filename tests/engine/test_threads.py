"""The team of threads, and compiling: for another CPU, all at once, and under a progress bar."""

import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import (
    DEEP,
    data_for,
    digits,
    documents,
    hidden,
    quick,
    quick_deep,
    table,
    tastes,
)
from threadpoolctl import threadpool_limits

import harmonium
from harmonium._backends import device
from harmonium._backends.numba import native, pointwise, threads
from harmonium._backends.numba.refusal import only_if_compiled
from harmonium._cli import main
from harmonium._common import progress


def test_every_part_is_done_once_whether_the_workers_spin_or_sleep():
    field = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
    pointwise.sigmoid(1, field, expected := np.empty_like(field))
    for turn in range(3000):
        pointwise.sigmoid(2 + turn % 7, field, found := np.zeros_like(field))
        assert_array_equal(found, expected)
        time.sleep(1e-3 * (turn % 100 == 0))


def test_idle_workers_take_no_time():
    pointwise.sigmoid(4, field := np.zeros((8, 3), np.float32), field)
    time.sleep(0.05)
    assert threads._pool.team(4)[1:, threads._IS_ASLEEP].all()


@pytest.mark.parametrize(
    ("name", "stand_in"),
    [
        ("_thread.start_new_thread", Mock()),
        ("threading.Thread.start", Mock(side_effect=RuntimeError)),
    ],
    ids=["greenlets", "no more threads"],
)
def test_a_caller_works_alone_where_no_thread_can_start(monkeypatch, name, stand_in):
    monkeypatch.setattr(name, stand_in)
    assert len(threads._Pool().team(4)) == 1


def allocate(part, sizes):
    own = native.empty((sizes[part[0]],), np.uint8)
    sizes[part[0]] = own.ctypes.data > 0


@pytest.mark.slow
def test_a_worker_that_runs_out_of_memory_raises_in_the_caller():
    kernel = threads.Kernel(allocate)
    with pytest.raises(MemoryError):
        kernel(2, np.array([1, 2**60]))
    kernel(2, sizes := np.array([5, 5]))
    assert sizes.tolist() == [1, 1]


def test_no_more_threads_are_used_than_there_are_cores():
    with device.Device(n_threads=10_000).backend() as backend:
        assert backend.n_threads <= device._n_cores()


def threads_of(**options):
    with device.Device(**options).backend() as backend:
        return backend.n_threads


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(device, "_n_cores", lambda: 8)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 8)
    monkeypatch.delenv("OMP_NUM_THREADS")
    with threadpool_limits(8, "openmp"):
        yield


@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), ("2,4", 2), ("99", 8), ("", 8), ("0", 8)]
)
def test_the_default_obeys_the_variable_of_openmp(eight_cores, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (threads_of(), threads_of(n_threads=5)) == (expected, 5)


def test_the_default_obeys_threadpoolctl(eight_cores):
    with threadpool_limits(3):
        assert (threads_of(), threads_of(n_threads=5)) == (3, 5)
    assert threads_of() == 8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_after_the_compile_command_nothing_else_is_compiled(capsys):
    assert main(["compile"]) == 0
    assert capsys.readouterr().out.strip()
    wide, gappy = np.tile(digits()[:60], 3), hidden(table(60), 0.3)
    with only_if_compiled():
        for params in {}, {"algorithm": "pt"}, {"hidden": "relu"}, {"visible": "gaussian"}:
            model = quick(200, n_iter=2, **params).fit(wide)
            model.log_partition("ais", n_temperatures=30)
        quick(n_iter=2).fit(gappy).score(gappy)
        for kind in DEEP:
            quick_deep(kind).fit(*data_for(kind))
        harmonium.RBMTopicModel(4, n_iter=1).fit(documents()[0])
        harmonium.RBMRecommender(4, n_iter=1).fit(tastes()[0])


@pytest.mark.slow
def test_the_kernels_compile_for_arm64():
    command = [sys.executable, Path(__file__).with_name("compile_for_arm.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert {"steps", "_serve", "annealing.steps", "dense.project_roughly"} <= set(
        done.stdout.split()
    )


def test_the_bar_says_that_it_compiles_and_gives_no_estimate_at_first(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.ProgressBar(100, None, "update", is_shown=True) as bar:
        with progress.compiling():
            assert capsys.readouterr().err.rstrip().endswith("0/100, compiling")
        for seconds, has_estimate in (1e9, False), (0, True):
            monkeypatch.setattr(progress, "_SECONDS_FOR_AN_ESTIMATE", seconds)
            time.sleep(0.11)  # tqdm draws ten times a second
            bar.advance(10)
            shown = capsys.readouterr().err
            assert ("update/s" in shown, "compiling" in shown) == (has_estimate, False)


def test_a_log_gets_a_few_lines_in_place_of_a_bar(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr(progress, "time", Mock(monotonic=lambda: now[0]))
    with progress.ProgressBar(9, "cooling", "step", is_shown=True, is_passing=True) as bar:
        bar.advance(9)
    with progress.ProgressBar(100, "layer 1", "update", is_shown=True) as bar:
        bar.note("error 0.5")
        for now[0] in range(1, 101):
            bar.advance(1)
    assert capsys.readouterr().err == (
        "layer 1: 10%, 10/100 updates [00:10<01:30, error 0.5]\n"
        "layer 1: 30%, 30/100 updates [00:30<01:10, error 0.5]\n"
        "layer 1: 70%, 70/100 updates [01:10<00:30, error 0.5]\n"
        "layer 1: 100%, 100/100 updates [01:40<00:00, error 0.5]\n"
    )
