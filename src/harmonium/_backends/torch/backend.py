"""The PyTorch back end. Any input may also be a NumPy array."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harmonium._backends.numpy import ROOM_FOR_DATA
from harmonium._backends.protocol import (
    Array,
    Backend,
    Moments,
    PerLayer,
    Phases,
    Sides,
    States,
    Step,
    UpdateRule,
    Weights,
)
from harmonium._backends.torch import functions
from harmonium._backends.torch.array import DeviceArray, tensor_on, torch_type
from harmonium._backends.torch.cells import Cells
from harmonium._backends.torch.replay import Recorder, Repeated
from harmonium._common.keys import DeviceKey, Key

_SHARE_FOR_DATA = 0.5  # of a GPU's free memory
_CELLS_AT_ONCE = 2**18


class Matrix(NamedTuple):
    full: Tensor
    short: Tensor | None = None  # a 16-bit copy, for products with binary states


class TorchBackend(Backend):
    is_on_host = False

    def __init__(self, device: torch.device, dtype: Any, record: Recorder | None = None) -> None:
        self.device, self.dtype, self._record = device, np.dtype(dtype), record
        self._type = torch_type(dtype, device)
        self._constants: dict[Any, Tensor] = {}

    def array(self, values: Any) -> Array:
        array = DeviceArray(self._tensor(values))
        return array.copy() if isinstance(values, DeviceArray) else array

    def states(self, rows: Any) -> States:
        if sparse.issparse(rows):
            return Cells.of(rows, self.device, self.dtype)
        return DeviceArray(self._tensor(rows))

    def dense(self, states: States, n_units: int) -> Array:
        return DeviceArray(self._tensor(states))

    def stack(self, parts: list[States]) -> States:
        if all(isinstance(part, Cells) for part in parts):
            return Cells.stacked(parts)
        return DeviceArray(torch.cat(list(map(self._tensor, parts))))

    def matrix(self, values: Any) -> Matrix:
        return Matrix(self.array(values).tensor)

    def matrix_to_numpy(self, matrix: Matrix, shape: tuple[int, int]) -> np.ndarray:
        return np.array(DeviceArray(matrix.full))

    def weights(
        self, values: np.ndarray, *, both_ways: bool = True, rounded_copy: bool = False
    ) -> Weights:
        full = self.array(values).tensor
        return Weights(Matrix(full), Matrix(full.T), values.shape)

    def copy_of(self, weights: Weights) -> Array:
        return DeviceArray(weights.up.full).copy()

    def has_room(self, n_bytes: int) -> bool:
        if self.device.type == "cuda":
            return n_bytes < _SHARE_FOR_DATA * torch.cuda.mem_get_info(self.device)[0]
        return n_bytes < ROOM_FOR_DATA

    def empty(self, *shape: int) -> Array:
        return DeviceArray(torch.empty(shape, dtype=self._type, device=self.device))

    def zeros(self, length: int) -> Array:
        return DeviceArray(torch.zeros(length, dtype=self._type, device=self.device))

    def repeat(self, step: Step, changed: Callable[[], list[Any]] = list) -> Step:
        return Repeated(self, step, changed, self._record)

    def rows_where(self, mask: Array) -> np.ndarray:
        return np.arange(len(mask)) if isinstance(mask, DeviceArray) else np.flatnonzero(mask)

    def project(self, states: States, matrix: Matrix, bias: Array) -> Array:
        if isinstance(states, Cells):
            return DeviceArray(states.times(matrix.full).add_(self._tensor(bias)))
        return DeviceArray((self._tensor(states) @ matrix.full).add_(self._tensor(bias)))

    def project_at(self, hidden: Array, matrix: Matrix, cells: States) -> Array:
        hidden = self._tensor(hidden)
        pieces = zip(*(x.split(_CELLS_AT_ONCE) for x in (cells.rows, cells.columns)), strict=True)
        return DeviceArray(torch.cat([(hidden[r] * matrix.full[c]).sum(1) for r, c in pieces]))

    def refill(self, cells: States, values: Array) -> States:
        return replace(cells, values=self._tensor(values))

    def dot(self, states: States, vector: Array) -> Array:
        if isinstance(states, Cells):
            return DeviceArray(states.times(self._wide(vector)[:, None])[:, 0])
        return DeviceArray(self._wide(states) @ self._wide(vector))

    def weighted_sum(self, values: Array, row_weights: Array) -> Array:
        return DeviceArray(self._tensor(row_weights) @ self._tensor(values))

    def temper(
        self, field: Array, base: Array, beta: float | Array, *, may_overwrite: bool = False
    ) -> Array:
        betas = self._tensor(beta).reshape(-1, 1)
        return DeviceArray(self._tensor(base).lerp(self._tensor(field), betas))

    def sigmoid(self, field: Array) -> Array:
        return DeviceArray(self._tensor(field).sigmoid())

    def softplus_sum(self, field: Array) -> Array:
        return DeviceArray(functions.softplus(self._tensor(field))).sum(axis=1, dtype=np.float64)

    def draw_from_field(self, field: Array, key: Key) -> States:
        return self.array(self.uniforms(key, *field.shape) < self.sigmoid(field))

    def softmax(self, field: Array, edges: np.ndarray) -> tuple[Array, Array]:
        limits, largest = self._groups(edges)
        grouped = functions.by_group(self._tensor(field), limits, largest, -np.inf)
        totals = DeviceArray(grouped.logsumexp(2)).sum(axis=1, dtype=np.float64)
        return DeviceArray(functions.ungrouped(grouped.softmax(2), limits, edges[-1])), totals

    def draw_from_groups(self, means: Array, edges: np.ndarray, key: Key) -> States:
        means, (limits, largest) = self._tensor(means), self._groups(edges)
        points = self.uniforms(key, len(means), len(edges) - 1).tensor
        chosen = functions.choose(functions.by_group(means, limits, largest, 0), limits, points)
        return DeviceArray(torch.zeros_like(means).scatter_(1, chosen, 1))

    def gaussian_draw(self, field: Array, spread: Array, key: Key) -> Array:
        noise = (2 * self.uniforms(key, *field.shape).tensor - 1).erfinv() * 2**0.5
        return (field * spread + DeviceArray(noise)) * spread

    def rectified_mean(self, field: Array, spread: Array) -> Array:
        means = self._in_float64(functions.rectified_mean, field * spread)
        return DeviceArray(means.to(self._type)) * spread

    def rectified_draw(self, field: Array, spread: Array, key: Key) -> Array:
        points = self.uniforms(key, *field.shape)
        drawn = self._in_float64(functions.rectified_draw, field * spread, points)
        return DeviceArray(drawn.to(self._type)) * spread

    def rectified_log_mass(self, field: Array, spread: Array) -> Array:
        return DeviceArray(self._in_float64(functions.rectified_log_mass, field * spread).sum(1))

    def rectified_pair(self, fields: tuple[Array, Array], spreads: tuple[Array, Array]) -> Sides:
        above, below = (
            DeviceArray(self._in_float64(functions.rectified_log_mass, field * spread))
            + np.log((2 * np.pi) ** 0.5 * spread)
            for field, spread in zip(fields, spreads, strict=True)
        )
        share = self.sigmoid(self.array(above - below))
        mean_above, mean_below = map(self.rectified_mean, fields, spreads)
        return Sides(share, mean_above, mean_below, np.logaddexp(above, below).sum(axis=1))

    def uniforms(self, key: Key, n_rows: int, n_units: int) -> Array:
        return DeviceArray(functions.uniforms(*self._stream(key), n_rows, n_units).to(self._type))

    def draw_from_rows(self, probabilities: Any, rows: np.ndarray, key: Key) -> States:
        chosen = DeviceArray(self._tensor(self.states(probabilities[rows])))
        return self.array(self.uniforms(key, *chosen.shape) < chosen)

    def update(
        self, parameter: Array, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Array:
        return DeviceArray(self._update(parameter, gradient, moments, rule))

    def correlate(self, phases: Phases, offsets: PerLayer) -> tuple[Array, PerLayer]:
        visible, row_weights = phases.visible, self._tensor(phases.row_weights)[:, None]
        pulls = row_weights * (self._tensor(phases.hidden) - self._tensor(offsets.hidden))
        if isinstance(visible, Cells):
            both = visible.transposed().times(torch.cat([pulls, row_weights], 1))
            gradient, seen = both[:, :-1], both[:, -1]
        else:
            seen = row_weights[:, 0] @ self._tensor(visible)
            gradient = self._tensor(visible).T @ pulls
        total = pulls.sum(0)
        gradient.addr_(self._tensor(offsets.visible), total, alpha=-1)
        return DeviceArray(gradient), PerLayer(DeviceArray(seen), DeviceArray(total))

    def move(
        self,
        weights: Weights,
        gradient: Array,
        moments: Moments,
        rule: UpdateRule,
        offsets: PerLayer,
    ) -> PerLayer:
        if rule.l1_squared:
            values = tensor_of(weights.up)
            gradient = gradient - DeviceArray(rule.l1_squared * values.abs().sum(0) * values.sign())
        step = self._update(weights.up, gradient, moments, rule)
        visible, hidden = map(self._tensor, offsets)
        return PerLayer(DeviceArray(step @ hidden), DeviceArray(visible @ step))

    def _update(
        self, parameter: Any, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Tensor:
        kept = (None if x is None else tensor_of(x) for x in moments)
        return functions.update(
            tensor_of(parameter), self._tensor(gradient), *kept, *self._rule(rule)
        )

    def _rule(self, rule: UpdateRule) -> tuple[Tensor, ...]:
        constants = self._constant((rule.momentum, rule.beta2, rule.l2, rule.l1), self.dtype)
        return self._tensor(rule.rate), self._tensor(rule.epsilon), constants

    def _groups(self, edges: np.ndarray) -> tuple[Tensor, int]:
        """The edges on the device, and the size of the largest group."""
        return self._constant(tuple(edges.tolist()), np.int64), int(np.diff(edges).max())

    def _stream(self, key: Key) -> tuple[Tensor, int]:
        """Seeds and salt."""
        if isinstance(key, np.ndarray):
            return tensor_on(self.device, key, np.int64), 0
        return key if isinstance(key, DeviceKey) else (self._constant(0, np.int64), int(key))

    def _in_float64(self, function: Callable[..., Tensor], *arrays: Array) -> Tensor:
        if self.device.type != "mps":
            return function(*map(self._wide, arrays))
        on_host = (torch.from_numpy(np.array(x, np.float64)) for x in arrays)  # MPS has no float64
        return self._wide(function(*on_host).numpy())

    def _constant(self, value: Any, dtype: Any) -> Tensor:
        """Sent to the device once, and kept for as long as a graph may read it."""
        if (name := (value, np.dtype(dtype))) not in self._constants:
            self._constants[name] = tensor_on(self.device, value, dtype)
        return self._constants[name]

    def _tensor(self, values: Any) -> Tensor:
        if isinstance(values, Cells):
            return values.dense()
        return tensor_on(self.device, values, self.dtype)

    def _wide(self, values: Any) -> Tensor:
        return tensor_on(self.device, values, np.float64)


def tensor_of(parameter: Matrix | DeviceArray) -> Tensor:
    return parameter.full if isinstance(parameter, Matrix) else parameter.tensor
