"""Greedy pre-training: each RBM learns the hidden states of the one below."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.belief import BeliefParameters
from harmonium._engine.deep.link import Link, LinkParameters
from harmonium._engine.training.labelled import Objective
from harmonium._engine.units.layout import Layout
from harmonium._estimators.checkpoint import NO_PART_OF_A_RUN
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.tuning import RESOLVED
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.rbm import RBM, defaults, fitting
from harmonium._estimators.settings import is_auto


def pretrain(
    model: Any,
    examples: Examples,
    stages: Stages,
    backend: Backend,
    *,
    generative: bool,
    objective: Objective | None = None,
) -> Examples:
    """Fill `model.layers_`. With an `objective`, the top RBM has the label among its columns.

    Returns the examples, with their gaps drawn from the first layer unless that has the label.
    """
    layouts, whole = model._hidden_layouts, examples
    for depth, layout in enumerate(layouts):
        plan = fitting.Plan(
            examples.features(),
            examples.validation,
            write_checkpoint=stages.writer(depth),
            title=f"layer {depth + 1} of {len(layouts)}" if len(layouts) > 1 else None,
            needs_likelihood=generative and depth == 0,
        )
        if objective and layout is layouts[-1]:
            plan = replace(
                plan,
                data=examples.partly_labelled(),
                validation=examples.held_out(),
                objective=objective,
                labelled=examples.labelled(),
            )
        train_layer(model, depth, plan, stages, brief=not generative)
        if depth == 0 and not plan.objective:
            examples = whole = examples.filled(model._gap_model, backend)
        upward = LinkParameters.upward(model.layers_[depth]._parameters())
        examples = examples.above(Link.on(backend, upward, layout))
    return whole


def train_only_layer(
    model: Any, plan: fitting.Plan, stages: Stages, *, brief: bool = False
) -> None:
    """For a model that is one RBM, and so is usable as soon as that is."""

    def publish() -> None:
        rbm = model.layers_[0]
        model._set_tuned(BeliefParameters.untied([rbm._parameters()]), rbm.history_)
        model._resolved |= {name: getattr(rbm, f"{name}_") for name in RESOLVED}

    def after_publishing(action: Any) -> Any:
        def run(*arguments: Any) -> Any:
            publish()
            return action(*arguments)

        return action and run

    callback, write = map(after_publishing, [stages.callback, stages.writer(0)])
    try:
        plan = replace(plan, callback=callback, write_checkpoint=write)
        train_layer(model, 0, plan, stages, brief=brief)
    finally:
        if model.layers_ and model.layers_[0].__sklearn_is_fitted__():
            publish()


def train_layer(
    model: Any, depth: int, plan: fitting.Plan, stages: Stages, *, brief: bool = False
) -> None:
    if stages.is_done(depth):
        return
    resumed = stages.is_resumed(depth)
    if not resumed:
        model.layers_ = [*model.layers_, _new_layer(model, depth, plan, brief)]
    rbm = model.layers_[depth].set_params(**{x: getattr(model, x) for x in NO_PART_OF_A_RUN})
    fitting.train(rbm, plan, stages.run(depth), afresh=not resumed)


def _new_layer(model: Any, depth: int, plan: fitting.Plan, brief: bool) -> RBM:
    layout = model._hidden_layouts[depth]
    rbm = clone(model._template()).set_params(
        n_components=layout.width, hidden=str(layout.families[0])
    )
    if layout.families[0] != "bernoulli":
        rbm.set_params(sparsity_target=None)
    if brief and is_auto(rbm.n_iter):
        # Features and filled gaps are good long before the likelihood is.
        n_updates = np.clip(30 * math.sqrt(len(plan.data)), 1000, 20_000)
        per_epoch = math.ceil(len(plan.data) / defaults.batch_size(rbm))
        rbm.set_params(n_iter=math.ceil(n_updates / per_epoch))
    encoding = model._encoding if depth == 0 else Encoding.plain(model._hidden_layouts[depth - 1])
    if plan.objective:
        encoding = encoding.with_label(len(model.classes_))
    elif depth == 0 and model._names:
        rbm.feature_names_in_ = model.feature_names_in_
    if depth:
        rbm.set_params(visible="auto", input_range="auto")
    rbm._set_encoding(encoding)
    rbm._hidden_layout = Layout.uniform(rbm.hidden, layout.width)
    return rbm
