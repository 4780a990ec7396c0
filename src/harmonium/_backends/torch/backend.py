"""The PyTorch back end's side of the seam. Any input may also be a NumPy array."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harmonium._backends.protocol import (
    Array,
    FusedState,
    FusedSteps,
    Moments,
    PerLayer,
    Phases,
    States,
    Step,
    UpdateRule,
    Weights,
)
from harmonium._backends.torch.array import DeviceArray, tensor_on, torch_type
from harmonium._backends.torch.cells import Cells
from harmonium._backends.torch.replay import Repeated
from harmonium._backends.torch.tuning import Tuning
from harmonium._common.keys import DeviceKey, Key

_SHARE_FOR_DATA = 0.5  # of a GPU's free memory
_ROOM_FOR_DATA = 2**28  # bytes, on a device that shares the host's memory
_CELLS_AT_ONCE = 2**18


class Matrix(NamedTuple):
    full: Tensor
    short: Tensor | None = None  # a 16-bit copy, for products with binary states


class TorchBackend:
    """See `Backend`."""

    def __init__(self, device: torch.device, dtype: Any, tuning: Tuning) -> None:
        self.device, self.dtype = device, np.dtype(dtype)
        self._tuning = tuning = tuning if self.dtype == np.float32 else Tuning()
        self._type = torch_type(dtype, device)
        self._bit_type = torch.float16 if tuning.short_product else self._type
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
        if all(map(_is_short, parts)):
            return DeviceArray(torch.cat([part.tensor for part in parts]))
        return DeviceArray(torch.cat(list(map(self._tensor, parts))))

    def matrix(self, values: Any) -> Matrix:
        return Matrix(self.array(values).tensor)

    def matrix_to_numpy(self, matrix: Matrix, shape: tuple[int, int]) -> np.ndarray:
        return np.array(DeviceArray(matrix.full))

    def weights(
        self, values: np.ndarray, *, both_ways: bool = True, rounded_copy: bool = False
    ) -> Weights:
        """Tensor cores serve sampling and AIS too, so `rounded_copy` makes no difference."""
        full = self._tensor(values)
        up = Matrix(full, full.half() if self._tuning.short_product else None)
        down = Matrix(full.T, None if up.short is None else up.short.T)
        return Weights(up, down, values.shape)

    def copy_of(self, weights: Weights) -> Array:
        return DeviceArray(weights.up.full).copy()

    def has_room(self, n_bytes: int) -> bool:
        if self.device.type == "cuda":
            return n_bytes < _SHARE_FOR_DATA * torch.cuda.mem_get_info(self.device)[0]
        return n_bytes < _ROOM_FOR_DATA

    def empty(self, *shape: int) -> Array:
        return DeviceArray(torch.empty(shape, dtype=self._type, device=self.device))

    def repeat(self, step: Step, changed: Callable[[], list[Any]] = list) -> Step:
        return Repeated(self, step, lambda: list(_tensors_in(changed())), self._tuning.record)

    def fuse(self, trained: FusedState) -> FusedSteps | None:
        return None

    def project(self, states: States, matrix: Matrix, bias: Array) -> Array:
        return DeviceArray(self._product(states, matrix).add_(self._tensor(bias)))

    def project_at(self, hidden: Array, matrix: Matrix, cells: States) -> Array:
        hidden = self._tensor(hidden)
        pieces = zip(*(x.split(_CELLS_AT_ONCE) for x in (cells.rows, cells.columns)), strict=True)
        return DeviceArray(torch.cat([(hidden[r] * matrix.full[c]).sum(1) for r, c in pieces]))

    def refill(self, cells: States, values: Array) -> States:
        return replace(cells, values=self._tensor(values))

    def activate(
        self, states: States, matrix: Matrix, bias: Array, key: Key | None, with_means: bool
    ) -> tuple[Array | None, States | None]:
        if key is None:
            return self.sigmoid(self.project(states, matrix, bias)), None
        inputs = self._product(states, matrix)
        given = inputs, self._tensor(bias), *self._stream(key, *inputs.shape)
        means, drawn = self._tuning.activate(*given, self._bit_type)
        return DeviceArray(means) if with_means else None, DeviceArray(drawn)

    def alternate(
        self, states: States, weights: Weights, biases: PerLayer, keys: list[Key]
    ) -> States:
        sides = (weights.up, biases.hidden), (weights.down, biases.visible)
        for key, (matrix, bias) in zip(keys, cycle(sides)):
            states = self.activate(states, matrix, bias, key, False)[1]
        return states

    def dot(self, states: States, vector: Array) -> Array:
        if isinstance(states, Cells):
            return DeviceArray(states.times(self._wide(vector)[:, None])[:, 0])
        return DeviceArray(self._wide(states) @ self._wide(vector))

    def weighted_sum(self, values: Array, row_weights: Array) -> Array:
        return DeviceArray(self._tensor(row_weights) @ self._tensor(values))

    def temper(self, field: Array, base: Array, betas: Array) -> Array:
        return DeviceArray(
            self._tensor(base).lerp(self._tensor(field), self._tensor(betas)[:, None])
        )

    def sigmoid(self, field: Array) -> Array:
        return DeviceArray(self._tensor(field).sigmoid())

    def softplus_sum(self, field: Array) -> Array:
        terms = torch.nn.functional.softplus(self._tensor(field), threshold=40)
        return DeviceArray(terms).sum(axis=1, dtype=np.float64)

    def draw_from_field(self, field: Array, key: Key) -> States:
        given = self._tensor(field), None, *self._stream(key, *field.shape), self._bit_type
        return DeviceArray(self._tuning.activate(*given)[1])

    def softmax(self, field: Array, edges: np.ndarray) -> tuple[Array, Array]:
        grouped, places = self._grouped(field, edges, -np.inf)
        totals = DeviceArray(grouped.logsumexp(2)).sum(axis=1, dtype=np.float64)
        return DeviceArray(grouped.softmax(2).flatten(1)[:, places]), totals

    def draw_from_groups(self, means: Array, edges: np.ndarray, key: Key) -> States:
        grouped, _ = self._grouped(means, edges, 0)
        points = self.uniforms(key, len(means), len(edges) - 1).tensor
        passed = (grouped.cumsum(2) < points[..., None]).sum(2)
        limits = self._constant(tuple(edges.tolist()), np.int64)
        chosen = torch.minimum(limits[:-1] + passed, limits[1:] - 1)
        states = torch.zeros(means.shape, dtype=self._bit_type, device=self.device)
        return DeviceArray(states.scatter_(1, chosen, 1))

    def uniforms(self, key: Key, n_rows: int, n_units: int) -> Array:
        return DeviceArray(self._tuning.uniforms(*self._stream(key, n_rows, n_units), self._type))

    def normals(self, key: Key, n_rows: int, n_units: int) -> Array:
        return DeviceArray((2 * self.uniforms(key, n_rows, n_units).tensor - 1).erfinv() * 2**0.5)

    def draw_from_rows(self, probabilities: Any, rows: np.ndarray, key: Key) -> States:
        chosen = self._tensor(self.states(probabilities[rows]))
        return DeviceArray((self.uniforms(key, *chosen.shape).tensor < chosen).to(self._bit_type))

    def packed(self, values: Any) -> States | None:
        return None

    def update(
        self, parameter: Array, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Array:
        kept = (None if x is None else x.tensor for x in moments)
        return DeviceArray(self._update(Matrix(parameter.tensor), gradient, Moments(*kept), rule))

    def correlate(self, phases: Phases, offsets: PerLayer) -> tuple[Array, PerLayer]:
        visible, row_weights = phases.visible, self._tensor(phases.row_weights)[:, None]
        pulls = row_weights * (self._tensor(phases.hidden) - self._tensor(offsets.hidden))
        if isinstance(visible, Cells):
            both = visible.transposed().times(torch.cat([pulls, row_weights], 1))
            gradient, seen = both[:, :-1], both[:, -1]
        else:
            seen = row_weights[:, 0] @ self._tensor(visible)
            if self._tuning.short_product and _is_short(visible):
                scale = pulls.abs().max().clamp(min=1e-30)  # into the range of 16 bits
                short = (pulls / scale).half()
                gradient = self._tuning.short_product(visible.tensor.T, short).mul_(scale)
            else:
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
        kept = (None if x is None else x.full for x in moments)
        step = self._update(weights.up, gradient, Moments(*kept), rule)
        visible, hidden = map(self._tensor, offsets)
        return PerLayer(DeviceArray(step @ hidden), DeviceArray(visible @ step))

    def ascend(
        self,
        weights: Weights,
        moments: Moments,
        rule: UpdateRule,
        phases: Phases,
        offsets: PerLayer | None,
    ) -> tuple[PerLayer, PerLayer]:
        zero = self._constant(0.0, self.dtype)
        offsets = offsets or PerLayer(*(DeviceArray(zero.expand(n)) for n in weights.shape))
        gradient, sums = self.correlate(phases, offsets)
        return sums, self.move(weights, gradient, moments, rule, offsets)

    def _update(
        self, parameter: Matrix, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Tensor:
        constants = self._constant((rule.momentum, rule.beta2, rule.l2, rule.l1), self.dtype)
        step_size = map(self._tensor, (rule.rate, rule.epsilon))
        return self._tuning.update(
            *parameter, self._tensor(gradient), *moments, *step_size, constants
        )

    def _product(self, states: States, matrix: Matrix) -> Tensor:
        if isinstance(states, Cells):
            return states.times(matrix.full)
        if self._tuning.short_product and matrix.short is not None and _is_short(states):
            return self._tuning.short_product(states.tensor, matrix.short)
        return self._tensor(states) @ matrix.full

    def _grouped(self, values: Array, edges: np.ndarray, filler: float) -> tuple[Tensor, Tensor]:
        """Shape (rows, groups, largest group); and each unit's place in such a row."""
        sizes, values = np.diff(edges), self._tensor(values)
        starts = np.arange(len(sizes)) * sizes.max()
        if (name := edges.tobytes()) not in self._constants:
            places = np.arange(edges[-1]) + (starts - edges[:-1]).repeat(sizes)
            self._constants[name] = tensor_on(self.device, places, np.int64)
        shape = len(values), len(sizes), int(sizes.max())
        grouped = values.new_full((shape[0], shape[1] * shape[2]), filler)
        own = self._constants[name]
        return grouped.index_copy_(1, own, values).view(shape), own

    def _stream(self, key: Key, *shape: int) -> tuple[Tensor, ...]:
        """The tensors that `kernels.uniforms` takes."""
        if not isinstance(key, DeviceKey):
            key = DeviceKey(tensor_on(self.device, key, np.int64), 0)
        counts = (self._constant(range(2 ** int(n).bit_length()), np.int64)[:n] for n in shape)
        return key.seeds, self._constant(key.salt, np.int64), *(x.detach() for x in counts)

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


def _is_short(states: States) -> bool:
    """Only draws of binary states are, and for them 16 bits are exact."""
    return isinstance(states, DeviceArray) and states.tensor.dtype == torch.float16


def _tensors_in(tree: Any) -> Iterator[Tensor]:
    if isinstance(tree, DeviceArray | Tensor):
        yield getattr(tree, "tensor", tree)
    elif tree is not None:
        for branch in tree:
            yield from _tensors_in(branch)
