"""The rows that a run learns from, with their weights."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harmonium._backends.protocol import States, is_sparse
from harmonium._common.digests import digest_of_arrays
from harmonium._common.keys import Key, generator
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._rows import Rows
from harmonium._sampling.population import resample

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000


@dataclass(frozen=True)
class Dataset:
    """The rows that count, and how much each does."""

    rows: Rows
    weights: np.ndarray | None = None  # one for each of `rows`
    members: np.ndarray | None = None  # sorted positions in `rows`, which may repeat; None for all
    group: ProcessGroup = SINGLE_PROCESS  # whose ranks each read a shard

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

    def unweighted(self, n_rows: int, key: Key) -> "Dataset":
        """Resample weighted rows into `n_rows` unweighted ones. Others stay as they are."""
        if self.weights is None:
            return self
        positions = self.positions(np.arange(len(self)))
        chosen = resample(self.weights[positions] / self.total_weight, n_rows, key)
        return replace(self, weights=None, members=positions[chosen])

    def read_sample(self, positions: np.ndarray) -> np.ndarray:
        """The rows at what `pick` gave. Each is read by the rank whose shard it is in."""
        own = self.own_span()
        is_own = (own.start <= positions) & (positions < own.stop)
        values = self.rows.read_dense(positions[is_own]) if is_own.any() else None
        return np.concatenate([part for part in self.group.all_gather(values) if part is not None])

    def own_span(self) -> range:
        """The stretch of `rows` from this process's first row to the next one's."""
        own = self.group.shard(len(self))
        if self.members is None:
            return own
        return range(*np.append(self.members, len(self.rows))[[own.start, own.stop]].tolist())

    def hold_out(self, key: Key) -> tuple["Dataset", "Dataset"]:
        """Training rows, and validation rows for early stopping."""
        if len(self) < 2:
            raise ValueError("early_stopping cannot hold rows out of 1 sample. Give X_val as well.")
        return self.split(int(np.clip(_HELD_OUT_SHARE * len(self), 1, _MOST_HELD_OUT)), key)

    def split(self, n_held_out: int, key: Key) -> tuple["Dataset", "Dataset"]:
        held_out = self.pick(n_held_out, key)
        kept = np.setdiff1d(self.positions(np.arange(len(self))), held_out, assume_unique=True)
        return replace(self, members=kept), replace(self, members=held_out)

    @cached_property
    def total_weight(self) -> float:
        if self.weights is None:
            return float(len(self))
        return float(self.weights_at(self.positions(np.arange(len(self)))).sum())

    @property
    def n_observations(self) -> float:
        """Weights count as repeats, unless they are so small that they can only be relative."""
        return max(self.total_weight, len(self))

    @property
    def effective_size(self) -> float:
        """As `n_observations`, but small, unequal weights are worth fewer rows (Kish 1965)."""
        weights = self.weights_at(self.positions(np.arange(len(self)))).astype(np.float64)
        return max(self.total_weight, self.total_weight**2 / np.square(weights).sum())

    @cached_property
    def means(self) -> np.ndarray:
        """Each unit's mean over its observed cells."""
        total, absent = np.zeros((2, self.rows.width))
        for block in self.group.shard_blocks(len(self), self.rows.width):
            which = block if self.members is None else self.members[block]
            values = (self.rows.read_dense if self.rows.has_missing else self.rows.read)(which)
            if self.rows.has_missing:
                absent += self._sum(np.isnan(values), which)
                values = np.nan_to_num(values)
            total += self._sum(values, which)
        total, absent = np.sum(self.group.all_gather([total, absent]), axis=0)
        return total / np.maximum(self.total_weight - absent, 1e-9 * self.total_weight)

    @property
    def base_field(self) -> np.ndarray:
        """The biases of independent columns with these means."""
        return self.rows.layout.base_field(self.means, self.n_observations)

    def with_means(self, values: np.ndarray) -> np.ndarray:
        """Some rows, with each missing cell at its column's mean: for rough statistics only."""
        if not self.rows.has_missing:
            return values
        return np.where(np.isnan(values), self.means.astype(values.dtype), values)

    def digest(self) -> str:
        """The same for the same values, whatever holds them."""
        digest = hashlib.sha256(f"{len(self.rows)} x {self.rows.width}".encode())
        for block in self.group.shard_blocks(len(self.rows), self.rows.width):
            digest.update(self.rows.read_dense(block).data)
        return " ".join(self.group.all_gather(digest.hexdigest()))

    def _sum(self, values: States, which: slice | np.ndarray) -> np.ndarray:
        """Row by row in float64, so that sparse and dense rows give the same bits."""
        if is_sparse(values) and self.weights is None:
            return np.bincount(values.indices, values.data, values.shape[1])
        if self.weights is None:
            return values.sum(axis=0, dtype=np.float64)
        dense = values.toarray() if is_sparse(values) else values
        return np.einsum("r,ru->u", self.weights[which], dense)


def data_digests(
    train: Dataset, validation: Dataset | None, digest: Callable[[Dataset], str] = Dataset.digest
) -> dict[str, str]:
    """By the names of the arguments of `fit`."""
    return {
        "X": digest(train),
        "sample_weight": digest_of_arrays(train.weights),
        "X_val": digest(validation) if validation else "",
    }
