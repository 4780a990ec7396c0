"""Training a conditional RBM. Held-out stretches of the series choose its regularisation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from harmonium._common.keys import fold, generator
from harmonium._machine import Parameters
from harmonium._models.conditional.autoregression import FEWEST_LAGS, Autoregression, choose_lags
from harmonium._models.conditional.fitted import FittedConditional
from harmonium._models.conditional.learner import ConditionalLearner
from harmonium._models.conditional.model import ConditionalMachine, ConditionalParameters
from harmonium._models.conditional.windows import Windows, held_out_stretches
from harmonium._rows import DerivedRows, FixedRows
from harmonium._training.batches import Batches
from harmonium._training.config import Auto, OptimizerConfig, UpdateBudget, is_auto, resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.monitor import LossMonitor, Metrics, Monitor, MonitoredRows
from harmonium._training.run import Run
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_BATCH_SIZE, _RATE = 128, 0.01
_RUN, _TRIAL_RUN = UpdateBudget(60, 2000, 30_000), UpdateBudget(15, 1000, 4000)
_GIBBS_STEPS, _TRIAL_GIBBS_STEPS = 10, 5
_PRIOR_PRECISION = 3.0  # of the Gaussian prior on each weight, where the trials begin
_STEP, _MOST_STEPS = 3, 4  # between the decays that are tried; in one direction
_FEWEST_FOR_TRIALS, _MOST_JUDGED = 100, 1000  # frames
_QUICK_AIS = 100, 2  # rungs and chains
_LEAST_GAIN, _CLEAR_GAIN = 0.01, 0.05  # nats a frame; nats a real cell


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


@dataclass(frozen=True)
class _Residuals(DerivedRows, FixedRows):
    """Windows, with the frames as the RBM sees them."""

    model: FittedConditional

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        return np.hstack(self.model.split(self.source.read(which, dtype))[:2])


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
        start = _initial_model(settings, windows, run)
    data = Dataset(replace(windows, n_lags=start.n_lags), group=run.group)
    held_out = replace(data, rows=replace(validation, n_lags=start.n_lags)) if validation else None
    task = _task(settings, start, data, held_out, run, _RUN, _GIBBS_STEPS)
    train(replace(task, check=partial(_check, data, held_out, run)), run)


def _initial_model(
    settings: ConditionalSettings, windows: Windows, run: Run[FittedConditional]
) -> FittedConditional:
    """Ridge regression for the Gaussian columns, and base rates for the others."""
    windows, visible = replace(windows, n_lags=int(settings.n_lags)), windows.frame_layout
    shape = visible.width, settings.n_components
    weights = 0.01 * generator(fold(run.key, "weights")).standard_normal(shape, np.float32)
    base = visible.base_field(windows.frames.mean(axis=0, dtype=np.float64), len(windows))
    bias = base - weights.sum(axis=1) / 2
    rbm = Parameters(weights, bias, np.zeros(shape[1]), visible.initial_parameters())
    from_past = np.zeros((windows.width - visible.width, sum(shape)), np.float32)
    if visible.continuous:  # a curve needs hidden units that already tell one past from another
        draws = generator(fold(run.key, "past")).standard_normal((len(from_past), shape[1]))
        from_past[:, visible.width :] = draws / len(from_past) ** 0.5
    layouts = visible, Layout.uniform("bernoulli", shape[1])
    linear = Autoregression.of(windows)
    most_on = float(windows.frames[:, visible.units_of("bernoulli")].sum(axis=1).max())
    return FittedConditional(
        layouts, linear, base, most_on, ConditionalParameters(rbm, from_past), {}
    )


def _task(
    settings: ConditionalSettings,
    start: FittedConditional,
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedConditional],
    budget: UpdateBudget,
    n_gibbs_steps: int,
) -> Task[ConditionalParameters, FittedConditional]:
    config = _config(settings, len(data))
    model = ConditionalMachine.on(run.backend, start.parameters, start.layouts, to_train=True)
    is_real = np.isin(np.arange(start.layouts[0].width + 1), start.linear.units)
    noise = settings.past_noise * np.tile(is_real, start.n_lags)
    learner = ConditionalLearner(
        model, config, n_gibbs_steps, noise, run.progress.learner, run.group
    )
    data = replace(data, rows=_Residuals(data.rows, start))
    validation = validation and replace(validation, rows=_Residuals(validation.rows, start))
    monitor = LossMonitor(model, _metrics, data, validation, config, fold(run.key, "monitor"))
    resolved = {"n_lags": start.n_lags, "past_noise": settings.past_noise, **config.resolved()}

    def result(snapshot: Snapshot[ConditionalParameters]) -> FittedConditional:
        parameters, history, *_ = snapshot
        return replace(start, parameters=parameters, history=history, resolved=resolved)

    batches = Batches(data, config.batch_size, run.backend, drawn=False)
    n_epochs = budget.n_epochs(settings.n_iter, len(data), config.batch_size)
    return Task(learner, monitor, batches, n_epochs, result)


def _config(settings: ConditionalSettings, n_frames: int) -> OptimizerConfig:
    return OptimizerConfig(
        optimizer="rmsprop",
        learning_rate=float(resolve(settings.learning_rate, _RATE)),
        schedule="linear",
        momentum=0.0,
        weight_decay=float(resolve(settings.weight_decay, _PRIOR_PRECISION / n_frames)),
        batch_size=min(int(resolve(settings.batch_size, _BATCH_SIZE)), n_frames),
        centered=True,
    )


def _chosen(
    given: ConditionalSettings, windows: Windows, run: Run[FittedConditional]
) -> ConditionalSettings:
    """With the lags, the noise and the decay that predict held-out frames best."""
    best = replace(given, n_lags=choose_lags(windows)) if is_auto(given.n_lags) else given
    is_left_to_us = is_auto(given.weight_decay) and is_auto(given.n_iter)
    if not is_left_to_us or len(windows) < _FEWEST_FOR_TRIALS:
        return best
    best = replace(best, weight_decay=_PRIOR_PRECISION / len(windows))
    score = cache(partial(_trial, windows=windows, run=run))

    # Noise, or lags that only a line needs, can hide a sharp curve.
    if n_real := len(windows.frame_layout.units_of("gaussian")):
        clean = replace(best, past_noise=0.0)
        sharpest = max(clean, replace(clean, n_lags=resolve(given.n_lags, FEWEST_LAGS)), key=score)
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


def _trial(settings: ConditionalSettings, windows: Windows, run: Run[FittedConditional]) -> float:
    """The mean log-likelihood of held-out stretches, after a short run on the others."""
    start, aside = _initial_model(settings, windows, run), run.trial(fold(run.key, "trials"))
    data = Dataset(replace(windows, n_lags=start.n_lags), group=run.group)
    kept, held_out = held_out_stretches(data)
    task = _task(settings, start, kept, None, aside, _TRIAL_RUN, _TRIAL_GIBBS_STEPS)
    title = f"trial of {start.n_lags} lags, decay {settings.weight_decay:.2g}"
    model = train(replace(task, monitor=Monitor(), title=title), aside)
    rows = held_out.read_sample(held_out.pick(_MOST_JUDGED, aside.key))
    return run.group.broadcast(_quick_score(model, rows, run))


def _quick_score(model: FittedConditional, rows: np.ndarray, run: Run[FittedConditional]) -> float:
    """Short AIS alone would favour the sharpest model. Its reverse errs the other way."""
    score = partial(model.log_likelihoods, run.backend, rows, _QUICK_AIS)
    return float(np.mean([score(), score(reverse=True)]))


def _metrics(model: ConditionalMachine, rows: MonitoredRows) -> Metrics:
    """The loss is that of a reconstruction, as a likelihood would need each frame's log Z."""
    frames, past = np.hsplit(rows.values, [model.machine.n_visible])
    machine, frames = model.given(past), model.machine.backend.states(frames)
    field = machine.visible_field(machine.mean_h_from_v(frames))
    return {"loss": -rows.average(machine.visible.log_probability(frames, field))}


