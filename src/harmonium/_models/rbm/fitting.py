"""Training an RBM: to the end of a run, or once through a chunk of a stream."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from harmonium._common.keys import fold
from harmonium._common.notices import warn
from harmonium._machine import Parameters
from harmonium._models.examples import Examples
from harmonium._models.rbm import checks, defaults
from harmonium._models.rbm.config import RBMSettings
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.labelled import Objective
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._models.rbm.monitor import LabelMonitor, LikelihoodMonitor, RBMMonitor
from harmonium._models.rbm.trajectory_tempering import TrajectoryLearner
from harmonium._rows import Rows
from harmonium._training.batches import Batches
from harmonium._training.checks import check_against_constant
from harmonium._training.config import is_auto
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Task, train
from harmonium._training.run import Run
from harmonium._training.schedules import rate_factor


def rbm_task(
    settings: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    *,
    objective: Objective | None = None,
    is_judged: bool = True,
) -> Task[Parameters, FittedRBM]:
    """With an `objective`, the RBM has the label among its columns.

    Unless it `is_judged`, it may be no better than a trivial model without a warning.
    """
    if objective:
        data, validation = examples.partly_labelled(), examples.held_out()
    else:
        data, validation = examples.features(), examples.validation
    if settings.early_stopping and validation is None:
        data, validation = data.hold_out(fold(run.key, "hold out"))
    if settings.algorithm == "ptt":
        settings = defaults.for_trajectory_tempering(settings, data)
    config = defaults.resolve_config(settings, data, data.n_observations, streaming=False)
    n_epochs = defaults.FULL_RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
    state = TrainingState(run.key, data.means, data.n_observations, config, n_epochs)
    rbm, key = _starting_point(settings, data, state, run.start), fold(run.key, "monitor")
    batches = Batches(data, config.batch_size, run.backend, drawn=objective is None)

    learner: ContrastiveLearner | TrajectoryLearner
    monitor: LabelMonitor | RBMMonitor
    if settings.algorithm == "ptt":
        n_steps, steers = n_epochs * batches.per_epoch, is_auto(settings.weight_decay)
        learner = TrajectoryLearner(rbm, data, run, n_steps, steers_decay=steers)
        monitor = LikelihoodMonitor(learner, data, validation, key)
    elif objective:
        learner = rbm.learner(run.backend, run.group, objective)
        monitor = LabelMonitor(learner, examples.labelled(), validation, key)
    else:
        learner = rbm.learner(run.backend, run.group)
        monitor = RBMMonitor(learner, data, validation, key)

    def check(fitted: FittedRBM) -> Iterable[str]:
        if (problems := list(checks.check_divergence(fitted))) or not is_judged:
            return problems
        if isinstance(monitor, RBMMonitor):
            return checks.check_likelihood(fitted, run.backend, monitor, fold(run.key, "check"))
        labels = data.rows.layout.take([-1])
        return check_against_constant(monitor, fitted.on(run.backend), labels, config)

    return Task(learner, monitor, batches, n_epochs, rbm.after, check, settings.early_stopping)


def fit_part(
    settings: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    *,
    objective: Objective | None = None,
    is_judged: bool = True,
    title: str | None = None,
) -> FittedRBM:
    """An RBM within a larger model. Its "auto" values follow the formulas, without trials."""
    if settings.algorithm == "ptt":
        raise ValueError("algorithm='ptt' trains an RBM on its own. Leave it out of rbm.")
    task = rbm_task(settings, examples, run, objective=objective, is_judged=is_judged)
    return train(replace(task, title=title), run)


def with_label(rbm: FittedRBM, examples: Examples) -> FittedRBM:
    """A starting point: the same model of the features, and a label that ignores them."""
    labels = replace(examples.train, rows=cast(Rows, examples.targets))
    weights, visible_bias, hidden_bias, of_visible, of_hidden = rbm.parameters
    more = 0, labels.rows.width
    parameters = Parameters(
        np.pad(weights, (more, (0, 0))),
        np.append(visible_bias, labels.base_field),
        hidden_bias,
        {name: np.pad(values, more) for name, values in of_visible.items()},
        of_hidden,
    )
    return FittedRBM((rbm.layouts[0] + labels.rows.layout, rbm.layouts[1]), parameters)


def fit_chunk(settings: RBMSettings, chunk: Dataset, run: Run[FittedRBM]) -> FittedRBM:
    means, n_seen, n_updates = chunk.means, chunk.n_observations, 0
    if earlier := run.start.training if run.start else None:
        n_seen, n_updates = earlier.n_observations + n_seen, earlier.n_updates
        means = earlier.means + (means - earlier.means) * chunk.n_observations / n_seen
    if settings.algorithm == "ptt" or (run.start and run.start.has_trajectory):
        warn(
            "partial_fit uses persistent chains, which do not keep clusters at their true weights "
            "as algorithm='ptt' does. To keep them, use fit with warm_start=True."
        )
    if settings.algorithm == "ptt":
        settings = replace(settings, algorithm="pcd")
    config = defaults.resolve_config(settings, chunk, n_seen, streaming=True)
    state = TrainingState(run.key, means, n_seen, config, None)
    rbm, layout = _starting_point(settings, chunk, state, run.start), chunk.rows.layout
    if earlier:  # the first chunk may have given a poor idea of the base rates
        bias = rbm.parameters.visible_bias + (state.base(layout) - earlier.base(layout))
        rbm = replace(rbm, parameters=rbm.parameters._replace(visible_bias=bias))

    run = replace(run, key=fold(fold(run.key, "chunk"), n_updates))
    batches = Batches(chunk, config.batch_size, run.backend)
    fullness = len(chunk) / batches.per_epoch / config.batch_size
    scale = defaults.rate_scale(config.optimizer, fullness)

    def schedule(step: int) -> float:
        return rate_factor(config.schedule, n_updates + step, None) * scale

    learner = rbm.learner(run.backend, run.group)
    monitor = RBMMonitor(learner, chunk, None, fold(run.key, "monitor"))
    task = Task(learner, monitor, batches, 1, rbm.after, checks.check_divergence, schedule=schedule)
    return train(task, run)


def _starting_point(
    settings: RBMSettings, data: Dataset, state: TrainingState, start: FittedRBM | None
) -> FittedRBM:
    if start:
        if earlier := start.training:
            state = replace(state, n_updates=earlier.n_updates, learner=earlier.learner)
        return replace(start, training=state)
    layouts, key = (data.rows.layout, settings.hidden_layout), fold(state.key, "weights")
    parameters = defaults.initial_parameters(state.base(layouts[0]), layouts, state.config, key)
    return FittedRBM(layouts, parameters, training=state)
