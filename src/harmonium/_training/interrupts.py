"""Letting the update in hand finish after Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, unless the program has a handler of its own."""
    interrupted = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise _Abandoned
        interrupted.set()

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    except _Abandoned:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


class _Abandoned(BaseException):
    """A second Ctrl-C: stop at once, and do not save the half-made step."""
