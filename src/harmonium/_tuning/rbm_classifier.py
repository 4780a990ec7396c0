"""The classification RBM's objective."""

from harmonium._models.examples import Examples
from harmonium._models.rbm.classifier import FittedClassifier
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.labels import Objective
from harmonium._models.rbm.training import with_label
from harmonium._training.run import Run
from harmonium._tuning.auto import Auto, resolve
from harmonium._tuning.rbm import fit_part
from harmonium._tuning.rbm_defaults import RBMSettings


def fit_classifier(
    settings: RBMSettings,
    objective: str,
    generative_weight: float | Auto,
    examples: Examples,
    run: Run[FittedClassifier],
    start_from: FittedRBM | None = None,
) -> None:
    terms, weight, column_base = Objective(), None, None
    if objective != "generative":
        weight = float(
            resolve(generative_weight, min(0.1, 8 / len(examples.train.rows.layout.sizes)))
        )
        # Scaled so that the generative term, and so the RBM's defaults, are as usual.
        terms = Objective(float(objective == "hybrid"), 1 / weight)
    if objective == "discriminative":
        if examples.unlabelled:
            raise ValueError(
                "X_unlabeled is of no use to objective='discriminative'. Use 'hybrid'."
            )
        examples, column_base = examples.filled_by_column(run.backend)

    def publish(rbm: FittedRBM) -> None:
        run.publish(FittedClassifier(rbm, weight, column_base))

    start = run.start.rbm if run.start else start_from and with_label(start_from, examples)
    stage = run.stage(0, start, publish)
    fit_part(settings, examples, stage, objective=terms, generates=objective == "generative")
