"""Setting up an RBM's training, from settings that are all numbers."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy.special import expit, logit

from harmonium._common.keys import fold, generator
from harmonium._machine import Parameters
from harmonium._models.examples import Examples
from harmonium._models.rbm.covariance import CovarianceLearner, count_linear_units
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.labels import Objective
from harmonium._models.rbm.monitor import LabelMonitor, LikelihoodMonitor, RBMMonitor
from harmonium._models.rbm.trajectory_tempering import TrajectoryLearner
from harmonium._rows import Rows
from harmonium._training.batches import Batches
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Task
from harmonium._training.run import Run
from harmonium._units.gaussian import FULL
from harmonium._units.layout import Layout

# Beside a full covariance, hidden units have only the departures from a Gaussian to learn. Units
# that are seldom on find those much sooner.
_FULL_SPREAD, _FULL_ACTIVITY = 0.15, 0.05


def rbm_task(
    start: FittedRBM,
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedRBM],
) -> Task[Parameters, FittedRBM]:
    config, n_epochs = start.trained.config, start.trained.n_epochs or 1
    batches, key = Batches(data, config.batch_size, run.backend), fold(run.key, "monitor")
    if config.algorithm != "ptt":
        make = partial(CovarianceLearner, start) if start.is_full else start.learner
        learner = make(run.backend, run.group)
        monitor = RBMMonitor(learner, data, validation, key)
        return Task(learner, monitor, batches, n_epochs, start.after)
    n_steps = n_epochs * batches.per_epoch
    tempering = TrajectoryLearner(start, data, run, n_steps)
    monitor = LikelihoodMonitor(tempering, data, validation, key)
    return Task(tempering, monitor, batches, n_epochs, start.after, title="trajectory tempering")


def labelled_task(
    start: FittedRBM, examples: Examples, objective: Objective, run: Run[FittedRBM]
) -> Task[Parameters, FittedRBM]:
    """For an RBM that has the label among its columns."""
    state, learner = start.trained, start.learner(run.backend, run.group, objective)
    key = fold(run.key, "monitor")
    monitor = LabelMonitor(learner, examples.labelled(), examples.held_out(), key)
    batches = Batches(examples.partly_labelled(), state.config.batch_size, run.backend, drawn=False)
    return Task(learner, monitor, batches, state.n_epochs or 1, start.after)


def starting_point(
    layouts: tuple[Layout, Layout],
    state: TrainingState,
    earlier: FittedRBM | None,
    *,
    is_full: bool = False,
) -> FittedRBM:
    """An earlier model with its chains, or else independent columns at the data's rates."""
    if earlier:
        if theirs := earlier.training:
            state = replace(state, n_updates=theirs.n_updates, learner=theirs.learner)
        return replace(earlier, training=state)
    visible, hidden = layouts
    # Small enough to leave the columns independent.
    spread = min(0.01, 0.3 / (visible.width**0.5 + hidden.width**0.5) if visible.continuous else 1)
    spread, activity = (_FULL_SPREAD, _FULL_ACTIVITY) if is_full else (spread, 0.5)
    activity = state.config.sparsity_target or activity
    random = generator(fold(state.key, "weights"))
    weights = spread * random.standard_normal((visible.width, hidden.width), np.float32)
    biases = state.base(visible), np.full(hidden.width, logit(activity))
    of_families = visible.initial_parameters(), hidden.initial_parameters(scales=False)
    if is_full:
        biases[1][: count_linear_units(visible, hidden.width)] = 0
        biases = biases[0] - (weights * expit(biases[1])).sum(axis=1), biases[1]
        of_families = {FULL: np.eye(len(visible.units_of("gaussian")))}, {}
    return FittedRBM(layouts, Parameters(weights, *biases, *of_families), training=state)


def with_label(rbm: FittedRBM, examples: Examples) -> FittedRBM:
    """A starting point: the same model of the features, and a label that ignores them."""
    labels = replace(examples.train, rows=cast(Rows, examples.targets))
    weights, visible_bias, hidden_bias, of_visible, of_hidden = rbm.parameters
    more = 0, labels.rows.width
    parameters = Parameters(
        np.pad(weights, (more, (0, 0))),
        np.append(visible_bias, labels.base_field),
        hidden_bias,
        {name: x if name == FULL else np.pad(x, more) for name, x in of_visible.items()},
        of_hidden,
    )
    return FittedRBM((rbm.layouts[0] + labels.rows.layout, rbm.layouts[1]), parameters)
