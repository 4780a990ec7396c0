"""Choosing a conditional RBM's settings on held-out stretches of the series, and checking it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np

from harmonium._baselines.autoregression import Autoregression, Form
from harmonium._common.keys import fold, generator
from harmonium._models.conditional.model import FittedConditional
from harmonium._models.conditional.training import Hyperparameters, initial_model, training_task
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import Monitor
from harmonium._training.run import Run
from harmonium._training.windows import Futures, Windows
from harmonium._tuning.auto import Auto, UpdateBudget, is_auto, resolve
from harmonium._tuning.checks import Baseline, check_baseline
from harmonium._tuning.intervals import calibrated
from harmonium._tuning.lags import (
    LEAST_ORDER,
    UNSTABLE,
    Backtest,
    Choice,
    choose_lags,
    find_seasons,
    first_guesses,
    horizon,
)
from harmonium._tuning.search import Score, Search
from harmonium._units.layer import Layer

_BATCH_SIZE, _RATE = 128, 0.01
_RUN, _TRIAL_RUN = UpdateBudget(60, 2000, 30_000), UpdateBudget(15, 1000, 4000)
_GIBBS_STEPS, _NARROW_GIBBS_STEPS = 10, 4  # a trial makes half as many
_NARROW = 16  # units of a frame, among which chains mix quickly
_PRIOR_PRECISION = 3.0  # of the Gaussian prior on each weight, where the trials begin
_STEP, _MOST_TRIALS = 3, 5  # between the decays that are tried, and their number
_FEWEST_FOR_TRIALS, _MOST_JUDGED = 100, 1000  # frames
_TRIAL_ERROR = 0.005  # the standard error of a trial's score, in nats
_CELL_ERROR = 0.025  # the same for each Gaussian cell, set high so that the noise is seldom dropped
_MOST_ERROR_RATIO = 1.03  # of the forecasts with and without that change
_QUICK_AIS = 100, 2  # rungs and chains
_N_STRETCHES = 10  # that are held out
_N_ORIGINS, _N_PATHS, _MOST_STEPS = 24, 32, 24  # of the forecasts that judge a model
_LEAST_GAIN = 0.02  # as a share of the log-likelihood without a past
_TOLERATED_LOSS = 0.1  # to a naive forecast, as so few origins and paths make both a little off
_NEGLIGIBLE_ERROR = 0.05  # standard deviations


@dataclass(frozen=True, kw_only=True)
class ConditionalSettings:
    """See `ConditionalRBM`."""

    n_components: int
    n_lags: int | Auto
    n_iter: int | Auto
    learning_rate: float | Auto
    weight_decay: float | Auto
    batch_size: int | Auto
    # On real columns, as in the paper. It keeps long runs stable, and curbs overfitting.
    past_noise: float = 1.0
    calendar_seasons: tuple[int, ...] = ()  # in frames


class _Candidate(NamedTuple):
    choice: Choice
    past_noise: float
    weight_decay: float | Auto


def fit_conditional(
    settings: ConditionalSettings,
    windows: Windows,
    validation: Windows | None,
    run: Run[FittedConditional],
) -> None:
    seasons = find_seasons(windows, settings.calendar_seasons)
    windows = first_guesses(windows, seasons)
    decay: float | Auto
    if start := run.start:
        decay, noise = (cast(float, start.resolved[x]) for x in ("weight_decay", "past_noise"))
    else:
        start, (_, noise, decay) = _choose(settings, windows, seasons, run)
    settings = replace(settings, weight_decay=decay, past_noise=noise)
    data, held_out = _dataset(windows, start, run), validation and _dataset(validation, start, run)
    resolved = _resolved(settings, len(data), _RUN, _n_gibbs_steps(start))
    task = training_task(resolved, start, _line(start, data, noise), data, held_out or None, run)
    check = partial(_check, data, held_out or None, seasons, resolved.optimizer, run)
    train(replace(task, check=check), run)


def _dataset(windows: Windows, model: FittedConditional, run: Run[FittedConditional]) -> Dataset:
    windows = model.autoregression.filled(windows.at_lags(model.lags))
    members = windows.seen if len(windows.seen) < len(windows) else None
    return Dataset(windows, members=members, group=run.group)


def _line(model: FittedConditional, data: Dataset, past_noise: float) -> Autoregression:
    """The RBM learns what this leaves of each frame.

    If it sees a clean past, that is the best line on those lags. From the model's own residuals it
    would learn the drift and the pull to a mean that the autoregression was chosen to lack.
    """
    windows = cast(Windows, data.rows)
    if past_noise and len(model.autoregression.units):
        return model.autoregression.standardised(windows)
    return Autoregression.unrestricted(windows.at_lags(model.lags[: model.n_seen_lags]))


def _n_gibbs_steps(model: FittedConditional) -> int:
    return _NARROW_GIBBS_STEPS if model.layouts[0].width <= _NARROW else _GIBBS_STEPS


def _resolved(
    settings: ConditionalSettings, n_frames: int, budget: UpdateBudget, n_gibbs_steps: int
) -> Hyperparameters:
    optimizer = OptimizerConfig(
        optimizer="rmsprop",
        learning_rate=float(resolve(settings.learning_rate, _RATE)),
        schedule="linear",
        momentum=0.0,
        weight_decay=float(resolve(settings.weight_decay, _PRIOR_PRECISION / n_frames)),
        batch_size=min(int(resolve(settings.batch_size, _BATCH_SIZE)), n_frames),
        centered=True,
    )
    return Hyperparameters(
        optimizer=optimizer,
        n_epochs=budget.n_epochs(settings.n_iter, n_frames, optimizer.batch_size),
        n_gibbs_steps=n_gibbs_steps,
        past_noise=settings.past_noise,
    )


def _choose(
    given: ConditionalSettings, windows: Windows, seasons: list[int], run: Run[FittedConditional]
) -> tuple[FittedConditional, _Candidate]:
    """The untrained model, and its settings: first the lags, then the noise, then the decay."""
    if is_auto(given.n_lags):
        choice, guessed = choose_lags(windows, seasons, given.calendar_seasons, run)
    else:
        choice, guessed = Choice.of(Form(int(given.n_lags))), windows

    n_real = len(windows.frame_layout.units_of("gaussian"))

    @cache
    def start(choice: Choice, past_noise: float) -> tuple[FittedConditional, Dataset]:
        own = guessed.at_lags(choice.lags)
        if own.has_missing:
            own = choice.fit(own).filled(own)
        # From a clean past the RBM predicts far more than the line, whose errors then say little.
        is_linear = n_real and past_noise
        line, widening = calibrated(choice, own, seasons) if is_linear else (choice.fit(own), None)
        seen = choice.lags if choice.leader.means else choice.leader.lags
        model = initial_model(own, line, len(seen), given.n_components, run.key)
        return replace(model, widening=widening), _dataset(windows, model, run)

    # A drifting past leaves the range seen in training, and the RBM's slight shifts of each frame
    # add up over a forecast. So infinite noise hides such a past, unless a trial shows a gain.
    # With few frames or one column it has little to find there, so any drift in the blend counts.
    is_short = len(windows.seen) < _FEWEST_FOR_TRIALS
    drifts = choice.leader.means or (len(choice.blend) > 1 and (is_short or n_real == 1))
    noise = np.inf if drifts and n_real else given.past_noise
    best = _Candidate(choice, noise, given.weight_decay)
    is_left_to_us = is_auto(given.weight_decay) and is_auto(given.n_iter)
    if not is_left_to_us or is_short:
        return start(*best[:2])[0], best

    @cache
    def line(choice: Choice, past_noise: float) -> Autoregression:
        return _line(*start(choice, past_noise), past_noise)

    @cache
    def trained(candidate: _Candidate) -> tuple[FittedConditional, Dataset]:
        """After a short run; and the stretches that were held out of it."""
        (model, data), aside = start(*candidate[:2]), run.trial(fold(run.key, "trials"))
        kept, held_out = _held_out_stretches(data)
        own = replace(given, past_noise=candidate.past_noise, weight_decay=candidate.weight_decay)
        brief = _resolved(own, len(kept), _TRIAL_RUN, _n_gibbs_steps(model) // 2)
        title = (
            f"trial of lags up to {max(model.lags, default=0)}, decay {candidate.weight_decay:.2g}"
        )
        task = training_task(brief, model, line(*candidate[:2]), kept, None, aside)
        return train(replace(task, monitor=Monitor(), title=title), aside), held_out

    @cache
    def likelihood(candidate: _Candidate) -> np.ndarray:
        """The mean alone, as the noise of a trial's training is shared by all rows."""
        model, held_out = trained(candidate)
        rows = _whole_rows(held_out, _MOST_JUDGED, run)
        return _quick_scores(model, rows, run).mean(keepdims=True)

    @cache
    def forecast_error(candidate: _Candidate) -> float:
        return run.group.broadcast(-_backtest(*trained(candidate), seasons, run)[1].mean)

    def likeliest(first: _Candidate, others: list[_Candidate], error: float) -> _Candidate:
        search = Search(first, lambda x: Score(likelihood(x), error=error), 1 + len(others), run)
        for other in others:
            search.offer(other)
        return search.best

    best = best._replace(weight_decay=_PRIOR_PRECISION / len(windows.seen))
    if n_real:
        # Noise, or lags that only the autoregression needs, can hide a nonlinear dependence.
        clean = [best._replace(past_noise=0.0)]
        if is_auto(given.n_lags) and choice.leader.reach <= _MOST_STEPS:
            clean.insert(0, clean[0]._replace(choice=Choice.of(Form(LEAST_ORDER))))
        # A Gaussian cell's score has a variance of a half, and a fifth of the frames are held out.
        error = np.hypot(_CELL_ERROR * n_real, (0.5 * n_real * 5 / len(windows.seen)) ** 0.5)
        # A better model of the next frame may forecast worse over many steps.
        if (own := likeliest(best, clean, float(error))) != best:
            best = own if forecast_error(own) < _MOST_ERROR_RATIO * forecast_error(best) else best
    elif choice.leader.means:  # a season helped the linear model, but gives the RBM more to learn
        first = best._replace(choice=Choice.of(Form(choice.leader.order)))
        best = likeliest(first, [best], _TRIAL_ERROR)

    if best.past_noise == np.inf and n_real == windows.frame_layout.width:
        return start(*best[:2])[0], best  # the RBM sees no past, so it has few weights to overfit

    def trial(decay: float) -> Score:
        """Any gain counts. A short run hardly feels a decay that would hold back the long one."""
        return Score(likelihood(best._replace(weight_decay=decay)))

    search = Search(float(best.weight_decay), trial, _MOST_TRIALS, run)
    search.walk(lambda decay, factor: decay * factor, (_STEP, 1 / _STEP))
    return start(*best[:2])[0], best._replace(weight_decay=float(f"{search.best:.2g}"))


