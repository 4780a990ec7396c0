"""Greedy pre-training: each RBM learns the hidden states of the one below."""

from dataclasses import dataclass, replace
from functools import partial

from harmonium._models.deep.link import Features, Link, LinkParameters
from harmonium._models.deep.stack import GivenLayers, Stack
from harmonium._models.examples import Examples
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.labels import Objective
from harmonium._models.rbm.training import with_label
from harmonium._training.run import Run
from harmonium._tuning.auto import Auto, resolve
from harmonium._tuning.rbm import fit_part
from harmonium._tuning.rbm_defaults import RBMSettings, brief
from harmonium._units.layout import Layout

_SPARSITY, _NARROWEST_SPARSE = 0.1, 100
_UNITS_ON_WITH_LABEL, _DENSEST_WITH_LABEL = 100, 0.2


@dataclass(frozen=True, kw_only=True)
class DeepSettings:
    """See `DBNClassifier`. All but the first three are those of fine-tuning."""

    hidden: list[Layout]
    template: RBMSettings
    given: GivenLayers
    n_iter: int | Auto
    learning_rate: float | Auto
    weight_decay: float | Auto
    early_stopping: bool
    batch_size: int | Auto = "auto"
    pretrain: bool = True
    dropout: float | Auto | None = None  # None for a model that has none
    label_emphasis: float = 0.0


def pretrain(
    settings: DeepSettings,
    examples: Examples,
    run: Run[Stack],
    *,
    generative: bool,
    is_sparse: bool = False,
) -> tuple[Stack, Examples]:
    """A generative stack has any label among the columns of its top RBM.

    Also gives the examples, with missing cells drawn from the first RBM unless that has the label.
    """
    stack, filled = run.start or bare_stack(settings, examples), examples
    given, n_layers = settings.given, len(settings.hidden)
    for depth, layout in enumerate(settings.hidden):
        is_labelled = generative and stack.target is not None and depth == n_layers - 1
        is_given = depth < len(given.rbms)
        if is_given and depth == len(stack.rbms):
            rbm = given.rbms[depth]
            stack = _with_layer(stack, depth, with_label(rbm, examples) if is_labelled else rbm)
        if depth >= run.progress.stage and (is_labelled or not is_given):
            sparsity = _SPARSITY if is_sparse else None
            if is_labelled and not is_given:
                sparsity = min(_UNITS_ON_WITH_LABEL / layout.width, _DENSEST_WITH_LABEL)
            own = _layer_settings(settings.template, layout, sparsity)
            own = own if generative else brief(own, len(examples.features()))
            start = stack.rbms[depth] if depth < len(stack.rbms) else None
            stage = run.stage(depth, start, partial(_publish, run, stack, depth))
            rbm = fit_part(
                own,
                examples,
                replace(stage, callback=None),
                objective=Objective() if is_labelled else None,
                is_judged=generative and depth == 0,
                title=f"layer {depth + 1} of {n_layers}" if n_layers > 1 else None,
            )
            stack = _with_layer(stack, depth, rbm)
        if depth == 0 and not is_labelled:
            source = partial(stack.missing_value_model, run.device)
            examples = filled = examples.filled(source, run.backend)
        upward = LinkParameters.upward(stack.rbms[depth].parameters)
        link = Link.on(run.backend, given.up[depth] if depth < len(given.up) else upward, layout)
        examples = examples.wrapped(partial(Features, link=link))
    return stack, filled


def bare_stack(settings: DeepSettings, examples: Examples) -> Stack:
    target = examples.targets.layout if examples.targets else None
    return Stack(examples.train.rows.layout, settings.hidden, target)


def _layer_settings(template: RBMSettings, layout: Layout, usual: float | None) -> RBMSettings:
    """Units that are seldom on each stand for one thing, which suits a classifier or a DBM."""
    usual = usual if layout.width >= _NARROWEST_SPARSE and not template.is_textbook else None
    sparsity = resolve(template.sparsity_target, usual) if layout.only_bernoulli else None
    return replace(
        template, n_components=layout.width, hidden=layout.family, sparsity_target=sparsity
    )


def _with_layer(stack: Stack, depth: int, rbm: FittedRBM) -> Stack:
    return replace(stack, rbms=[*stack.rbms[:depth], rbm])


def _publish(run: Run[Stack], stack: Stack, depth: int, rbm: FittedRBM) -> None:
    run.publish(_with_layer(stack, depth, rbm))
