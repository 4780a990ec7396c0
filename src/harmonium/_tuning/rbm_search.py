"""What the search chooses for an RBM: its width and its penalty, by held-out likelihood."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harmonium._common.blocks import block_length
from harmonium._common.keys import Key, fold
from harmonium._likelihood.ais import ais_log_partition
from harmonium._likelihood.completions import Completer
from harmonium._likelihood.exact import enumeration_cost, exact_log_partition
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.training import rbm_task
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import Monitor, MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning.auto import is_auto
from harmonium._tuning.rbm_defaults import RBMSettings, planned
from harmonium._tuning.search import (
    FEWEST_HELD_OUT,
    STEP,
    Budget,
    Score,
    Search,
    count_held_out,
    trial_runs,
)

# Under a fixed prior the weights settle in a fixed number of epochs, once they have had the updates
# to grow.
_SETTLED_UPDATES, _SETTLED_EPOCHS = 2000, 200
_TRIAL_GIBBS_STEPS = 2

# With a full covariance. The strong decay is over the root of the rows.
_ERASING_DECAY, _STRONG_DECAY = 1.0, 0.5
_MOST_TABLE_ROWS = 5000  # with more, there is little noise to learn
_TABLE_TRIAL, _TABLE_RUNGS = 350, 60
_WIDEST = 1024
_AIS_RUNGS, _AIS_CHAINS = (500, 4000), 128  # as many rungs as the trial had updates, within these
_ERROR_OF_ONE_EPOCH = 1.0  # nats; a trial that has hardly seen its rows says little of overfitting


class _Candidate(NamedTuple):
    n_components: int
    weight_decay: float
    l1: float


def choose_settings(settings: RBMSettings, data: Dataset, run: Run[FittedRBM]) -> RBMSettings:
    n_held_out = count_held_out(len(data))
    is_full = settings.is_full_on(data.rows.layout)
    seeks_width = is_auto(settings.n_components) and n_held_out > 0
    seeks_penalty = (
        n_held_out >= FEWEST_HELD_OUT
        and not (is_full and len(data) > _MOST_TABLE_ROWS)
        and is_auto(settings.n_iter)
        and is_auto(settings.weight_decay)
        and not (settings.is_textbook or settings.is_sparse)
    )
    if not (seeks_width or seeks_penalty):
        return settings

    key = fold(run.key, "trials")
    kept, held_out = data.split(n_held_out, key)
    if settings.algorithm == "ptt":  # whose steps cost several times as much
        plain = replace(settings, algorithm="pcd", learning_rate="auto")
    else:
        plain = settings
    main = planned(plain, data, key, None).trained
    config, n_batches = main.config, math.ceil(len(kept) / main.config.batch_size)
    budget = Budget.beside(
        (main.n_epochs or 1) * math.ceil(len(data) / config.batch_size),
        data.rows.width * settings.width,
        max(_SETTLED_UPDATES, _SETTLED_EPOCHS * n_batches),
    )
    if is_full:
        budget = budget._replace(n_updates=min(budget.n_updates, _TABLE_TRIAL))
    if n_batches > budget.n_updates:  # one epoch of all the rows would overrun the budget
        n_batches = budget.n_updates
        kept = replace(kept, members=kept.pick(n_batches * config.batch_size, fold(key, "kept")))
    n_steps = min(config.n_gibbs_steps, _TRIAL_GIBBS_STEPS)
    brief = replace(plain, n_gibbs_steps=n_steps, n_iter=max(1, budget.n_updates // n_batches))

    def trial(candidate: _Candidate) -> Score:
        aside = new_run()
        start = planned(replace(brief, **candidate._asdict()), kept, key, None)
        title = "trial of width {}, decay {:.2g}, l1 {:.2g}".format(*candidate)
        task = replace(rbm_task(start, kept, None, aside), monitor=Monitor(), title=title)
        return _score(train(task, aside), held_out, run, key)

    first = _Candidate(settings.width, config.weight_decay, config.l1)
    search = Search(first, trial, budget.n_trials, run)
    with trial_runs(run, key) as new_run:
        if seeks_width:
            search.walk(_widened, (1 / STEP, STEP))
        if seeks_penalty and is_full:
            search.keep(_for_a_table(search, data))
        elif seeks_penalty:
            search.walk(lambda best, factor: best._replace(weight_decay=best.weight_decay * factor))
        if seeks_penalty and is_auto(settings.l1) and not is_full:
            search.offer(search.best._replace(weight_decay=0.0, l1=_lasso_penalty(settings, data)))
    if seeks_penalty:
        return replace(settings, **search.best._asdict())
    return replace(settings, n_components=search.best.n_components)


def _for_a_table(search: Search[_Candidate], data: Dataset) -> _Candidate:
    """The formula's decay, if it beats one Gaussian, which is what erased weights leave.

    Otherwise the hidden units learn more noise than structure, and get a strong decay.
    """
    best = search.best
    erased = best._replace(n_components=1, weight_decay=_ERASING_DECAY)
    if search.score(best).mean > search.score(erased).mean:
        return best
    strong = max(STEP * best.weight_decay, _STRONG_DECAY / data.n_observations**0.5)
    return best._replace(weight_decay=float(f"{strong:.2g}"))


def _widened(best: _Candidate, factor: float) -> _Candidate:
    return best._replace(n_components=int(np.clip(best.n_components * factor, 1, _WIDEST)))


def _lasso_penalty(settings: RBMSettings, data: Dataset) -> float:
    """About half of the sampling error in a weight's gradient. It suits local structure."""
    variance = MonitoredRows(data, 500, 0).values.var(axis=0).mean()
    if (data.rows.layout.families == "spin").all():
        variance /= 4  # as bits
    return float(f"{0.4 * variance * settings.span(data) / math.sqrt(data.n_observations):.2g}")


def _score(rbm: FittedRBM, held_out: Dataset, run: Run[FittedRBM], key: Key) -> Score:
    positions = held_out.pick(block_length(held_out.rows.width), key)
    rows, weights = held_out.read_sample(positions), held_out.weights_at(positions)
    with rbm.ladder(run.device) as ladder:
        machine = ladder.machine
        if enumeration_cost(*rbm.layouts) <= 2**22:
            log_z = exact_log_partition(machine)
        else:
            n_rungs = int(np.clip(rbm.trained.n_updates, *_AIS_RUNGS))
            n_rungs = _TABLE_RUNGS if rbm.is_full else n_rungs
            log_z = ais_log_partition(ladder, n_rungs, _AIS_CHAINS, key)

        def log_weights(values: np.ndarray) -> np.ndarray:
            return -np.asarray(machine.free_energy(machine.backend.states(values)))

        scores = Completer(machine, machine, rbm.missing_value_model(run.device).base).map(
            rows,
            log_weights,
            lambda completions: completions.marginal(log_weights(completions.values)),
            max(machine.weights.shape),
        )
    error = math.hypot(log_z.std_error, _ERROR_OF_ONE_EPOCH / (rbm.trained.n_epochs or 1))
    mean = np.average(scores - held_out.rows.log_jacobians(rows), weights=weights) - log_z.value
    figures = {"log_likelihood": float(mean)} if len(rows) >= FEWEST_HELD_OUT else None
    return Score(scores - log_z.value, weights, error, figures)
