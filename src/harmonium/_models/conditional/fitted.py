"""A fitted conditional RBM: scoring each frame, and drawing those to come."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import logsumexp

from harmonium._backends.device import Device
from harmonium._backends.protocol import Backend
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, row_keys
from harmonium._io.model_file import Record
from harmonium._models.conditional.autoregression import Autoregression
from harmonium._models.conditional.model import (
    ConditionalMachine,
    ConditionalParameters,
    annealed_log_partitions,
    draw_frames,
    exact_log_partitions,
)
from harmonium._models.conditional.windows import shifted
from harmonium._models.rbm.fitted import FIXED_KEY
from harmonium._training.run import History, history_from, history_record
from harmonium._units.layout import Layout

_MOST_STATES_LISTED = 2**8


@dataclass(frozen=True)
class FittedConditional:
    """Its methods take rows of `Windows`."""

    layouts: tuple[Layout, Layout]
    linear: Autoregression
    base: np.ndarray  # the biases of independent columns, where annealing starts
    most_on: float  # of the Bernoulli units of a training frame
    parameters: ConditionalParameters
    resolved: Mapping[str, object]
    history: History = field(default_factory=dict)

    @property
    def hidden(self) -> Sequence[Layout]:
        return self.layouts[1:]

    @property
    def first_weights(self) -> np.ndarray:
        return self.parameters.rbm.weights

    @property
    def n_lags(self) -> int:
        return len(self.parameters.from_past) // (self.layouts[0].width + 1)

    def on(self, backend: Backend) -> ConditionalMachine:
        return ConditionalMachine.on(backend, self.parameters, self.layouts)

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frames as the RBM sees them, their past, and the log of the scale between the two."""
        frames, past = np.hsplit(rows, [self.layouts[0].width])
        centres, scales = self.linear.predict(past, frames.shape[1])
        return (frames - centres) / scales, past, np.log(scales).sum(axis=1)

    def hidden_means(self, backend: Backend, rows: np.ndarray) -> np.ndarray:
        frames, past, _ = self.split(rows)
        return np.asarray(self.on(backend).given(past).mean_h_from_v(backend.states(frames)))

    def log_likelihoods(
        self, backend: Backend, rows: np.ndarray, size: tuple[int, int], *, reverse: bool = False
    ) -> np.ndarray:
        """Exact if a layer is tiny, or else by AIS or its reverse. `size` is rungs and chains."""
        model, (n_rungs, n_chains), scores = self.on(backend), size, []
        # Short blocks keep the chains in cache.
        for block in blocks(len(rows), 32 * n_chains * max(self.first_weights.shape)):
            frames, past, log_scales = self.split(rows[block])
            machine = model.given(past)
            log_weights = -np.asarray(machine.free_energy(backend.states(frames))) - log_scales
            if min(layout.n_states for layout in self.layouts) <= _MOST_STATES_LISTED:
                scores.append(log_weights - exact_log_partitions(machine))
                continue
            own = row_keys(FIXED_KEY, past.astype(np.float32))
            keys = np.concatenate([fold(own, chain) for chain in range(n_chains)])
            machine, sign = model.given(np.tile(past, (n_chains, 1))), -1 if reverse else 1
            start = backend.states(np.tile(frames, (n_chains, 1))) if reverse else None
            each = annealed_log_partitions(machine, self.base, n_rungs, keys, start)
            # The one is unbiased for Z, and the other for 1 / Z.
            log_z = sign * logsumexp(sign * each.reshape(n_chains, -1), axis=0, b=1 / n_chains)
            scores.append(log_weights - log_z)
        return np.concatenate(scores)

    def continuations(
        self, device: Device, past: np.ndarray, limits: np.ndarray, n_steps: int, key: Key
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each step, a frame drawn for each row of `past`, and its means."""
        with device.backend() as backend:
            model = self.on(backend)
            for step in range(n_steps):
                centres, scales = self.linear.predict(past, self.layouts[0].width)
                drawn = draw_frames(model.given(past), self.base, fold(key, step))
                frames, means = ((centres + scales * x).clip(*limits, dtype=x.dtype) for x in drawn)
                past = shifted(self._damped(frames), past)
                yield frames, means

    def _damped(self, frames: np.ndarray) -> np.ndarray:
        """With no more on than training saw, or one crowded frame would invite another."""
        units, damped = self.layouts[0].units_of("bernoulli"), frames.copy()
        n_on = frames[:, units].sum(axis=1, keepdims=True)
        damped[:, units] *= (self.most_on / n_on.clip(1)).clip(max=1)
        return damped

    def record(self) -> Record:
        return {
            "linear": self.linear.record(),
            "base": self.base,
            "most_on": self.most_on,
            "parameters": self.parameters.record(),
            "resolved": self.resolved,
            "history": history_record(self.history),
        }

    @classmethod
    def from_record(cls, record: Record, visible: Layout) -> Self:
        parameters = ConditionalParameters.from_record(record["parameters"])
        return cls(
            (visible, Layout.uniform("bernoulli", len(parameters.rbm.hidden_bias))),
            Autoregression.from_record(record["linear"]),
            record["base"],
            record["most_on"],
            parameters,
            record["resolved"],
            history_from(record["history"]),
        )
