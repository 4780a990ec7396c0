"""Opening a saved model."""

import os
from importlib import import_module
from typing import Any

from harmonium._io.model_file import read_record

# The module of each kind. A file chooses among these, and can name no other.
_KINDS = {
    "RBM": "rbm",
    "DBN": "deep.dbn",
    "DBNClassifier": "deep.dbn_classifier",
    "DBNRegressor": "deep.regressor",
    "DeepAutoencoder": "deep.autoencoder",
    "RBMClassifier": "deep.rbm_classifier",
    "RBMImputer": "imputer",
    "RBMRecommender": "recommender.estimator",
    "RBMTopicModel": "topics.estimator",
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
    home = import_module(f"{__package__}.{_KINDS[record['kind']]}")
    model = getattr(home, record["kind"])._from_record(record)
    if not model.__sklearn_is_fitted__():
        raise ValueError(
            f"{path} is a checkpoint from the middle of pre-training, so it holds no whole model "
            "yet. Resume the run that wrote it."
        )
    return model
