"""Watching a run: its history, progress bar, early stopping and callback."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from tqdm.auto import tqdm

from harmonium._engine.keys import Key
from harmonium._engine.team import ALONE, team, working_as
from harmonium._engine.training import loop
from harmonium._engine.training.batches import Batch, Batches
from harmonium._io.model_file import Record

History = dict[str, list[float]]

_LEAST_PATIENCE = 10  # epochs
_PATIENCE_SHARE = 0.2  # of the run, as a falling rate brings gains late


class Job(Protocol):
    """A model in training, as the supervisor sees it."""

    shown: str  # the metric on the progress bar

    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> None: ...

    def parameters(self) -> Any:
        """A copy of them, as a tree of arrays."""

    def measure(self) -> dict[str, float]: ...

    def merit(self, metrics: dict[str, float]) -> float:
        """What early stopping maximises."""

    def publish(self, parameters: Any, history: History) -> None:
        """Make the estimator usable, with these parameters."""


@dataclass
class Run:
    """The part of a checkpoint that is not in the model."""

    position: loop.Position
    best_score: float = -math.inf
    best_epoch: int = 0
    best: Any = None  # that epoch's parameters
    finished: bool = False

    def record(self) -> Record:
        return {**vars(self), "position": vars(self.position)}

    @classmethod
    def from_record(cls, record: Record) -> "Run":
        return cls(**{**record, "position": loop.Position(**record["position"])})


@dataclass
class Supervisor:
    job: Job
    batches: Batches
    n_epochs: int
    run: Run
    history: History  # of earlier epochs; it is not changed in place
    early_stopping: bool = False
    callback: Callable[[], Any] | None = None
    verbose: bool = False
    title: str | None = None  # of the progress bar
    _bar: Any = field(init=False, default=None)

    def train(self, write_checkpoint: Callable[[Record], None] | None = None) -> None:
        """Run to the end and publish the result. After Ctrl-C, publish what there is."""

        def save() -> None:
            assert write_checkpoint is not None
            self.job.publish(self.job.parameters(), self.history)
            write_checkpoint(self.run.record())

        if self.verbose and team().rank == 0:
            total = self.n_epochs * self.batches.per_epoch
            self._bar = tqdm(
                desc=self.title,
                total=total,
                initial=self.run.position.step,
                unit="update",
                file=sys.stderr,
            )
        try:
            if not self.run.finished:
                saving = save if write_checkpoint else None
                loop.train(self, self.batches, self.n_epochs, self.run.position, saving)
        except KeyboardInterrupt:
            self.job.publish(self.job.parameters(), self.history)
            raise
        finally:
            if self._bar is not None:
                self._bar.close()
        self.job.publish(self.run.best or self.job.parameters(), self.history)

    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> bool:
        self.job.step(batch, number, key, ends_epoch)
        if self._bar is not None:
            self._bar.update()
        return not ends_epoch or self._end_epoch(team().lead(self.job.measure()))

    def _end_epoch(self, metrics: dict[str, float]) -> bool:
        n_before = len(next(iter(self.history.values()), ()))
        self.history = {
            name: [*self.history.get(name, [math.nan] * n_before), metrics.get(name, math.nan)]
            for name in {**self.history, **metrics}
        }
        if self._bar is not None:
            shown = self.job.shown
            self._bar.set_postfix_str(f"{shown.replace('_', ' ')} {metrics[shown]:.4g}", False)
        epoch = self.run.position.step // self.batches.per_epoch
        stalled = self.early_stopping and self._has_stalled(epoch, self.job.merit(metrics))
        self.run.finished = stalled or epoch == self.n_epochs
        if self.callback is not None:
            self.job.publish(self.job.parameters(), self.history)
            if self._callback_stops(self.callback):
                return False
        return not self.run.finished

    def _callback_stops(self, callback: Callable[[], Any]) -> bool:
        """A whole team stops, or is interrupted, if one member is."""
        stops = is_interrupted = False
        try:
            with working_as(ALONE):
                stops = bool(callback())
        except KeyboardInterrupt:
            is_interrupted = True
        stops, is_interrupted = map(any, zip(*team().gather((stops, is_interrupted)), strict=True))
        if is_interrupted:
            raise KeyboardInterrupt
        return stops

    def _has_stalled(self, epoch: int, score: float) -> bool:
        run = self.run
        if score > run.best_score:
            run.best_score, run.best_epoch, run.best = score, epoch, self.job.parameters()
        patience = max(_LEAST_PATIENCE, _PATIENCE_SHARE * self.n_epochs)
        return epoch - run.best_epoch >= patience
