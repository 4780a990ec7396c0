"""Classification with a deep belief network, in its two ways."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.belief import Belief
from harmonium._engine.deep.network import Network
from harmonium._engine.units.layout import Layout
from harmonium._estimators import settings as allow
from harmonium._estimators.deep import backprop, generative
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.supervised import Classifier
from harmonium._estimators.rbm import RBM


class DBNClassifier(Classifier):
    """Stacked RBMs, fine-tuned to classify.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
    fine_tune : {"backprop", "wake_sleep"}, default="backprop"
        "backprop" adds a softmax output, and is the more accurate. "wake_sleep" gives the top RBM
        label units: it predicts by their free energy, and can draw rows of a class. It goes on
        with the top RBM's settings, at a tenth of its rate, and has no dropout.
    rbm : RBM, optional
        A template for each layer's RBM. Its `visible` and `input_range` say how to read the data.
    pretrain : bool, default=True
        If not, back-propagation starts from random weights.
    n_iter : int or "auto", default="auto"
        Epochs of fine-tuning.
    learning_rate : float or "auto", default="auto"
        Adam's, or with wake-sleep that of the top RBM's optimiser. It warms up, then falls to
        zero at the end of the run.
    weight_decay : float or "auto", default="auto"
    batch_size : int or "auto", default="auto"
    dropout : float or "auto", default="auto"
        The share of hidden units left out of each update. Of 50 or more columns, as large a share
        is left out too, up to 0.2.
    label_emphasis : float, default=0.0
        With wake-sleep, the extra weight of `log p(label | features)` in the top RBM's objective.
        At 0 training is purely generative. About 20 makes fewer errors.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by its class's.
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
    classes_ : ndarray
        Sorted.
    """

    _allowed: ClassVar = {
        **Classifier._allowed,
        "fine_tune": allow.one_of("backprop", "wake_sleep"),
        "label_emphasis": allow.NOT_NEGATIVE,
    }

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (256, 256),
        *,
        rbm: RBM | None = None,
        fine_tune: str = "backprop",
        pretrain: bool = True,
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        dropout: float | str = "auto",
        label_emphasis: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        early_stopping: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.rbm = rbm
        self.fine_tune = fine_tune
        self.pretrain = pretrain
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.dropout = dropout
        self.label_emphasis = label_emphasis
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def _can_sample(self) -> bool:
        return self._has_label_units if self.__sklearn_is_fitted__() else self._is_generative

    @available_if(_can_sample)
    def sample(self, n_samples: int = 1, *, label: Any = None, random_state: Any = None) -> Any:
        """Draw rows from the model. Only with ``fine_tune="wake_sleep"``.

        Parameters
        ----------
        n_samples : int, default=1
        label : optional
            The class to draw from. By default, all of them.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        {ndarray, DataFrame} of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        code = None if label is None else self._code_of(label, "label")
        return generative.sample(self, n_samples, code, random_state)

    def _check_params(self) -> None:
        super()._check_params()
        if self._is_generative and not (self.pretrain and self.dropout in ("auto", 0)):
            raise ValueError("pretrain and dropout belong to fine_tune='backprop'. Leave them out.")
        if self.label_emphasis and not self._is_generative:
            raise ValueError("label_emphasis belongs to fine_tune='wake_sleep'. Leave it out.")

    @property
    def _is_generative(self) -> bool:
        return self.fine_tune == "wake_sleep"

    @property
    def _has_label_units(self) -> bool:
        """Of the fitted model, whatever `fine_tune` has since been set to."""
        below = [self._encoding.layout, *self._hidden_layouts][-2]
        return bool(self.layers_) and self.layers_[-1].components_.shape[1] > below.width

    @property
    def _network_layouts(self) -> list[Layout]:
        return [*self._hidden_layouts, self._label_layout]

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        if self._is_generative:
            generative.fit(self, examples, stages, backend, self.n_iter)
            return
        backprop.fit(
            self,
            examples,
            stages,
            backend,
            metrics=lambda sample, field, _: sample.class_metrics(log_softmax(field, axis=1)),
            usual_dropout=0.3,
            prior_precision=0.01,
        )

    def _on(self, backend: Backend) -> Belief | Network:
        if self._has_label_units:
            return generative.belief_on(self, backend)
        return Network.on(backend, self._tuned, self._network_layouts)

    def _log_posteriors(self, engine: Belief | Network, features: Any) -> np.ndarray:
        if isinstance(engine, Belief):
            return generative.log_posteriors(engine, features)
        return log_softmax(engine.output_field(features), axis=1)
