"""Opening a saved model."""

import os
from typing import Any

from harmonium._estimators.rbm import RBM
from harmonium._files.model_file import read_record

_KINDS = {"RBM": RBM}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model or a checkpoint. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted, and able to go on training.
    """
    record = read_record(path)
    if record["kind"] not in _KINDS:
        raise ValueError(
            f"{path} holds a {record['kind']!r}, which this harmonium lacks. Upgrade harmonium."
        )
    return _KINDS[record["kind"]]._from_record(record)
