"""The conditional RBM (Taylor, Hinton and Roweis 2006): an RBM whose biases follow from the past.

    E(v, h | u) = U(v) + U(h) - v'Wh - u'Av - u'Bh

`u` is the frames at some lags, and `U` holds a layer's own biases. So each frame has its own Z.

For a Gaussian column, `v` is the standardised residual of an autoregression on `u`. That is still a
conditional RBM of the column, with other weights from the past.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from harmonium._backends.protocol import Array, Backend, States
from harmonium._baselines.autoregression import Autoregression
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, row_keys
from harmonium._io.model_file import Record
from harmonium._likelihood.ais import anneal
from harmonium._machine import Machine, Parameters
from harmonium._models.conditional.widening import Widening
from harmonium._models.deep.link import Link, LinkParameters
from harmonium._models.rbm.fitted import FIXED_KEY
from harmonium._sampling.missing import MissingValueLadder, missing_value_betas
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._training.run import History, history_from, history_record
from harmonium._training.windows import Futures, Lags, Windows
from harmonium._units.layout import Layout

_DRAWING_RUNGS = 50
_MEAN_FIELD_STEPS = 5
_MOST_STATES_ENUMERATED = 2**8


class ConditionalParameters(NamedTuple):
    rbm: Parameters
    from_past: np.ndarray  # A and B, side by side

    def record(self) -> Record:
        return {"rbm": self.rbm.record(), "from_past": self.from_past}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Parameters.from_record(record["rbm"]), record["from_past"])


@dataclass(frozen=True)
class ConditionalMachine:
    machine: Machine
    biases: Link  # from the past to those of both layers, which replace the machine's own

    @classmethod
    def on(
        cls,
        backend: Backend,
        parameters: ConditionalParameters,
        layouts: tuple[Layout, Layout],
        *,
        to_train: bool = False,
    ) -> Self:
        rbm, from_past = parameters
        link = LinkParameters(from_past, np.append(rbm.visible_bias, rbm.hidden_bias))
        machine = Machine.on(backend, rbm, layouts, to_train=to_train)
        return cls(machine, Link.on(machine.backend, link, layouts[0] + layouts[1]))

    def parameters(self) -> ConditionalParameters:
        from_past, biases, _ = self.biases.parameters()
        visible, hidden = np.split(biases, [self.machine.n_visible])
        rbm = self.machine.parameters()._replace(visible_bias=visible, hidden_bias=hidden)
        return ConditionalParameters(rbm, from_past)

    def given(self, past: Array) -> Machine:
        """With a bias for each row."""
        machine, backend = self.machine, self.machine.backend
        biases = self.biases.field(backend.states(past))
        visible = replace(machine.visible, bias=backend.array(biases[:, : machine.n_visible]))
        hidden = replace(machine.hidden, bias=backend.array(biases[:, machine.n_visible :]))
        return replace(machine, visible=visible, hidden=hidden)


def draw_frames(machine: Machine, base: np.ndarray, key: Key) -> tuple[np.ndarray, np.ndarray]:
    """A frame for each row, by annealing; and its means, given the hidden units behind it."""
    ladder, visible = TemperatureLadder(machine, base), machine.visible
    chains = ladder.draw_base(len(visible.bias), fold(key, "base"))
    for step, beta in enumerate(ladder.rungs(_DRAWING_RUNGS)):
        chains = ladder.sweep(chains, beta, fold(key, step))
    field = machine.visible_field(ladder.sample_h(chains, 1.0, fold(key, "hidden")))
    frames = visible.dense(visible.draw(field, fold(key, "frame")))
    return np.array(frames), np.array(visible.mean(field))


def exact_log_partitions(machine: Machine) -> np.ndarray:
    """One for each row of the biases."""
    visible, hidden = machine.layouts
    machine = machine if visible.n_states <= hidden.n_states else machine.flipped()
    layout, n_rows = machine.visible.layout, len(machine.visible.bias)
    states = (np.tile(x, (n_rows, 1)) for x in layout.states(np.arange(layout.n_states)))
    terms = [-np.asarray(machine.free_energy(machine.backend.states(x))) for x in states]
    return logsumexp(terms, axis=0)


def annealed_log_partitions(
    machine: Machine, base: np.ndarray, n_rungs: int, keys: np.ndarray, start: States | None
) -> np.ndarray:
    """One chain's estimate for each row. AIS errs low; reverse AIS, from a `start`, errs high."""
    ladder = TemperatureLadder(machine, base)
    rungs, log_base = ladder.rungs(n_rungs), float(ladder.log_base_partition())
    if start is None:
        chains = ladder.draw_base(len(keys), fold(keys, "base"))
        return log_base + anneal(ladder, chains, rungs, keys)[0]
    return log_base - anneal(ladder, ladder.chains_at(start), rungs[::-1], keys)[0]


