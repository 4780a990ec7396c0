"""A deep model's run: one stage for each RBM and one to fine-tune, behind one checkpoint."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from harmonium._engine.keys import Key, fold
from harmonium._engine.training.loop import Position
from harmonium._estimators.checkpoint import Checkpoint, digest_of_record
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.runtime import key_from
from harmonium._estimators.supervisor import Run
from harmonium._io.model_file import Record


class Stages:
    """If the checkpoint holds this run, `model` is set to its state."""

    def __init__(
        self,
        model: Any,
        examples: Examples,
        callback: Callable[[Any], Any] | None,
        path: str | os.PathLike[str] | None,
    ) -> None:
        self.callback = None if callback is None else partial(callback, model)
        self._checkpoint = None
        if path is not None:
            digests = examples.digests()
            digests["y"] += digest_of_record(model._target_state())
            self._checkpoint = Checkpoint(path, model, digests)
        if record := self._checkpoint and self._checkpoint.read():
            model._set_state(record["state"])
            self._standing = record["run"]
        else:
            self._standing = {"key": key_from(model.random_state), "stage": -1}
        self.key: Key = self._standing["key"]

    def is_done(self, stage: int) -> bool:
        return bool(stage < self._standing["stage"])

    def is_resumed(self, stage: int) -> bool:
        return bool(stage == self._standing["stage"])

    def run(self, stage: int) -> Run:
        if self.is_resumed(stage):
            return Run.from_record(self._standing["progress"])
        return Run(Position(fold(self.key, stage)))

    def saved_learner(self, stage: int) -> Record:
        return self._standing["learner"] if self.is_resumed(stage) else {}

    def writer(
        self, stage: int, learner: Callable[[], Record] = dict
    ) -> Callable[[Record], None] | None:
        def write(progress: Record) -> None:
            assert self._checkpoint is not None
            run = {"key": self.key, "stage": stage, "progress": progress, "learner": learner()}
            self._checkpoint.write(run)

        return None if self._checkpoint is None else write
