"""The processes that train one model together. Usually there is only one.

Every member runs the same code on the same input, reads its own share of the rows, and calls the
methods that communicate in the same order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from harmonium._engine.keys import Key, fold


class Team:
    rank, size = 0, 1

    def gather(self, own: Any) -> list[Any]:
        """Each member's value, in order of rank."""
        return [own]

    def add_up(self, arrays: list[Any]) -> None:
        """Replace each array, in place, by its sum over the members: one all-reduce for all."""

    def lead(self, own: Any) -> Any:
        """The first member's value."""
        return self.gather(None if self.rank else own)[0]

    def share(self, total: int) -> range:
        """This member's stretch of so many things."""
        return range(self.rank * total // self.size, (self.rank + 1) * total // self.size)

    def own(self, key: Key) -> Key:
        return key if self.size == 1 else fold(fold(key, "rank"), self.rank)


ALONE = Team()
_current = ContextVar("team", default=ALONE)


def team() -> Team:
    return _current.get()


@contextmanager
def working_as(members: Team) -> Iterator[None]:
    token = _current.set(members)
    try:
        yield
    finally:
        _current.reset(token)
