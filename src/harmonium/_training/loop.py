"""The one training loop: epochs, history, early stopping, checkpoints and the check at the end."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, Protocol, Self, TypeVar, cast, runtime_checkable

import numpy as np

from harmonium._common.keys import Key, fold, fold_each
from harmonium._common.progress import ProgressBar
from harmonium._io.model_file import Record
from harmonium._training.batches import Batch, Batches, Block
from harmonium._training.config import OptimizerConfig, rate_factor, refuse_overflow
from harmonium._training.interrupts import deferred_interrupt
from harmonium._training.monitor import Monitor
from harmonium._training.optimizers import StateDict
from harmonium._training.run import F, History, Run, count_epochs

_LEAST_SAVE_INTERVAL = 1.0  # seconds
_WORK_PER_SAVE = 30  # so that saving takes about 3% of the time
_LONGEST_CALL = 0.1  # seconds of updates, during which Ctrl-C and the progress bar must wait
_STEPS_A_POLL = 32  # between the ranks' agreements on whether to save or stop
_LEAST_PATIENCE = 10  # epochs
_PATIENCE_SHARE = 0.2  # of the run, as a falling rate brings gains late


class Storable(Protocol):
    def record(self) -> Record: ...

    @classmethod
    def from_record(cls, record: Record) -> Self: ...


P = TypeVar("P", bound=Storable)
P_co = TypeVar("P_co", bound=Storable, covariant=True)


class Learner(Protocol[P_co]):
    """Updates a model in place."""

    @property
    def config(self) -> OptimizerConfig: ...

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        """One update, at this share of the full learning rate."""

    def parameters(self) -> P_co:
        """A copy of the model's parameters."""

    def state_dict(self) -> StateDict:
        """All else that is needed to go on, such as chains and the optimiser's moments."""


@runtime_checkable
class BlockLearner(Protocol):
    """A learner to which several updates at once cost less than one by one."""

    def steps(self, block: Block, rate_factors: list[float], keys: np.ndarray) -> None:
        """The same as `step` for each batch."""

    def review(self) -> None:
        """Before each block of batches: read from a device what steers the updates to come."""


class Snapshot(NamedTuple, Generic[P]):
    parameters: P
    history: History
    learner: StateDict
    n_updates: int  # made in this call of `train`


@dataclass
class Task(Generic[P, F]):
    """What a model gives `train`."""

    learner: Learner[P]
    monitor: Monitor
    batches: Batches
    n_epochs: int
    result: Callable[[Snapshot[P]], F]
    check: Callable[[F], Iterable[str]] = lambda _: ()  # gives problems, each with its fix
    early_stopping: bool = False
    title: str | None = None  # of the progress bar
    schedule: Callable[[int], float] | None = None  # in place of that of the learner's config


def train(task: Task[P, F], run: Run[F]) -> F:
    """Go on from `run.progress` to the end, then publish the result and check it.

    After Ctrl-C the updates in hand finish, and the model is saved and published as it stands.
    """
    loop = _Loop(task, run)
    try:
        if not run.progress.finished:
            loop.iterate()
    except KeyboardInterrupt:
        loop.publish()
        raise
    finally:
        loop.close()
    fitted = loop.publish(run.progress.best_parameters)
    for problem in task.check(fitted):
        run.warn(problem)
    return fitted


