"""Fast restricted Boltzmann machines, checked against exact answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harmonium._estimators.autoencoder import DeepAutoencoder
    from harmonium._estimators.boltzmann import BoltzmannMachine
    from harmonium._estimators.conditional import ConditionalRBM
    from harmonium._estimators.convolutional import ConvolutionalRBM
    from harmonium._estimators.dbm import DBM
    from harmonium._estimators.dbn import DBN
    from harmonium._estimators.dbn_classifier import DBNClassifier
    from harmonium._estimators.imputer import RBMImputer
    from harmonium._estimators.loading import load
    from harmonium._estimators.rbm import RBM
    from harmonium._estimators.rbm_classifier import RBMClassifier
    from harmonium._estimators.recommender import RBMRecommender
    from harmonium._estimators.regressor import DBNRegressor
    from harmonium._estimators.topic_model import RBMTopicModel
    from harmonium._io.reading import read_data

__version__ = "0.2.0"
__all__ = [
    "DBM",
    "DBN",
    "RBM",
    "BoltzmannMachine",
    "ConditionalRBM",
    "ConvolutionalRBM",
    "DBNClassifier",
    "DBNRegressor",
    "DeepAutoencoder",
    "RBMClassifier",
    "RBMImputer",
    "RBMRecommender",
    "RBMTopicModel",
    "load",
    "read_data",
]

# Names are imported on first use, so that `harmonium --help` does not wait for scikit-learn.
_HOMES = {
    "BoltzmannMachine": "_estimators.boltzmann",
    "ConditionalRBM": "_estimators.conditional",
    "ConvolutionalRBM": "_estimators.convolutional",
    "DBM": "_estimators.dbm",
    "DBN": "_estimators.dbn",
    "DBNClassifier": "_estimators.dbn_classifier",
    "DBNRegressor": "_estimators.regressor",
    "DeepAutoencoder": "_estimators.autoencoder",
    "RBMClassifier": "_estimators.rbm_classifier",
    "RBMImputer": "_estimators.imputer",
    "RBMRecommender": "_estimators.recommender",
    "RBMTopicModel": "_estimators.topic_model",
    "RBM": "_estimators.rbm",
    "load": "_estimators.loading",
    "read_data": "_io.reading",
}
_SUBMODULES = ("datasets", "plot", "sequences")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
