"""`BoltzmannMachine.fit`: its defaults, the search for its penalties, and its check."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from harmonium._common.blocks import block_length
from harmonium._common.keys import fold
from harmonium._models.boltzmann.fitted import FittedBoltzmann, sweep_cost
from harmonium._models.boltzmann.machine import pseudo_scores
from harmonium._models.boltzmann.training import boltzmann_task, starting_point
from harmonium._models.rbm.balance import balanced
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.fitted import TrainingState
from harmonium._training.checkpoint import Progress
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import LossMonitor, Monitor, MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning import rbm_checks
from harmonium._tuning.auto import Auto, UpdateBudget, is_auto, resolve
from harmonium._tuning.checks import FEW_UPDATES, check_baseline
from harmonium._tuning.rbm_defaults import stream_schedule
from harmonium._tuning.samples import has_enough_rows
from harmonium._tuning.search import FEWEST_HELD_OUT, Score, Search, count_held_out, trial_runs

_L1_ERRORS = 1.7  # standard errors of a correlation
_DECAY, _DECAY_A_CATEGORY = 1.0, 0.015  # the precision of a Gaussian prior
_CHAIN_LIFETIME = 1000  # updates; younger chains stay too near their rows to weigh the modes
_RUN_WORK, _UPDATE_WORK = 1.6e11, 2e7  # see `sweep_cost`, summed over chains
_FEWEST_UPDATES, _MOST_UPDATES = 1000, 6000
_N_TRIALS, _TRIAL_SHARE = 5, 0.25  # of the updates of the fit
_SETTLED_UPDATES = 500
_SWEEPS_TO_CONFIRM = 3e5  # a fault of the samples, by a slower sampler


@dataclass(frozen=True, kw_only=True)
class BoltzmannSettings:
    """See `BoltzmannMachine`."""

    n_components: int
    l1: float | Auto
    weight_decay: float | Auto
    n_gibbs_steps: int | Auto
    n_chains: int | Auto
    learning_rate: float | Auto
    batch_size: int | Auto
    n_iter: int | Auto


class _Penalties(NamedTuple):
    l1: float
    weight_decay: float


def fit_boltzmann(
    settings: BoltzmannSettings,
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedBoltzmann],
) -> None:
    """Search, train, balance the clusters and check. Stage 1 holds the balanced model."""
    start, is_resumed = run.start, run.progress.learner or run.progress.stage
    if start is None or (run.progress.trials and not is_resumed):
        run = replace(run, start=None)  # `warm_start` must not take a trial's model for the start
        state = _planned(_chosen(settings, data, run), data, run.key)
        start = starting_point(data.rows.layout, settings.n_components, state)
    elif not is_resumed:
        start = _continued(settings, data, start, run.key)
    task, model = boltzmann_task(start, data, validation, run), start
    monitor = cast(LossMonitor, task.monitor)
    rows = monitor.train, monitor.validation
    if not run.progress.stage:
        model = train(task, run)
    del task, monitor, start  # each holds copies of the couplings
    if run.progress.finished and not run.progress.stage:
        run.progress.learner = {}
        run.publish(model := _balanced(model, data, run))
        if run.save:
            run.save(Progress(run.progress.key, 1, finished=True, origin=run.progress.origin))
    for problem in _check(model, data, rows, run):
        run.warn(problem)


def fit_chunk(settings: BoltzmannSettings, chunk: Dataset, run: Run[FittedBoltzmann]) -> None:
    """Once through a chunk of a stream, as in an RBM."""
    state = replace(_planned(settings, chunk, run.key), n_epochs=None)
    if earlier := run.start.training if run.start else None:
        n_annealed = earlier.n_updates if earlier.n_epochs else earlier.n_annealed
        n_seen = earlier.n_observations + chunk.n_observations
        settings = _with_penalties(settings, earlier.config) if n_annealed else settings
        state = replace(
            earlier,
            means=earlier.means + (chunk.means - earlier.means) * chunk.n_observations / n_seen,
            n_observations=n_seen,
            config=_config(settings, chunk, n_seen),
            n_epochs=None,
            n_annealed=n_annealed,
        )
    start = replace(run.start, training=state) if run.start else None
    start = start or starting_point(chunk.rows.layout, settings.n_components, state)
    run = replace(run, key=fold(fold(run.key, "chunk"), state.n_updates))
    task = boltzmann_task(start, chunk, None, run)
    share = min(len(chunk) / task.batches.per_epoch / 128, 1)
    schedule = stream_schedule(state.config, state.n_updates, state.n_annealed, share)
    train(replace(task, schedule=schedule), run)


def _config(settings: BoltzmannSettings, data: Dataset, n_rows: float) -> TrainingConfig:
    layout = data.rows.layout
    # More rows can pin the couplings down more closely, if there are the chains to match.
    wanted = min(3 * math.sqrt(n_rows), _UPDATE_WORK / sweep_cost(layout, settings.n_components))
    n_chains = int(np.clip(2 ** math.floor(math.log2(wanted)), 128, 1024))
    precision = _DECAY + _DECAY_A_CATEGORY * (layout.sizes - 2).clip(0).sum()
    l1 = _L1_ERRORS / math.sqrt(n_rows) / math.sqrt(layout.sizes.mean())
    rate = float(resolve(settings.learning_rate, _rounded(min(0.05, 0.45 / layout.width**0.5))))
    return TrainingConfig(
        algorithm="pcd",
        n_gibbs_steps=int(resolve(settings.n_gibbs_steps, 2)),
        n_chains=int(resolve(settings.n_chains, n_chains)),
        centered=True,
        optimizer="rmsprop",
        learning_rate=rate,
        schedule="linear",
        momentum=0.0,
        l1=float(resolve(settings.l1, _rounded(l1))),
        weight_decay=float(resolve(settings.weight_decay, _rounded(precision / n_rows))),
        batch_size=int(resolve(settings.batch_size, n_chains)),
        chain_lifetime=_CHAIN_LIFETIME,
    )


def _planned(settings: BoltzmannSettings, data: Dataset, key: int) -> TrainingState:
    config = _config(settings, data, data.effective_size)
    config = replace(config, batch_size=min(config.batch_size, len(data)))
    cost = config.n_chains * sweep_cost(data.rows.layout, settings.n_components)
    most = int(np.clip(_RUN_WORK / cost, _FEWEST_UPDATES, _MOST_UPDATES))
    budget = UpdateBudget(120, _FEWEST_UPDATES, most)
    n_epochs = budget.n_epochs(settings.n_iter, len(data), config.batch_size)
    return TrainingState(key, data.means, data.n_observations, config, n_epochs)


def _continued(
    settings: BoltzmannSettings, data: Dataset, start: FittedBoltzmann, key: int
) -> FittedBoltzmann:
    """For a warm start: with the chosen penalties, and steps too small to undo the earlier runs."""
    if (earlier := start.training) is None:
        return replace(start, training=_planned(settings, data, key))
    state = _planned(_with_penalties(settings, earlier.config), data, key)
    n_more = (state.n_epochs or 1) * math.ceil(len(data) / state.config.batch_size)
    rate = state.config.learning_rate * math.sqrt(n_more / (n_more + earlier.n_updates))
    config = replace(state.config, learning_rate=resolve(settings.learning_rate, rate))
    state = replace(state, config=config, n_updates=earlier.n_updates, learner=earlier.learner)
    return replace(start, training=state)


def _with_penalties(
    settings: BoltzmannSettings, chosen: TrainingConfig | _Penalties
) -> BoltzmannSettings:
    decay = resolve(settings.weight_decay, chosen.weight_decay)
    return replace(settings, l1=resolve(settings.l1, chosen.l1), weight_decay=decay)


def _chosen(
    settings: BoltzmannSettings, data: Dataset, run: Run[FittedBoltzmann]
) -> BoltzmannSettings:
    """Trials are scored by pseudo-likelihood, which the weights of the clusters cannot sway."""
    n_held_out = count_held_out(len(data))
    if n_held_out < FEWEST_HELD_OUT or not is_auto(settings.n_iter):
        return settings
    key = fold(run.key, "trials")
    main, (kept, held_out) = _planned(settings, data, key), data.split(n_held_out, key)
    n_rows = _TRIAL_SHARE * (main.n_epochs or 1) * len(data)
    if n_rows < len(kept):  # one epoch of all the rows would overrun the budget
        kept = replace(kept, members=kept.pick(int(n_rows), fold(key, "kept")))
    state = replace(main, n_epochs=max(1, round(n_rows / len(kept))))
    positions = held_out.pick(block_length(data.rows.width), key)
    rows, weights = held_out.read_sample(positions), held_out.weights_at(positions)

    def trial(penalties: _Penalties) -> Score:
        own = replace(state, config=replace(state.config, **penalties._asdict()))
        start = starting_point(data.rows.layout, settings.n_components, own)
        aside = new_run()
        title = "trial of l1 {:.2g}, decay {:.2g}".format(*penalties)
        task = replace(boltzmann_task(start, kept, None, aside), monitor=Monitor(), title=title)
        machine = train(task, aside).on(run.backend)
        return Score(pseudo_scores(machine, data.with_means(rows), ~np.isnan(rows)), weights)

    search = Search(_Penalties(main.config.l1, main.config.weight_decay), trial, _N_TRIALS, run)
    with trial_runs(run, key) as new_run:
        # A trial that stops early has no time to overfit, so it cannot justify a weaker penalty.
        is_settled = n_rows >= _SETTLED_UPDATES * main.config.batch_size
        # Only one step up, as these scores miss how `l1` draws the clusters together.
        stronger = search.best._replace(l1=1.6 * search.best.l1)
        if is_auto(settings.l1) and not search.offer(stronger) and is_settled:
            search.walk(lambda best, x: best._replace(l1=best.l1 * x), (1 / 3,))
        if is_auto(settings.weight_decay):
            factors = (4, 1 / 16) if is_settled else (4,)
            search.walk(lambda best, x: best._replace(weight_decay=best.weight_decay * x), factors)
    return _with_penalties(settings, _Penalties(*map(_rounded, search.best)))


def _balanced(model: FittedBoltzmann, data: Dataset, run: Run[FittedBoltzmann]) -> FittedBoltzmann:
    if model.trained.n_updates < FEW_UPDATES or not has_enough_rows(data):
        return model
    n_chains = int(np.clip(model.affordable_sweeps / 500, 512, 2048))
    n_rungs = int(np.clip(1.5 * model.affordable_sweeps / n_chains, 200, 1000))
    return balanced(model, data, n_rungs, n_chains, run.device, fold(run.key, "balance"))


def _check(
    model: FittedBoltzmann,
    data: Dataset,
    rows: tuple[MonitoredRows, MonitoredRows | None],
    run: Run[FittedBoltzmann],
) -> Iterator[str]:
    """At most one problem."""
    machine, state, visible = model.on(run.backend), model.trained, model.layouts[0]
    log_z = rbm_checks.rough_log_partition(model, machine, fold(run.key, "check"))
    for sample in filter(None, rows):
        sample.fill(machine)
    baseline = rbm_checks.independent_columns(
        visible, state.base(visible), lambda states: -machine.free_energy(states) - log_z
    )
    problems = list(check_baseline(baseline, *rows, state.config, state.n_updates))
    if problems and len(visible.sizes) > 1:  # one column is independent
        yield from problems
    else:
        comparison = rbm_checks.compare_roughly(
            model, data, run, may_confirm=model.affordable_sweeps > _SWEEPS_TO_CONFIRM
        )
        yield from rbm_checks.check_samples(comparison, state)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
