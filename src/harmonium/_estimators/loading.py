"""Opening a saved model."""

import os
from typing import Any

from harmonium._estimators.deep.autoencoder import DeepAutoencoder
from harmonium._estimators.deep.dbn import DBN
from harmonium._estimators.deep.dbn_classifier import DBNClassifier
from harmonium._estimators.deep.rbm_classifier import RBMClassifier
from harmonium._estimators.deep.regressor import DBNRegressor
from harmonium._estimators.rbm import RBM
from harmonium._files.model_file import read_record

_KINDS = {
    kind.__name__: kind
    for kind in (RBM, DBN, DBNClassifier, DBNRegressor, DeepAutoencoder, RBMClassifier)
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model or a checkpoint. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted. An `RBM` can go on training.
    """
    record = read_record(path)
    if record["kind"] not in _KINDS:
        raise ValueError(
            f"{path} holds a {record['kind']!r}, which this harmonium lacks. Upgrade harmonium."
        )
    model = _KINDS[record["kind"]]._from_record(record)
    if not model.__sklearn_is_fitted__():
        raise ValueError(
            f"{path} is a checkpoint from the middle of pre-training, so it holds no whole model "
            "yet. Resume the run that wrote it."
        )
    return model
