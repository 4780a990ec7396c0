"""The rows of a deep model's `fit`: labelled, unlabelled and held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.link import Features, Link
from harmonium._engine.keys import Key
from harmonium._engine.rows import Beside, Joined, Rows
from harmonium._engine.sampling.gaps import Filled
from harmonium._engine.training.batches import Dataset
from harmonium._engine.units.layout import Layout
from harmonium._estimators.checkpoint import digest_of_arrays, digest_of_rows
from harmonium._estimators.gaps import GapModel
from harmonium._estimators.rbm.fitting import hold_out

_MOST_UNLABELLED_A_LABEL = 3  # in a batch; with more, the labels would hardly be seen


@dataclass(frozen=True)
class Examples:
    train: Dataset
    targets: Rows | None = None
    unlabelled: Rows | None = None
    validation: Dataset | None = None
    validation_targets: Rows | None = None

    def with_rows_held_out(self, key: Key) -> "Examples":
        if self.validation is not None:
            return self
        train, validation = hold_out(self.train, key)
        return replace(self, train=train, validation=validation, validation_targets=self.targets)

    def above(self, link: Link) -> "Examples":
        """As the next layer sees them."""
        return self._wrapped(lambda rows: Features(rows, link))

    def filled(self, gap_model: Callable[[], GapModel], backend: Backend) -> "Examples":
        def fill(rows: Rows) -> Rows:
            model = gap_model()
            return Filled(rows, model.on(backend), model.base)

        return self._wrapped(lambda rows: fill(rows) if rows.has_gaps else rows)

    def _wrapped(self, wrap: Callable[[Rows], Rows]) -> "Examples":
        def wrapped(data: Any) -> Any:
            return data and replace(data, rows=wrap(data.rows))

        unlabelled = self.unlabelled and wrap(self.unlabelled)
        train, validation = wrapped(self.train), wrapped(self.validation)
        return replace(self, train=train, validation=validation, unlabelled=unlabelled)

    def features(self) -> Dataset:
        """Of labelled and unlabelled rows alike."""
        return self._and_unlabelled(self.train, self.unlabelled, n_copies=1)

    def labelled(self) -> Dataset:
        """Each row with its target after it, if there are targets."""
        return _beside(self.train, self.targets)

    def held_out(self) -> Dataset | None:
        return self.validation and _beside(self.validation, self.validation_targets)

    def partly_labelled(self) -> Dataset:
        """`labelled`, and the unlabelled rows with no label unit on."""
        if self.unlabelled is None or self.targets is None:
            return self.labelled()
        n_more = len(self.unlabelled)
        more = Beside(self.unlabelled, _Blank(n_more, self.targets.layout))
        n_copies = max(1, n_more // (_MOST_UNLABELLED_A_LABEL * len(self.train)))
        return self._and_unlabelled(self.labelled(), more, n_copies)

    def digests(self) -> dict[str, str]:
        sources = {"y": self.targets, "X_unlabeled": self.unlabelled}
        return {
            "X": digest_of_rows(self.train),
            **{name: digest_of_rows(Dataset(x) if x else None) for name, x in sources.items()},
            "sample_weight": digest_of_arrays(self.train.weights),
            "X_val": digest_of_rows(self.held_out()),
        }

    @staticmethod
    def _and_unlabelled(data: Dataset, more: Rows | None, n_copies: int) -> Dataset:
        if more is None:
            return data
        own = data.positions(np.arange(len(data))).repeat(n_copies)
        members = np.append(own, len(data.rows) + np.arange(len(more)))
        usual = np.full(len(more), data.total_weight / len(data))
        weights = None if data.weights is None else np.append(data.weights, usual)
        return Dataset(Joined(data.rows, more), weights, members)


def _beside(data: Dataset, targets: Rows | None) -> Dataset:
    return data if targets is None else replace(data, rows=Beside(data.rows, targets))


class _Blank(Rows):
    def __init__(self, n_rows: int, layout: Layout) -> None:
        self._zeros = np.broadcast_to(np.float32(0), (n_rows, layout.width))
        self._layout = layout

    def __len__(self) -> int:
        return len(self._zeros)

    @property
    def layout(self) -> Layout:
        return self._layout

    def read(self, which: slice | np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        return self._zeros[which].astype(dtype)
