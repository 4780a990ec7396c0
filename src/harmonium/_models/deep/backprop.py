"""Turning a stack into a feed-forward network, and fine-tuning that."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from harmonium._common.keys import Key, fold, generator
from harmonium._common.linalg import log_softmax
from harmonium._common.notices import warn
from harmonium._models.deep.feed_forward import (
    BackpropLearner,
    Dropout,
    FeedForwardNetwork,
    NetworkParameters,
)
from harmonium._models.deep.link import LinkParameters
from harmonium._models.deep.pretraining import bare_stack, pretrain
from harmonium._models.deep.stack import DeepSettings, FittedNetwork, Stack, network_layouts
from harmonium._models.examples import Examples
from harmonium._training.batches import Batches
from harmonium._training.checks import check_against_constant
from harmonium._training.config import OptimizerConfig, UpdateBudget, is_auto, resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.run import Run
from harmonium._units.layout import Layout

_MANY_INPUTS = 50  # with fewer, each is too informative to drop
_MOST_INPUT_DROPOUT = 0.2
_AMPLE_SPREAD = 0.5  # of pre-trained weights, as a share of that of random ones

_RUN = UpdateBudget(90, 2000, 50_000)
_PRIORS = 0.01, 0.1, 0.4, 1.6  # precisions of the weights' Gaussian prior; the first is the usual
_FEW_ROWS = range(20, 3000)  # with which trials choose among those
_N_FOLDS, _ENOUGH_HELD_OUT = 4, 120


def fit_network(settings: DeepSettings, examples: Examples, run: Run[Stack]) -> None:
    """A classifier, a regressor or, without targets, an autoencoder."""
    prior = _PRIORS[0] if examples.targets else _autoencoder_prior(examples.train)
    if settings.pretrain:
        stack, examples = pretrain(settings, examples, run, generative=False)
    else:
        examples, column_base = examples.filled_by_column(run.backend)
        stack = run.start or replace(bare_stack(settings, examples), column_base=column_base)
        if examples.unlabelled:
            warn("X_unlabeled serves only pre-training, so with pretrain=False it is not used.")
    if isinstance(stack, FittedNetwork):
        start = stack
    else:
        links = NetworkParameters(_initial_links(stack, fold(run.key, "links")))
        start = FittedNetwork(**vars(stack), parameters=links)

    data, stage = examples.labelled(), run.stage(len(stack.rbms), start, run.publish)
    if start.resolved:  # by the run that is being resumed
        settings = replace(settings, weight_decay=cast(float, start.resolved["weight_decay"]))
    elif _needs_trials(settings, stack, data):
        prior = _best_prior(settings, start, data, stage.trial(fold(run.key, "trials")))
    key = fold(run.key, "monitor")
    train(_task(settings, start, prior, data, examples.held_out(), stage, key), stage)


def _needs_trials(settings: DeepSettings, stack: Stack, data: Dataset) -> bool:
    """A small table's target may be mostly noise or have none, and no one prior suits both."""
    # Dropping some of many inputs is enough for images.
    is_image = stack.visible.only_bernoulli and stack.visible.width >= _MANY_INPUTS
    is_small_table = stack.target is not None and len(data) in _FEW_ROWS and not is_image
    is_left_to_us = is_auto(settings.weight_decay) and is_auto(settings.n_iter)
    return is_small_table and is_left_to_us and not settings.early_stopping


def _best_prior(
    settings: DeepSettings, start: FittedNetwork, data: Dataset, run: Run[FittedNetwork]
) -> float:
    """Cross-validates ever stronger ones, for as long as that helps."""
    order = generator(run.key).permutation(data.positions(np.arange(len(data))))
    parts = np.array_split(order, _N_FOLDS)[: math.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / len(data))]

    def loss(prior: float, part: np.ndarray) -> float:
        kept, held_out = (
            replace(data, members=x) for x in (np.setdiff1d(order, part), np.sort(part))
        )
        aside = run.trial(run.key)
        task = _task(settings, start, prior, kept, held_out, aside, run.key)
        task = replace(task, check=lambda _: (), title="trial of weight decay")
        return train(task, aside).history["val_loss"][-1]

    best, least = _PRIORS[0], math.inf
    for prior in _PRIORS:
        if (total := sum(loss(prior, part) for part in parts)) >= least:
            break
        best, least = prior, total
    return best


