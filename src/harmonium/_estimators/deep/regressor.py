"""Regression with a pre-trained network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.network import Network
from harmonium._engine.rows import Rows
from harmonium._engine.units.layout import Layout
from harmonium._estimators.deep import backprop
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.supervised import Supervised
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.families import standardising
from harmonium._estimators.rbm import RBM
from harmonium._estimators.table import table_of
from harmonium._io.model_file import Record


class DBNRegressor(RegressorMixin, Supervised):
    """Stacked RBMs under a linear output, fine-tuned by back-propagation of the squared error.

    Targets may be on any scale: each is standardised inside.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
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
    dropout : float or "auto", default="auto"
        The share of hidden units left out of each update. Of 50 or more columns, as large a share
        is left out too, up to 0.2.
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

    _targets: Encoding

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (256, 256),
        *,
        rbm: RBM | None = None,
        pretrain: bool = True,
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        dropout: float | str = "auto",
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
        self.dropout = dropout
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give each row's targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Shaped as `y` was, and in float64, so that a large offset does not blur them.
        """
        outputs = self._map(self._rows(X), Network.output)
        targets = self._targets.decode(outputs.astype(np.float64))
        return targets[:, 0] if self._is_flat else targets

    def _target_rows(self, y: Any, name: str, n_rows: int) -> Rows:
        if self._target_names and set(getattr(y, "columns", ())) == set(self._target_names):
            y = y[self._target_names]
        values = y if hasattr(y, "columns") else np.asarray(y)
        is_flat = values.ndim == 1
        width = None if name == "y" else self._targets.layout.width
        table = table_of(values[:, None] if is_flat else values, name, width)
        self._check_length(table.values, name, n_rows)
        if name == "y":
            self._targets, self._is_flat = standardising(table), is_flat
        return self._targets.rows(table)

    @property
    def _network_layouts(self) -> list[Layout]:
        return [*self._hidden_layouts, self._targets.layout]

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        backprop.fit(
            self,
            examples,
            stages,
            backend,
            metrics=lambda sample, _, means: {"squared_error": sample.squared_error(means)},
            usual_dropout=0.1,
            prior_precision=0.01,
        )

    def _on(self, backend: Backend) -> Network:
        return Network.on(backend, self._tuned, self._network_layouts)

    def _target_state(self) -> Record:
        return {"targets": self._targets.record(), "is_flat": self._is_flat}

    def _set_state(self, state: Record) -> None:
        self._targets, self._is_flat = Encoding.from_record(state["targets"]), state["is_flat"]
        super()._set_state(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
