"""The deep autoencoder of Hinton and Salakhutdinov (2006)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.link import Link
from harmonium._engine.deep.network import Network
from harmonium._engine.training.batches import Dataset
from harmonium._engine.training.monitor import Sample
from harmonium._engine.units.layout import Layout
from harmonium._estimators.deep import backprop
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.unsupervised import Unsupervised
from harmonium._estimators.rbm import RBM


class DeepAutoencoder(Unsupervised):
    """Stacked RBMs, unrolled into an encoder and a decoder and fine-tuned by back-propagation.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 64, 16)
        The encoder's layers. The last is the code, whose units are linear.
    rbm : RBM, optional
        A template for each layer's RBM. Its `visible` and `input_range` say how to read the data.
    pretrain : bool, default=True
        If not, back-propagation starts from random weights.
    n_iter : int or "auto", default="auto"
        Epochs of fine-tuning.
    learning_rate : float or "auto", default="auto"
        Adam's. It warms up, then falls to zero at the end of the run.
    weight_decay : float or "auto", default="auto"
    batch_size : int or "auto", default="auto"
    early_stopping : bool, default=False
        Whether to stop once the validation rows have ceased to improve, and keep the best weights.
        Without `X_val`, a tenth of the rows (at most 2,000) is held out.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_ : list of RBM
        As pre-training left them. Fine-tuning works on copies.
    n_iter_ : int
    history_ : dict of str to list of float
        Of fine-tuning.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (256, 64, 16),
        *,
        rbm: RBM | None = None,
        pretrain: bool = True,
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        early_stopping: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.rbm = rbm
        self.pretrain = pretrain
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the negative of `reconstruction_error`, so that higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        return -self.reconstruction_error(X)

    def _planned_layouts(self) -> list[Layout]:
        *lower, code = super()._planned_layouts()
        return [*lower, Layout.uniform("gaussian", code.width)]

    @property
    def _network_layouts(self) -> list[Layout]:
        return [*self._hidden_layouts, *self._hidden_layouts[-2::-1], self._encoding.layout]

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        backprop.fit(
            self,
            examples,
            stages,
            backend,
            metrics=lambda sample, _, means: {"reconstruction_error": sample.squared_error(means)},
            prior_precision=_prior_precision(examples.train),
        )

    def _on(self, backend: Backend) -> Network:
        return Network.on(backend, self._tuned, self._network_layouts)

    def _up_and_down(self, engine: Network) -> tuple[list[Link], list[Link]]:
        depth = len(self._hidden_layouts)
        return engine.links[:depth], engine.links[depth:]


def _prior_precision(data: Dataset) -> float:
    """Grey values vary less than bits of the same mean, so they need larger weights."""
    values = Sample(data, 1000, 0).values.astype(np.float64)
    means, variances = values.mean(axis=0), values.var(axis=0)
    of_bits, units = variances.copy(), data.rows.layout.units_of("bernoulli")
    of_bits[units] = (means * (1 - means))[units]
    return max(float(variances.sum() / (of_bits.sum() or 1)) ** 2, 0.03)
