"""Letting the updates in hand finish after Ctrl-C, and making SIGTERM act like Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object]
# Signals within so many seconds count as one, as `timeout` signals its child and then the group.
_SAME_SIGNAL = 1.0


class Termination:
    """A handler of SIGTERM that interrupts, as Python's handler of Ctrl-C does."""

    def __init__(self) -> None:
        self._latest = -math.inf

    @property
    def has_come(self) -> bool:
        return self._latest > -math.inf

    def __call__(self, *_: object) -> None:
        if time.monotonic() > self._latest + _SAME_SIGNAL:
            self._latest = time.monotonic()
            raise KeyboardInterrupt


@contextmanager
def handling(handlers: Mapping[signal.Signals, Handler]) -> Iterator[None]:
    """Only the main thread gets signals, so in another this does nothing."""
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, own) for number, own in handlers.items() if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn a signal that would interrupt into a flag. A program's own handlers are left alone."""
    interrupted = threading.Event()
    usual = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if callable(handler := signal.getsignal(number))
        and (handler is signal.default_int_handler or isinstance(handler, Termination))
    }

    def note(number: int, frame: FrameType | None) -> None:
        try:
            usual[signal.Signals(number)](number, frame)
        except KeyboardInterrupt:
            if interrupted.is_set():
                raise _Abandoned from None
            interrupted.set()

    try:
        with handling(dict.fromkeys(usual, note)):
            yield interrupted
    except _Abandoned:
        raise KeyboardInterrupt from None


class _Abandoned(BaseException):
    """A second Ctrl-C: stop at once, and do not save the half-made step."""
