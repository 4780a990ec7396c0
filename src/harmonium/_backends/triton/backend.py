"""The Triton back end: it allocates results and picks kernels.

Binary draws are 16-bit and padded. Anything else is left to plain PyTorch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from harmonium._backends.protocol import (
    Array,
    FusedState,
    FusedSteps,
    Moments,
    PerLayer,
    Phases,
    States,
    UpdateRule,
    Weights,
)
from harmonium._backends.torch.array import DeviceArray, tensor_on
from harmonium._backends.torch.backend import Matrix, TorchBackend, tensor_of
from harmonium._backends.torch.replay import Recorder
from harmonium._backends.triton.fused import FusedUpdates
from harmonium._backends.triton.kernels import Kernels
from harmonium._backends.triton.layout import Rule, Stream, Trained, padded
from harmonium._common.keys import Key

_LARGEST_GROUP = 4096  # categories, which one program holds at once


class TritonBackend(TorchBackend):
    """Float32 only. See `Backend`."""

    def __init__(self, device: torch.device, kernels: Kernels, record: Recorder | None) -> None:
        super().__init__(device, np.float32, record)
        self.kernels = kernels
        self._none, self._no_bits, self._no_picks = (
            torch.empty(0, dtype=kind, device=device)
            for kind in (torch.float32, torch.float16, torch.int64)
        )

    def dense(self, states: States, n_units: int) -> Array:
        if _is_short(states):
            return DeviceArray(states.tensor[:, :n_units].float())
        return super().dense(states, n_units)

    def stack(self, parts: list[States]) -> States:
        if all(map(_is_short, parts)):
            return DeviceArray(torch.cat([part.tensor for part in parts]))
        return super().stack(parts)

    def weights(
        self, values: np.ndarray, *, both_ways: bool = True, rounded_copy: bool = False
    ) -> Weights:
        """Tensor cores serve sampling and AIS too, so `rounded_copy` makes no difference."""
        full = self.array(values).tensor
        short = pad(full.half(), [x for n in full.shape[::-1] for x in (0, padded(n) - n)])
        return Weights(Matrix(full, short), Matrix(full.T, short.T), values.shape)

    def fuse(self, trained: FusedState) -> FusedSteps | None:
        if any(trained.offs):
            return None
        if trained.groups is not None and np.diff(trained.groups).max() > _LARGEST_GROUP:
            return None
        return FusedUpdates(self, trained)

    def project(self, states: States, matrix: Matrix, bias: Array) -> Array:
        if not _is_short(states) or matrix.short is None:
            return super().project(self._unpadded(states, len(matrix.full)), matrix, bias)
        if bias.ndim == 2:
            return self.project(states, matrix, self.zeros(bias.shape[1])) + bias
        field = self.empty(len(states), len(bias))
        self.respond(states.tensor, matrix.short, self._contiguous(bias), 0, field=field.tensor)
        return field

    def activate(
        self, states: States, matrix: Matrix, bias: Array, key: Key | None, with_means: bool
    ) -> tuple[Array | None, States | None]:
        if not _is_short(states) or matrix.short is None or bias.ndim == 2:
            return super().activate(states, matrix, bias, key, with_means)
        means = self.empty(len(states) * with_means, len(bias))
        drawn = self._bits(0 if key is None else len(states), len(bias))
        given = states.tensor, matrix.short, self._contiguous(bias), 0 if key is None else key
        self.respond(*given, means=means.tensor, drawn=drawn)
        return means if with_means else None, None if key is None else DeviceArray(drawn)

    def respond(
        self,
        states: Tensor,
        matrix: Tensor,
        bias: Tensor,
        key: Key,
        row_weights: Tensor | None = None,
        **wanted: Tensor,
    ) -> None:
        """`plain.half_step`, given only the results that are wanted."""
        none, no_bits = self._none, self._no_bits
        results = {"field": none, "means": none, "pulls": no_bits, "drawn": no_bits} | wanted
        weights = none if row_weights is None else row_weights
        self.kernels.half_step(states, matrix, bias, self._stream(key), weights, **results)

    def dot(self, states: States, vector: Array) -> Array:
        if not _is_short(states):
            return super().dot(states, vector)
        sums = self._none.new_empty(len(states), dtype=torch.float64)
        self.kernels.dot(states.tensor, self._contiguous(vector), sums=sums)
        return DeviceArray(sums)

    def softplus_sum(self, field: Array) -> Array:
        sums = self._none.new_empty(len(field), dtype=torch.float64)
        self.kernels.softplus_sum(self._contiguous(field), sums=sums)
        return DeviceArray(sums)

    def draw_from_field(self, field: Array, key: Key) -> States:
        drawn = self._bits(*field.shape)
        self.kernels.draw(self._contiguous(field), self._no_picks, self._stream(key), drawn=drawn)
        return DeviceArray(drawn)

    def draw_from_rows(self, probabilities: Any, rows: np.ndarray, key: Key) -> States:
        if not isinstance(probabilities, DeviceArray):  # only the rows wanted are sent
            probabilities, rows = self.states(probabilities[rows]), np.arange(len(rows))
        source, picks = self._contiguous(probabilities), tensor_on(self.device, rows, np.int64)
        drawn = self._bits(len(rows), source.shape[1])
        self.kernels.draw(source, picks, self._stream(key), drawn=drawn)
        return DeviceArray(drawn)

    def draw_categories(self, field: Array, edges: np.ndarray, key: Key) -> States:
        if np.diff(edges).max() > _LARGEST_GROUP:
            return super().draw_categories(field, edges, key)
        drawn = self._bits(*field.shape).zero_()
        self.choose(self._contiguous(field), edges, key, drawn)
        return DeviceArray(drawn)

    def choose(self, field: Tensor, edges: np.ndarray, key: Key, drawn: Tensor) -> None:
        self.kernels.draw_categories(field, *self._groups(edges), self._stream(key), drawn=drawn)

    def draw_from_groups(self, means: Array, edges: np.ndarray, key: Key) -> States:
        states = super().draw_from_groups(means, edges, key).tensor
        return DeviceArray(_padded(states))

    def uniforms(self, key: Key, n_rows: int, n_units: int) -> Array:
        values = self.empty(n_rows, n_units)
        self.kernels.noise(self._stream(key), values=values.tensor)
        return values

    def correlate(self, phases: Phases, offsets: PerLayer) -> tuple[Array, PerLayer]:
        visible = self._unpadded(phases.visible, len(offsets.visible))
        return super().correlate(phases._replace(visible=visible), offsets)

    def move(
        self,
        weights: Weights,
        gradient: Array,
        moments: Moments,
        rule: UpdateRule,
        offsets: PerLayer,
    ) -> PerLayer:
        shifts = super().move(weights, gradient, moments, rule, offsets)
        weights.up.short[: weights.shape[0], : weights.shape[1]].copy_(weights.up.full)
        return shifts

    def ascend(
        self,
        weights: Weights,
        moments: Moments,
        rule: UpdateRule,
        phases: Phases,
        offsets: PerLayer | None,
    ) -> tuple[PerLayer, PerLayer]:
        if rule.l1_squared or not _is_short(phases.visible):
            return super().ascend(weights, moments, rule, phases, offsets)
        visible, row_weights = phases.visible.tensor, self._tensor(phases.row_weights)
        centres = tuple(map(self._contiguous, offsets)) if offsets else (self._none, self._none)
        hidden = self._tensor(phases.hidden)
        pulls = row_weights[:, None] * (hidden - centres[1] if offsets else hidden)
        sums = row_weights @ visible[:, : weights.shape[0]].float(), pulls.sum(0)
        scale = pulls.abs().amax().clamp(min=1e-30)  # into the range of 16 bits
        lost = tuple(map(torch.zeros_like, sums))
        self.kernels.move_weights(
            visible,
            _padded(pulls / scale),
            scale,
            Rule(*self._rule(rule)),
            centres,
            (self.zeros(weights.shape[0]).tensor, sums[1]),  # as the pulls are centred already
            weights=self.trained(weights.up, moments),
            short=weights.up.short,
            biases=lost,
        )
        return PerLayer(*map(DeviceArray, sums)), PerLayer(*(DeviceArray(-x) for x in lost))

    def trained(self, parameter: Any, moments: Moments) -> Trained:
        """From a `Matrix` or a vector, with its moments."""
        return Trained(*(self._none if x is None else tensor_of(x) for x in (parameter, *moments)))

    def _update(
        self, parameter: Any, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Tensor:
        trained = self.trained(parameter, moments)
        step = torch.empty_like(trained.values)
        self.kernels.update(
            self._contiguous(gradient), Rule(*self._rule(rule)), trained=trained, step=step
        )
        return step

    def _stream(self, key: Key) -> Stream:
        return Stream(*super()._stream(key))

    def _bits(self, n_rows: int, n_units: int) -> Tensor:
        return self._no_bits.new_empty(n_rows, padded(n_units))

    def _contiguous(self, values: Any) -> Tensor:
        return self._tensor(values).contiguous()

    def _unpadded(self, states: States, n_units: int) -> States:
        return self.dense(states, n_units) if _is_short(states) else states


def _is_short(states: States) -> bool:
    return isinstance(states, DeviceArray) and states.tensor.dtype == torch.float16


def _padded(values: Tensor) -> Tensor:
    return pad(values.half(), (0, padded(values.shape[1]) - values.shape[1]))
