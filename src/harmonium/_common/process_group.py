"""The processes that train one model together. Usually there is only one.

Every rank runs the same code on the same input, reads its own shard of the rows, and calls the
collective methods in the same order.
"""

from collections.abc import Iterator
from typing import TypeVar, cast

import numpy as np

from harmonium._common.blocks import blocks
from harmonium._common.keys import fold

T = TypeVar("T")


class ProcessGroup:
    """A single process. `TorchProcessGroup` overrides the two methods that communicate."""

    rank, size = 0, 1

    def all_gather(self, own: T) -> list[T]:
        """Each rank's value, in order."""
        return [own]

    def all_reduce(self, arrays: list[np.ndarray]) -> None:
        """Replace each array, in place, by its sum over the ranks."""

    def broadcast(self, own: T) -> T:
        """Rank 0's value."""
        return cast(T, self.all_gather(None if self.rank else own)[0])

    def shard(self, total: int) -> range:
        """The slice of the items that this rank takes."""
        return range(self.rank * total // self.size, (self.rank + 1) * total // self.size)

    def shard_blocks(self, n_rows: int, width: int) -> Iterator[slice]:
        own = self.shard(n_rows)
        return (slice(own.start + x.start, own.start + x.stop) for x in blocks(len(own), width))

    def rank_key(self, key: int) -> int:
        return key if self.size == 1 else fold(fold(key, "rank"), self.rank)


SINGLE_PROCESS = ProcessGroup()