def _check(
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedConditional],
    model: FittedConditional,
) -> Iterator[str]:
    visible, width = model.layouts[0], model.layouts[0].width
    columns = Layer.on(run.backend, visible, visible.base_field(data.means[:width], len(data)))
    rate, decay = model.resolved["learning_rate"], model.resolved["weight_decay"]
    advice = {
        "training": f"The frames may be noise, or learning_rate={rate:g} unsuitable. Check that "
        "the rows are in order of time.",
        "validation": f"It has overfitted: raise weight_decay from {decay:g}, or lower n_lags.",
    }
    for name, frames in zip(advice, filter(None, (data, validation)), strict=False):
        rows = frames.read_sample(frames.pick(_MOST_JUDGED // 4, 0))
        ours = _quick_score(model, rows, run)
        field = run.backend.array(np.zeros((len(rows), 1))) + columns.bias
        plain = np.asarray(columns.log_probability(run.backend.states(rows[:, :width]), field))
        with_other_pasts = np.hstack([rows[:, :width], np.roll(rows[:, width:], len(rows) // 3, 0)])
        baseline = max(plain.mean(), _quick_score(model, with_other_pasts, run))
        if not ours > baseline + _CLEAR_GAIN:
            yield (
                f"On {name} frames the model is no better than one that ignores their past "
                f"(about {ours:.4g} nats a frame, against {baseline:.4g}). {advice[name]}"
            )
            return
