"""Opening a saved model."""

import os

import harmonium
from harmonium._backends.device import is_usable
from harmonium._common.notices import warn
from harmonium._estimators.base import Estimator, mark_unfinished, restore
from harmonium._io.model_file import Record, read_record

# A file chooses among these, and can name no other.
_KINDS = [name for name in harmonium.__all__ if name[0].isupper()]


def load(path: str | os.PathLike[str]) -> Estimator:
    """Open a saved model or a checkpoint. No code in the file is run.

    Returns
    -------
    estimator
        Fitted. An `RBM` can go on training.

    Warns
    -----
    UserWarning
        If the model was saved before its training had ended.
    """
    record = read_record(path)
    if record["kind"] not in _KINDS:
        raise ValueError(
            f"{path} holds a {record['kind']!r}, which this harmonium lacks. Upgrade harmonium."
        )
    model = estimator_from(record)
    if not model.__sklearn_is_fitted__():
        raise ValueError(
            f"{path} is a checkpoint of a search or of pre-training, so it holds no whole model "
            "yet. Resume the run that wrote it."
        )
    if record["unfinished"]:
        mark_unfinished(model)
        warn(
            f"{path} holds an unfinished model: it was saved after epoch {model.n_iter_}, before "
            "its training had ended. Resume the run from its checkpoint, or train again."
        )
    return model


def estimator_from(record: Record) -> Estimator:
    estimator = _unfitted(record["kind"], record["params"])
    restore(estimator, record)
    return estimator


def _unfitted(kind: str, plain: Record) -> Estimator:
    """The reverse of `plain_params`. A device that this machine lacks becomes the CPU."""

    def value_of(stored: object) -> object:
        if isinstance(stored, dict):
            return (
                dict(stored["pairs"]) if "pairs" in stored else _unfitted("RBM", stored["params"])
            )
        return tuple(stored) if isinstance(stored, list) else stored

    params = {name: value_of(stored) for name, stored in plain.items()}
    return getattr(harmonium, kind)(
        **params | ({} if is_usable(plain["device"]) else {"device": "cpu"})
    )
