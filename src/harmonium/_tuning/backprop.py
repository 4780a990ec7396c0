"""Turning a stack into a feed-forward network, and fine-tuning that."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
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
from harmonium._models.deep.semi_supervised import SemiSupervisedLearner
from harmonium._models.deep.stack import FittedNetwork, Stack, network_layouts
from harmonium._models.deep.unrolling import initial_links
from harmonium._models.examples import Examples
from harmonium._rows import Rows
from harmonium._training.batches import Batches
from harmonium._training.config import OptimizerConfig, UpdateBudget, is_auto, resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning.pretraining import DeepSettings, bare_stack, pretrain
from harmonium._tuning.targets import check_against_constant
from harmonium._units.layout import Layout

_MANY_INPUTS = 50  # with fewer, each is too informative to drop
_MOST_INPUT_DROPOUT = 0.2

_RUN = UpdateBudget(90, 2000, 50_000)
_PRIORS = 0.01, 0.1, 0.4, 1.6  # precisions of the weights' Gaussian prior; the first is the usual
_FEW_ROWS = range(20, 3000)  # with which trials choose among those
_N_FOLDS, _ENOUGH_HELD_OUT = 4, 120
_BRIEF_TRIAL = UpdateBudget(0, 600, 600)


def fit_network(settings: DeepSettings, examples: Examples, run: Run[Stack]) -> None:
    """A classifier, a regressor or, without targets, an autoencoder."""
    prior = _PRIORS[0] if examples.targets else _autoencoder_prior(examples.train)
    if settings.pretrain:
        is_sparse = bare_stack(settings, examples).is_classifier
        stack, examples = pretrain(settings, examples, run, generative=False, is_sparse=is_sparse)
    else:
        examples, column_base = examples.filled_by_column(run.backend)
        stack = run.start or replace(bare_stack(settings, examples), column_base=column_base)
        if examples.unlabelled and not stack.is_classifier:
            warn("X_unlabeled serves only pre-training, so with pretrain=False it is not used.")
    if isinstance(stack, FittedNetwork):
        start = stack
    else:
        links = NetworkParameters(initial_links(stack, settings.given, fold(run.key, "links")))
        start = FittedNetwork(**vars(stack), parameters=links)

    data, stage = examples.labelled(), run.stage(len(stack.rbms), start, run.publish)
    pool = examples.features() if examples.unlabelled and stack.is_classifier else None
    # A decay that suits a few labels would erase what many more rows have taught the weights.
    n_taught = (rbm.training.n_observations for rbm in stack.rbms if rbm.training)
    prior *= data.n_observations / max(data.n_observations, len(pool or ()), *n_taught)
    tuning = _FineTuning(settings, start, prior, pool)
    if start.resolved:  # by the run that is being resumed
        settings = replace(settings, weight_decay=cast(float, start.resolved["weight_decay"]))
        is_semi_supervised = start.resolved.get("semi_supervised")
        tuning = replace(tuning, settings=settings, pool=pool if is_semi_supervised else None)
    else:
        tuning = _after_trials(tuning, examples, stage.trial(fold(run.key, "trials")))
    train(tuning.task(data, examples.held_out(), stage, fold(run.key, "monitor")), stage)


@dataclass(frozen=True)
class _FineTuning:
    settings: DeepSettings
    start: FittedNetwork
    prior: float
    pool: Dataset | None  # a classifier's rows with and without a label, if it learns from both

    def task(
        self, data: Dataset, validation: Dataset | None, run: Run[FittedNetwork], key: Key
    ) -> Task[NetworkParameters, FittedNetwork]:
        settings, start, pool = self.settings, self.start, self.pool
        config, dropout = _config(settings, data, self.prior), _dropout(settings, start)
        resolved = {} if settings.dropout is None else {"dropout": dropout.hidden}
        resolved |= config.resolved()
        if start.is_classifier:
            resolved["semi_supervised"] = pool is not None
        network = start.on(run.backend, lowest_reversed=0 if pool else 1)
        metrics = partial(_metrics, start.target)
        monitor = LossMonitor(network, metrics, data, validation, config, key)

        def result(snapshot: Snapshot[NetworkParameters]) -> FittedNetwork:
            parameters, history, *_ = snapshot
            return replace(start, parameters=parameters, history=history, resolved=resolved)

        def check(fitted: FittedNetwork) -> Iterator[str]:
            output = network_layouts(start)[-1]
            return check_against_constant(monitor, fitted.on(run.backend), output, config)

        given = network, config, dropout, run.progress.learner
        learner = (
            SemiSupervisedLearner(*given, data, pool)
            if pool
            else BackpropLearner(*given, run.group)
        )
        batches = Batches(data, config.batch_size, run.backend, drawn=False)
        n_epochs = _RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
        return Task(
            learner,
            monitor,
            batches,
            n_epochs,
            result,
            check,
            settings.early_stopping,
            "fine-tuning",
        )

    def briefly(self, data: Dataset) -> "_FineTuning":
        batch_size = _config(self.settings, data, self.prior).batch_size
        usual = _RUN.n_epochs(self.settings.n_iter, len(data), batch_size)
        n_epochs = min(usual, _BRIEF_TRIAL.n_epochs("auto", len(data), batch_size))
        return replace(self, settings=replace(self.settings, n_iter=n_epochs, early_stopping=False))


def _after_trials(tuning: _FineTuning, examples: Examples, run: Run[FittedNetwork]) -> _FineTuning:
    """With the prior, and the use of unlabelled rows, that cross-validation prefers."""
    data, best = examples.labelled(), replace(tuning, pool=None)
    folds = list(_folds(examples, run.key)) if examples.targets else []

    def mean(candidate: _FineTuning, metric: str, title: str) -> float:
        total = 0.0
        for kept, held_out in folds:
            aside = run.trial(run.key)
            task = candidate.task(kept, held_out, aside, run.key)
            task = replace(task, check=lambda _: (), title=f"trial of {title}")
            total += train(task, aside).history[metric][-1]
        return total / len(folds)

    if _prior_needs_trials(tuning.settings, tuning.start, data):
        least = math.inf
        for prior in tuning.prior, *_PRIORS[1:]:
            if (loss := mean(replace(best, prior=prior), "val_loss", "weight decay")) >= least:
                break
            best, least = replace(best, prior=prior), loss
    if tuning.pool is None:
        return best
    # They help where classes form clusters, as in images, and do harm where they do not.
    with_them, without = (
        mean(x.briefly(data), "val_error_rate", "unlabelled rows") for x in (tuning, best)
    )
    std_error = math.sqrt(without * (1 - without) / sum(len(held_out) for _, held_out in folds))
    return tuning if with_them <= without + std_error else best


def _prior_needs_trials(settings: DeepSettings, stack: Stack, data: Dataset) -> bool:
    """A small table's target may be mostly noise or have none, and no one prior suits both."""
    # Dropping some of many inputs is enough for images.
    is_image = stack.visible.only_bernoulli and stack.visible.width >= _MANY_INPUTS
    is_small_table = stack.target is not None and len(data) in _FEW_ROWS and not is_image
    is_left_to_us = is_auto(settings.weight_decay) and is_auto(settings.n_iter)
    return is_small_table and is_left_to_us and not settings.early_stopping


def _folds(examples: Examples, key: Key) -> Iterator[tuple[Dataset, Dataset]]:
    """Rows to keep and to hold out, until enough have been held out. Classes are dealt evenly."""
    data, targets = examples.labelled(), cast(Rows, examples.targets)
    order = generator(key).permutation(data.positions(np.arange(len(data))))
    if not targets.layout.continuous:
        order = order[targets.read_dense(order).argmax(axis=1).argsort(kind="stable")]
    n_folds = min(_N_FOLDS, len(order), math.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / len(order)))
    for fold_number in range(n_folds):
        held_out = np.sort(order[fold_number::_N_FOLDS])
        yield replace(data, members=np.setdiff1d(order, held_out)), replace(data, members=held_out)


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
    share = float(resolve(settings.dropout or 0.0, 0.3 if stack.is_classifier else 0.1))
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