def _held_out_stretches(data: Dataset) -> tuple[Dataset, Dataset]:
    """Four fifths of the frames, and the rest. Single frames would be too like their neighbours."""
    is_held = np.arange(len(data)) * 5 * _N_STRETCHES // len(data) % 5 == 4
    kept, held_out = (data.positions(np.flatnonzero(x)) for x in (~is_held, is_held))
    return replace(data, members=kept), replace(data, members=held_out)


def _whole_rows(data: Dataset, n_rows: int, run: Run[FittedConditional]) -> np.ndarray:
    """Some rows, with guesses in their missing cells, as reverse AIS needs."""
    windows = cast(Windows, data.rows)
    positions = data.pick(n_rows, fold(run.key, "trials"))
    return replace(data, rows=replace(windows, given=windows.frames)).read_sample(positions)


def _quick_scores(
    model: FittedConditional, rows: np.ndarray, run: Run[FittedConditional]
) -> np.ndarray:
    """Short AIS alone would favour the sharpest model. Its reverse errs the other way."""
    score = partial(model.log_likelihoods, run.backend, rows, _QUICK_AIS)
    return (score() + score(reverse=True)) / 2


def _backtest(
    model: FittedConditional, data: Dataset, seasons: list[int], run: Run[FittedConditional]
) -> tuple[Backtest, Score]:
    """Forecast some frames of `data`, from the later half of their series if that has any."""
    windows, rows = cast(Windows, data.rows), data.positions(np.arange(len(data)))
    rows = rows[windows.ages[rows] >= min(np.median(windows.ages), windows.ages[rows].max())]
    n_steps = min(horizon(windows, seasons), _MOST_STEPS)
    backtest = Backtest.of(windows, rows, _N_ORIGINS, n_steps)
    futures, key = Futures(windows, backtest.origins, _N_PATHS), fold(run.key, "forecasts")
    steps = model.continuations(run.backend, futures, UNSTABLE, n_steps, key)
    means = [x.reshape(len(backtest.origins), _N_PATHS, -1).mean(axis=1) for _, x in steps]
    return backtest, backtest.score(np.array(means))


