"""The Numba back end's side of the seam: it allocates results and picks kernels."""

from typing import Any

import numpy as np
from scipy import sparse

from harmonium._backends.numba import (
    annealing,
    ascend,
    binary,
    chains,
    columns,
    continuous,
    dense,
    fused,
    groups,
    layout,
    pointwise,
    project,
    rounded,
)
from harmonium._backends.numba.arguments import (
    as_bits,
    as_floats,
    as_integers,
    as_packed,
    as_rows,
    as_words,
    by_layout,
    known_bits,
    listed,
    or_empty,
    read_only,
    sides_of,
    states_of,
    stream,
    streams,
)
from harmonium._backends.numba.pairs import ascend_pairs
from harmonium._backends.numba.short_lists import LONGEST_ROW
from harmonium._backends.numba.sites import sweeps
from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import (
    Array,
    DoubleReluShape,
    FusedState,
    FusedSteps,
    Matrix,
    Mix,
    Moments,
    Pairs,
    PerLayer,
    Phases,
    RoundedCopy,
    Sides,
    Sites,
    States,
    Tempered,
    TwoValued,
    UpdateRule,
    Updates,
    Weights,
    is_sparse,
)
from harmonium._common.keys import LANES, Key

_NO_ROWS = np.empty((0, 0), np.float32)
_NO_VECTOR = np.empty(0, np.float32)
_NO_OFFSETS = _NO_VECTOR, _NO_VECTOR
# Below these sizes, waking threads costs more than it saves.
_THREADED_PRODUCT = 500_000  # rows x weights
_THREADED_POINTWISE = 8_000  # rows x units
_FEWEST_ROUNDED, _FEWEST_ROUGH = 2**11, 2**15  # weights; a smaller model's time goes elsewhere
_LARGEST_ROUNDED = 200.0  # a weight that was set by hand could make the unit too coarse
_MOST_UNEVEN = 8  # the heaviest row's weight over the mean, beyond which rounding would lose rows


