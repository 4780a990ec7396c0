"""The plain NumPy back end: the reference for the others, and the route for float64."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse, special

from harmonium._backends.protocol import (
    Array,
    Backend,
    Matrix,
    Moments,
    PerLayer,
    Phases,
    Sides,
    States,
    Step,
    UpdateRule,
    Weights,
    is_sparse,
)
from harmonium._common.keys import Key, uniforms

# Added to optimiser moments, which would otherwise decay into slow denormal numbers.
FLOOR = 1e-30
ROOM_FOR_DATA = 2**28  # bytes, in the host's memory
_FEWEST_FOR_PASSES = 1000  # numbers; with fewer, each call of NumPy takes longer than its work
_MOST_EXPONENT = {4: 80.0, 8: 700.0}  # by the bytes of a float


class NumpyBackend(Backend):
    """Dense arrays throughout, except that CSR input stays sparse."""

    is_on_host = True

    def __init__(self, dtype: DTypeLike = np.float64, *, trains: bool = True) -> None:
        """Unless it `trains`, it shares the weights that it is given."""
        self.dtype, self._trains = np.dtype(dtype), trains

    def array(self, values: np.ndarray) -> Array:
        return np.array(values, dtype=self.dtype, order="C")

    def states(self, rows: States) -> States:
        if is_sparse(rows):
            return rows.astype(self.dtype, copy=False)
        return np.ascontiguousarray(rows, dtype=self.dtype)

    def dense(self, states: States, n_units: int) -> np.ndarray:
        return states.toarray() if is_sparse(states) else states

    def stack(self, parts: list[States]) -> States:
        return sparse.vstack(parts, "csr") if is_sparse(parts[0]) else np.concatenate(parts)

    def matrix(self, values: np.ndarray) -> Matrix:
        return self.array(values)

    def matrix_to_numpy(self, matrix: Matrix, shape: tuple[int, int]) -> np.ndarray:
        return matrix.copy()

    def weights(
        self, values: np.ndarray, *, both_ways: bool = True, rounded_copy: bool = False
    ) -> Weights:
        up = self.matrix(values) if self._trains else np.asarray(values, self.dtype)
        return Weights(up, up.T if both_ways else None, up.shape)

    def copy_of(self, weights: Weights) -> Array:
        return self.matrix_to_numpy(weights.up, weights.shape)

    def has_room(self, n_bytes: int) -> bool:
        return n_bytes < ROOM_FOR_DATA

    def empty(self, *shape: int) -> Array:
        return np.empty(shape, self.dtype)

    def zeros(self, length: int) -> Array:
        return np.zeros(length, self.dtype)

    def repeat(self, step: Step, changed: Callable[[], list[Any]] = list) -> Step:
        return step

    def rows_where(self, mask: Array) -> np.ndarray:
        return np.flatnonzero(mask)

    def project(self, states: States, matrix: Matrix, bias: Array) -> Array:
        field = states @ matrix
        field += bias
        return field

    def project_at(self, hidden: Array, matrix: Matrix, cells: sparse.csr_array) -> Array:
        inputs = np.empty(cells.nnz, self.dtype)
        for row, (start, stop) in enumerate(pairwise(cells.indptr)):
            inputs[start:stop] = matrix[cells.indices[start:stop]] @ hidden[row]
        return inputs

    def refill(self, cells: sparse.csr_array, values: Array) -> States:
        states = sparse.csr_array((values, cells.indices, cells.indptr), cells.shape, copy=True)
        states.eliminate_zeros()
        return states

    def dot(self, states: States, vector: Array) -> Array:
        if is_sparse(states):
            return states @ vector.astype(np.float64)
        return np.einsum("ru,u->r", states, vector, dtype=np.float64)

    def weighted_sum(self, values: Array, row_weights: Array) -> Array:
        # Not BLAS, whose order of summation depends on its thread count.
        return np.einsum("r,ru->u", row_weights, values)

    def temper(
        self, field: Array, base: Array, beta: float | Array, *, may_overwrite: bool = False
    ) -> Array:
        return base + np.asarray(beta, self.dtype).reshape(-1, 1) * (field - base)

    def sigmoid(self, field: Array) -> Array:
        if field.size < _FEWEST_FOR_PASSES:
            return special.expit(field)
        # Several times faster than SciPy's in float32. The limit keeps the odds finite.
        odds = np.exp(np.minimum(-field, _MOST_EXPONENT[field.dtype.itemsize]))
        odds += 1
        return np.reciprocal(odds, out=odds)

    def softplus_sum(self, field: Array) -> Array:
        terms = np.log1p(np.exp(-np.abs(field)))  # several times faster than np.logaddexp
        terms += np.maximum(field, 0)
        return terms.sum(axis=1, dtype=np.float64)

    def draw_from_field(self, field: Array, key: Key) -> States:
        return (uniforms(key, *field.shape) < self.sigmoid(field)).astype(self.dtype)

    def softmax(self, field: Array, edges: np.ndarray) -> tuple[Array, Array]:
        starts, sizes = edges[:-1], np.diff(edges)
        largest = np.maximum.reduceat(field, starts, axis=1)
        terms = np.exp(field - largest.repeat(sizes, axis=1))
        totals = np.add.reduceat(terms, starts, axis=1)
        terms /= totals.repeat(sizes, axis=1)
        return terms, (largest + np.log(totals)).sum(axis=1, dtype=np.float64)

    def draw_from_groups(self, means: Array, edges: np.ndarray, key: Key) -> States:
        states, points = np.zeros_like(means), uniforms(key, len(means), len(edges) - 1)
        for (start, stop), point in zip(pairwise(edges), points.T, strict=True):
            passed = means[:, start : stop - 1].cumsum(axis=1) < point[:, None]
            states[np.arange(len(means)), start + passed.sum(axis=1)] = 1
        return states

    def gaussian_draw(self, field: Array, spread: Array, key: Key) -> Array:
        return (field * spread + special.ndtri(self.uniforms(key, *field.shape))) * spread

    # Far below zero these three formulas cancel, so they use float64.
    def rectified_mean(self, field: Array, spread: Array) -> Array:
        z = field.astype(np.float64) * spread
        return self.array((z + np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))) * spread)

    def rectified_draw(self, field: Array, spread: Array, key: Key) -> Array:
        z = field.astype(np.float64) * spread
        log_tail = np.log(self.uniforms(key, *z.shape)) + special.log_ndtr(z)
        return self.array(np.maximum(z - special.ndtri_exp(log_tail), 0) * spread)

    def rectified_log_mass(self, field: Array, spread: Array) -> Array:
        z = field.astype(np.float64) * spread
        return (z * z / 2 + special.log_ndtr(z)).sum(axis=1)

    def rectified_pair(self, fields: tuple[Array, Array], spreads: tuple[Array, Array]) -> Sides:
        def log_masses(field: Array, spread: Array) -> Array:
            z = field.astype(np.float64) * spread
            return z * z / 2 + special.log_ndtr(z) + np.log(np.sqrt(2 * np.pi) * spread)

        above, below = map(log_masses, fields, spreads)
        share, log_mass = special.expit(above - below), np.logaddexp(above, below).sum(axis=1)
        mean_above, mean_below = map(self.rectified_mean, fields, spreads)
        return Sides(self.array(share), mean_above, mean_below, log_mass)

    def uniforms(self, key: Key, n_rows: int, n_units: int) -> Array:
        return self.array(uniforms(key, n_rows, n_units))

    def draw_from_rows(self, probabilities: States, rows: np.ndarray, key: Key) -> States:
        chosen = self.dense(probabilities[rows], probabilities.shape[1])
        has_grey = ((chosen > 0) & (chosen < 1)).any()
        return ((uniforms(key, *chosen.shape) if has_grey else 0) < chosen).astype(self.dtype)

    def update(
        self, parameter: Array, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Array:
        velocity, mean_square = moments
        if rule.l1_squared:
            sizes = np.abs(parameter).sum(axis=-2, keepdims=True)
            gradient = gradient - rule.l1_squared * sizes * np.sign(parameter)
        if rule.l2 or rule.l1:
            gradient = gradient - rule.l2 * parameter - rule.l1 * np.sign(parameter)
        if velocity is not None:
            velocity *= rule.momentum
            velocity += gradient + FLOOR
        step = rule.rate * (gradient if velocity is None else velocity)
        if mean_square is not None:
            mean_square *= rule.beta2
            mean_square += (1 - rule.beta2) * gradient * gradient + FLOOR
            step /= np.sqrt(mean_square) + rule.epsilon
        parameter += step
        return step

    def correlate(self, phases: Phases, offsets: PerLayer) -> tuple[Array, PerLayer]:
        pulls = phases.row_weights[:, None] * (phases.hidden - offsets.hidden)
        sums = PerLayer(phases.row_weights @ phases.visible, pulls.sum(axis=0))
        return phases.visible.T @ pulls - np.outer(offsets.visible, sums.hidden), sums

    def move(
        self,
        weights: Weights,
        gradient: Array,
        moments: Moments,
        rule: UpdateRule,
        offsets: PerLayer,
    ) -> PerLayer:
        step = self.update(weights.up, gradient, moments, rule)
        return PerLayer(step @ offsets.hidden, offsets.visible @ step)
