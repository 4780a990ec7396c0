"""What the DBN and the deep autoencoder share."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from harmonium._backends.protocol import Array, States
from harmonium._data.validation import hidden_rows
from harmonium._estimators.base import FilePath
from harmonium._estimators.deep import Deep
from harmonium._models.deep.link import pass_means


class Unsupervised(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Deep):
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
        start_from: Any = None,
    ) -> Self:
        """Pre-train each layer, then fine-tune them together. After an error it is as it was.

        The other arguments are those of `RBM.fit`. `callback` runs after each fine-tuning epoch.

        Parameters
        ----------
        start_from : RBM, DBN or DBM, optional
            A fitted model, whose layers and scaling are copied in place of pre-training. Any
            further layers in `hidden_layer_sizes` are pre-trained on top of them.

        Returns
        -------
        self
        """
        return self._fit(
            X,
            sample_weight=sample_weight,
            X_val=X_val,
            callback=callback,
            checkpoint=checkpoint,
            start_from=start_from,
        )

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give the means of the last hidden layer.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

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

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return self._for_user(self._inference.map(self._rows(X), lambda net, v: net.reconstruct(v)))

    def reconstruction_error(self, X: ArrayLike) -> float:
        """Give the squared error of `reconstruct`, summed along a row and averaged over rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        float
        """
        return self._reconstruction_error(X)

    @staticmethod
    def _last_layer(network: Any, visible: States) -> Array:
        return pass_means(network.recognition, visible)

    @property
    def _n_features_out(self) -> int:
        return self._stored.hidden[-1].width
