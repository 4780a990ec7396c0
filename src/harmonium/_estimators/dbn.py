"""The deep belief network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from harmonium._estimators import constraints as allow
from harmonium._estimators.base import key_from
from harmonium._estimators.deep import Unsupervised
from harmonium._estimators.rbm import RBM
from harmonium._export.network import ForwardPass
from harmonium._models.deep.link import pass_means
from harmonium._models.deep.stack import GivenLayers, Stack
from harmonium._models.examples import Examples
from harmonium._training.run import Run
from harmonium._tuning.dbn import fit_dbn


@dataclass(repr=False, eq=False)
class DBN(Unsupervised):
    """A deep belief network: stacked RBMs, fine-tuned together by contrastive wake-sleep.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
        From the data upward. The last two layers form the top RBM.
    rbm : RBM, optional
        A template for each layer's RBM. Its `visible` and `input_range` say how to read the data.
    n_wake_sleep_iter : int or "auto", default="auto"
        Epochs of wake-sleep; 0 for none.
    learning_rate : float or "auto", default="auto"
        Of wake-sleep. "auto" is a tenth of the top RBM's, whose other settings carry over.
    weight_decay : float or "auto", default="auto"
        Of wake-sleep. "auto" is the top RBM's.
    early_stopping : bool, default=False
        Whether wake-sleep stops once `val_loss` has ceased to fall, and keeps the best weights.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_, coefs_, intercepts_, visible_names_, categories_
        As in `DBNClassifier`.
    n_iter_ : int
    history_ : dict of str to list of float
        Of wake-sleep.

    Notes
    -----
    Wake-sleep makes ``clip(45 * sqrt(rows), 2000, 25000)`` updates. On large data, try a lower
    `weight_decay`. The "loss" in `history_` is the negative bound, with the top RBM's
    pseudo-likelihood in place of its likelihood.
    """

    _allowed: ClassVar = {"n_wake_sleep_iter": allow.AUTO | allow.whole(0)}

    hidden_layer_sizes: Sequence[int] = (256, 256)
    _: KW_ONLY
    rbm: RBM | None = None
    n_wake_sleep_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def transform_layers(self, X: ArrayLike) -> list[np.ndarray]:
        """Give the means of every hidden layer, lowest first.

        Returns
        -------
        list of ndarray
        """
        rows = self._rows(X)

        def up_to(depth: int) -> np.ndarray:
            return self._inference.map(
                rows, lambda belief, v: pass_means(belief.recognition[: depth + 1], v)
            )

        return list(map(up_to, range(len(self.layers_))))

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> Any:
        """Draw from the top RBM, as `RBM.sample` does, then from each layer below in turn.

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        allow.check("n_samples", n_samples, allow.whole(1))
        units = self._fitted.sample(self._device, n_samples, None, key_from(random_state))
        return self._for_user(units, drawn=True)

    def log_likelihood_bound(
        self, X: ArrayLike, *, n_temperatures: int | None = None
    ) -> np.ndarray:
        """Give the variational lower bound on each row's log-likelihood, in nats.

        The top RBM's log Z is found as in `RBM.log_partition`. Unless the network is tiny, the
        expectation over its other layers is a mean of 16 repeatable draws for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        n_temperatures : int, optional
            Of the AIS run. One that is longer than any before is kept, and `score` then uses it.
        """
        return self._bound(X, lambda dbn: dbn.top, n_temperatures)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean of `log_likelihood_bound`."""
        return float(self.log_likelihood_bound(X).mean(dtype=np.float64))

    @property
    def _is_generative(self) -> bool:
        return True

    def _train(self, examples: Examples, given: GivenLayers, run: Run[Stack]) -> None:
        fit_dbn(self._deep_settings(given, n_iter=self.n_wake_sleep_iter), examples, run)

    def _forward_pass(self) -> ForwardPass:
        return ForwardPass(self._fitted.parameters.recognition, self._fitted.hidden)
