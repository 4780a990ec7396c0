"""Training a stack as a deep belief network, and drawing from it."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.belief import Belief, BeliefParameters
from harmonium._engine.deep.link import pass_draws, pass_means
from harmonium._engine.deep.wake_sleep import WakeSleepLearner
from harmonium._engine.keys import fold
from harmonium._engine.labels import classify, count_classes
from harmonium._engine.likelihood.pseudo import sampled_pseudo_log_likelihood, spread_columns
from harmonium._engine.machine import Parameters
from harmonium._engine.training.contrastive import ContrastiveLearner
from harmonium._engine.training.labelled import LabelledLearner, Objective
from harmonium._engine.training.monitor import LossMonitor, Sample
from harmonium._engine.training.recipe import Recipe
from harmonium._estimators import settings
from harmonium._estimators.deep import health, pretraining
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.tuning import FineTuning
from harmonium._estimators.notices import warn
from harmonium._estimators.rbm import RBM, defaults, drawing
from harmonium._estimators.runtime import key_from
from harmonium._estimators.settings import resolved

_SHARE_OF_PRETRAINING_RATE = 0.1


def fit(model: Any, examples: Examples, stages: Stages, backend: Backend, n_iter: Any) -> None:
    objective = None if examples.targets is None else Objective()
    examples = pretraining.pretrain(
        model, examples, stages, backend, generative=True, objective=objective
    )
    pretrained = BeliefParameters.untied([rbm._parameters() for rbm in model.layers_])
    if model._tuned is None:
        model._set_tuned(pretrained, {})
    data = examples.partly_labelled()
    recipe = _recipe(model, data)
    metrics = _class_metrics if objective else _density_metrics
    key = fold(stages.key, "monitor")
    monitor = LossMonitor(metrics, examples.labelled(), examples.held_out(), key)
    if len(model.layers_) == 1:
        if n_iter not in ("auto", 0) or model.learning_rate != "auto" or model.early_stopping:
            warn("One layer needs no wake-sleep, so its settings have no effect. Set those of rbm.")
        n_iter = 0
    elif settings.is_auto(n_iter):
        n_updates = np.clip(45 * math.sqrt(len(data)), 2000, 25_000)
        n_iter = math.ceil(n_updates / math.ceil(len(data) / recipe.batch_size))
    if n_iter:
        objective = objective and Objective(discriminative=model.label_emphasis)
        learner = _learner(model, backend, recipe, objective, stages)
        FineTuning(model, learner, monitor, recipe).train(data, int(n_iter), stages)
        before, after = (belief_on(model, backend, x) for x in (pretrained, model._tuned))
        health.warn_if_worse(monitor, before, after, recipe.learning_rate)
    if examples.targets is not None:
        belief, labels = model._on(backend), examples.targets.layout
        health.warn_if_useless(monitor, belief, labels, data, recipe.learning_rate)


def belief_on(model: Any, backend: Backend, parameters: Any = None, **options: bool) -> Belief:
    layouts = [rbm._layouts for rbm in model.layers_]
    return Belief.on(backend, parameters or model._tuned, layouts, **options)


def top_of(model: Any) -> RBM:
    """The top RBM as it now stands."""
    top = copy.copy(model.layers_[-1])
    top._set_parameters(Parameters(*model._tuned[2]))
    top._known, top.device, top.n_threads = model._known, model.device, model.n_threads
    return top


def log_posteriors(belief: Belief, features: Any) -> np.ndarray:
    width = belief.top.n_visible - count_classes(belief.top)
    return classify(belief.top, belief.backend.dense(pass_means(belief.up, features), width))


def sample(model: Any, n_samples: int, label: int | None, random_state: Any) -> Any:
    settings.check("n_samples", n_samples, settings.whole(1))
    key, top = key_from(random_state), top_of(model)
    held = np.full(top._encoding.layout.width, np.nan, np.float32)
    if label is not None:
        held[-len(model.classes_) :] = np.arange(len(model.classes_)) == label
    units, _ = drawing.draw_given(top, held, n_samples, key)
    with model._engine() as belief:
        width = (belief.up[-1].layer.layout if belief.up else model._encoding.layout).width
        rows = belief.generate(belief.backend.array(units[:, :width]), fold(key, "down"))
    return model._for_user(np.asarray(rows), drawn=True)


def _recipe(model: Any, data: Any) -> Recipe:
    """The top RBM's own, at a lower rate."""
    top = model.layers_[-1]
    recipe = defaults.recipe_used(top)
    rate = resolved(model, "learning_rate", _SHARE_OF_PRETRAINING_RATE * recipe.learning_rate)
    return replace(
        recipe,
        learning_rate=float(rate),
        weight_decay=float(resolved(model, "weight_decay", recipe.weight_decay)),
        batch_size=int(min(resolved(model, "batch_size", recipe.batch_size), len(data))),
        schedule="linear",
    )


def _learner(
    model: Any, backend: Backend, recipe: Recipe, objective: Objective | None, stages: Stages
) -> WakeSleepLearner:
    belief, memory = belief_on(model, backend, to_train=True), model.layers_[-1]._memory
    saved = stages.saved_learner(len(model.layers_)) or {"top": memory.learner, "links": {}}
    given = belief.top, recipe, memory.means, memory.base(belief.top.visible.layout), saved["top"]
    top = LabelledLearner(*given, objective=objective) if objective else ContrastiveLearner(*given)
    return WakeSleepLearner(belief, top, recipe, saved["links"])


def _class_metrics(belief: Belief, sample: Sample) -> dict[str, float]:
    sample.fill(belief.top, count_classes(belief.top))  # only one layer leaves gaps to fill
    features = belief.backend.states(sample.values[:, : -count_classes(belief.top)])
    return sample.class_metrics(log_posteriors(belief, features))


def _density_metrics(belief: Belief, sample: Sample) -> dict[str, float]:
    """The loss is the negative bound, with the top's pseudo-likelihood, which needs no Z."""
    top, layers = belief.top, pass_draws(belief.up, sample.states, 0)
    log_p, log_q = belief.directed_terms(layers)
    columns = spread_columns(top.visible.layout, len(log_p), 8, 0)
    states = top.visible.dense(layers[-1])
    log_top = sampled_pseudo_log_likelihood(top, top.parameters().weights, states, columns)
    return {
        "loss": sample.average(log_q - log_p - log_top),
        "reconstruction_error": sample.squared_error(belief.reconstruct(sample.values)),
    }
