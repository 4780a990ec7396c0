"""What `fit(..., start_from=model)` takes from that model."""

from copy import deepcopy

from harmonium._estimators.base import Estimator, fitted_of
from harmonium._models.dbm.model import FittedDBM
from harmonium._models.deep.stack import FittedDBN, GivenLayers
from harmonium._models.rbm.fitted import FittedRBM


def layers_of(model: object) -> GivenLayers:
    """Copies, so that neither model can change the other."""
    if model is None:
        return GivenLayers()
    kind = type(model).__name__
    if isinstance(model, Estimator) and not model.__sklearn_is_fitted__():
        raise ValueError(f"The {kind} in start_from is not fitted. Fit it, or leave it out.")
    fitted = deepcopy(fitted_of(model)) if isinstance(model, Estimator) else None
    if isinstance(fitted, FittedRBM):
        return GivenLayers([fitted])
    if isinstance(fitted, FittedDBM):
        return GivenLayers(fitted.as_rbms())
    if isinstance(fitted, FittedDBN) and fitted.target is None:
        up, down, _ = fitted.parameters
        return GivenLayers([*fitted.rbms[:-1], fitted.top], up, down)
    raise ValueError(
        f"start_from must be a fitted RBM, DBN or DBM, not a {kind}. Open a file with "
        "harmonium.load; of a deep model, you can give layers_[0]."
    )
