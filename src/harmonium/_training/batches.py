"""Shuffled minibatches that use each row once an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import Backend, States
from harmonium._common.blocks import block_length
from harmonium._common.keys import Key, fold, generator
from harmonium._training.dataset import Dataset

# Data larger than this is shuffled in runs of neighbouring rows, then again within each block. A
# run is one short read from disk, and a block still mixes about a thousand places in the file.
_SHUFFLED_ROW_BY_ROW = 2**28  # cells
_RUN_CELLS = 2**12
_MOST_RUNS = 2**22
_LONGER_ON_A_DEVICE = 8  # a block, so that the host's work for each is small beside the device's


class Batch(NamedTuple):
    states: States
    weights: np.ndarray  # on average they sum to 1, over all ranks
    positions: np.ndarray | None = None  # in the data set's `rows`
    has_missing: bool = False
    is_plain: bool = False  # drawn states, all of one weight


@dataclass(frozen=True)
class Block:
    """Consecutive batches. Each lies between two `edges` of `rows`, which may hold others too."""

    rows: Batch
    edges: list[int]

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> Batch:
        states, weights, positions, has_missing, is_plain = self.rows
        own = slice(self.edges[index], self.edges[index + 1])
        places = None if positions is None else positions[own]
        return Batch(states[own], weights[own], places, has_missing, is_plain)

    def between(self, start: int, stop: int) -> "Block":
        return Block(self.rows, self.edges[start : stop + 1])


class Batches:
    """Batch sizes differ by at most one, so there is no short last batch to unbalance a step.

    A batch holds states if `drawn` and no cell is missing, and otherwise the rows' dense values.
    Each rank gets the part of every batch that lies in its shard of the rows.
    """

    def __init__(
        self, data: Dataset, batch_size: int, backend: Backend, *, drawn: bool = True
    ) -> None:
        self._data, self._drawn = data, drawn and not data.rows.has_missing
        self._backend, self._group = backend, data.group
        self.per_epoch = -(-len(data) // batch_size)
        length = block_length(data.rows.width) * (1 if backend.is_on_host else _LONGER_ON_A_DEVICE)
        self._per_block = max(1, length // batch_size)
        if len(data) // self._group.size < self.per_epoch:
            raise ValueError(
                f"Batches of {batch_size} rows cannot be shared among {self._group.size} "
                "processes. Start fewer, or raise batch_size."
            )
        self._own, span = self._group.shard(len(data)), data.own_span()
        # A repeated row may be the last of this shard and the first of the next.
        last = int(data.positions(np.array(self._own[-1])))
        self._rows = data.rows.cached_on(backend, range(span.start, max(span.stop, last + 1)))

    def epoch(self, key: int, first_batch: int = 0) -> Iterator[Block]:
        data, own, key = self._data, self._own, self._group.rank_key(key)
        order = _Shuffle(len(own), data.rows.width, fold(key, "order"))
        mean_weight = data.total_weight / len(data)
        lengths = np.diff(np.arange(self._group.size + 1) * len(data) // self._group.size)
        flags = data.rows.has_missing, self._drawn and data.weights is None
        first_block = first_batch - first_batch % self._per_block
        for first in range(first_block, self.per_epoch, self._per_block):
            numbers = np.arange(first, min(first + self._per_block, self.per_epoch) + 1)
            all_edges = numbers[:, None] * lengths // self.per_epoch
            edges, sizes = all_edges[:, self._group.rank].tolist(), np.diff(all_edges.sum(axis=1))
            positions = data.positions(own.start + order.between(edges[0], edges[-1]))
            if self._drawn:
                states = self._rows.draw(self._backend, positions, fold(key, first))
            else:
                states = self._backend.states(self._rows.fetch(positions))
            weights = data.weights_at(positions) / mean_weight / sizes.repeat(np.diff(edges))
            own_edges = [edge - edges[0] for edge in edges[max(first_batch - first, 0) :]]
            yield Block(Batch(states, weights, positions, *flags), own_edges)


class _Shuffle:
    """A random order of rows, of which only a stretch is ever written out."""

    def __init__(self, n_rows: int, width: int, key: Key) -> None:
        self._key = key
        self._run = -(-n_rows // _MOST_RUNS)
        if n_rows * width > _SHUFFLED_ROW_BY_ROW:
            self._run = max(self._run, _RUN_CELLS // width)
        n_runs, n_left_over = divmod(n_rows, self._run)
        # The rows that fill no run keep their place at the end.
        self._runs = np.append(generator(key).permutation(n_runs), [n_runs] * (n_left_over > 0))

    def between(self, start: int, stop: int) -> np.ndarray:
        run, offset = np.divmod(np.arange(start, stop), self._run)
        rows = self._runs[run].astype(np.int64) * self._run + offset
        return rows if self._run == 1 else generator(fold(self._key, start)).permutation(rows)
