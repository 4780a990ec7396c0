"""Training by contrastive divergence. Chains cannot persist, as each frame has its own biases.

W follows <vh'> of the data less <vh'> of the chains. A and B follow <uv'> and <uh'> likewise.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from harmonium._backends.protocol import PerLayer, Phases
from harmonium._baselines.autoregression import Autoregression
from harmonium._common.keys import Key, fold, generator
from harmonium._common.process_group import ProcessGroup
from harmonium._machine import Parameters
from harmonium._models.conditional.model import (
    ConditionalMachine,
    ConditionalParameters,
    FittedConditional,
)
from harmonium._models.deep.link import LinkOptimizer
from harmonium._rows import DerivedRows, FixedRows
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.missing import fill_quickly
from harmonium._training.batches import Batch, Batches
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.optimizers import StateDict
from harmonium._training.run import Run
from harmonium._training.windows import Windows
from harmonium._units.layout import Layout

_MEAN_DECAY = 0.95


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    optimizer: OptimizerConfig
    n_epochs: int
    n_gibbs_steps: int
    past_noise: float  # the standard deviation of what is added to the past of Gaussian columns


class ConditionalLearner:
    """Trains `model` in place, on dense rows of a frame and its past. See `Learner`."""

    def __init__(
        self,
        model: ConditionalMachine,
        config: OptimizerConfig,
        n_gibbs_steps: int,
        past_noise: np.ndarray,
        state: StateDict,
        group: ProcessGroup,
        base: np.ndarray | None = None,
    ) -> None:
        """`past_noise` is the standard deviation of what is added to each unit of the past.

        A unit with infinite noise is unseen, so its weights learn nothing.

        If frames have missing cells, these are drawn by annealing from the biases `base`.
        """
        self._base = base
        self.model, self.config, self._n_gibbs_steps = model, config, n_gibbs_steps
        backend, link = model.machine.backend, model.biases
        is_seen = np.isfinite(past_noise)
        self._is_seen = None if is_seen.all() else backend.array(is_seen.astype(np.float32))
        past_noise = np.where(is_seen, past_noise, 0)
        self._noise = backend.array(12**0.5 * past_noise) if past_noise.any() else None
        self._optimizer = LinkOptimizer(backend, config, state, group)
        self._means = backend.array(state.get("means", link.layer.mean(link.layer.bias[None])[0]))

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        optimizer, backend = self._optimizer, self.model.machine.backend
        width = self.model.machine.n_visible
        past, shares = backend.array(batch.states[:, width:]), backend.array(batch.weights)
        if self._is_seen is not None:
            past *= self._is_seen
        if self._noise is not None:
            past += self._noise * (backend.uniforms(fold(key, "noise"), *past.shape) - 0.5)
        machine, frames = self.model.given(past), backend.array(batch.states[:, :width])
        if self._base is not None and len(rows := backend.rows_where(np.isnan(frames).any(axis=1))):
            own = self.model.given(past[rows])
            frames[rows] = fill_quickly(own, self._base, frames[rows], fold(key, "gaps"))
        visible = machine.visible
        data = visible.layout.binarize(backend, frames, fold(key, "settle"))
        negative = gibbs(machine, data, self._n_gibbs_steps, key)
        data_h, negative_h = map(machine.mean_h_from_v, (data, negative))

        optimizer.begin(rate_factor)
        positive = np.hstack([visible.dense(data), data_h])
        errors = positive - np.hstack([visible.dense(negative), negative_h])
        optimizer.track(
            self._means, backend.weighted_sum(positive, shares / shares.sum()), _MEAN_DECAY
        )
        both, signed = backend.stack([data, negative]), np.concatenate([shares, -shares])
        by_row = visible.statistics(both) if visible.learnt else {}
        gradients = optimizer.family_gradients(visible, by_row, signed)
        phases = Phases(both, backend.stack([data_h, negative_h]), signed)
        means = PerLayer(self._means[:width], self._means[width:])
        _, shifts = optimizer.move_weights("weights", machine.weights, phases, means)
        optimizer.move_link("past", self.model.biases, Phases(past, errors, shares))
        if self.config.centered:
            self.model.biases.layer.bias[:] -= np.concatenate(shifts)
        optimizer.move_family_parameters("visible", visible, gradients)

    def parameters(self) -> ConditionalParameters:
        return self.model.parameters()

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict() | {"means": np.array(self._means)}


def initial_model(
    windows: Windows, autoregression: Autoregression, n_seen_lags: int, n_hidden: int, key: Key
) -> FittedConditional:
    """The autoregression for the Gaussian columns, and base rates for the others."""
    visible = windows.frame_layout
    shape = visible.width, n_hidden
    weights = 0.01 * generator(fold(key, "weights")).standard_normal(shape, np.float32)
    base = visible.base_field(windows.frames.mean(axis=0, dtype=np.float64), len(windows))
    bias = base - weights.sum(axis=1) / 2
    rbm = Parameters(weights, bias, np.zeros(shape[1]), visible.initial_parameters())
    from_past = np.zeros((windows.width - visible.width, sum(shape)), np.float32)
    if visible.continuous:  # a curve needs hidden units that already tell one past from another
        n_seen = n_seen_lags * (visible.width + 1)
        draws = generator(fold(key, "past")).standard_normal((n_seen, shape[1]))
        from_past[:n_seen, visible.width :] = draws / n_seen**0.5
    layouts = visible, Layout.uniform("bernoulli", shape[1])
    max_active = float(windows.frames[:, visible.units_of("bernoulli")].sum(axis=1).max())
    parameters = ConditionalParameters(rbm, from_past)
    return FittedConditional(
        layouts, windows.lags, autoregression, base, max_active, parameters, {}
    )


def training_task(
    settings: Hyperparameters,
    start: FittedConditional,
    line: Autoregression,
    data: Dataset,
    validation: Dataset | None,
    run: Run[FittedConditional],
) -> Task[ConditionalParameters, FittedConditional]:
    """The RBM learns what `line` leaves of the next frame."""
    config, with_line = settings.optimizer, replace(start, autoregression=line)
    is_real = np.isin(np.arange(start.layouts[0].width + 1), start.autoregression.units)
    is_real[-1] = is_real[:-1].all() and settings.past_noise == np.inf  # so it sees no flag either
    noise = np.where(np.tile(is_real, len(start.lags)), settings.past_noise, 0.0)
    noise[start.n_seen_lags * len(is_real) :] = np.inf
    from_past = start.parameters.from_past * np.isfinite(noise)[:, None]
    parameters = start.parameters._replace(from_past=from_past)
    model = ConditionalMachine.on(run.backend, parameters, start.layouts, to_train=True)
    base = start.base if data.rows.has_missing else None
    learner = ConditionalLearner(
        model, config, settings.n_gibbs_steps, noise, run.progress.learner, run.group, base
    )
    data = replace(data, rows=_Residuals(data.rows, with_line))
    validation = validation and replace(validation, rows=_Residuals(validation.rows, with_line))
    monitor = LossMonitor(model, _metrics, data, validation, config, fold(run.key, "monitor"))
    resolved = {"lags": list(start.lags), "n_lags": start.lags[-1], **config.resolved()}
    resolved["past_noise"] = settings.past_noise

    # The RBM's mean is right at the scale that it learnt, which is smaller than held-out errors.
    # With no past it should be 0, and any error in it would add up over a forecast.
    shares = line.scales[-1] / start.autoregression.scales[-1] * np.isfinite(noise).any()

    def result(snapshot: Snapshot[ConditionalParameters]) -> FittedConditional:
        parameters, history, *_ = snapshot
        return replace(
            start, parameters=parameters, history=history, resolved=resolved, mean_shares=shares
        )

    batches = Batches(data, config.batch_size, run.backend, drawn=False)
    return Task(learner, monitor, batches, settings.n_epochs, result)


@dataclass(frozen=True)
class _Residuals(DerivedRows, FixedRows):
    """Windows, with the frames as the RBM sees them."""

    model: FittedConditional

    @property
    def has_missing(self) -> bool:
        return self.source.has_missing

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        return np.hstack(self.model.split(self.source.read(which, dtype))[:2])


def _metrics(model: ConditionalMachine, rows: MonitoredRows) -> Metrics:
    """The loss is that of a reconstruction, as a likelihood would need each frame's log Z."""
    frames, past = np.hsplit(rows.values, [model.machine.n_visible])
    machine, frames = model.given(past), model.machine.backend.states(frames)
    field = machine.visible_field(machine.mean_h_from_v(frames))
    return {"loss": -rows.average(machine.visible.log_probability(frames, field))}
