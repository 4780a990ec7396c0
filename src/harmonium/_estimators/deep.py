"""What the DBN, the autoencoder and the feed-forward networks share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium._backends.protocol import Array, States
from harmonium._data.validation import hidden_rows
from harmonium._estimators.columns import WeightsMixin
from harmonium._estimators.composite import Composite
from harmonium._models.deep.link import LinkParameters, pass_means
from harmonium._models.deep.stack import FittedDBN, FittedNetwork, GivenLayers, Stack
from harmonium._models.examples import Examples
from harmonium._training.run import Run
from harmonium._tuning.backprop import fit_network
from harmonium._tuning.dbn import fit_dbn


class Deep(WeightsMixin[Any], Composite):
    """A stack whose layers are computed in one pass, from the row upward."""

    @property
    def coefs_(self) -> list[np.ndarray]:
        return [np.array(link.weights) for link in self._links()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [np.array(link.bias) for link in self._links()]

    def hidden_features(self, X: ArrayLike) -> np.ndarray:
        """Give the means of the last hidden layer, as fine-tuning left it.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1])
        """
        return self._inference.map(self._rows(X), self._last_layer)

    @staticmethod
    def _last_layer(network: Any, visible: States) -> Array:
        return network.hidden_features(visible)

    def _links(self) -> Sequence[LinkParameters]:
        return self._forward_pass().links

    def _train(self, examples: Examples, given: GivenLayers, run: Run[Stack]) -> None:
        fit = fit_dbn if self._is_generative else fit_network
        fit(self._deep_settings(given), examples, run)

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_stored", None), FittedDBN | FittedNetwork)


class Unsupervised(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Deep):
    """A deep model that can also go down, from its last layer to a row."""

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the means of the last hidden layer.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1])
        """
        return self.hidden_features(X)

    def inverse_transform(self, H: ArrayLike) -> np.ndarray:
        """Give the rows that values of the last hidden layer stand for.

        Parameters
        ----------
        H : array-like of shape (n_samples, hidden_layer_sizes[-1])

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        rows = hidden_rows(H, self._fitted.hidden[-1])
        return self._for_user(
            self._inference.map(rows, lambda net, h: pass_means(net.generation, h))
        )

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """Go up to the last hidden layer, and down again.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._inference.map(self._rows(X), lambda net, v: net.reconstruct(v)))

    def reconstruction_error(self, X: ArrayLike) -> float:
        """Give the squared error of `reconstruct`, summed along a row and averaged over rows."""
        return self._reconstruction_error(X)

    @staticmethod
    def _last_layer(network: Any, visible: States) -> Array:
        return pass_means(network.recognition, visible)

    @property
    def _n_features_out(self) -> int:
        return self._stored.hidden[-1].width
