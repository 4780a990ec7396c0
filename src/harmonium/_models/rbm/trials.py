"""Trial runs on four fifths of the rows, scored by the likelihood of the rest.

They choose an RBM's width, penalty and length of training. A formula's value stands unless another
is clearly better. Of weight decay and an L1 penalty, the better is taken.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harmonium._common.keys import fold
from harmonium._likelihood.ais import ais_log_partition
from harmonium._likelihood.completions import Completer
from harmonium._likelihood.exact import enumeration_cost, exact_log_partition
from harmonium._models.examples import Examples
from harmonium._models.rbm import defaults
from harmonium._models.rbm.config import RBMSettings
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.fitting import rbm_task
from harmonium._training.config import UpdateBudget, is_auto
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import Monitor, MonitoredRows
from harmonium._training.run import Run

_MOST_CELLS = 2**21  # with more data the penalty matters little, and trials cost much
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 50, 2000
# Under a fixed prior the weights settle in a fixed number of epochs, once they have had the updates
# to grow. A trial is no longer than that, nor than the usual run.
_TRIAL_RUN = UpdateBudget(0, 2000, 2000, fewest_epochs=200)
_TRIAL_GIBBS_STEPS = 2
_STEP, _MOST_STEPS = 4, 3  # between the values that are tried; in one direction
_CLEAR_LEAD = 1.0  # standard errors
_LONGER, _MOST_LONGER_EPOCHS = 3, 300
_FEWEST_FOR_L1 = 2000  # rows; with fewer, that penalty erases every weight
_WIDEST = 1024
_AIS_SIZE = 2000, 128


class _Trial(NamedTuple):
    settings: RBMSettings
    log_likelihoods: np.ndarray  # of the held-out rows
    log_z_error: float


def choose_settings(settings: RBMSettings, data: Dataset, run: Run[FittedRBM]) -> RBMSettings:
    tunes_run = (
        is_auto(settings.n_iter)
        and settings.algorithm in ("auto", "pcd")
        and not (settings.is_textbook or settings.is_sparse)
        and len(data) >= 5 * _FEWEST_HELD_OUT
        and len(data) * data.rows.width <= _MOST_CELLS
    )
    if not (tunes_run or (is_auto(settings.n_components) and len(data) >= 5)):
        return settings
    usual = defaults.resolve_config(settings, data, data.n_observations, streaming=False)
    n_epochs = defaults.FULL_RUN.n_epochs(settings.n_iter, len(data), usual.batch_size)
    trials = _Trials(data, run)
    first = replace(
        settings,
        n_components=settings.width,
        algorithm="pcd" if settings.algorithm == "ptt" else settings.algorithm,
        learning_rate="auto" if settings.algorithm == "ptt" else settings.learning_rate,
        n_gibbs_steps=min(usual.n_gibbs_steps, _TRIAL_GIBBS_STEPS),
        weight_decay=usual.weight_decay,
        l1=usual.l1,
        n_iter=min(n_epochs, _TRIAL_RUN.n_epochs("auto", len(data), usual.batch_size)),
        early_stopping=False,
    )
    best = trials.run(first)

    if is_auto(settings.n_components):
        best = trials.walk(
            best, lambda s, x: replace(s, n_components=int(np.clip(s.width * x, 1, _WIDEST)))
        )
    chosen = replace(settings, n_components=best.settings.n_components)
    if not tunes_run:
        return chosen
    if is_auto(settings.weight_decay):
        best = trials.walk(best, lambda s, x: replace(s, weight_decay=float(s.weight_decay) * x))
        if is_auto(settings.l1) and len(data) >= _FEWEST_FOR_L1:
            sparse = trials.run(replace(best.settings, weight_decay=0.0, l1=_lasso_penalty(data)))
            best = max(best, sparse, key=trials.score)

    shorter = trials.run(replace(best.settings, n_iter=math.ceil(int(first.n_iter) / 2)))
    if trials.beats(best, shorter):
        n_epochs = max(n_epochs, min(_LONGER * n_epochs, _MOST_LONGER_EPOCHS))
    else:
        n_epochs = min(n_epochs, 2 * int(first.n_iter))
    return replace(
        chosen, weight_decay=best.settings.weight_decay, l1=best.settings.l1, n_iter=n_epochs
    )


def _lasso_penalty(data: Dataset) -> float:
    """About half of the sampling error in a weight's gradient. It suits local structure."""
    variance = MonitoredRows(data, 500, 0).values.var(axis=0).mean()
    return float(f"{0.4 * variance / math.sqrt(data.n_observations):.2g}")


class _Trials:
    def __init__(self, data: Dataset, run: Run[FittedRBM]) -> None:
        self._run, self._key = run, fold(run.key, "trials")
        self._kept, held_out = data.split(min(len(data) // 5, _MOST_HELD_OUT), self._key)
        positions = held_out.positions(np.arange(len(held_out)))
        self._rows, weights = held_out.read_sample(positions), held_out.weights_at(positions)
        self._shares = weights / weights.sum()
        self._first: FittedRBM | None = None

    def walk(self, start: _Trial, scaled: Callable[[RBMSettings, float], RBMSettings]) -> _Trial:
        """Scale one setting down, or else up, for as long as that clearly helps."""
        best = start
        for factor in 1 / _STEP, _STEP:
            for _ in range(_MOST_STEPS):
                if not self.beats(trial := self.run(scaled(best.settings, factor)), best):
                    break
                best = trial
            if best is not start:
                break
        return best

    def run(self, settings: RBMSettings) -> _Trial:
        run = replace(self._run.trial(self._key), publish=self._keep)
        task = rbm_task(settings, Examples(self._kept), run)
        title = f"trial of {settings.width} units, decay {settings.weight_decay:.2g}"
        try:
            rbm = train(replace(task, monitor=Monitor(), check=lambda _: (), title=title), run)
        except KeyboardInterrupt:
            if self._first:
                self._run.publish(self._first)
            raise
        with rbm.ladder(run.device) as ladder:
            machine = ladder.machine
            if enumeration_cost(*rbm.layouts) <= 2**22:
                log_z = exact_log_partition(machine)
            else:
                log_z = ais_log_partition(ladder, *_AIS_SIZE, self._key)

            def log_weights(values: np.ndarray) -> np.ndarray:
                return -np.asarray(machine.free_energy(machine.backend.states(values)))

            completer = Completer(machine, machine, rbm.base_field(run.device))
            widest = max(machine.weights.shape)
            scores = completer.map(
                self._rows, log_weights, lambda c: c.marginal(log_weights(c.values)), widest
            )
        return run.group.broadcast(_Trial(settings, scores - log_z.value, log_z.std_error))

    def _keep(self, rbm: FittedRBM) -> None:
        """The first trial's model, which is what the user has after Ctrl-C."""
        self._first = self._first or rbm

    def score(self, trial: _Trial) -> float:
        return float((self._shares * trial.log_likelihoods).sum())

    def beats(self, one: _Trial, other: _Trial) -> bool:
        leads = one.log_likelihoods - other.log_likelihoods
        lead = self.score(one) - self.score(other)
        of_rows = np.square(self._shares * (leads - lead)).sum()
        return bool(
            lead > _CLEAR_LEAD * math.sqrt(of_rows + one.log_z_error**2 + other.log_z_error**2)
        )
