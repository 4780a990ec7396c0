"""Turning a stack into a feed-forward network, and fine-tuning that."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.deep.link import LinkParameters
from harmonium._engine.deep.network import BackpropLearner, Dropout, Network
from harmonium._engine.keys import Key, fold, generator
from harmonium._engine.training.monitor import LossMonitor, Sample
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.units.layout import Layout
from harmonium._estimators.deep import health, pretraining
from harmonium._estimators.deep.examples import Examples
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.deep.tuning import FineTuning
from harmonium._estimators.notices import warn
from harmonium._estimators.settings import resolved

_MANY_INPUTS = 50  # with fewer, each is too informative to drop
_MOST_INPUT_DROPOUT = 0.2
_AMPLE_SPREAD = 0.5  # of pre-trained weights, as a share of that of random ones

Metrics = Callable[[Sample, np.ndarray, np.ndarray], dict[str, float]]


def fit(
    model: Any,
    examples: Examples,
    stages: Stages,
    backend: Backend,
    *,
    metrics: Metrics,
    usual_dropout: float = 0.0,
    prior_precision: float = 0.0,
) -> None:
    """`metrics(sample, output field, output means)` gives what is measured beside the loss."""
    if model.pretrain:
        examples = pretraining.pretrain(model, examples, stages, backend, generative=False)
    else:
        examples = model._with_independent_gaps(examples, backend)
        if examples.unlabelled:
            warn("X_unlabeled serves only pre-training, so with pretrain=False it is not used.")
    data, layouts = examples.labelled(), model._network_layouts
    start = model._tuned or _initial_links(model, examples, fold(stages.key, "links"))
    network = Network.on(backend, start, layouts, to_train=True)

    batch_size = min(
        resolved(model, "batch_size", int(np.clip(len(data) // 8, 32, 128))), len(data)
    )
    widest = max(layout.width for layout in model._hidden_layouts)
    ascent = Ascent(
        optimizer="adam",
        # Adam moves each of a unit's weights by about the rate, so their sum grows with the width.
        learning_rate=float(resolved(model, "learning_rate", min(0.01, 2 / widest))),
        schedule="linear",
        momentum=0.9,
        weight_decay=float(resolved(model, "weight_decay", prior_precision / data.n_observations)),
        batch_size=int(batch_size),
        centered=True,
        epsilon=1e-7,
    )
    share = float(resolved(model, "dropout", usual_dropout))
    many_inputs = model.n_features_in_ >= _MANY_INPUTS
    dropout = Dropout(min(share, _MOST_INPUT_DROPOUT) * many_inputs, share)
    model._resolved = {"dropout": share} if hasattr(model, "dropout") else {}
    n_updates = np.clip(90 * math.sqrt(len(data)), 2000, 50_000)
    n_epochs = resolved(model, "n_iter", math.ceil(n_updates / math.ceil(len(data) / batch_size)))

    def measure(network: Network, sample: Sample) -> dict[str, float]:
        inputs, targets = network.split(sample.values)
        output, field = network.links[-1].layer, network.output_field(inputs)
        loss = -sample.average(output.log_probability(backend.states(targets), field))
        return {"loss": loss} | metrics(sample, field, output.mean(field))

    monitor = LossMonitor(measure, data, examples.held_out(), fold(stages.key, "monitor"))
    learner = BackpropLearner(network, ascent, dropout, stages.saved_learner(len(model.layers_)))
    FineTuning(model, learner, monitor, ascent).train(data, int(n_epochs), stages)
    health.warn_if_useless(monitor, model._on(backend), layouts[-1], data, ascent.learning_rate)


def _initial_links(model: Any, examples: Examples, key: Key) -> list[LinkParameters]:
    """Pre-trained where there is an RBM to take them from, and otherwise random."""
    stack = [rbm._parameters() for rbm in model.layers_]
    links = list(map(LinkParameters.upward, stack))
    if examples.targets is None and stack:
        links += map(LinkParameters.downward, stack[::-1])
        links[-1] = _at_unit_precision(links[-1])
    layouts = [model._encoding.layout, *model._network_layouts]
    for depth, (source, target) in enumerate(pairwise(layouts)):
        spread = _random_spread(source, target, is_output=depth == len(layouts) - 2)
        if depth == len(links):
            zeros = np.zeros((source.width, target.width), np.float32)
            links.append(LinkParameters(zeros, zeros[0].copy()))
        links[depth] = _topped_up(links[depth], spread, fold(key, depth))
    return links


def _at_unit_precision(link: LinkParameters) -> LinkParameters:
    """The same means, under a loss that weighs all standardised columns alike."""
    if link.precision is None:
        return link
    divisor = np.where(link.precision > 0, link.precision, 1)
    return LinkParameters(link.weights / divisor, link.bias / divisor)


def _random_spread(source: Layout, target: Layout, *, is_output: bool) -> float:
    """After Glorot and Bengio (2010), with their gain of 4 for sigmoids."""
    gain = 0.1 if is_output else 4 if target.binary else 1
    return gain * math.sqrt(2 / (source.width + target.width))


def _topped_up(link: LinkParameters, spread: float, key: Key) -> LinkParameters:
    """With noise of this spread if the weights are zero, less if they are small, and else none.

    Unrelated columns leave an RBM's weights near zero, from where a network learns only lines.
    """
    ample = float(np.square(link.weights).mean()) / (_AMPLE_SPREAD * spread) ** 2
    lacking = spread * math.sqrt(max(1 - ample, 0))
    noise = lacking * generator(key).standard_normal(link.weights.shape, np.float32)
    return link._replace(weights=link.weights + noise)
