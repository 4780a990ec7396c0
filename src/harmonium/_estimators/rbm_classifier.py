"""The classification RBM of Larochelle and Bengio (2008)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.utils.metaestimators import available_if

from harmonium._estimators import constraints as allow
from harmonium._estimators.open_box import OpenBox
from harmonium._estimators.rbm import RBM, RBM_CONSTRAINTS, settings_of
from harmonium._estimators.supervised import CLASS_WEIGHT, Classifier
from harmonium._export.network import ForwardPass
from harmonium._io.model_file import Record
from harmonium._likelihood.completions import Completions
from harmonium._models.deep.stack import GivenLayers
from harmonium._models.examples import Examples
from harmonium._models.rbm.classifier import FittedClassifier
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.labels import classify
from harmonium._rows import Rows
from harmonium._training.config import Auto
from harmonium._training.run import Run
from harmonium._tuning.rbm_classifier import fit_classifier

_TAKEN_BY_THE_RBM = (
    "visible",
    "input_range",
    "n_iter",
    "weight_decay",
    "batch_size",
    "early_stopping",
)


@dataclass(repr=False, eq=False)
class RBMClassifier(Classifier, OpenBox[Any]):
    """One RBM of the columns and the label together. It predicts the label of least free energy.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    objective : {"hybrid", "generative", "discriminative"}, default="hybrid"
        Training maximises ``log p(x, y)``, ``log p(y | x)``, or for "hybrid" the second plus
        `generative_weight` times the first.
    generative_weight : float or "auto", default="auto"
        "auto" is ``min(0.1, 8 / columns)``.
    learning_rate : float or "auto", default="auto"
        RMSprop's. It warms up, then falls to zero at the end of the run.
    visible, input_range, n_iter, weight_decay, batch_size
        As in `RBM`.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by its class's.
    early_stopping : bool, default=False
        Whether to stop once the validation rows have ceased to improve, and keep the best weights.
        Without `X_val`, a tenth of the rows (at most 2,000) is held out.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    classes_ : ndarray
        Sorted.
    layers_ : list of RBM
        The one RBM. Its last column is the label's position in `classes_`.
    n_iter_ : int
    history_ : dict of str to list of float
    """

    _allowed: ClassVar = {
        **RBM_CONSTRAINTS,
        "class_weight": CLASS_WEIGHT,
        "objective": allow.one_of("hybrid", "generative", "discriminative"),
        "generative_weight": allow.AUTO | allow.POSITIVE,
    }

    n_components: int = 256
    _: KW_ONLY
    objective: str = "hybrid"
    generative_weight: float | str = "auto"
    visible: str | dict[Any, str] = "auto"
    input_range: tuple[float, float] | str = "auto"
    n_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    class_weight: dict[Any, float] | str | None = None
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    @available_if(lambda self: self.objective != "discriminative")
    def sample(self, n_samples: int = 1, *, label: Any = None, random_state: Any = None) -> Any:
        """Draw rows from the model. Not with the discriminative objective.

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
        return self._sample(self._fitted.sample, n_samples, label, random_state)

    def _template(self) -> RBM:
        given = {name: getattr(self, name) for name in _TAKEN_BY_THE_RBM}
        n_gibbs_steps = "auto" if self.objective == "generative" else 1
        return RBM(
            optimizer="rmsprop",
            learning_rate=self.learning_rate,
            n_gibbs_steps=n_gibbs_steps,
            **given,
        )

    def _train(self, examples: Examples, given: GivenLayers, run: Run[FittedClassifier]) -> None:
        hidden, *others = self._hidden_layouts(given)
        if others:
            raise ValueError("An RBMClassifier has one hidden layer. Give start_from an RBM.")
        settings = settings_of(self._template())
        settings = replace(settings, n_components=hidden.width, hidden=hidden.family)
        weight = cast(float | Auto, self.generative_weight)
        fit_classifier(settings, self.objective, weight, examples, run, *given.rbms)

    def _forward_pass(self) -> ForwardPass:
        rbm = self._fitted.rbm
        return ForwardPass.with_label_units([], rbm.parameters, rbm.hidden, len(self.classes_))

    def _log_posteriors(self, rows: Rows) -> np.ndarray:
        return self._inference.map(rows, classify, Completions.log_mean)

    def _set_fitted(self, fitted: FittedClassifier) -> None:
        super()._set_fitted(fitted)
        self._show_layers([fitted.rbm])

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> FittedClassifier:
        return FittedClassifier.from_record(state, *rbms)
