"""Fast restricted Boltzmann machines, checked against exact answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harmonium._estimators.deep.autoencoder import DeepAutoencoder
    from harmonium._estimators.deep.dbn import DBN
    from harmonium._estimators.deep.dbn_classifier import DBNClassifier
    from harmonium._estimators.deep.rbm_classifier import RBMClassifier
    from harmonium._estimators.deep.regressor import DBNRegressor
    from harmonium._estimators.imputer import RBMImputer
    from harmonium._estimators.loading import load
    from harmonium._estimators.rbm import RBM
    from harmonium._estimators.recommender.estimator import RBMRecommender
    from harmonium._estimators.topics.estimator import RBMTopicModel
    from harmonium._io.reading import read_data

__version__ = "0.1.0"
__all__ = [
    "DBN",
    "RBM",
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
    "DBN": "_estimators.deep.dbn",
    "DBNClassifier": "_estimators.deep.dbn_classifier",
    "DBNRegressor": "_estimators.deep.regressor",
    "DeepAutoencoder": "_estimators.deep.autoencoder",
    "RBMClassifier": "_estimators.deep.rbm_classifier",
    "RBMImputer": "_estimators.imputer",
    "RBMRecommender": "_estimators.recommender.estimator",
    "RBMTopicModel": "_estimators.topics.estimator",
    "RBM": "_estimators.rbm",
    "load": "_estimators.loading",
    "read_data": "_io.reading",
}
_SUBMODULES = ("datasets", "plot")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
