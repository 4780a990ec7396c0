"""What `train` writes before its end. Each file is marked, so that the same run may replace it."""

from itertools import count
from pathlib import Path

from harmonium._estimators.base import Estimator, is_unfinished, record_of
from harmonium._io.model_file import Record, read_record, write_record
from harmonium._training.checkpoint import NO_PART_OF_A_RUN


def save(model: Estimator, path: Path, checkpoint: Path | None) -> None:
    step = "unfinished" if is_unfinished(model) else "unscored"
    write_record(path, record_of(model) | ({step: _run_in(checkpoint)} if checkpoint else {}))


def rescue(model: Estimator, out: Path, checkpoint: Path | None) -> str:
    """Keep what an interrupted run has learnt, and give the message that says where."""
    if checkpoint and checkpoint.exists():
        advice = f"Run the same command again to resume from {checkpoint}."
    elif checkpoint:
        advice = "There is no checkpoint yet, so the same command will start afresh."
    else:
        advice = "To be able to resume a run, start it with --checkpoint FILE."

    if not model.__sklearn_is_fitted__():
        return f"Interrupted before there was a whole model. None was saved. {advice}"
    if not is_unfinished(model):
        save(model, out, checkpoint)
        return f"Interrupted after training. The finished model is saved in {out}."
    stopped = f"Interrupted after epoch {model.n_iter_}."
    if not out.exists() or _record_in(out).get("unfinished"):
        save(model, out, checkpoint)
        return f"{stopped} The unfinished model is saved in {out}. {advice}"
    save(model, beside := _name_beside(out, checkpoint), checkpoint)
    return f"{stopped} {out} is left as it was, and the unfinished model is in {beside}. {advice}"


def is_of_run(path: Path, checkpoint: Path) -> bool:
    """By the file's mark. Its weights would differ once a resumed run had moved on."""
    record = _record_in(path)
    mark = record.get("unfinished") or record.get("unscored")
    return mark in ({"checkpoint": checkpoint.name}, _run_in(checkpoint))


def _run_in(checkpoint: Path) -> Record:
    """Before its first checkpoint, a run is known only by that file's name."""
    if not (record := _record_in(checkpoint)):
        return {"checkpoint": checkpoint.name}
    return record["params"] | {"data": record.get("data")} | dict.fromkeys(NO_PART_OF_A_RUN)


def _record_in(path: Path) -> Record:
    try:
        return read_record(path)
    except (OSError, ValueError):
        return {}


def _name_beside(out: Path, checkpoint: Path | None) -> Path:
    """A name that is free, or that this run took when it was last interrupted."""
    names = (out.with_stem(f"{out.stem}-unfinished-{number}") for number in count(1))
    return next(x for x in names if not x.exists() or (checkpoint and is_of_run(x, checkpoint)))