class _Loop(Generic[P, F]):
    def __init__(self, task: Task[P, F], run: Run[F]) -> None:
        self._task, self._run, self._progress = task, run, run.progress
        self._history = run.start.history if run.start else {}
        self._first_step = run.progress.step
        self._n_steps = task.n_epochs * task.batches.per_epoch
        self._step_key = run.group.rank_key(fold(run.key, "step"))
        usual = partial(rate_factor, task.learner.config.schedule, n_steps=self._n_steps)
        self._schedule = task.schedule or usual
        self._block_learner = task.learner if isinstance(task.learner, BlockLearner) else None
        takes_blocks = self._block_learner and run.group.size == 1
        self._update = self._several_updates if takes_blocks else self._one_update
        self._most_at_once = 1
        is_shown = bool(run.verbose) and run.group.rank == 0
        self._bar = ProgressBar(
            self._n_steps, task.title, "update", is_shown=is_shown, done=self._first_step
        )

    def iterate(self) -> None:
        group, next_save = self._run.group, self._save()
        with deferred_interrupt() as interrupted:
            try:
                for _ in self._updates():
                    must_stop, must_save = interrupted.is_set(), time.monotonic() >= next_save
                    if group.size > 1:
                        if self._progress.step % _STEPS_A_POLL:
                            continue
                        must_stop, must_save = self._on_any_rank(must_stop, must_save)
                    if must_stop:
                        raise KeyboardInterrupt
                    if must_save:
                        next_save = self._save()
            except KeyboardInterrupt:  # perhaps from the callback, but always between updates
                interrupted.set()
            self._save()
        if interrupted.is_set():
            raise KeyboardInterrupt

    def publish(self, best: Record | None = None) -> F:
        parameters = self._parameters()
        self._progress.learner = state = self._task.learner.state_dict()
        n_updates = self._progress.step - self._first_step
        chosen = parameters.from_record(best) if best else parameters
        fitted = self._task.result(Snapshot(chosen, self._history, state, n_updates))
        self._run.publish(fitted)
        return fitted

    def close(self) -> None:
        self._bar.close()

    def _updates(self) -> Iterator[None]:
        """Pauses after each call of the learner, unless that ends the run."""
        task, progress, per_epoch = self._task, self._progress, self._task.batches.per_epoch
        for epoch in range(progress.step // per_epoch, task.n_epochs):
            last = (epoch + 1) * per_epoch - 1
            for block in task.batches.epoch(fold(self._run.key, epoch), progress.step % per_epoch):
                if self._block_learner and block.edges[0] == 0:  # not one that is resumed
                    self._block_learner.review()
                first = progress.step
                while (done := progress.step - first) < len(block):
                    if progress.step == last:
                        task.monitor.before_last_update()
                    n_made = self._update(block, done, max(1, last - progress.step))
                    progress.step += n_made
                    self._bar.advance(n_made)
                    if progress.step > last and self._stops_after(epoch + 1):
                        return
                    yield

    def _one_update(self, block: Block, index: int, _most: int) -> int:
        step = self._progress.step
        self._task.learner.step(block[index], self._schedule(step), fold(self._step_key, step))
        return 1

    def _several_updates(self, block: Block, index: int, most: int) -> int:
        """As many updates as fit in `_LONGEST_CALL`. Their number changes no result."""
        started = time.monotonic()
        block = block.between(index, index + min(most, self._most_at_once))
        steps = range(self._progress.step, self._progress.step + len(block))
        rate_factors, keys = list(map(self._schedule, steps)), fold_each(self._step_key, steps)
        cast(BlockLearner, self._task.learner).steps(block, rate_factors, keys)
        if time.monotonic() - started > _LONGEST_CALL:
            self._most_at_once = max(1, self._most_at_once // 2)
        elif len(block) == self._most_at_once:
            self._most_at_once *= 2
        return len(block)

    def _stops_after(self, epoch: int) -> bool:
        task, n_before = self._task, count_epochs(self._history)
        metrics = self._run.group.broadcast(task.monitor.measure())
        self._history = {
            name: [*self._history.get(name, [math.nan] * n_before), metrics.get(name, math.nan)]
            for name in {**self._history, **metrics}
        }
        if shown := task.monitor.shown:
            self._bar.note(f"{shown.replace('_', ' ')} {metrics[shown]:.4g}")
        stalled = task.early_stopping and self._has_stalled(epoch, task.monitor.score(metrics))
        self._progress.finished = stalled or epoch == task.n_epochs
        return self._callback_stops() or self._progress.finished

    def _has_stalled(self, epoch: int, score: float) -> bool:
        progress = self._progress
        if score > progress.best_score:
            progress.best_score, progress.best_epoch = score, epoch
            progress.best_parameters = self._parameters().record()
        patience = max(_LEAST_PATIENCE, _PATIENCE_SHARE * self._task.n_epochs)
        return epoch - progress.best_epoch >= patience

    def _callback_stops(self) -> bool:
        if self._run.callback is None:
            return False
        self.publish()
        stops = is_interrupted = False
        try:
            stops = bool(self._run.callback())
        except KeyboardInterrupt:
            is_interrupted = True
        stops, is_interrupted = self._on_any_rank(stops, is_interrupted)
        if is_interrupted:
            raise KeyboardInterrupt
        return stops

    def _on_any_rank(self, *flags: bool) -> Iterator[bool]:
        return map(any, zip(*self._run.group.all_gather(flags), strict=True))

    def _parameters(self) -> P:
        parameters = self._task.learner.parameters()
        refuse_overflow(parameters.record(), self._task.learner.config)
        return parameters

    def _save(self) -> float:
        """Write the checkpoint, if there is one. Gives the time at which to do so again."""
        if self._run.save is None:
            return math.inf
        started = time.monotonic()
        self.publish()
        self._run.save(self._progress)
        ended = time.monotonic()
        return ended + max(_LEAST_SAVE_INTERVAL, _WORK_PER_SAVE * (ended - started))
