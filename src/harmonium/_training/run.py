"""What one call of `fit` hands down to a model's training, and what training hands back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar, cast

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.protocol import Backend
from harmonium._common.keys import fold
from harmonium._common.linalg import blas_threads
from harmonium._common.process_group import ProcessGroup
from harmonium._io.model_file import Record
from harmonium._training.checkpoint import Progress

History = dict[str, list[float]]  # each metric's value after each epoch


def count_epochs(history: History) -> int:
    return len(next(iter(history.values()), ()))


def history_record(history: History) -> Record:
    return {name: np.array(values) for name, values in history.items()}


def history_from(record: Record) -> History:
    return {name: values.tolist() for name, values in record.items()}


class Fitted(Protocol):
    """The result of training: plain arrays, apart from any back end and any estimator."""

    @property
    def history(self) -> History: ...

    @property
    def resolved(self) -> Mapping[str, object]:
        """What each "auto" became, by the name of the estimator's parameter."""

    def record(self) -> Record: ...


F = TypeVar("F", bound=Fitted)
G = TypeVar("G", bound=Fitted)


@dataclass(frozen=True)
class Run(Generic[F]):
    key: int  # every shuffle and draw follows from this and the step
    progress: Progress
    device: Device
    backend: Backend
    group: ProcessGroup
    start: F | None  # the model to go on from: a checkpoint's, or that of a warm start
    publish: Callable[[F], None]  # takes the model as it stands, before `save` or `callback`
    warn: Callable[[str], None]  # takes each problem that the check at the end finds
    save: Callable[[Progress], None] | None = None
    callback: Callable[[], object] | None = None
    verbose: bool = False
    held_out: dict[str, float] = field(default_factory=dict)  # the winning trial's scores, by name

    def stage(self, index: int, start: G | None, publish: Callable[[G], None]) -> "Run[G]":
        """One of several runs behind one checkpoint, such as the pre-training of a layer."""
        is_resumed = self.progress.stage == index
        progress = self.progress if is_resumed else Progress(self.progress.key, index)
        stage = cast(Run[G], self)
        return replace(
            stage, key=fold(self.key, index), progress=progress, start=start, publish=publish
        )

    @contextmanager
    def on_host(self, is_needed: bool) -> Iterator["Run[F]"]:
        """The same run, moved to the CPU with one BLAS thread if that `is_needed`."""
        if not is_needed:
            yield self
            return
        with self.device.host().backend() as backend, blas_threads(1):
            yield replace(self, device=self.device.host(), backend=backend)

    def trial(self, key: int) -> "Run[F]":
        """A run on the side, which the user's estimator and checkpoint do not see."""
        afresh = replace(self, key=key, progress=Progress(key), start=None)
        return replace(afresh, publish=lambda _: None, save=None, callback=None)
