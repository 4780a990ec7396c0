"""Choosing a conditional RBM's settings on held-out stretches of the series, and checking it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import cast

import numpy as np

from harmonium._baselines.autoregression import ridge
from harmonium._common.keys import fold, generator
from harmonium._models.conditional.model import FittedConditional
from harmonium._models.conditional.training import Hyperparameters, initial_model, training_task
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import Monitor
from harmonium._training.run import Run
from harmonium._training.windows import Windows
from harmonium._tuning.auto import Auto, UpdateBudget, is_auto, resolve
from harmonium._tuning.checks import Baseline, check_baseline
from harmonium._units.layer import Layer

_BATCH_SIZE, _RATE = 128, 0.01
_RUN, _TRIAL_RUN = UpdateBudget(60, 2000, 30_000), UpdateBudget(15, 1000, 4000)
_GIBBS_STEPS, _TRIAL_GIBBS_STEPS = 10, 5
_PRIOR_PRECISION = 3.0  # of the Gaussian prior on each weight, where the trials begin
_STEP, _MOST_STEPS = 3, 4  # between the decays that are tried; in one direction
_FEWEST_FOR_TRIALS, _MOST_JUDGED = 100, 1000  # frames
_QUICK_AIS = 100, 2  # rungs and chains
_LEAST_GAIN, _CLEAR_GAIN = 0.01, 0.05  # nats a frame; nats a real cell
_N_STRETCHES = 10  # that are held out

_LAGS = 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
_MOST_INPUTS = 1024  # lags times columns, beyond the fewest lags
# More lags must lower the squared error by a share of _LAG_GAIN + _LAG_SAMPLING_ERROR / frames.
_LAG_GAIN, _LAG_SAMPLING_ERROR = 0.005, 10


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


def fit_conditional(
    settings: ConditionalSettings,
    windows: Windows,
    validation: Windows | None,
    run: Run[FittedConditional],
) -> None:
    start = run.start
    if start:
        decay, noise = (cast(float, start.resolved[x]) for x in ("weight_decay", "past_noise"))
        settings = replace(settings, weight_decay=decay, past_noise=noise)
    else:
        settings = _chosen(settings, windows, run)
        start = _start(settings, windows, run)
    data = Dataset(replace(windows, n_lags=start.n_lags), group=run.group)
    held_out = replace(data, rows=replace(validation, n_lags=start.n_lags)) if validation else None
    resolved = _resolved(settings, len(data), _RUN, _GIBBS_STEPS)
    task = training_task(resolved, start, data, held_out, run)
    train(replace(task, check=partial(_check, data, held_out, resolved.optimizer, run)), run)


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


def _start(
    settings: ConditionalSettings, windows: Windows, run: Run[FittedConditional]
) -> FittedConditional:
    windows = replace(windows, n_lags=int(settings.n_lags))
    return initial_model(windows, settings.n_components, run.key)


def _chosen(
    given: ConditionalSettings, windows: Windows, run: Run[FittedConditional]
) -> ConditionalSettings:
    """With the lags, the noise and the decay that predict held-out frames best."""
    best = replace(given, n_lags=_choose_lags(windows)) if is_auto(given.n_lags) else given
    is_left_to_us = is_auto(given.weight_decay) and is_auto(given.n_iter)
    if not is_left_to_us or len(windows) < _FEWEST_FOR_TRIALS:
        return best
    best = replace(best, weight_decay=_PRIOR_PRECISION / len(windows))
    score = cache(partial(_trial, windows=windows, run=run))

    # Noise, or lags that only the autoregression needs, can hide a nonlinear dependence.
    if n_real := len(windows.frame_layout.units_of("gaussian")):
        clean = replace(best, past_noise=0.0)
        sharpest = max(clean, replace(clean, n_lags=resolve(given.n_lags, _LAGS[0])), key=score)
        best = sharpest if score(sharpest) > score(best) + _CLEAR_GAIN * n_real else best
    first = best
    for factor in _STEP, 1 / _STEP:
        for _ in range(_MOST_STEPS):
            scaled = replace(best, weight_decay=float(best.weight_decay) * factor)
            if score(scaled) <= score(best) + _LEAST_GAIN:
                break
            best = scaled
        if best is not first:
            break
    return replace(best, weight_decay=float(f"{best.weight_decay:.2g}"))


def _choose_lags(windows: Windows) -> int:
    """The fewest with which ridge regression predicts held-out frames about as well as with any."""
    width, variances = windows.frame_layout.width, windows.frames.var(axis=0, dtype=np.float64)
    most = min(_MOST_INPUTS // width, np.median(windows.ages) / 2)
    candidates = [n for n in _LAGS if n <= most]
    if len(candidates) < 2 or not variances.any():
        return _LAGS[0]
    losses = np.array(
        [
            np.average(np.log(errors), weights=variances)
            for n in candidates
            for errors in ridge(replace(windows, n_lags=n), np.arange(width), candidates[-1])[2:]
        ]
    )
    enough = losses.min() + _LAG_GAIN + _LAG_SAMPLING_ERROR / len(windows)
    return candidates[int(np.argmax(losses < enough))]


def _trial(settings: ConditionalSettings, windows: Windows, run: Run[FittedConditional]) -> float:
    """The mean log-likelihood of held-out stretches, after a short run on the others."""
    start, aside = _start(settings, windows, run), run.trial(fold(run.key, "trials"))
    data = Dataset(replace(windows, n_lags=start.n_lags), group=run.group)
    kept, held_out = _held_out_stretches(data)
    brief = _resolved(settings, len(kept), _TRIAL_RUN, _TRIAL_GIBBS_STEPS)
    task = training_task(brief, start, kept, None, aside)
    title = f"trial of {start.n_lags} lags, decay {settings.weight_decay:.2g}"
    model = train(replace(task, monitor=Monitor(), title=title), aside)
    rows = held_out.read_sample(held_out.pick(_MOST_JUDGED, aside.key))
    return run.group.broadcast(_quick_score(model, rows, run))


def _held_out_stretches(data: Dataset) -> tuple[Dataset, Dataset]:
    """Four fifths of the frames, and the rest. Single frames would be too like their neighbours."""
    is_held = np.arange(len(data)) * 5 * _N_STRETCHES // len(data) % 5 == 4
    kept, held_out = (replace(data, members=np.flatnonzero(x)) for x in (~is_held, is_held))
    return kept, held_out


def _quick_score(model: FittedConditional, rows: np.ndarray, run: Run[FittedConditional]) -> float:
    """Short AIS alone would favour the sharpest model. Its reverse errs the other way."""
    score = partial(model.log_likelihoods, run.backend, rows, _QUICK_AIS)
    return float(np.mean([score(), score(reverse=True)]))


def _check(
    data: Dataset,
    validation: Dataset | None,
    config: OptimizerConfig,
    run: Run[FittedConditional],
    model: FittedConditional,
) -> Iterator[str]:
    visible, width = model.layouts[0], model.layouts[0].width
    columns = Layer.on(run.backend, visible, visible.base_field(data.means[:width], len(data)))

    def scores(frames: Dataset) -> tuple[float, float]:
        rows = frames.read_sample(frames.pick(_MOST_JUDGED // 4, 0))
        field = run.backend.array(np.zeros((len(rows), 1))) + columns.bias
        plain = np.asarray(columns.log_probability(run.backend.states(rows[:, :width]), field))
        # A fixed shift could equal a whole number of seasons.
        with_other_pasts = np.hstack([rows[:, :width], generator(0).permutation(rows[:, width:])])
        ours, theirs = (_quick_score(model, x, run) for x in (rows, with_other_pasts))
        return ours, max(plain.mean(), theirs)

    cause = "The frames may be noise. Check that the rows are in order of time."
    baseline = Baseline("one that ignores their past", "nats a frame", scores, cause, 0.02)
    return check_baseline(baseline, data, validation, config, run.progress.step)
