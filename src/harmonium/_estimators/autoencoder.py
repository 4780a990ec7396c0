"""The deep autoencoder of Hinton and Salakhutdinov (2006)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import ArrayLike

from harmonium._estimators.deep import Unsupervised
from harmonium._estimators.rbm import RBM
from harmonium._export.network import ForwardPass
from harmonium._models.deep.link import LinkParameters
from harmonium._models.deep.stack import GivenLayers
from harmonium._units.layout import Layout


@dataclass(repr=False, eq=False)
class DeepAutoencoder(Unsupervised):
    """Stacked RBMs, unrolled into an encoder and a decoder and fine-tuned by back-propagation.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 64, 16)
        The encoder's layers. The last is the code, whose units are linear.
    rbm, pretrain, n_iter, learning_rate, weight_decay, batch_size, early_stopping
        As in `DBNClassifier` with back-propagation.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_, coefs_, intercepts_, visible_names_, categories_, n_iter_, history_
        As in `DBNClassifier`.

    Notes
    -----
    "auto" is as in `DBNClassifier`, but without sparsity or trials. `weight_decay` is ``1 / rows``,
    and down to 0.03 of that for grey values that vary little. The loss is the cross-entropy of
    discrete columns, and the squared error of standardised Gaussian ones.
    """

    hidden_layer_sizes: Sequence[int] = (256, 64, 16)
    _: KW_ONLY
    rbm: RBM | None = None
    pretrain: bool = True
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the negative of `reconstruction_error`, so that higher is better."""
        return -self.reconstruction_error(X)

    def _hidden_layouts(self, given: GivenLayers) -> list[Layout]:
        *lower, code = layouts = super()._hidden_layouts(given)
        is_given = len(layouts) == len(given.rbms)
        return layouts if is_given else [*lower, Layout.uniform("gaussian", code.width)]

    def _links(self) -> Sequence[LinkParameters]:
        return self._fitted.parameters.links

    def _forward_pass(self) -> ForwardPass:
        hidden = self._fitted.hidden
        return ForwardPass(self._links()[: len(hidden)], hidden)
