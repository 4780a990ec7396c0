"""The deep Boltzmann machine."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium._data.filling import completed
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import key_from
from harmonium._estimators.composite import Composite
from harmonium._estimators.rbm import RBM
from harmonium._io.model_file import Record
from harmonium._models.dbm.model import FittedDBM, with_joint
from harmonium._models.deep.stack import GivenLayers, Stack
from harmonium._models.examples import Examples
from harmonium._models.inference import Inference
from harmonium._models.rbm.drawing import draw_units
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._training.run import Run
from harmonium._tuning.dbm import fit_dbm


@dataclass(repr=False, eq=False)
class DBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Composite):
    """A deep Boltzmann machine (Salakhutdinov and Hinton 2009), whose layers all pull both ways.

    Stacked RBMs are pre-trained, then trained together by mean field and persistent chains.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
        Two or more, from the data upward.
    rbm : RBM, optional
        A template for each layer's RBM. Its `visible` and `input_range` say how to read the data.
        By default, layers are pre-trained briefly by CD-1, and wide ones are sparse.
    n_iter : int or "auto", default="auto"
        Epochs of joint training.
    learning_rate, weight_decay, batch_size : number or "auto", default="auto"
        Of joint training. "auto" is the formula of `RBM`, without trials.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    layers_ : list of RBM
        As pre-training left them.
    coefs_ : list of ndarray
        The weights between each layer and the next, lower by upper.
    intercept_visible_ : ndarray
    intercepts_ : list of ndarray
        Of the hidden layers.
    n_iter_ : int
    history_ : dict of str to list of float
        Of joint training.
    """

    early_stopping: ClassVar = False  # no cheap measure follows its likelihood

    hidden_layer_sizes: Sequence[int] = (256, 256)
    _: KW_ONLY
    rbm: RBM | None = None
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the mean-field probability that each unit of the top layer is on.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1])
        """
        rows, depth = self._rows(X), len(self._fitted.hidden)
        top = self._fitted.layers.span(depth)
        return self._inference.map(rows, lambda dbm, v: dbm.means(v)[depth % 2][:, top])

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """Give the means of the columns, given those that each row gives the hidden layers.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._inference.map(self._rows(X), lambda dbm, v: dbm.reconstruct(v)))

    def complete(self, X: ArrayLike) -> Any:
        """Fill each missing cell, as `RBM.complete` does, with every layer's help.

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        rows, inference = self._rows(X), Inference(self._fitted.joint, self._device)
        return self._filled_in(X, completed(rows, inference, self._encoding))

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> Any:
        """Draw rows from the model, as `RBM.sample` does.

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        allow.check("n_samples", n_samples, allow.whole(1))
        units, _ = draw_units(self._fitted.joint, self._device, n_samples, key_from(random_state))
        return self._for_user(units[:, self._fitted.layers.span(0)].copy(), drawn=True)

    def log_likelihood_bound(
        self, X: ArrayLike, *, n_temperatures: int | None = None
    ) -> np.ndarray:
        """Give the variational lower bound on each row's log-likelihood, in nats.

        The first hidden layer, and every second one after it, is summed out exactly. The others
        follow mean field: unless they are tiny, through 16 repeatable draws for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        n_temperatures : int, optional
            Of the AIS run. One that is longer than any before is kept, and `score` then uses it.
        """
        return self._bound(X, lambda dbm: dbm.joint, n_temperatures)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the mean of `log_likelihood_bound`."""
        return float(self.log_likelihood_bound(X).mean(dtype=np.float64))

    @property
    def coefs_(self) -> list[np.ndarray]:
        fitted = self._fitted
        return list(map(np.array, fitted.layers.matrices(fitted.joint.parameters.weights)))

    @property
    def intercept_visible_(self) -> np.ndarray:
        return self._biases()[0]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return self._biases()[1:]

    def _biases(self) -> list[np.ndarray]:
        return list(map(np.array, self._fitted.layers.split(*self._fitted.joint.parameters[1:3])))

    def _train(self, examples: Examples, given: GivenLayers, run: Run[Stack]) -> None:
        settings = self._deep_settings(given, early_stopping=False)
        if len(settings.hidden) < 2:
            raise ValueError("A DBM has two or more hidden layers. Add one, or use an RBM.")
        if not all(layout.only_bernoulli for layout in settings.hidden):
            raise ValueError("A DBM's hidden units are Bernoulli. Use RBMs with that family.")
        fit_dbm(settings, examples, run)

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> Stack:
        return with_joint(super()._fitted_from(state, rbms), state)

    @property
    def _n_features_out(self) -> int:
        return self._stored.hidden[-1].width

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_stored", None), FittedDBM)
