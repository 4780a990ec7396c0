"""Regression with a pre-trained network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from harmonium._data.targets import RealTargets
from harmonium._estimators.deep import Deep
from harmonium._estimators.rbm import RBM
from harmonium._estimators.supervised import Supervised
from harmonium._export.network import ForwardPass
from harmonium._models.deep.feed_forward import FeedForwardNetwork
from harmonium._models.deep.link import LinkParameters


@dataclass(repr=False, eq=False)
class DBNRegressor(RegressorMixin, Supervised, Deep):
    """Stacked RBMs under a linear output, fine-tuned by back-propagation of the squared error.

    Targets may be on any scale: each is standardised inside.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
    rbm, pretrain, n_iter, learning_rate, weight_decay, batch_size, dropout, early_stopping
        As in `DBNClassifier` with back-propagation.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_, coefs_, intercepts_, visible_names_, categories_, n_iter_, history_
        As in `DBNClassifier`.

    Notes
    -----
    "auto" is as in `DBNClassifier`, but with a dropout of 0.1 and no sparsity. Targets are never
    warped, and a wild one is clipped with a warning. Predictions level off beyond the range of the
    training rows.
    """

    _target_kind: ClassVar = RealTargets

    hidden_layer_sizes: Sequence[int] = (256, 256)
    _: KW_ONLY
    rbm: RBM | None = None
    pretrain: bool = True
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    dropout: float | str = "auto"
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give each row's targets.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Shaped as `y` was, and in float64, so that a large offset does not blur them.
        """
        outputs = self._inference.map(self._rows(X), FeedForwardNetwork.output)
        return cast(RealTargets, self._targets).decode(outputs)

    def _forward_pass(self) -> ForwardPass:
        """The last link also undoes the scaling of the targets."""
        *lower, last = self._fitted.parameters.links
        targets = cast(RealTargets, self._targets).encoding
        last = LinkParameters(
            last.weights * targets.scale, last.bias * targets.scale + targets.shift
        )
        return ForwardPass([*lower, last], self._fitted.hidden, "values")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
