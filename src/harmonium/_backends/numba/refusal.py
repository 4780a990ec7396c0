"""Doing without kernels that are not compiled yet. This file must not import Numba."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

is_refused = ContextVar("is_refused", default=False)


class NotCompiledError(Exception):
    """See `only_if_compiled`."""


@contextmanager
def only_if_compiled() -> Iterator[None]:
    """A kernel that is in no cache raises `NotCompiledError`."""
    token = is_refused.set(True)
    try:
        yield
    finally:
        is_refused.reset(token)