class NumbaBackend(NumpyBackend):
    """Float32 kernels for everything of a weight matrix's size; NumPy for vectors.

    No result depends on `n_threads`. See `Backend`.
    """

    def __init__(self, n_threads: int = 1, *, is_rough: bool = False) -> None:
        super().__init__(np.float32)
        self.n_threads, self._is_rough = n_threads, is_rough

    def rough(self) -> "NumbaBackend":
        return type(self)(self.n_threads, is_rough=True)

    def _threads(self, work: int, worthwhile: int = _THREADED_POINTWISE) -> int:
        return self.n_threads if work >= worthwhile else 1

    def dense(self, states: States, n_units: int) -> np.ndarray:
        if layout.is_packed(states):
            return layout.unpack(states, n_units)
        return super().dense(states, n_units)

    def masked(self, states: States, mask: States) -> States:
        return states & mask if layout.is_packed(states) else states * mask

    def matrix(self, values: np.ndarray) -> Matrix:
        return layout.to_tiles(np.asarray(values))

    def matrix_to_numpy(self, matrix: Matrix, shape: tuple[int, int]) -> np.ndarray:
        return layout.from_tiles(rounded.exact(matrix), shape)

    def weights(
        self, values: np.ndarray, *, both_ways: bool = True, rounded_copy: bool = False
    ) -> Weights:
        up = self.matrix(values)
        if rounded_copy and _suits_rounding(values):
            return Weights(*rounded.Rounding(up).both_ways(), values.shape)
        return Weights(up, layout.transposed(up) if both_ways else None, values.shape)

    def rounded(self, weights: Weights) -> RoundedCopy | None:
        if np.prod(weights.shape) < _FEWEST_ROUNDED or max(weights.shape) > LONGEST_ROW:
            return None
        whole = rounded.Rounding(rounded.exact(weights.up))
        copy = Weights(*whole.both_ways(), weights.shape)
        return RoundedCopy(copy, 1 / whole.scale, self._anneal)

    def _anneal(
        self,
        machine: TwoValued,
        base: Array,
        start: tuple[States, Array],
        betas: np.ndarray,
        keys: list[Key],
        with_gains: bool,
    ) -> tuple[Array, States, Array]:
        (visible, field), off = start, machine.offs[0]
        given = known_bits(visible, off), as_floats(field)
        moved = tuple(map(np.empty_like, given)) if keys else given
        gains = np.empty(((len(betas) - 1) * with_gains, len(field)))
        work = len(field) * machine.weights.up.size * (1 + len(keys))
        annealing.steps(
            self._threads(work, _THREADED_PRODUCT),
            given,
            tuple(rounded.side(*side) for side in sides_of(machine)),
            as_floats(base),
            as_floats(betas),
            streams(keys),
            gains,
            moved,
        )
        return gains, states_of(moved[0], off, len(base)) if keys else visible, moved[1]

    def fuse(self, trained: FusedState) -> FusedSteps | None:
        if not isinstance(trained.weights.up, rounded.Rounded) or trained.groups is not None:
            return None
        whole, (of_weights, *of_biases) = trained.weights.up.whole, trained.moments
        matrices = whole.tiles, *map(or_empty, (None, *of_weights))
        layers = tuple(
            (bias, offset, *(_NO_VECTOR if moment is None else moment for moment in moments))
            for bias, offset, moments in zip(
                trained.biases, trained.offsets or _NO_OFFSETS, of_biases, strict=True
            )
        )
        pull, offs = 1 - trained.offset_decay, trained.offs

        def steps(persistent: States, updates: Updates) -> States:
            threads = self._threads(len(persistent) * whole.tiles.size, _THREADED_PRODUCT)
            (data, weights, edges, *each), hidden = updates, known_bits(persistent, offs[1])
            own = slice(edges[0], edges[-1])
            rows, each = (known_bits(data[own], offs[0]), weights[own]), [edges - edges[0], *each]
            while len(each[-1]):
                copies = whole.up, whole.down, whole.peaks, whole.scale
                state = matrices, copies, layers, pull, tuple(map(np.float32, offs)), hidden
                n_made, scale, hidden, samples = fused.steps(threads, *state, (*rows, *each))
                each = [x[n_made:] for x in each]
                if scale != whole.scale:
                    whole.round_at(scale)
            persistent[:] = states_of(hidden, offs[1], trained.weights.shape[1])
            return states_of(samples, offs[0], trained.weights.shape[0])

        return steps

    def project(self, states: States, matrix: Matrix, bias: Array) -> Array:
        if bias.ndim == 2:
            field = self.project(states, matrix, np.zeros(bias.shape[1], np.float32))
            return np.add(field, bias, out=field)
        field, bias = np.empty((states.shape[0], len(bias)), np.float32), as_floats(bias)
        if (bits := as_bits(states, matrix)) is not None:
            self._run(bits[0], [(matrix, bias, bits[1], 0)], [], False, field)
            return field
        threads = self._threads(len(field) * matrix.size, _THREADED_PRODUCT)
        matrix = rounded.exact(matrix)
        if is_sparse(states):
            rows = states if states.has_sorted_indices else states.sorted_indices()
            project.from_csr(threads, *listed(rows), matrix, bias, field)
        elif _is_crowded(states):
            is_rough = self._is_rough and matrix.size >= _FEWEST_ROUGH
            (dense.project_roughly if is_rough else dense.project)(
                threads, read_only(states), matrix, bias, field
            )
        else:
            project.from_dense(threads, read_only(states), matrix, bias, field)
        return field

    def project_at(self, hidden: Array, matrix: Matrix, cells: sparse.csr_array) -> Array:
        inputs = np.zeros(cells.nnz, np.float32)
        threads = self._threads(cells.nnz * hidden.shape[1], _THREADED_PRODUCT)
        project.at_cells(threads, *listed(cells)[:2], read_only(hidden), matrix, inputs)
        return inputs

    def activate(
        self, states: States, matrix: Matrix, bias: Array, key: Key | None, with_means: bool
    ) -> tuple[Array | None, States | None]:
        bits = as_bits(states, matrix) if bias.ndim == 1 else None
        if bits is None or not _has_a_stream(matrix, key):
            return super().activate(states, matrix, bias, key, with_means)
        means = np.empty((len(states), len(bias)), np.float32) if with_means else _NO_ROWS
        keys = [] if key is None else [key]
        drawn = self._run(bits[0], [(matrix, as_floats(bias), bits[1], 0)], keys, True, means)
        return means if with_means else None, drawn if keys else None

    def alternate(self, states: States, machine: TwoValued, keys: list[Key]) -> States | None:
        weights, _, offs = machine
        if any(offs) and not isinstance(weights.up, rounded.Rounded):
            return None
        bits = as_bits(states, weights.up)
        if bits is None or bits[1] != offs[0] or not _has_a_stream(weights.up, keys[0]):
            return None
        sides = sides_of(machine)
        last = sides[1 - len(keys) % 2]
        return states_of(self._run(bits[0], sides, keys, True, _NO_ROWS), last[3], len(last[1]))

    def _run(
        self, words: States, sides: list[tuple], keys: list[Key], are_means: bool, values: Array
    ) -> States:
        """`chains.run` or `binary.run`. One side may stand for both."""
        threads = self._threads(len(words) * sides[0][0].size, _THREADED_PRODUCT)
        if isinstance(sides[0][0], rounded.Rounded):
            own = [rounded.side(*side) for side in sides]
            kernel, numbers = chains.run, np.array(keys, np.int64)
        else:
            own = [side[:2] for side in sides]
            kernel, numbers = binary.run, streams(keys)
        return kernel(threads, words, (own[0], own[-1]), numbers, are_means, values)

    def dot(self, states: States, vector: Array) -> Array:
        if layout.is_packed(states):
            binary.dot(as_words(states), as_floats(vector), sums := np.empty(len(states)))
            return sums
        return super().dot(states, vector)

    def temper(
        self, field: Array, base: Array, beta: float | Array, *, may_overwrite: bool = False
    ) -> Array:
        field = as_floats(field)
        betas = np.full(max(len(field), np.size(beta)), beta, np.float32)
        is_reused = may_overwrite and len(field) == len(betas)
        tempered = field if is_reused else np.empty((len(betas), field.shape[1]), np.float32)
        pointwise.temper(self._threads(tempered.size), field, as_floats(base), betas, tempered)
        return tempered

    def sigmoid(self, field: Array) -> Array:
        means = np.empty(field.shape, np.float32)
        pointwise.sigmoid(self._threads(field.size), as_floats(field), means)
        return means

    def softplus_sum(self, field: Array) -> Array:
        sums = np.empty(len(field))
        pointwise.softplus_sum(self._threads(field.size), as_floats(field), sums)
        return sums

    def draw_from_field(self, field: Array, key: Key) -> States:
        words = np.empty((len(field), layout.n_words(field.shape[1])), np.uint64)
        pointwise.draw_from_field(self._threads(field.size), as_floats(field), stream(key), words)
        return words

    def softmax(self, field: Array, edges: np.ndarray) -> tuple[Array, Array]:
        means, sums = np.empty(field.shape, np.float32), np.empty(len(field))
        groups.softmax(self._threads(field.size), as_floats(field), as_integers(edges), means, sums)
        return means, sums

    def draw_from_groups(self, means: Array, edges: np.ndarray, key: Key) -> States:
        return self._draw_groups(means, False, edges, key)

    def draw_categories(self, field: Array, edges: np.ndarray, key: Key) -> States:
        return self._draw_groups(field, True, edges, key)

    def draw_categories_given(
        self, hidden: States, weights: Weights, field: Tempered, edges: np.ndarray, key: Key
    ) -> States | None:
        is_dense = not (is_sparse(hidden) or layout.is_packed(hidden)) and len(hidden) >= LANES
        if not is_dense or field.bias.ndim == 2 or isinstance(weights.up, rounded.Rounded):
            return None
        words = np.empty((len(hidden), layout.n_words(weights.shape[0])), np.uint64)
        betas = np.full(len(hidden), field.beta, np.float32)
        given = as_floats(hidden), weights.up, (as_floats(field.bias), as_floats(field.base), betas)
        threads = self._threads(len(hidden) * weights.up.size, _THREADED_PRODUCT)
        columns.draw_groups_given(threads, *given, as_integers(edges), stream(key), words)
        return words

    def _draw_groups(self, values: Array, are_fields: bool, edges: np.ndarray, key: Key) -> States:
        words = np.empty((len(values), layout.n_words(values.shape[1])), np.uint64)
        given = as_floats(values), are_fields, as_integers(edges), stream(key)
        columns.draw_groups(self._threads(values.size), *given, words)
        return words

    def gaussian_draw(self, field: Array, spread: Array, key: Key) -> Array:
        return self._by_unit(continuous.gaussian_draw, field, spread, stream(key))

    def rectified_mean(self, field: Array, spread: Array) -> Array:
        return self._by_unit(continuous.rectified_mean, field, spread)

    def rectified_draw(self, field: Array, spread: Array, key: Key) -> Array:
        return self._by_unit(continuous.rectified_draw, field, spread, stream(key))

    def rectified_log_mass(self, field: Array, spread: Array) -> Array:
        sums, threads = np.empty(len(field)), self._threads(field.size)
        continuous.rectified_log_mass(threads, as_floats(field), as_rows(spread, field), sums)
        return sums

    def rectified_pair(self, fields: tuple[Array, Array], spreads: tuple[Array, Array]) -> Sides:
        field, floats = fields[0], tuple(map(as_floats, fields))
        share, above, below = np.empty((3, *field.shape), np.float32)
        sides = Sides(share, above, below, np.empty(len(field)))
        rows = tuple(as_rows(spread, field) for spread in spreads)
        continuous.rectified_pair(self._threads(field.size), floats, rows, tuple(sides))
        return sides

    def double_relu_draw(
        self, field: Array, shape: DoubleReluShape, keys: tuple[Key, Key]
    ) -> Array:
        drawn = np.empty(field.shape, np.float32)
        self._double_relu(field, shape, keys, drawn, np.empty(0))
        return drawn

    def double_relu_log_mass(self, field: Array, shape: DoubleReluShape) -> Array:
        self._double_relu(field, shape, (0, 0), _NO_ROWS, sums := np.empty(len(field)))
        return sums

    def _double_relu(self, field: Array, shape: DoubleReluShape, keys: tuple, *out: Array) -> None:
        rows = tuple(as_rows(x, field) for x in np.broadcast_arrays(*shape))
        given = as_floats(field), rows, tuple(map(stream, keys))
        continuous.double_relu(self._threads(field.size), *given, *out)

    def draw_mixed(self, field: Array, mix: Mix, precision: Array | None, keys: list[Key]) -> Array:
        drawn = np.empty(field.shape, np.float32)
        precisions = as_rows(np.ones(1) if precision is None else precision, field)
        given = as_floats(field), *map(as_integers, mix), precisions, streams(keys)
        columns.draw_mixed(self._threads(LANES * len(field)), *given, drawn)
        return drawn

    def sweep_sites(
        self,
        sites: Sites,
        couplings: Weights,
        columns: tuple[np.ndarray, np.ndarray],
        outside: Array,
        beta: float | Array,
        keys: list[Key],
    ) -> Sites:
        moved = Sites(*map(self.array, sites))
        (n_rows, width), (edges, spans) = moved.states.shape, columns
        threads = self._threads(len(keys) * n_rows * width)
        fields = as_floats(outside).reshape(-1, width), np.full(n_rows, beta, np.float32)
        given = couplings.up, as_integers(edges), as_floats(spans), *fields, streams(keys)
        if keys:
            sweeps(threads, *given, *moved)
        return moved

    def ascend_couplings(
        self,
        couplings: Weights,
        moments: Moments,
        rule: UpdateRule,
        pairs: Pairs,
        columns: np.ndarray,
    ) -> bool:
        threads = self._threads(len(pairs.states) * couplings.up.size, _THREADED_PRODUCT)
        matrices, vectors = (couplings.up, *map(or_empty, moments)), (*pairs[1:], columns)
        given = tuple(map(float, rule[:6])), known_bits(pairs.states, 0), *map(as_floats, vectors)
        ascend_pairs(threads, matrices, *given)
        return True

    def _by_unit(self, kernel: Any, field: Array, spread: Array, *key: Any) -> Array:
        result = np.empty(field.shape, np.float32)
        kernel(self._threads(field.size), as_floats(field), as_rows(spread, field), *key, result)
        return result

    def uniforms(self, key: Key, n_rows: int, n_units: int) -> Array:
        values = np.empty((n_rows, n_units), np.float32)
        pointwise.noise(self._threads(values.size), stream(key), values)
        return values

    def draw_from_rows(self, probabilities: States, rows: np.ndarray, key: Key) -> States:
        n_units = probabilities.shape[1]
        words = np.empty((len(rows), layout.n_words(n_units)), np.uint64)
        if is_sparse(probabilities):
            spread = np.zeros(words.shape[1] * LANES, np.float32)
            pointwise.draw_from_csr(*listed(probabilities[rows]), stream(key), spread, words)
            return words
        if probabilities.dtype != self.dtype or not probabilities.flags.c_contiguous:
            probabilities, rows = self.states(probabilities[rows]), np.arange(len(rows))
        threads = self._threads(len(rows) * n_units)
        given = read_only(probabilities), as_integers(rows), stream(key)
        pointwise.draw_from_rows(threads, *given, words)
        return words

    def packed(self, values: States) -> States | None:
        if is_sparse(values):
            rows = np.arange(values.shape[0])
            return self.draw_from_rows(values, rows, 0) if (values.data == 1).all() else None
        return as_packed(values, 0.0)

    def update(
        self, parameter: Array, gradient: Array, moments: Moments, rule: UpdateRule
    ) -> Array:
        if parameter.ndim > 1:
            return super().update(parameter, gradient, moments, rule)
        step = np.array(gradient, np.float32)
        kept = (_NO_VECTOR if moment is None else moment for moment in moments)
        ascend.update(parameter, step, *kept, tuple(map(float, rule[:6])))
        return step

    def correlate(self, phases: Phases, offsets: PerLayer) -> tuple[Array, PerLayer]:
        """The fused kernel gives the gradient as a plain step from zero."""
        shape = len(offsets.visible), len(offsets.hidden)
        zeros = self.weights(np.zeros(shape, np.float32), both_ways=False)
        return zeros.up, self.ascend(zeros, Moments(None, None), UpdateRule(1.0), phases, offsets)[
            0
        ]

    def move(
        self,
        weights: Weights,
        gradient: Array,
        moments: Moments,
        rule: UpdateRule,
        offsets: PerLayer,
    ) -> PerLayer:
        tiles = rounded.exact(weights.up)
        step = layout.from_tiles(self.update(tiles, gradient, moments, rule), weights.shape)
        if isinstance(weights.up, rounded.Rounded):
            weights.up.whole.refresh()
        elif weights.down is not None:
            weights.down[:] = layout.transposed(tiles)
        visible = np.einsum("vh,h->v", step, offsets.hidden)
        return PerLayer(visible, self.weighted_sum(step, offsets.visible))

    def ascend(
        self,
        weights: Weights,
        moments: Moments,
        rule: UpdateRule,
        phases: Phases,
        offsets: PerLayer | None,
    ) -> tuple[PerLayer, PerLayer]:
        (states, means, row_weights), up, down = phases, weights.up, weights.down
        whole, copies, off = None, None, 0.0
        if isinstance(up, rounded.Rounded):
            bits = as_bits(states, up) if len(means) <= LONGEST_ROW else None
            whole, up, down = up.whole, up.whole.tiles, None
            if bits is not None and _are_even(row_weights):
                (states, off), copies = bits, (whole.up, whole.down, whole.peaks, whole.scale)
        sums = PerLayer(*(np.empty(n, np.float32) for n in weights.shape))
        n_slots = (len(up), up.shape[1] // LANES) if offsets else (0, 0)
        shifts = tuple(
            np.empty(shape, np.float32) for shape in zip(n_slots, weights.shape, strict=True)
        )
        ascend.ascend(
            self._threads(len(means) * up.size, _THREADED_PRODUCT),
            (up, or_empty(down), or_empty(moments[0]), or_empty(moments[1])),
            copies,
            tuple(map(float, rule[:6])),
            rule.l1_squared * np.abs(up).sum(axis=1).ravel() if rule.l1_squared else _NO_VECTOR,
            *by_layout(states, np.float32(off)),
            as_floats(means),
            as_floats(row_weights),
            tuple(map(as_floats, offsets or _NO_OFFSETS)),
            tuple(sums),
            shifts,
        )
        if whole and copies:
            whole.rescale()
        elif whole:
            whole.refresh()
        return sums, PerLayer(*(x.sum(axis=0) for x in shifts))


def _has_a_stream(matrix: Matrix, key: Key | None) -> bool:
    """A tape cannot give each row a key of its own."""
    return not (isinstance(matrix, rounded.Rounded) and isinstance(key, np.ndarray))


def _are_even(row_weights: np.ndarray) -> bool:
    sizes = np.abs(row_weights)
    return bool(sizes.max() * len(sizes) < _MOST_UNEVEN * sizes.sum())


def _suits_rounding(weights: np.ndarray) -> bool:
    has_the_shape = weights.size >= _FEWEST_ROUNDED and max(weights.shape) <= LONGEST_ROW
    return has_the_shape and max(weights.max(), -weights.min()) <= _LARGEST_ROUNDED


def _is_crowded(states: np.ndarray) -> bool:
    """Whether the dense kernel, which is faster for each term, wins against skipping the zeros."""
    some = states[::16]
    return bool(np.count_nonzero(some != 0) > some.size / 3)
