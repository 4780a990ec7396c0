"""A checkpoint: a model file that also says which run it belongs to, and where that run stands."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from harmonium._engine.blocks import own_blocks
from harmonium._engine.team import team
from harmonium._engine.training.batches import Dataset
from harmonium._io.model_file import Record, read_record, write_record

NO_PART_OF_A_RUN = ("device", "n_threads", "verbose")


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], model: Any, data: dict[str, str]) -> None:
        """`data` maps the name of each input to its digest."""
        self._path, self._model, self._data = path, model, data

    def read(self) -> Record | None:
        """The file's record, if there is a file. One from another run is refused."""
        # Only the first process need see the file.
        is_there = team().rank == 0 and Path(self._path).exists()
        if (record := team().lead(read_record(self._path) if is_there else None)) is None:
            return None
        if difference := self._difference(record):
            raise self.refusal(difference)
        return record

    def write(self, run: Record) -> None:
        if team().rank == 0:
            whole = {"data": self._data, "run": run, "n_processes": team().size}
            write_record(self._path, self._model._record() | whole)

    def refusal(self, difference: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self._path} is not of this run: {difference}. It was left as it "
            "is. Name another file, or delete this one to start afresh."
        )

    def _difference(self, record: Record) -> str | None:
        if "run" not in record:
            return "it is a saved model"
        if record["kind"] != type(self._model).__name__:
            return f"it holds a {record['kind']!r}"
        if (n_processes := record.get("n_processes", 1)) != team().size:
            return f"the number of its processes is {n_processes}, not {team().size}"
        params = json.loads(_as_text(self._model._plain_params()))
        for name, value in params.items():
            theirs = record["params"].get(name, value)
            if name not in NO_PART_OF_A_RUN and theirs != value:
                return f"it has {name}={theirs!r}, not {value!r}"
        for name, digest in self._data.items():
            if record["data"].get(name) != digest:
                return f"it was trained on other data ({name} differs)"
        if _as_text(record["encoding"]) != _as_text(self._model._encoding.record()):
            return "it was trained on other data (the columns' units differ)"
        return None


def _as_text(record: Record) -> str:
    return json.dumps(record, default=lambda numbers: numbers.tolist())


def digest_of_rows(data: Dataset | None) -> str:
    """The same for the same values, whatever holds them."""
    if data is None:
        return ""
    rows = data.rows
    digest = hashlib.sha256(f"{len(rows)} x {rows.width}".encode())
    for block in own_blocks(len(rows), rows.width):
        digest.update(rows.read_dense(block).data)
    return " ".join(team().gather(digest.hexdigest()))


def digest_of_record(record: Record) -> str:
    return hashlib.sha256(_as_text(record).encode()).hexdigest()


def digest_of_arrays(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()
