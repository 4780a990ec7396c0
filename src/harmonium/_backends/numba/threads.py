"""A team of threads that share out a function's work, without Python or OpenMP.

The caller posts a *job* on a board, with a slot for each part of it. Each worker takes the part of
its own number, and the caller any that are still there when it has done its own: so a worker that
has lost its core holds nothing up before it starts. Threads that wait spin briefly and then sleep.
"""

import _thread
import ctypes
import inspect
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from harmonium._backends.numba import native
from harmonium._backends.numba.compiling import compiled, inlined, inner

# The columns of the board. Each thread has a row, which is wide enough to share no cache line.
_STATE, _FUNCTION, _ARGUMENTS, _N_PARTS, _IS_ASLEEP, _LOCK, _WIDTH = *range(6), 32
_DONE, _POSTED, _TAKEN, _FAILED = range(4)
_MOST_THREADS = 256
_SPINS = 3000  # about a tenth of a millisecond, which spans the Python between two kernels


@inlined
def _wake(board: np.ndarray, thread: int) -> None:
    if native.load(board, (thread, _IS_ASLEEP)) and native.swap(board, (thread, _IS_ASLEEP), 1, 0):
        native.release(board[thread, _LOCK])


@inlined
def _wait(board: np.ndarray, thread: int, part: int, until_posted: bool) -> None:
    """Until the part is posted, or else until it is no longer being worked on."""
    n_spins = 0
    while True:
        is_drowsy = n_spins == _SPINS
        if is_drowsy:  # said before the last look, so that no change of state can go unnoticed
            native.swap(board, (thread, _IS_ASLEEP), 0, 1)
        state = native.load(board, (part, _STATE))
        is_over = state == _POSTED if until_posted else state != _TAKEN
        if is_drowsy and not (is_over and native.swap(board, (thread, _IS_ASLEEP), 1, 0)):
            native.acquire(board[thread, _LOCK])
        if is_over:
            return
        native.pause()
        n_spins = 0 if is_drowsy else n_spins + 1


@inlined
def _take(board: np.ndarray, part: int) -> None:
    if native.swap(board, (part, _STATE), _POSTED, _TAKEN):
        job = board[part, _FUNCTION], board[part, _ARGUMENTS]
        has_failed = native.run_part(job, part, board[part, _N_PARTS])
        native.swap(board, (part, _STATE), _TAKEN, _FAILED if has_failed else _DONE)


@compiled
def _serve(board: np.ndarray, thread: int) -> None:
    while thread:
        _wait(board, thread, thread, True)
        _take(board, thread)
        _wake(board, 0)


@inner
def _run(team: np.ndarray, job: tuple[int, int]) -> None:
    for part in range(1, len(team)):
        team[part, _FUNCTION], team[part, _ARGUMENTS] = job
        team[part, _N_PARTS] = len(team)
        native.swap(team, (part, _STATE), team[part, _STATE], _POSTED)
        _wake(team, part)
    has_failed = native.run_part(job, 0, len(team))
    for part in range(1, len(team)):
        _take(team, part)
    for part in range(1, len(team)):
        _wait(team, 0, part, False)
        has_failed |= team[part, _STATE] == _FAILED
    if has_failed:
        raise MemoryError  # nothing else can fail in a kernel


# `spread(team, function, arguments)` calls `function(part, *arguments)` for every part. A team is
# the board's rows for the threads that may help.
spread = native.leading_to(_run)


class _Pool:
    """Its workers start when first needed, and serve one caller at a time."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self._teams = threading.Lock(), [_ALONE]
        self._board = np.zeros((_MOST_THREADS, _WIDTH), np.int64)

    def team(self, n_threads: int) -> np.ndarray:
        n_threads = min(n_threads, len(self._board))
        # Under gevent a "thread" is a greenlet, which would block the whole process.
        if len(self._teams) < n_threads and inspect.isbuiltin(_thread.start_new_thread):
            with suppress(RuntimeError):  # the system allows no more
                while len(self._teams) < n_threads:
                    self._start(len(self._teams))
        return self._teams[min(n_threads, len(self._teams)) - 1]

    def _start(self, thread: int) -> None:
        _serve(self._board, 0)  # compiles it, in this thread
        for row in self._board[0], self._board[thread]:
            row[_LOCK] = row[_LOCK] or _held_lock()
        threading.Thread(None, _serve, "harmonium", (self._board, thread), daemon=True).start()
        self._teams.append(self._board[: thread + 1])


def _held_lock() -> int:
    """One of Python's own, as they work on every system and need no interpreter."""
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 0)
    return lock


_ALONE = np.zeros((1, _WIDTH), np.int64)
_pool = _Pool()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.reset)


class Led:
    """A function whose first argument is a team, and which is called with a number of threads.

    Its result must not depend on that number. It runs on one thread when the pool is busy.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.compiled = compiled(function)

    def __call__(self, n_threads: int, *arguments: Any) -> Any:
        if n_threads == 1 or _pool.lock.locked():
            return self.compiled(_ALONE, *arguments)
        with _pool.lock:
            return self.compiled(_pool.team(n_threads), *arguments)


def _lead(team: np.ndarray, *arguments: Any) -> None:
    spread(team, in_parts, arguments)  # type: ignore[name-defined]  # noqa: F821


class Kernel(Led):
    """From a function that does one part of the work. Its first argument is for `share`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.in_parts = inner(function)
        leader = FunctionType(_lead.__code__, globals() | {"in_parts": self.in_parts})
        leader.__qualname__ = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        super().__init__(leader)


@inlined
def share(n_items: int, part: tuple[int, int]) -> tuple[int, int]:
    """The range of items that falls to one part, which is its number and that of all parts."""
    return n_items * part[0] // part[1], n_items * (part[0] + 1) // part[1]
