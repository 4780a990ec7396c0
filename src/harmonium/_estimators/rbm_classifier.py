"""The classification RBM of Larochelle and Bengio (2008)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from harmonium._estimators import constraints as allow
from harmonium._estimators.columns import WeightsMixin
from harmonium._estimators.rbm import RBM, settings_of
from harmonium._estimators.supervised import Classifier
from harmonium._export.network import ForwardPass
from harmonium._io.model_file import Record
from harmonium._likelihood.completions import Completions
from harmonium._models.deep.stack import GivenLayers
from harmonium._models.examples import Examples
from harmonium._models.rbm.classifier import FittedClassifier
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.labels import classify
from harmonium._rows import Rows
from harmonium._training.run import Run
from harmonium._tuning.auto import Auto
from harmonium._tuning.rbm_classifier import fit_classifier


@dataclass(repr=False, eq=False)
class RBMClassifier(Classifier, WeightsMixin[Any]):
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
    class_weight, early_stopping
        As in `DBNClassifier`.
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

    _size_parameter: ClassVar = "n_components"
    _allowed: ClassVar = {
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

    def _can_sample(self) -> bool:
        return self.objective != "discriminative"

    def _template(self) -> RBM:
        return RBM(
            visible=self.visible,
            input_range=self.input_range,
            n_gibbs_steps="auto" if self.objective == "generative" else 1,
            optimizer="rmsprop",
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            batch_size=self.batch_size,
            n_iter=self.n_iter,
            early_stopping=self.early_stopping,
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

    def _rbms_in(self, fitted: FittedClassifier) -> list[FittedRBM]:
        return [fitted.rbm]

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> FittedClassifier:
        return FittedClassifier.from_record(state, *rbms)
