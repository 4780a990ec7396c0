"""The output of an interrupted run: a model, marked so that the same run may replace it."""

from pathlib import Path

from harmonium._estimators.base import Estimator, record_of
from harmonium._io.model_file import Record, read_record, write_record
from harmonium._training.checkpoint import NO_PART_OF_A_RUN


def save(model: Estimator, path: Path, checkpoint: Path) -> None:
    write_record(path, {**record_of(model), "unfinished": _run_in(checkpoint)})


def is_of_run(path: Path, checkpoint: Path) -> bool:
    """Unlike a comparison of weights, this holds after a resumed run has moved on and died."""
    try:
        return read_record(path).get("unfinished") == _run_in(checkpoint)
    except (OSError, ValueError):
        return False


def _run_in(checkpoint: Path) -> Record:
    record = read_record(checkpoint)
    return record["params"] | {"data": record.get("data")} | dict.fromkeys(NO_PART_OF_A_RUN)
