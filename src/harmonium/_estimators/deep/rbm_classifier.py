"""The classification RBM of Larochelle and Bengio (2008)."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.belief import Belief
from harmonium._engine.keys import fold
from harmonium._engine.training.labelled import Objective
from harmonium._engine.training.monitor import LossMonitor, label_metrics
from harmonium._estimators import settings as allow
from harmonium._estimators.deep import generative, health, pretraining
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.supervised import Classifier
from harmonium._estimators.rbm import RBM, fitting

_TAKEN_BY_THE_RBM = (
    "visible",
    "input_range",
    "n_iter",
    "weight_decay",
    "batch_size",
    "early_stopping",
)


class RBMClassifier(Classifier):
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
        **Classifier._allowed,
        "objective": allow.one_of("hybrid", "generative", "discriminative"),
        "generative_weight": allow.AUTO | allow.POSITIVE,
    }

    def __init__(
        self,
        n_components: int = 256,
        *,
        objective: str = "hybrid",
        generative_weight: float | str = "auto",
        visible: str | dict[Any, str] = "auto",
        input_range: tuple[float, float] | str = "auto",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        early_stopping: bool = False,
        device: str = "cpu",
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.objective = objective
        self.generative_weight = generative_weight
        self.visible = visible
        self.input_range = input_range
        self.n_iter = n_iter
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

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
        check_is_fitted(self)
        code = None if label is None else self._code_of(label, "label")
        return generative.sample(self, n_samples, code, random_state)

    def _template(self) -> RBM:
        given = {name: getattr(self, name) for name in _TAKEN_BY_THE_RBM}
        n_gibbs_steps = "auto" if self.objective == "generative" else 1
        return RBM(
            optimizer="rmsprop",
            learning_rate=self.learning_rate,
            n_gibbs_steps=n_gibbs_steps,
            **given,
        )

    def _planned_sizes(self) -> list[int]:
        return [int(self.n_components)]

    def _objective(self) -> Objective:
        """Scaled so that the generative term, and so the RBM's defaults, are as usual."""
        if self.objective == "generative":
            return Objective()
        weight = allow.resolved(self, "generative_weight", min(0.1, 8 / self.n_features_in_))
        self._resolved["generative_weight"] = float(weight)
        return Objective(float(self.objective == "hybrid"), 1 / float(weight))

    def _train(self, examples: Examples, stages: Stages, backend: Backend) -> None:
        if self.objective == "discriminative":
            if examples.unlabelled:
                raise ValueError(
                    "X_unlabeled is of no use to objective='discriminative'. Use 'hybrid'."
                )
            examples = self._with_independent_gaps(examples, backend)
        labelled = examples.labelled()
        plan = fitting.Plan(
            examples.partly_labelled(),
            examples.held_out(),
            objective=self._objective(),
            labelled=labelled,
        )
        pretraining.train_only_layer(self, plan, stages)
        monitor = LossMonitor(label_metrics, labelled, plan.validation, fold(stages.key, "check"))
        machine = self._on(backend).top
        health.warn_if_useless(monitor, machine, self._label_layout, labelled, self.learning_rate_)

    def _on(self, backend: Backend) -> Belief:
        return generative.belief_on(self, backend)

    def _log_posteriors(self, engine: Belief, features: Any) -> np.ndarray:
        return generative.log_posteriors(engine, features)
