"""A checkpoint: a model file that also says which run it belongs to, and where that run stands."""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from harmonium._common.digests import as_json
from harmonium._common.notices import warn
from harmonium._common.process_group import ProcessGroup
from harmonium._io.migration import may_stand_for_auto
from harmonium._io.model_file import Record, read_record, write_record
from harmonium._training.optimizers import StateDict

NO_PART_OF_A_RUN = ("device", "n_threads", "verbose")


@dataclass
class Progress:
    """Where a run stands. Every model's checkpoint holds just this beside the model."""

    key: int
    stage: int = 0
    step: int = 0
    finished: bool = False
    best_score: float = -math.inf  # for early stopping
    best_epoch: int = 0
    best_parameters: Record | None = None
    learner: StateDict = field(default_factory=dict)
    origin: str | None = None  # the digest of the weights at which a warm start began
    trials: list[tuple[str, tuple]] = field(default_factory=list)  # each candidate and its score
    fallback: Record | None = None  # a whole model that this run is to replace

    def record(self) -> Record:
        return {
            "key": self.key,
            "stage": self.stage,
            "step": self.step,
            "finished": self.finished,
            "best_score": self.best_score,
            "best_epoch": self.best_epoch,
            "best": self.best_parameters,
            "learner": self.learner,
            "origin": self.origin,
            "trials": self.trials,
            "fallback": self.fallback,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        position = record["key"], record["stage"], record["step"], record["finished"]
        best = record["best_score"], record["best_epoch"], record["best"]
        kept = record["learner"], record["origin"], record["trials"], record["fallback"]
        return cls(*position, *best, *kept)


@dataclass
class Checkpoint:
    path: str | os.PathLike[str]
    header: Record  # of the model file that this run will give
    data: dict[str, str]  # the digest of each input
    group: ProcessGroup
    _was_written: bool = field(default=False, init=False)

    def read(self) -> Record | None:
        """The file's record, if there is a file. One from another run is refused."""
        record = read_if_there(self.path, self.group)
        if record and (difference := self._difference(record)):
            raise self.refusal(difference)
        return record

    def write(self, model: Record, progress: Progress) -> None:
        """Only a failure of the first write ends the run, as no work is lost then."""
        if self.group.rank:
            return
        run = {"data": self.data, "run": progress.record(), "n_processes": self.group.size}
        try:
            write_record(self.path, model | run | {"unfinished": not progress.finished})
        except OSError as error:
            if not self._was_written:
                raise
            warn(f"The checkpoint is out of date, but training goes on. {error}")
        self._was_written = True

    def refusal(self, difference: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} is not of this run: {difference}. It was left as it "
            "is. Name another file, or delete this one to start afresh."
        )

    def _difference(self, record: Record) -> str | None:
        if "run" not in record:
            return "it is a saved model"
        if record["kind"] != self.header["kind"]:
            return f"it holds a {record['kind']!r}"
        if (n_processes := record["n_processes"]) != self.group.size:
            return f"the number of its processes is {n_processes}, not {self.group.size}"
        for name, value in json.loads(as_json(self.header["params"])).items():
            theirs = record["params"].get(name, value)
            if name not in NO_PART_OF_A_RUN and not _agree(name, theirs, value):
                return f"it has {name}={theirs!r}, not {value!r}"
        for name, digest in self.data.items():
            if record["data"].get(name, "") != digest:
                return f"it was trained on other data ({name} differs)"
        if as_json(record["encoding"]) != as_json(self.header["encoding"]):
            return "it was trained on other data (the columns' units differ)"
        return None


def read_if_there(path: str | os.PathLike[str], group: ProcessGroup) -> Record | None:
    is_there = group.rank == 0 and Path(path).exists()  # no other rank need see it
    return group.broadcast(read_record(path) if is_there else None)


def _agree(name: str, stored: object, given: object, *, in_template: bool = False) -> bool:
    if isinstance(stored, dict) and isinstance(given, dict):  # a template, which may be older
        return all(_agree(n, stored.get(n, x), x, in_template=True) for n, x in given.items())
    is_auto = given == "auto" and may_stand_for_auto(name, stored, in_template=in_template)
    return is_auto or stored == given
