"""`RBM.fit`: choose settings by trials, train, and turn to trajectory tempering if that fails."""

from dataclasses import replace
from functools import partial

import numpy as np

from harmonium._common.keys import Key, fold
from harmonium._common.notices import warn
from harmonium._models.examples import Examples
from harmonium._models.rbm import checks
from harmonium._models.rbm.config import RBMSettings
from harmonium._models.rbm.coverage import (
    has_enough_rows,
    measure_coverage,
    shuffled_states,
)
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.fitting import rbm_task
from harmonium._models.rbm.reservoir import trajectory_in
from harmonium._models.rbm.trials import choose_settings
from harmonium._sampling.population import sample_by_annealing
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._sampling.trajectory import TrajectoryLadder
from harmonium._training.config import is_auto, resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.run import Run
from harmonium._units.layout import Layout

_QUICK_POPULATION = 512, 200  # chains and rungs


def fit_rbm(
    settings: RBMSettings, examples: Examples, run: Run[FittedRBM], *, afresh: bool
) -> None:
    layouts = examples.train.rows.layout, settings.hidden_layout
    if settings.algorithm == "ptt":
        _check_suits_trajectory_tempering(settings, layouts)
    # A checkpoint without an origin is that of a first fit, even if `warm_start` resumes it.
    is_resumed_first_fit = run.progress.origin is None and run.progress.step > 0
    if run.start and not afresh and not is_resumed_first_fit:
        _train_and_check(
            settings,
            _as_continued(settings, run.start, examples.train),
            examples,
            run,
            may_escalate=False,
        )
        return

    chosen = (
        _as_resumed(settings, run.start)
        if run.start
        else choose_settings(settings, examples.train, run)
    )
    if run.progress.stage == 0:
        may_escalate = _leaves_the_run_to_us(settings) and not all(x.continuous for x in layouts)
        if not _train_and_check(settings, chosen, examples, run, may_escalate=may_escalate):
            return
    escalated = replace(settings, algorithm="ptt", n_components=chosen.n_components)
    stage = run.stage(1, run.start if run.progress.stage == 1 else None, run.publish)
    _train_and_check(settings, escalated, examples, stage, may_escalate=False)


def _train_and_check(
    given: RBMSettings,
    chosen: RBMSettings,
    examples: Examples,
    run: Run[FittedRBM],
    *,
    may_escalate: bool,
) -> bool:
    """Gives whether the model is to be trained again, in which case nothing is reported."""
    task, must_escalate = rbm_task(chosen, examples, run), False

    def check(rbm: FittedRBM) -> list[str]:
        nonlocal must_escalate
        problems, key = list(task.check(rbm)), fold(run.key, "coverage")
        is_brief = rbm.trained.n_updates < checks.FEW_UPDATES
        if given.is_textbook or is_brief or not has_enough_rows(examples.train):
            return problems
        machine = rbm.on(run.backend)
        rows = shuffled_states(examples.train, machine, key)
        coverage, _ = measure_coverage(
            machine, rows, partial(_quick_samples, rbm, run, rows, key), key
        )
        if given.is_sparse:  # which gives up diffuse directions on purpose
            coverage = coverage._replace(lost_variance=0.0)
        erased = list(checks.check_penalty(machine, rows, given))
        is_ours_to_mend = may_escalate and run.progress.finished and not erased
        must_escalate = run.group.broadcast(is_ours_to_mend and not coverage.is_sound)
        return (
            []
            if must_escalate
            else problems + erased or list(coverage.problems(rbm.trained.config))
        )

    title = "trajectory tempering" if chosen.algorithm == "ptt" else None
    train(replace(task, check=check, title=title), run)
    return must_escalate


def _quick_samples(rbm: FittedRBM, run: Run[FittedRBM], rows: np.ndarray, key: Key) -> np.ndarray:
    machine = rbm.on(run.backend)
    ladder: TemperatureLadder
    if trajectory := trajectory_in(rbm.trained.learner, rbm.parameters):
        ladder = TrajectoryLadder(machine, trajectory)
    else:
        landmarks = machine.visible.layout.pack(run.backend, rows[:256])
        ladder = TemperatureLadder(machine, rbm.trained.base(rbm.layouts[0]), landmarks)
    states = sample_by_annealing(
        ladder, _QUICK_POPULATION[0], *_QUICK_POPULATION, fold(key, "samples")
    )
    return np.asarray(machine.visible.dense(states))


def _leaves_the_run_to_us(settings: RBMSettings) -> bool:
    """A length or a rate that the user chose for one algorithm would not suit the other.

    Nor is a sparse model trained again, as whitened steps do not bring weights to zero.
    """
    own = (
        settings.algorithm,
        settings.n_iter,
        settings.optimizer,
        settings.learning_rate,
        settings.momentum,
    )
    return all(map(is_auto, own)) and settings.centered and not settings.is_sparse


def _as_continued(settings: RBMSettings, start: FittedRBM, data: Dataset) -> RBMSettings:
    """For a warm start: with the width, the algorithm and the prior that the last fit chose."""
    settings, earlier = replace(settings, n_components=start.layouts[1].width), start.training
    if earlier is None or earlier.n_epochs is None or settings.is_textbook:
        return settings
    if start.has_trajectory:
        settings = replace(settings, algorithm=resolve(settings.algorithm, "ptt"))
    if is_auto(settings.weight_decay) and is_auto(settings.l1):
        ratio = earlier.n_observations / data.n_observations
        decay, l1 = earlier.config.weight_decay * ratio, earlier.config.l1 * ratio**0.5
        return replace(settings, weight_decay=decay, l1=l1) if decay or l1 else settings
    return settings


def _as_resumed(settings: RBMSettings, start: FittedRBM) -> RBMSettings:
    """With what the trials chose before the checkpoint was written."""
    settings, config = replace(settings, n_components=start.layouts[1].width), start.trained.config
    if config.algorithm == "ptt":
        return settings
    return replace(
        settings,
        weight_decay=config.weight_decay,
        l1=config.l1,
        n_iter=start.trained.n_epochs or settings.n_iter,
    )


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