def log_weights_of_seen(
    machine: Machine, base: np.ndarray, frames: np.ndarray, n_rungs: int, keys: np.ndarray
) -> np.ndarray:
    """For each frame, one AIS chain's estimate of log Σ exp(-F) over its missing cells."""
    ladder = MissingValueLadder(machine, base, frames)
    chains = ladder.draw_base(len(keys), fold(keys, "base"))
    gains, _ = anneal(ladder, chains, missing_value_betas(n_rungs), fold(keys, "gaps"))
    return gains + np.asarray(ladder.log_base_partition())


def _chain_keys(past: np.ndarray, n_chains: int) -> np.ndarray:
    own = row_keys(FIXED_KEY, past.astype(np.float32))
    return np.concatenate([fold(own, chain) for chain in range(n_chains)])


@dataclass(frozen=True)
class FittedConditional:
    """Its methods take rows of `Windows`."""

    layouts: tuple[Layout, Layout]
    lags: Lags
    autoregression: Autoregression
    base: np.ndarray  # the biases of independent columns, where annealing starts
    max_active: float  # the most Bernoulli units that were on in a training frame
    parameters: ConditionalParameters
    resolved: Mapping[str, object]
    history: History = field(default_factory=dict)
    widening: Widening | None = None
    mean_shares: np.ndarray | float = 1.0  # of the RBM's mean in a forecast, for each Gaussian unit

    @property
    def hidden(self) -> Sequence[Layout]:
        return self.layouts[1:]

    @property
    def first_weights(self) -> np.ndarray:
        return self.parameters.rbm.weights

    @property
    def n_seen_lags(self) -> int:
        """The RBM has weights from so many. Later ones are the autoregression's alone."""
        weights = self.parameters.from_past.reshape(len(self.lags), -1)
        return int(weights.any(axis=1).sum()) if self.layouts[0].continuous else len(self.lags)

    def on(self, backend: Backend) -> ConditionalMachine:
        return ConditionalMachine.on(backend, self.parameters, self.layouts)

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frames as the RBM sees them, their past, and the log of the scale between the two."""
        frames, past = np.hsplit(rows, [self.layouts[0].width])
        centres, scales = self.autoregression.predict(past, frames.shape[1])
        return (frames - centres) / scales, past, (np.log(scales) * ~np.isnan(frames)).sum(axis=1)

    def filled(self, backend: Backend, windows: Windows) -> Windows:
        """A missing cell's guess is the autoregression's if it is Gaussian, or else the RBM's."""
        model, width = self.on(backend), self.layouts[0].width
        is_real = np.isin(np.arange(width), self.autoregression.units)

        def guess(row: np.ndarray) -> np.ndarray:
            centres, scales = self.autoregression.predict(row[:, width:], width)
            if not (is_free := np.isnan(row[:, :width]) & ~is_real).any():
                return centres
            machine = model.given(row[:, width:])
            frame = np.nan_to_num((row[:, :width] - centres) / scales)
            for _ in range(_MEAN_FIELD_STEPS):
                means = np.asarray(machine.reconstruct(backend.array(frame)))
                frame = np.where(is_free, means, frame)
            return centres + frame

        return windows.guessed(guess)

    def hidden_means(self, backend: Backend, rows: np.ndarray) -> np.ndarray:
        frames, past, _ = self.split(rows)
        return np.asarray(self.on(backend).given(past).mean_h_from_v(backend.states(frames)))

    def log_likelihoods(
        self, backend: Backend, rows: np.ndarray, size: tuple[int, int], *, reverse: bool = False
    ) -> np.ndarray:
        """Exact if a layer is tiny, or else by AIS. `size` is rungs and chains.

        The `reverse` of AIS needs whole frames.
        """
        model, (n_rungs, n_chains), scores = self.on(backend), size, []
        # Short blocks keep the chains in cache.
        for block in blocks(len(rows), 32 * n_chains * max(self.first_weights.shape)):
            frames, past, log_scales = self.split(rows[block])
            machine = model.given(past)
            log_weights = self._log_weights(model, frames, past, size) - log_scales
            if min(layout.n_states for layout in self.layouts) <= _MOST_STATES_ENUMERATED:
                scores.append(log_weights - exact_log_partitions(machine))
                continue
            machine, sign = model.given(np.tile(past, (n_chains, 1))), -1 if reverse else 1
            start = backend.states(np.tile(frames, (n_chains, 1))) if reverse else None
            keys = _chain_keys(past, n_chains)
            each = annealed_log_partitions(machine, self.base, n_rungs, keys, start)
            # AIS is unbiased for Z, and its reverse for 1 / Z.
            log_z = sign * logsumexp(sign * each.reshape(n_chains, -1), axis=0, b=1 / n_chains)
            scores.append(log_weights - log_z)
        is_empty = np.isnan(rows[:, : self.layouts[0].width]).all(axis=1)
        return np.where(is_empty, 0, np.concatenate(scores))

    def _log_weights(
        self, model: ConditionalMachine, frames: np.ndarray, past: np.ndarray, size: tuple[int, int]
    ) -> np.ndarray:
        """Minus the free energy, with missing cells summed out."""
        backend, (n_rungs, n_chains) = model.machine.backend, size
        energies = model.given(past).free_energy(backend.states(np.nan_to_num(frames)))
        log_weights = -np.asarray(energies)
        if len(rows := np.flatnonzero(np.isnan(frames).any(axis=1))):
            keys, tiled = _chain_keys(past[rows], n_chains), np.tile(rows, n_chains)
            machine = model.given(past[tiled])
            each = log_weights_of_seen(machine, self.base, frames[tiled], n_rungs, keys)
            log_weights[rows] = logsumexp(each.reshape(n_chains, -1), axis=0, b=1 / n_chains)
        return log_weights

    def continuations(
        self, backend: Backend, futures: Futures, farthest: float, n_steps: int, key: Key
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each step, a frame drawn for each path, and its means."""
        model, line, width = self.on(backend), self.autoregression, self.layouts[0].width
        widenings, shares = np.ones((2, len(futures.origins), width), np.float32)
        shares[:, line.units] = self.mean_shares
        if self.widening:
            widenings[:, line.units] = self.widening.after(line, futures.windows, futures.origins)
        for step in range(n_steps):
            past = futures.past()
            centres, scales = line.predict(past, width)
            drawn = draw_frames(model.given(past), self.base, fold(key, step))
            shocks = (futures.stretched(scales * x, shares, widenings) for x in drawn)
            frames, means = ((centres + x).clip(-farthest, farthest) for x in shocks)
            futures.append(self._limit_active(frames))
            yield frames, means

    def _limit_active(self, frames: np.ndarray) -> np.ndarray:
        """Limits the bits on to the training maximum. Otherwise dense frames feed back and grow."""
        units, limited = self.layouts[0].units_of("bernoulli"), frames.copy()
        n_active = frames[:, units].sum(axis=1, keepdims=True)
        limited[:, units] *= (self.max_active / n_active.clip(1)).clip(max=1)
        return limited

    def record(self) -> Record:
        return {
            "linear": self.autoregression.record(),
            "base": self.base,
            "most_on": self.max_active,
            "parameters": self.parameters.record(),
            "resolved": self.resolved,
            "history": history_record(self.history),
            "widening": self.widening and self.widening.record(),
            "mean_shares": self.mean_shares,
        }

    @classmethod
    def from_record(cls, record: Record, visible: Layout) -> Self:
        parameters = ConditionalParameters.from_record(record["parameters"])
        return cls(
            (visible, Layout.uniform("bernoulli", len(parameters.rbm.hidden_bias))),
            tuple(record["resolved"]["lags"]),
            Autoregression.from_record(record["linear"]),
            record["base"],
            record["most_on"],
            parameters,
            record["resolved"],
            history_from(record["history"]),
            Widening.from_record(record["widening"]) if record.get("widening") else None,
            record.get("mean_shares", 1.0),
        )
