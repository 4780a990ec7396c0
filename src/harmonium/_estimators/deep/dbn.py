"""The deep belief network."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.belief import Belief
from harmonium._engine.deep.link import Link, pass_means
from harmonium._engine.likelihood.completions import Completions
from harmonium._estimators import settings as allow
from harmonium._estimators.deep import generative
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.unsupervised import Unsupervised
from harmonium._estimators.rbm import RBM

_FIXED_KEY = 0  # so that a bound is repeatable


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
    layers_ : list of RBM
        As pre-training left them. Wake-sleep works on copies.
    n_iter_ : int
    history_ : dict of str to list of float
        Of wake-sleep.
    """

    _allowed: ClassVar = {**Unsupervised._allowed, "n_wake_sleep_iter": allow.AUTO | allow.whole(0)}
    _standardises_narrow: ClassVar = False

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (256, 256),
        *,
        rbm: RBM | None = None,
        n_wake_sleep_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.rbm = rbm
        self.n_wake_sleep_iter = n_wake_sleep_iter
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def transform_layers(self, X: ArrayLike) -> list[np.ndarray]:
        """Give the means of every hidden layer, lowest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        list of ndarray
        """
        rows = self._rows(X)

        def up_to(depth: int) -> np.ndarray:
            return self._map(rows, lambda belief, v: pass_means(belief.recognition[: depth + 1], v))

        return list(map(up_to, range(len(self.layers_))))

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> Any:
        """Draw from the top RBM, as `RBM.sample` does, then from each layer below in turn.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        return generative.sample(self, n_samples, None, random_state)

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

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = self._rows(X, strict=True)
        log_z = generative.top_of(self).log_partition(n_temperatures=n_temperatures).value

        def bound(belief: Belief, visible: Any) -> np.ndarray:
            dense = belief.backend.dense(visible, rows.width)
            return belief.bound(dense, _FIXED_KEY) - log_z

        return self._map(rows, bound, Completions.marginal) - self._log_jacobians(rows)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean of `log_likelihood_bound`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.log_likelihood_bound(X).mean(dtype=np.float64))

    @property
    def _is_generative(self) -> bool:
        return True

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        generative.fit(self, examples, stages, backend, self.n_wake_sleep_iter)

    def _on(self, backend: Backend) -> Belief:
        return generative.belief_on(self, backend)

    def _up_and_down(self, engine: Belief) -> tuple[list[Link], list[Link]]:
        return engine.recognition, engine.generation
