"""Changing a setting of the whole process for a while, such as BLAS's number of threads."""

import gc
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child would wait for ever for a thread that it lacks
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class SharedLimit:
    """A limit that threads may lower at once. The lowest holds, and the last to end restores it.

    If each thread restored what it had found, one could find another's value and leave it behind.
    """

    def __init__(
        self,
        read: Callable[[], int],
        write: Callable[[int], object],
        *,
        is_per_thread: bool = False,
    ) -> None:
        self._read, self._write, self._is_per_thread = read, write, is_per_thread
        self._asked: list[tuple[int | None, int]] = []

    @contextmanager
    def at(self, value: int) -> Iterator[None]:
        scope = threading.get_ident() if self._is_per_thread else None
        with _lock:
            found = self._read()
            if not self._asked:
                self._usual = found
            self._asked.append((scope, value))
        try:
            self._apply(scope)
            yield
        finally:
            with _lock:
                self._asked.remove((scope, value))
                self._apply(scope)

    def _apply(self, scope: int | None) -> None:
        with _lock:
            self._write(min((x for own, x in self._asked if own == scope), default=self._usual))


@contextmanager
def collection_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
