"""The defaults, the search and the check of back-propagation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from harmonium._common.keys import Key, fold, generator
from harmonium._common.notices import warn
from harmonium._models.deep.feed_forward import Dropout, FeedForwardNetwork, NetworkParameters
from harmonium._models.deep.stack import FittedNetwork, Stack, backprop_task, unrolled
from harmonium._models.examples import Examples
from harmonium._rows import Rows
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Task, train
from harmonium._training.monitor import LossMonitor, Monitor, MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning.auto import UpdateBudget, is_auto, resolve
from harmonium._tuning.pretraining import DeepSettings, bare_stack, pretrain
from harmonium._tuning.search import Budget, Score, Search
from harmonium._tuning.targets import check_against_constant, class_codes

_MANY_INPUTS = 50  # with fewer, each is too informative to drop
_MOST_INPUT_DROPOUT = 0.2

_RUN = UpdateBudget(90, 2000, 50_000)
_PRIORS = 0.01, 0.1, 0.4, 1.6  # precisions of the weights' Gaussian prior; the first is the usual
_N_FOLDS, _ENOUGH_HELD_OUT, _MOST_HELD_OUT = 4, 120, 2000
_SETTLED_UPDATES = 2000  # beyond which a trial of a prior gains nothing
_POOL_TRIALS = Budget(2, 600)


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
    if not isinstance(stack, FittedNetwork):
        stack = unrolled(stack, settings.given, fold(run.key, "links"))

    data, stage = examples.labelled(), run.stage(len(stack.rbms), stack, run.publish)
    pool = examples.features() if examples.unlabelled and stack.is_classifier else None
    # A decay that suits a few labels would erase what many more rows have taught the weights.
    n_taught = (rbm.training.n_observations for rbm in stack.rbms if rbm.training)
    prior *= data.n_observations / max(data.n_observations, len(pool or ()), *n_taught)
    tuning = _FineTuning(settings, stack, prior, pool)
    if stack.resolved:  # by the run that is being resumed
        settings = replace(settings, weight_decay=cast(float, stack.resolved["weight_decay"]))
        pool = pool if stack.resolved.get("semi_supervised") else None
        tuning = replace(tuning, settings=settings, pool=pool)
    elif examples.targets and len(data) > 1:
        supervised = _with_best_prior(replace(tuning, pool=None), examples, stage)
        tuning = _with_or_without_pool(tuning, supervised, examples, stage) if pool else supervised

    task = tuning.task(data, examples.held_out(), stage)
    monitor, config = cast(LossMonitor[FeedForwardNetwork], task.monitor), task.learner.config

    def check(fitted: FittedNetwork) -> Iterator[str]:
        network, output = fitted.on(run.backend), fitted.network_layouts[-1]
        return check_against_constant(monitor, network, output, config, stage.progress.step)

    train(replace(task, check=check, early_stopping=settings.early_stopping), stage)


@dataclass(frozen=True)
class _FineTuning:
    settings: DeepSettings
    start: FittedNetwork
    prior: float
    pool: Dataset | None  # a classifier's rows with and without a label, if it learns from both

    def task(
        self, data: Dataset, validation: Dataset | None, run: Run[FittedNetwork]
    ) -> Task[NetworkParameters, FittedNetwork]:
        settings, start = self.settings, self.start
        config, dropout = _config(settings, data, self.prior), _dropout(settings, start)
        resolved = {} if settings.dropout is None else {"dropout": dropout.hidden}
        resolved |= config.resolved()
        if start.is_classifier:
            resolved["semi_supervised"] = self.pool is not None
        n_epochs = _RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
        start = replace(start, resolved=resolved)
        return backprop_task(start, data, validation, self.pool, config, dropout, n_epochs, run)

    def trial(
        self, examples: Examples, budget: Budget, run: Run[FittedNetwork], *, by_accuracy: bool
    ) -> Score:
        """By cross-validation. Each row's score is its log-likelihood, or whether it is right."""
        key, parts = fold(run.progress.key, "trials"), []
        batch_size = _config(self.settings, examples.train, self.prior).batch_size
        for kept, held_out in _folds(examples, budget.n_updates * batch_size, key):
            aside, rows = run.trial(key), MonitoredRows(held_out, _MOST_HELD_OUT, key)
            task = self.task(kept, None, aside)
            n_epochs = min(task.n_epochs, math.ceil(budget.n_updates / task.batches.per_epoch))
            title = (
                "trial with unlabelled rows" if self.pool else f"trial of prior {self.prior:.2g}"
            )
            fitted = train(replace(task, monitor=Monitor(), n_epochs=n_epochs, title=title), aside)
            scores, field = map(np.asarray, fitted.on(run.backend).log_likelihoods(rows.values))
            truth = rows.values[:, -field.shape[1] :]
            parts.append((scores, field, truth, held_out.weights_at(rows.positions)))
        scores, field, truth, weights = map(np.concatenate, zip(*parts, strict=True))
        if self.start.is_classifier:
            are_right = field.argmax(axis=1) == truth.argmax(axis=1)
            figures = {"accuracy": float(np.average(are_right, weights=weights))}
            scores = are_right if by_accuracy else scores
        else:
            mean = partial(np.average, axis=0, weights=weights)
            errors, variances = mean((field - truth) ** 2), mean((truth - mean(truth)) ** 2)
            figures = {"r2": float(np.mean(1 - errors / variances))} if variances.all() else {}
        return Score(scores.astype(np.float64), weights, figures=figures)


