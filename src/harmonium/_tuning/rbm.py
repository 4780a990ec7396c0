"""`RBM.fit`: search, train and check.

If the check finds clusters at the wrong weights, the biases are corrected. If a fault remains, the
model is trained again by trajectory tempering.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, cast

from harmonium._common.keys import fold
from harmonium._common.notices import warn
from harmonium._machine import Parameters
from harmonium._models.examples import Examples
from harmonium._models.rbm.balance import balanced
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.labels import Objective
from harmonium._models.rbm.monitor import LabelMonitor, RBMMonitor
from harmonium._models.rbm.training import labelled_task, rbm_task, starting_point
from harmonium._training.config import DivergenceError
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Task, train
from harmonium._training.run import Run
from harmonium._tuning import rbm_checks
from harmonium._tuning.auto import is_auto, resolve
from harmonium._tuning.checks import FEW_UPDATES
from harmonium._tuning.rbm_defaults import (
    RBMSettings,
    lengthened,
    planned,
    resolve_config,
    stream_schedule,
)
from harmonium._tuning.rbm_search import choose_settings
from harmonium._tuning.samples import Comparison, shuffled_states
from harmonium._tuning.targets import check_against_constant
from harmonium._units.layout import Layout

# Retraining may lose this share of the gain on training rows, as the first model overfits more.
_MOST_LOSS = 0.1
_BALANCING_RUNGS, _BALANCING_CHAINS = 2000, 512


class _Outcome(NamedTuple):
    rbm: FittedRBM
    problems: list[str]
    comparison: Comparison | None = None


def fit_rbm(
    settings: RBMSettings, examples: Examples, run: Run[FittedRBM], *, afresh: bool
) -> None:
    data, layouts = examples.train, (examples.train.rows.layout, settings.hidden_layout)
    if settings.algorithm == "ptt":
        _check_suits_trajectory_tempering(settings, layouts)
    if run.progress.trials and not (run.progress.step or run.progress.stage):
        run = replace(run, start=None)  # `warm_start` must not take a trial's model for the start
    # A checkpoint without an origin is that of a first fit, even if `warm_start` resumes it.
    is_resumed_first_fit = run.progress.origin is None and run.progress.step > 0
    is_continued = run.start and not afresh and not is_resumed_first_fit
    if is_continued:
        chosen = _as_continued(settings, _split(settings, examples, run)[0], run)
    elif run.start:
        chosen = _as_resumed(settings, run.start)
    else:
        chosen = lengthened(choose_settings(settings, data, run), data)

    outcome = None if run.progress.stage else _train_and_check(settings, chosen, examples, run)
    may_retrain = run.progress.finished and not is_continued and _may_retrain(settings, layouts)
    is_faulty = outcome and outcome.comparison and outcome.comparison.fault
    is_retrained = outcome is None or bool(is_faulty and may_retrain)
    if outcome is None or is_retrained:
        outcome = _retrain(settings, chosen, examples, run, outcome and outcome.rbm)
    rbm, problems, comparison = outcome
    may_temper = not is_retrained and rbm_checks.could_temper(rbm)
    of_samples = rbm_checks.check_samples(comparison, rbm.trained, may_temper=may_temper)
    for problem in problems or of_samples:
        run.warn(problem)


def fit_part(
    settings: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    *,
    objective: Objective | None = None,
    is_judged: bool = True,
    generates: bool = False,
    title: str | None = None,
) -> FittedRBM:
    """An RBM within a larger model. With an `objective`, it has the label among its columns.

    Unless it `is_judged`, it may be no better than a trivial model without a warning. If it
    `generates` the larger model's samples, they are checked too.
    """
    if settings.algorithm == "ptt":
        raise ValueError("algorithm='ptt' trains an RBM on its own. Leave it out of rbm.")
    if objective and not run.start and settings.is_full_on(examples.train.rows.layout):
        raise ValueError("An RBM with a label cannot learn a full covariance. Leave it out of rbm.")

    def check(rbm: FittedRBM) -> Iterable[str]:
        if (problems := list(task.check(rbm))) or not generates:
            return problems
        data = examples.labelled() if objective else examples.train
        return rbm_checks.check_samples(rbm_checks.compare_roughly(rbm, data, run), rbm.trained)

    with run.on_host(settings.is_full_on(examples.train.rows.layout)) as own:
        task = _task(settings, examples, own, objective, is_judged)
        return train(replace(task, check=check, title=title), own)


def fit_chunk(settings: RBMSettings, chunk: Dataset, run: Run[FittedRBM]) -> FittedRBM:
    """Once through a chunk of a stream."""
    means, n_seen, n_updates, n_annealed = chunk.means, chunk.n_observations, 0, 0
    if earlier := run.start.training if run.start else None:
        n_seen, n_updates = earlier.n_observations + n_seen, earlier.n_updates
        means = earlier.means + (means - earlier.means) * chunk.n_observations / n_seen
        n_annealed = n_updates if earlier.n_epochs else earlier.n_annealed
        settings = _with_prior(earlier, settings) if n_annealed else settings
    weighs_clusters = run.start and (run.start.has_trajectory or run.start.is_bent)
    if settings.algorithm == "ptt" or weighs_clusters:
        warn(
            "partial_fit uses persistent chains, which do not keep clusters at their true weights "
            "as fit can. To keep them, use fit with warm_start=True."
        )
    if settings.algorithm == "ptt":
        settings = replace(settings, algorithm="pcd")
    config = resolve_config(settings, chunk, n_seen, streaming=True)
    state = TrainingState(run.key, means, n_seen, config, None, n_annealed=n_annealed)
    layout = chunk.rows.layout
    is_full = settings.is_full_on(layout)
    rbm = starting_point((layout, settings.hidden_layout), state, run.start, is_full=is_full)
    # The first chunk may have given a poor idea of the base rates.
    if earlier and not (n_annealed or is_full):
        bias = rbm.parameters.visible_bias + (state.base(layout) - earlier.base(layout))
        rbm = replace(rbm, parameters=rbm.parameters._replace(visible_bias=bias))

    run = replace(run, key=fold(fold(run.key, "chunk"), n_updates))
    task = rbm_task(rbm, chunk, None, run)
    share = len(chunk) / task.batches.per_epoch / config.batch_size
    schedule = stream_schedule(config, n_updates, n_annealed, share)
    return train(replace(task, check=rbm_checks.check_divergence, schedule=schedule), run)


def _task(
    settings: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    objective: Objective | None = None,
    is_judged: bool = True,
) -> Task[Parameters, FittedRBM]:
    if objective:
        start = planned(settings, examples.partly_labelled(), run.key, run.start)
        # A chain seldom changes its label. Restarts would hold the chains at the rows' class
        # shares, and so hide from the gradient a class that has grown too likely.
        config = replace(start.trained.config, chain_lifetime=0)
        start = replace(start, training=replace(start.trained, config=config))
        task = labelled_task(start, examples, objective, run)
    else:
        data, validation = _split(settings, examples, run)
        start = planned(settings, data, run.key, run.start)
        task = rbm_task(start, data, validation, run)

    def check(rbm: FittedRBM) -> Iterable[str]:
        if (problems := list(rbm_checks.check_divergence(rbm))) or not is_judged:
            return problems
        if isinstance(task.monitor, RBMMonitor):
            key = fold(run.key, "check")
            return rbm_checks.check_likelihood(rbm, run.backend, task.monitor, key)
        monitor, labels = cast(LabelMonitor, task.monitor), rbm.layouts[0].take([-1])
        config, n_updates = rbm.trained.config, rbm.trained.n_updates
        return check_against_constant(monitor, rbm.on(run.backend), labels, config, n_updates)

    return replace(task, check=check, early_stopping=settings.early_stopping)


def _split(
    settings: RBMSettings, examples: Examples, run: Run[FittedRBM]
) -> tuple[Dataset, Dataset | None]:
    """The training rows, and any validation rows."""
    if settings.early_stopping and examples.validation is None:
        return examples.features().hold_out(fold(run.key, "hold out"))
    return examples.features(), examples.validation


def _train_and_check(
    given: RBMSettings, chosen: RBMSettings, examples: Examples, run: Run[FittedRBM]
) -> _Outcome:
    """Gives the problems in place of a warning, as training again may mend them."""
    problems: list[str] = []
    task = _task(chosen, examples, run)
    rbm = train(task, replace(run, warn=problems.append))
    if given.is_textbook or rbm.trained.n_updates < FEW_UPDATES:
        return _Outcome(rbm, problems)
    machine = rbm.on(run.backend)
    rows = shuffled_states(examples.train, machine, fold(run.key, "erased"))
    if erased := list(rbm_checks.check_penalty(machine, rows, given)):
        return _Outcome(rbm, problems + erased)
    comparison = rbm_checks.compare_roughly(rbm, examples.train, run)
    if comparison and _needs_balancing(rbm, given, comparison) and run.progress.finished:
        size, key = (_BALANCING_RUNGS, _BALANCING_CHAINS), fold(run.key, "balance")
        rbm = run.group.broadcast(balanced(rbm, examples.train, *size, run.device, key))
        run.publish(rbm)
        problems = problems and list(task.check(rbm))  # the correction may have mended them
        comparison = rbm_checks.compare_roughly(rbm, examples.train, run)
    problems = problems or list(rbm_checks.check_gaussian(rbm, examples.train, run))
    return _Outcome(rbm, problems, comparison)


def _needs_balancing(rbm: FittedRBM, given: RBMSettings, comparison: Comparison) -> bool:
    """Only a model of persistent chains: "cd" errs in other ways, and "ptt" weighs its own.

    Double-ReLU units allow no jumps, so neither training nor the check can weigh subfamilies.
    """
    is_persistent = rbm.trained.config.algorithm in ("pcd", "pt") and not rbm.is_full
    is_of_a_family = given.hidden == "drelu" and rbm.layouts[0].only_categorical
    is_unweighed = is_of_a_family and is_auto(given.n_iter)
    return is_persistent and (
        is_unweighed or bool(comparison.fault and comparison.fault.is_of_modes)
    )


def _retrain(
    given: RBMSettings,
    chosen: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    first: FittedRBM | None,
) -> _Outcome:
    """By trajectory tempering. The first model stays if this stops, fails or ends far worse."""
    stage = run.stage(1, run.start if run.progress.stage == 1 else None, run.publish)
    if stage.progress.fallback:
        first = FittedRBM.from_record(stage.progress.fallback, examples.train.rows.layout)
    stage.progress.fallback = first.record() if first else None
    again = replace(given, algorithm="ptt", n_components=chosen.n_components)
    if known := stage.start or first:
        again = _with_prior(known.trained, again)
    try:
        second = _train_and_check(given, again, examples, stage)
    except KeyboardInterrupt:
        if first and not stage.progress.finished:
            run.publish(first)
        raise
    except (DivergenceError, MemoryError):
        if first is None:
            raise
        return _restored(first, examples.train, run)
    if first and (
        not stage.progress.finished or _is_far_worse(second.rbm, first, examples.train, run)
    ):
        return _restored(first, examples.train, run)
    return second


def _is_far_worse(second: FittedRBM, first: FittedRBM, data: Dataset, run: Run[FittedRBM]) -> bool:
    before, after = (rbm_checks.rough_gain(x, data, run) for x in (first, second))
    return after < before - _MOST_LOSS * abs(before)


def _restored(first: FittedRBM, data: Dataset, run: Run[FittedRBM]) -> _Outcome:
    run.publish(first)
    return _Outcome(first, [], rbm_checks.compare_roughly(first, data, run))


def _may_retrain(settings: RBMSettings, layouts: tuple[Layout, Layout]) -> bool:
    """A length or a rate that the user chose for one algorithm would not suit the other.

    Nor is a sparse model trained again, as whitened steps do not bring weights to zero.
    """
    own = "algorithm", "n_iter", "optimizer", "learning_rate", "momentum"
    is_ours = all(is_auto(getattr(settings, name)) for name in own)
    is_ours &= not settings.is_full_on(layouts[0])
    has_discrete_side = not all(layout.continuous for layout in layouts)
    return is_ours and has_discrete_side and settings.centered and not settings.is_sparse


def _as_continued(settings: RBMSettings, data: Dataset, run: Run[FittedRBM]) -> RBMSettings:
    """For a warm start: with the width, the algorithm and the prior that the last fit chose."""
    start = cast(FittedRBM, run.start)
    settings, earlier = replace(settings, n_components=start.layouts[1].width), start.training
    if earlier is None or earlier.n_epochs is None or settings.is_textbook:
        return settings
    settings = _with_prior(earlier, settings, earlier.n_observations / data.n_observations)
    if start.has_trajectory and settings.algorithm in ("auto", "ptt"):
        return replace(settings, algorithm="ptt")
    if settings.algorithm == "ptt":
        return settings
    more = planned(settings, data, run.key, start).trained
    n_more = (more.n_epochs or 1) * -(-len(data) // more.config.batch_size)
    # A brief run at the full rate would shake the weights, and end before they had settled again.
    rate = more.config.learning_rate * (n_more / (n_more + earlier.n_updates)) ** 0.5
    if run.progress.learner:  # it is being resumed
        rate = earlier.config.learning_rate
    rate = resolve(settings.learning_rate, rate)
    return replace(settings, optimizer=more.config.optimizer, learning_rate=rate)


def _with_prior(earlier: TrainingState, settings: RBMSettings, ratio: float = 1) -> RBMSettings:
    """The same prior, for a data set that is smaller by this ratio."""
    decay = earlier.config.weight_decay * ratio
    l1 = earlier.config.l1 * ratio**0.5 if is_auto(settings.l1) else settings.l1
    is_ours = is_auto(settings.weight_decay) and not settings.is_textbook
    is_ours &= is_auto(settings.l1) or decay > 0
    return replace(settings, weight_decay=decay, l1=l1) if is_ours and (decay or l1) else settings


def _as_resumed(settings: RBMSettings, start: FittedRBM) -> RBMSettings:
    """With what the search chose before the checkpoint was written."""
    settings, config = replace(settings, n_components=start.layouts[1].width), start.trained.config
    n_iter = start.trained.n_epochs or settings.n_iter
    return replace(settings, weight_decay=config.weight_decay, l1=config.l1, n_iter=n_iter)


def _check_suits_trajectory_tempering(
    settings: RBMSettings, layouts: tuple[Layout, Layout]
) -> None:
    if all(layout.continuous for layout in layouts):
        raise ValueError(
            "algorithm='ptt' cannot keep Z finite with continuous units on both sides. Use "
            "hidden='bernoulli', or leave algorithm at 'auto'."
        )
    if (
        settings.optimizer not in ("auto", "sgd")
        or settings.momentum not in ("auto", 0)
        or not settings.centered
    ):
        warn(
            "algorithm='ptt' takes its own steps: optimizer, momentum and centered have no effect."
        )
