"""Shuffled minibatches that use each row once an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from harmonium._engine.backends.protocol import Backend, States
from harmonium._engine.blocks import block_length, own_blocks
from harmonium._engine.keys import Key, fold, generator
from harmonium._engine.rows import Rows
from harmonium._engine.team import team

# Data larger than this is shuffled in runs of neighbouring rows, then again within each block. A
# run is one short read from disk, and a block still mixes about a thousand places in the file.
_SHUFFLED_ROW_BY_ROW = 2**28  # cells
_RUN_CELLS = 2**12
_MOST_RUNS = 2**22


class Batch(NamedTuple):
    states: States
    weights: np.ndarray  # on average they sum to 1, over the whole team
    positions: Any = None  # in the data set's `rows`
    has_gaps: bool = False
    is_plain: bool = False  # drawn states, all of one weight


@dataclass(frozen=True)
class Dataset:
    """The rows that count, and how much each does."""

    rows: Rows
    weights: np.ndarray | None = None  # one for each of `rows`
    members: np.ndarray | None = None  # sorted positions in `rows`, which may repeat; None for all

    def __len__(self) -> int:
        return len(self.rows if self.members is None else self.members)

    def positions(self, which: np.ndarray) -> np.ndarray:
        return which if self.members is None else self.members[which]

    def weights_at(self, positions: np.ndarray) -> np.ndarray:
        return np.ones(len(positions)) if self.weights is None else self.weights[positions]

    def pick(self, n_rows: int, key: Key) -> np.ndarray:
        """The sorted positions of up to `n_rows` random rows."""
        chosen = generator(key).choice(len(self), min(n_rows, len(self)), replace=False)
        return self.positions(np.sort(chosen))

    def read_sample(self, positions: np.ndarray) -> np.ndarray:
        """The rows at what `pick` gave. Each is read by the process whose share it is in."""
        own = self.own_span()
        is_own = (own.start <= positions) & (positions < own.stop)
        values = self.rows.read_dense(positions[is_own]) if is_own.any() else None
        return np.concatenate([part for part in team().gather(values) if part is not None])

    def own_span(self) -> range:
        """The stretch of `rows` from this process's first row to the next one's."""
        own = team().share(len(self))
        if self.members is None:
            return own
        return range(*np.append(self.members, len(self.rows))[[own.start, own.stop]].tolist())

    def split(self, n_held_out: int, key: Key) -> tuple["Dataset", "Dataset"]:
        held_out = self.pick(n_held_out, key)
        kept = np.setdiff1d(self.positions(np.arange(len(self))), held_out, assume_unique=True)
        return Dataset(self.rows, self.weights, kept), Dataset(self.rows, self.weights, held_out)

    @cached_property
    def total_weight(self) -> float:
        if self.weights is None:
            return float(len(self))
        return float(self.weights_at(self.positions(np.arange(len(self)))).sum())

    @property
    def n_observations(self) -> float:
        """Weights count as repeats, unless they are so small that they can only be relative."""
        return max(self.total_weight, len(self))

    @cached_property
    def means(self) -> np.ndarray:
        """Of the observed cells."""
        total, absent = np.zeros((2, self.rows.width))
        for block in own_blocks(len(self), self.rows.width):
            which = block if self.members is None else self.members[block]
            values = (self.rows.read_dense if self.rows.has_gaps else self.rows.read)(which)
            if self.rows.has_gaps:
                absent += self._sum(np.isnan(values), which)
                values = np.nan_to_num(values)
            total += self._sum(values, which)
        total, absent = np.sum(team().gather([total, absent]), axis=0)
        return total / np.maximum(self.total_weight - absent, 1e-9 * self.total_weight)

    def with_means(self, values: np.ndarray) -> np.ndarray:
        """Some of the rows, with each gap at its column's mean: for rough statistics only."""
        if not self.rows.has_gaps:
            return values
        return np.where(np.isnan(values), self.means.astype(values.dtype), values)

    def _sum(self, values: Any, which: slice | np.ndarray) -> np.ndarray:
        """Row by row in float64, so that sparse and dense rows give the same bits."""
        if sparse.issparse(values) and self.weights is None:
            return np.bincount(values.indices, values.data, values.shape[1])
        if self.weights is None:
            return values.sum(axis=0, dtype=np.float64)
        dense = values.toarray() if sparse.issparse(values) else values
        return np.einsum("r,ru->u", self.weights[which], dense)


class Batches:
    """Batch sizes differ by at most one, so there is no short last batch to unbalance a step.

    Unless `drawn` and free of gaps, a batch holds the rows' dense values in place of states. In a
    team, each process gets the part of every batch that lies in its share of the rows.
    """

    def __init__(
        self, data: Dataset, batch_size: int, backend: Backend, *, drawn: bool = True
    ) -> None:
        self._data, self._drawn = data, drawn and not data.rows.has_gaps
        self._backend, self._team = backend, team()
        self.per_epoch = -(-len(data) // batch_size)
        self._per_block = max(1, block_length(data.rows.width) // batch_size)
        if len(data) // self._team.size < self.per_epoch:
            raise ValueError(
                f"Batches of {batch_size} rows cannot be shared among {self._team.size} "
                "processes. Start fewer, or raise batch_size."
            )
        self._own, span = self._team.share(len(data)), data.own_span()
        # A repeated row may be the last of this share and the first of the next.
        last = int(data.positions(np.array(self._own[-1])))
        self._rows = data.rows.kept_on(backend, range(span.start, max(span.stop, last + 1)))

    def epoch(self, key: Key, first_batch: int = 0) -> Iterator[Batch]:
        data, own, key = self._data, self._own, self._team.own(key)
        order = _Shuffle(len(own), data.rows.width, fold(key, "order"))
        mean_weight = data.total_weight / len(data)
        lengths = np.diff(np.arange(self._team.size + 1) * len(data) // self._team.size)
        flags = data.rows.has_gaps, self._drawn and data.weights is None
        first_block = first_batch - first_batch % self._per_block
        for first in range(first_block, self.per_epoch, self._per_block):
            numbers = np.arange(first, min(first + self._per_block, self.per_epoch) + 1)
            all_edges = numbers[:, None] * lengths // self.per_epoch
            edges, sizes = all_edges[:, self._team.rank].tolist(), np.diff(all_edges.sum(axis=1))
            positions = data.positions(own.start + order.between(edges[0], edges[-1]))
            if self._drawn:
                states = self._rows.draw(self._backend, positions, fold(key, first))
            else:
                states = self._backend.states(self._rows.fetch(positions))
            weights = data.weights_at(positions) / mean_weight / sizes.repeat(np.diff(edges))
            for index in range(max(first_batch - first, 0), len(edges) - 1):
                rows = slice(edges[index] - edges[0], edges[index + 1] - edges[0])
                yield Batch(states[rows], weights[rows], positions[rows], *flags)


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
