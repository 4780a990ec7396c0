"""Classification with a deep belief network, in its two ways."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from harmonium._estimators import constraints as allow
from harmonium._estimators.deep import Deep
from harmonium._estimators.rbm import RBM
from harmonium._estimators.supervised import Classifier
from harmonium._export.network import ForwardPass
from harmonium._models.deep.link import LinkParameters
from harmonium._models.deep.stack import FittedDBN


@dataclass(repr=False, eq=False)
class DBNClassifier(Classifier, Deep):
    """Stacked RBMs, fine-tuned to classify.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
    fine_tune : {"backprop", "wake_sleep"}, default="backprop"
        "backprop" adds a softmax output, and is the more accurate. "wake_sleep" gives the top RBM
        label units: it predicts by their free energy, and can draw rows of a class. It has no
        dropout.
    rbm : RBM, optional
        A template for each layer's RBM. Its `visible` and `input_range` say how to read the data.
    pretrain : bool, default=True
        If not, back-propagation starts from random weights.
    n_iter : int or "auto", default="auto"
        Epochs of fine-tuning. With wake-sleep, 0 gives the pre-trained classifier.
    learning_rate : float or "auto", default="auto"
        Adam's, or with wake-sleep that of the top RBM's optimiser. It warms up, then falls to
        zero at the end of the run.
    weight_decay : float or "auto", default="auto"
    batch_size : int or "auto", default="auto"
    dropout : float or "auto", default="auto"
        The share of hidden units left out of each update. With 50 or more columns, inputs get
        dropout too, of at most 0.2.
    label_emphasis : float, default=0.0
        With wake-sleep, the extra weight of `log p(label | features)` in the top RBM's objective.
        At 0 training is purely generative. Try 20 to trade likelihood for accuracy.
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
    coefs_, intercepts_ : list of ndarray
        Each layer's fine-tuned weights, inputs by outputs, and its biases, as in scikit-learn's
        `MLPClassifier`. The first layer takes `visible_features`.
    visible_names_, categories_
        As in `RBM`.
    n_iter_ : int
    history_ : dict of str to list of float
        Of fine-tuning.
    semi_supervised_ : bool
        With back-propagation, whether fine-tuning used `X_unlabeled` too.
    classes_ : ndarray
        Sorted.

    Notes
    -----
    **Pre-training** before back-propagation is CD-1, for ``clip(30 * sqrt(rows), 1000, 20000)``
    updates a layer, since features are good long before the likelihood is. Layers of 100 or more
    units get ``sparsity_target=0.1``. Weights that stay near zero get random ones added, as a
    network could learn only straight lines from there. Before wake-sleep, layers are trained as
    `RBM()` is, without trials. The top one has the label, and classifies better when sparse: with
    100 or more units it gets ``sparsity_target=min(0.2, 100 / units)``.

    **"auto" with back-propagation:**

    - `n_iter`: enough epochs for ``clip(90 * sqrt(rows), 2000, 50000)`` updates.
    - `learning_rate`: ``min(0.01, 2 / widest layer)``.
    - `batch_size`: ``clip(rows / 8, 32, 128)``. `dropout`: 0.3.
    - `weight_decay`: ``0.01 / rows``. Trials on held-out rows replace 0.01 by 0.1, 0.4 or 1.6 if
      that does better. There are none if you set `n_iter` or `early_stopping`, or for 50 or
      more Bernoulli columns.

    **"auto" with wake-sleep:** as many updates, with the top RBM's own chains. The rate
    is the top RBM's times ``min(1, sqrt(10000 / rows))``, and the decay is a tenth of its decay.

    **Unlabelled rows** join back-propagation through virtual adversarial training (Miyato and
    others 2018), with a pull towards confident answers and the labels' class shares. `fit` drops
    that if it makes clearly more errors in cross-validation. They count towards each column's
    scale, but a category that only they hold counts as missing.

    Missing cells are drawn from the first RBM, or with ``pretrain=False`` from their column alone.
    """

    _allowed: ClassVar = {
        "fine_tune": allow.one_of("backprop", "wake_sleep"),
        "label_emphasis": allow.NOT_NEGATIVE,
        "n_iter": allow.AUTO | allow.whole(0),
    }

    hidden_layer_sizes: Sequence[int] = (256, 256)
    _: KW_ONLY
    rbm: RBM | None = None
    fine_tune: str = "backprop"
    pretrain: bool = True
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    dropout: float | str = "auto"
    label_emphasis: float = 0.0
    class_weight: dict[Any, float] | str | None = None
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def _can_sample(self) -> bool:
        if self.__sklearn_is_fitted__():
            return isinstance(self._stored, FittedDBN)
        return self._is_generative

    def _check_params(self) -> None:
        super()._check_params()
        if self._is_generative and not (self.pretrain and self.dropout in ("auto", 0)):
            raise ValueError("pretrain and dropout belong to fine_tune='backprop'. Leave them out.")
        if self.n_iter == 0 and not self._is_generative:
            raise ValueError(
                "With n_iter=0 the output layer would stay random. Set n_iter to 1 or more, or use "
                "fine_tune='wake_sleep', whose pre-training learns the labels."
            )
        if self.label_emphasis and not self._is_generative:
            raise ValueError("label_emphasis belongs to fine_tune='wake_sleep'. Leave it out.")

    def _forward_pass(self) -> ForwardPass:
        fitted = self._fitted
        if isinstance(fitted, FittedDBN):
            up, _, top = fitted.parameters
            return ForwardPass.with_label_units(up, top, fitted.hidden, len(self.classes_))
        return ForwardPass(fitted.parameters.links, fitted.hidden, "softmax")

    def _links(self) -> Sequence[LinkParameters]:
        """As in `MLPClassifier`, a softmax of two classes is one logistic unit."""
        *lower, last = super()._links()
        if len(self.classes_) == 2 and not isinstance(self._fitted, FittedDBN):
            last = LinkParameters(np.diff(last.weights), np.diff(last.bias))
        return [*lower, last]

    @property
    def _is_generative(self) -> bool:
        return self.fine_tune == "wake_sleep"