def _with_best_prior(
    usual: _FineTuning, examples: Examples, run: Run[FittedNetwork]
) -> _FineTuning:
    """A table's target may be mostly noise or have none, and no one prior suits both."""
    settings, start, data = usual.settings, usual.start, examples.train
    # Dropping some of many inputs is enough for images.
    is_image = start.visible.only_bernoulli and start.visible.width >= _MANY_INPUTS
    is_automatic = is_auto(settings.weight_decay) and is_auto(settings.n_iter)
    if is_image or settings.early_stopping or not is_automatic:
        return usual
    batch_size = _config(settings, data, usual.prior).batch_size
    n_batches = math.ceil(len(data) / batch_size)
    budget = Budget.beside(
        _RUN.n_epochs("auto", len(data), batch_size) * n_batches,
        sum(link.weights.size for link in start.parameters.links),
        _SETTLED_UPDATES,
    )

    def trial(prior: float) -> Score:
        return replace(usual, prior=prior).trial(examples, budget, run, by_accuracy=False)

    search = Search(usual.prior, trial, budget.n_trials, run)
    search.climb(_PRIORS[1:])
    return replace(usual, prior=search.best)


def _with_or_without_pool(
    with_it: _FineTuning, without: _FineTuning, examples: Examples, run: Run[FittedNetwork]
) -> _FineTuning:
    """Unlabelled rows help where classes form clusters, as in images, and do harm elsewhere."""
    candidates, budget = {"with pool": with_it, "without pool": without}, _POOL_TRIALS

    def trial(name: str) -> Score:
        # Unlabelled rows make the answers confident, which the likelihood would punish.
        return candidates[name].trial(examples, budget, run, by_accuracy=True)

    search = Search("with pool", trial, budget.n_trials, run)
    search.offer("without pool")
    return candidates[search.best]


def _folds(examples: Examples, most_kept: int, key: Key) -> Iterator[tuple[Dataset, Dataset]]:
    """Rows to keep and to hold out, until enough have been held out. Classes are dealt evenly."""
    data, targets = examples.labelled(), cast(Rows, examples.targets)
    order = generator(key).permutation(data.positions(np.arange(len(data))))
    if not targets.layout.continuous:
        order = order[class_codes(targets)[order].argsort(kind="stable")]
    n_folds = min(_N_FOLDS, len(order), math.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / len(order)))
    for number in range(n_folds):
        held_out = np.sort(order[number::_N_FOLDS])
        others = replace(data, members=np.setdiff1d(order, held_out))
        yield replace(data, members=others.pick(most_kept, key)), replace(data, members=held_out)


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