def _task(
    settings: DeepSettings,
    start: FittedNetwork,
    prior: float,
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedNetwork],
    key: Key,
) -> Task[NetworkParameters, FittedNetwork]:
    output = network_layouts(start)[-1]
    config, dropout = _config(settings, data, prior), _dropout(settings, start)
    resolved = ({} if settings.dropout is None else {"dropout": dropout.hidden}) | config.resolved()
    network = start.on(run.backend, to_train=True)
    monitor = LossMonitor(network, partial(_metrics, start.target), data, validation, config, key)

    def result(snapshot: Snapshot[NetworkParameters]) -> FittedNetwork:
        parameters, history, *_ = snapshot
        return replace(start, parameters=parameters, history=history, resolved=resolved)

    def check(fitted: FittedNetwork) -> Iterator[str]:
        return check_against_constant(monitor, fitted.on(run.backend), output, config)

    learner = BackpropLearner(network, config, dropout, run.progress.learner, run.group)
    batches = Batches(data, config.batch_size, run.backend, drawn=False)
    n_epochs = _RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
    return Task(
        learner, monitor, batches, n_epochs, result, check, settings.early_stopping, "fine-tuning"
    )


def _config(settings: DeepSettings, data: Dataset, prior: float) -> OptimizerConfig:
    widest = max(layout.width for layout in settings.hidden)
    batch_size = resolve(settings.batch_size, int(np.clip(len(data) // 8, 32, 128)))
    return OptimizerConfig(
        optimizer="adam",
        # Adam moves each of a unit's weights by about the rate, so their sum grows with the width.
        learning_rate=float(resolve(settings.learning_rate, min(0.01, 2 / widest))),
        schedule="linear",
        momentum=0.9,
        weight_decay=float(resolve(settings.weight_decay, prior / data.n_observations)),
        batch_size=int(min(batch_size, len(data))),
        centered=True,
        epsilon=1e-7,
    )


def _dropout(settings: DeepSettings, stack: Stack) -> Dropout:
    is_classifier = stack.target is not None and not stack.target.continuous
    share = float(resolve(settings.dropout or 0.0, 0.3 if is_classifier else 0.1))
    many_inputs = len(stack.visible.sizes) >= _MANY_INPUTS
    return Dropout(min(share, _MOST_INPUT_DROPOUT) * many_inputs, share)


def _autoencoder_prior(data: Dataset) -> float:
    """Grey values vary less than bits of the same mean, so they need larger weights."""
    values = MonitoredRows(data, 1000, 0).values.astype(np.float64)
    means, variances = values.mean(axis=0), values.var(axis=0)
    of_bits, units = variances.copy(), data.rows.layout.units_of("bernoulli")
    of_bits[units] = (means * (1 - means))[units]
    return max(float(variances.sum() / (of_bits.sum() or 1)) ** 2, 0.03)


def _metrics(target: Layout | None, network: FeedForwardNetwork, rows: MonitoredRows) -> Metrics:
    inputs, targets = network.split(rows.values)
    output, field = network.links[-1].layer, network.output_field(inputs)
    loss = {"loss": -rows.average(output.log_probability(network.backend.states(targets), field))}
    if target and not target.continuous:
        return loss | rows.class_metrics(log_softmax(np.asarray(field)))
    name = "squared_error" if target else "reconstruction_error"
    return loss | {name: rows.squared_error(output.mean(field))}


def _initial_links(stack: Stack, key: Key) -> list[LinkParameters]:
    """Pre-trained where there is an RBM to take them from, and otherwise random."""
    rbms = [rbm.parameters for rbm in stack.rbms]
    links = list(map(LinkParameters.upward, rbms))
    if stack.target is None and rbms:
        links += map(LinkParameters.downward, rbms[::-1])
        links[-1] = _at_unit_precision(links[-1])
    layouts = [stack.visible, *network_layouts(stack)]
    for depth, (source, target) in enumerate(pairwise(layouts)):
        spread = _random_spread(source, target, is_output=depth == len(layouts) - 2)
        if depth == len(links):
            zeros = np.zeros((source.width, target.width), np.float32)
            links.append(LinkParameters(zeros, zeros[0].copy()))
        links[depth] = _with_noise(links[depth], spread, fold(key, depth))
    return links


def _at_unit_precision(link: LinkParameters) -> LinkParameters:
    """The same means, under a loss that weighs all standardised columns alike."""
    if (precision := link.learnt.get("precision")) is None:
        return link
    divisor = np.where(precision > 0, precision, 1)
    return LinkParameters(link.weights / divisor, link.bias / divisor)


def _random_spread(source: Layout, target: Layout, *, is_output: bool) -> float:
    """After Glorot and Bengio (2010), with their gain of 4 for sigmoids."""
    gain = 0.1 if is_output else 4 if target.binary else 1
    return gain * math.sqrt(2 / (source.width + target.width))


def _with_noise(link: LinkParameters, spread: float, key: Key) -> LinkParameters:
    """With noise of this spread if the weights are zero, less if they are small, and else none.

    Unrelated columns leave an RBM's weights near zero, from where a network learns only lines.
    """
    ample = float(np.square(link.weights).mean()) / (_AMPLE_SPREAD * spread) ** 2
    lacking = spread * math.sqrt(max(1 - ample, 0))
    noise = lacking * generator(key).standard_normal(link.weights.shape, np.float32)
    return link._replace(weights=link.weights + noise)
