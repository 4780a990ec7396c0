"""What lets a model be used outside this library: its inputs as it sees them, and ONNX."""

import numpy as np
from numpy.typing import ArrayLike

from harmonium._estimators.base import FilePath, feature_names
from harmonium._estimators.columns import ColumnEstimator, T
from harmonium._export.network import ForwardPass


class OpenBox(ColumnEstimator[T]):
    @property
    def visible_names_(self) -> np.ndarray:
        self._check_is_fitted()
        return np.array(self._encoding.unit_names(self._column_names()), dtype=object)

    @property
    def categories_(self) -> dict[str | int, list[object]]:
        self._check_is_fitted()
        names = feature_names(self)
        by_position = self._encoding.categories.items()
        return {names[at] if names else at: list(labels) for at, labels in by_position}

    def visible_features(self, X: ArrayLike) -> np.ndarray:
        """Give the rows as the first layer of weights sees them: scaled, and categories one-hot.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, len(visible_names_))
            NaN where a cell is missing.
        """
        rows = self._rows(X)
        return np.array(rows.read_dense(slice(None), rows.dtype))

    def save_onnx(self, path: FilePath) -> None:
        """Write `predict_proba`, `predict` or `transform`, whichever comes first, as an ONNX graph.

        Its input is a float32 array of the columns in the user's units, so categories must be
        numbers. A row with a missing cell or an unknown category gives NaN. It needs the extra
        ``harmonium[onnx]``.

        Parameters
        ----------
        path : str or path-like
        """
        self._check_is_fitted()
        classes = {"classes": self.classes_.tolist()} if hasattr(self, "classes_") else {}
        self._forward_pass().save_onnx(path, self._encoding, self._column_names(), classes)

    def _forward_pass(self) -> ForwardPass:
        raise NotImplementedError

    def _column_names(self) -> list[str]:
        return feature_names(self) or [f"x{column}" for column in range(self.n_features_in_)]
