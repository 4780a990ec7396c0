"""The training loop. It knows batches, counters and interruptions, and no model."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from harmonium._engine.keys import Key, fold
from harmonium._engine.team import team
from harmonium._engine.training.batches import Batch, Batches

_LEAST_SAVE_INTERVAL = 1.0  # seconds
_WORK_PER_SAVE = 30  # so that saving takes about 3% of the time
_STEPS_A_POLL = 32  # between a team's agreements on whether to save or stop


class Trainee(Protocol):
    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> bool:
        """Make update `number`, counted from 0. Returns whether the run should go on."""


@dataclass
class Position:
    """Where a run stands. Every later shuffle and draw follows from these two numbers."""

    key: Key
    step: int = 0


def train(
    trainee: Trainee,
    batches: Batches,
    n_epochs: int,
    position: Position,
    save: Callable[[], None] | None = None,
) -> None:
    """Run from `position` to the end, or until the trainee stops.

    `save` is called between steps: first, last, and now and then. Ctrl-C lets the step in hand
    finish and saves before `KeyboardInterrupt` goes on up.
    """
    next_save = _timed(save)
    first_epoch, first_batch = divmod(position.step, batches.per_epoch)
    members = team()
    step_key = members.own(fold(position.key, "step"))
    upcoming = (
        batch
        for epoch in range(first_epoch, n_epochs)
        for batch in batches.epoch(fold(position.key, epoch), first_batch * (epoch == first_epoch))
    )
    with _deferred_interrupt() as interrupted:
        try:
            for batch in upcoming:
                number = position.step
                position.step += 1
                ends_epoch = position.step % batches.per_epoch == 0
                if not trainee.step(batch, number, fold(step_key, number), ends_epoch):
                    break
                must_stop, must_save = interrupted.is_set(), time.monotonic() >= next_save
                if members.size > 1:
                    if position.step % _STEPS_A_POLL:
                        continue
                    votes = members.gather((must_stop, must_save))
                    must_stop, must_save = map(any, zip(*votes, strict=True))
                if must_stop:
                    interrupted.set()
                    break
                if must_save:
                    next_save = _timed(save)
        except KeyboardInterrupt:  # raised by a callback, which runs between updates
            interrupted.set()
        _timed(save)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _timed(save: Callable[[], None] | None) -> float:
    """Save, and return the time at which to do so again."""
    if save is None:
        return float("inf")
    started = time.monotonic()
    save()
    ended = time.monotonic()
    return ended + max(_LEAST_SAVE_INTERVAL, _WORK_PER_SAVE * (ended - started))


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, unless the program has a handler of its own."""
    interrupted = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise Abandoned
        interrupted.set()

    signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    except Abandoned:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


class Abandoned(BaseException):
    """A second Ctrl-C: stop at once, and do not save the half-made step."""
