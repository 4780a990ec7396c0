"""Training an RBM: to the end of a run, or once through a chunk of a stream."""

from collections.abc import Iterable
from dataclasses import replace

from harmonium._common.keys import fold
from harmonium._models.examples import Examples
from harmonium._models.rbm import checks, defaults
from harmonium._models.rbm.config import RBMSettings
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.labelled import Objective
from harmonium._models.rbm.monitor import LabelMonitor, RBMMonitor
from harmonium._training.batches import Batches
from harmonium._training.checks import check_against_constant
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Task, train
from harmonium._training.run import Run
from harmonium._training.schedules import rate_factor


def fit_rbm(
    settings: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    *,
    objective: Objective | None = None,
    is_judged: bool = True,
    title: str | None = None,
) -> FittedRBM:
    """With an `objective`, the RBM has the label among its columns.

    Unless it `is_judged`, it may be no better than a trivial model without a warning.
    """
    if objective:
        data, validation = examples.partly_labelled(), examples.held_out()
    else:
        data, validation = examples.features(), examples.validation
    if settings.early_stopping and validation is None:
        data, validation = data.hold_out(fold(run.key, "hold out"))
    config = defaults.resolve_config(settings, data, data.n_observations, streaming=False)
    state = TrainingState(run.key, data.means, data.n_observations, config)
    rbm = _starting_point(settings, data, state, run.start)
    learner, key = rbm.learner(run.backend, run.group, objective), fold(run.key, "monitor")

    monitor: LabelMonitor | RBMMonitor
    if objective:
        monitor = LabelMonitor(learner, examples.labelled(), validation, key)
    else:
        monitor = RBMMonitor(learner, data, validation, key)

    def check(fitted: FittedRBM) -> Iterable[str]:
        if (problems := list(checks.check_divergence(fitted))) or not is_judged:
            return problems
        if isinstance(monitor, RBMMonitor):
            return checks.check_likelihood(fitted, run.backend, monitor, fold(run.key, "check"))
        labels = data.rows.layout.take([-1])
        return check_against_constant(monitor, fitted.on(run.backend), labels, config)

    batches = Batches(data, config.batch_size, run.backend, drawn=objective is None)
    n_epochs = defaults.FULL_RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
    task = Task(
        learner, monitor, batches, n_epochs, rbm.after, check, settings.early_stopping, title
    )
    return train(task, run)


def fit_chunk(settings: RBMSettings, chunk: Dataset, run: Run[FittedRBM]) -> FittedRBM:
    means, n_seen, n_updates = chunk.means, chunk.n_observations, 0
    if earlier := run.start.training if run.start else None:
        n_seen, n_updates = earlier.n_observations + n_seen, earlier.n_updates
        means = earlier.means + (means - earlier.means) * chunk.n_observations / n_seen
    config = defaults.resolve_config(settings, chunk, n_seen, streaming=True)
    state = TrainingState(run.key, means, n_seen, config)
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
