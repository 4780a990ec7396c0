"""Compiling kernels, and running them on threads safely."""

import os
import sys
import threading
import zlib
from collections.abc import Callable
from functools import cache
from importlib import resources
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding
from numba.core import event
from tqdm import tqdm

# Numba's cache watches only a kernel's own file. Naming kernels after all of the sources makes a
# change to a shared instruction recompile its users too.
_SOURCES = sorted(resources.files(__package__).iterdir(), key=lambda source: source.name)
_DIGEST = zlib.crc32(b"".join(s.read_bytes() for s in _SOURCES if s.name.endswith(".py")))

_UNWRAPPED = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# For functions that only kernels call.
inner = numba.njit(**_UNWRAPPED)
# For the same, on the vector type or in a hot loop, where a call would spill the registers. That
# goes for Numba's calls that count references too, so these functions may not allocate.
inlined = numba.njit(**_UNWRAPPED, forceinline=True, _nrt=False)

POOL_SIZE = int(numba.config.NUMBA_NUM_THREADS)
# Held while Numba's threads are in use: its workqueue layer aborts on concurrent launches.
_pool = threading.Lock()


@cache
def _start_pool() -> None:
    """GNU OpenMP's threads spin for milliseconds as they wait, on a core that the thread they wait
    for may need: beside another busy program, every launch takes that long. The library reads its
    limit as it loads. This one still spans the pause between two steps.
    """
    if os.environ.keys().isdisjoint({"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}):
        os.environ["GOMP_SPINCOUNT"] = "10000"
        try:
            numba.get_num_threads()  # loads it
        finally:
            del os.environ["GOMP_SPINCOUNT"]


def _retire_pool_after_fork() -> None:
    """GNU OpenMP kills a forked child that uses its parent's threads, so it runs serially."""
    try:
        numba.threading_layer()
    except ValueError:
        return  # the parent never started them
    _pool.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_retire_pool_after_fork)


class _Notice(event.Listener):
    """Explains the wait, once a process. A kernel that comes from the cache raises no event."""

    is_given = False

    def on_start(self, started: Any) -> None:
        if not self.is_given and started.data["dispatcher"].__module__.startswith(__package__):
            self.is_given = True
            tqdm.write(
                "harmonium: compiling kernels for this CPU, to keep for later runs.", sys.stderr
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def cpu_has(feature: str) -> bool:
    """Of the CPU that Numba compiles for, which the user may have set."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return f"+{feature}" in features.split(",")


def compiled(function: Any, *, parallel: bool = False) -> Callable[..., Any]:
    """Compile on first call, and cache on disk where some folder is writable."""
    renamed = FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__name__}_{'parallel' if parallel else 'serial'}_{_DIGEST:x}"
    options = {
        "parallel": parallel,
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
    }
    try:
        return numba.njit(renamed, cache=True, **options)
    except RuntimeError:
        return numba.njit(renamed, **options)


class Kernel:
    """A function whose first argument is the number of parts to split its `prange` loop into.

    The result must not depend on that number. It runs on one thread when the pool is busy.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._serial = compiled(function)
        self._parallel = compiled(function, parallel=True)

    def __call__(self, n_threads: int, *arguments: Any) -> Any:
        if n_threads == 1 or not _pool.acquire(blocking=False):
            return self._serial(1, *arguments)
        try:
            _start_pool()
            if n_threads == POOL_SIZE:
                return self._parallel(n_threads, *arguments)
            # The setting belongs to the calling thread, and is put back at once.
            usual = numba.get_num_threads()
            numba.set_num_threads(n_threads)
            try:
                return self._parallel(n_threads, *arguments)
            finally:
                numba.set_num_threads(usual)
        finally:
            _pool.release()


@inlined
def share(n_items: int, part: int, n_parts: int) -> tuple[int, int]:
    """The range of items that falls to one part."""
    index = numba.int64(part)
    return n_items * index // n_parts, n_items * (index + 1) // n_parts