def _check(
    data: Dataset,
    validation: Dataset | None,
    seasons: list[int],
    config: OptimizerConfig,
    run: Run[FittedConditional],
    model: FittedConditional,
) -> Iterator[str]:
    """The first baseline that the model fails to beat."""
    baselines = [_without_a_past(model, data, run)]
    if len(model.autoregression.units):
        baselines.append(_naive_forecasts(model, seasons, run))
    for baseline in baselines:
        for problem in check_baseline(baseline, data, validation, config, run.progress.step):
            yield problem
            return


def _without_a_past(
    model: FittedConditional, data: Dataset, run: Run[FittedConditional]
) -> Baseline[Dataset]:
    visible, width = model.layouts[0], model.layouts[0].width
    columns = Layer.on(run.backend, visible, visible.base_field(data.means[:width], len(data)))

    def scores(frames: Dataset) -> tuple[float, float]:
        rows = _whole_rows(frames, _MOST_JUDGED // 4, run)
        field = run.backend.array(np.zeros((len(rows), 1))) + columns.bias
        plain = np.asarray(columns.log_probability(run.backend.states(rows[:, :width]), field))
        # A fixed shift could equal a whole number of seasons.
        with_other_pasts = np.hstack([rows[:, :width], generator(0).permutation(rows[:, width:])])
        ours, theirs = (_quick_scores(model, x, run).mean() for x in (rows, with_other_pasts))
        return ours, max(plain.mean(), theirs)

    cause = "The frames may be noise. Check that the rows are in order of time."
    return Baseline("one that ignores their past", "nats a frame", scores, cause, _LEAST_GAIN)


def _naive_forecasts(
    model: FittedConditional, seasons: list[int], run: Run[FittedConditional]
) -> Baseline[Dataset]:
    def scores(frames: Dataset) -> tuple[float, float]:
        backtest, ours = _backtest(model, frames, seasons, run)
        windows, steps = cast(Windows, frames.rows), np.arange(len(backtest.truth))[:, None]
        reach = windows.ages[backtest.origins].min() + 1
        repeats = (
            windows.frames[backtest.origins + 1 - season + steps % season]
            for season in (1, *seasons)
            if season <= reach
        )
        theirs = max(backtest.score(forecasts).mean for forecasts in repeats)
        return -ours.mean, max(-theirs, _NEGLIGIBLE_ERROR)

    name, unit = "repeating the last frame or season", "standard deviations off"
    cause = "Leave n_lags at 'auto'. If it is, such a forecast may be the best for these frames."
    return Baseline(name, unit, scores, cause, -_TOLERATED_LOSS, higher_is_better=False)
