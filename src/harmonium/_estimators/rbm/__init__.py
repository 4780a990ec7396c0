"""The `RBM` estimator and its parts."""

from harmonium._estimators.rbm.estimator import RBM

__all__ = ["RBM"]
