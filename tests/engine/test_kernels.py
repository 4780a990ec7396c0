"""Each Numba kernel against the NumPy back end, and against itself on other thread counts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.numba.rounded import Rounding
from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import (
    MIXABLE,
    Moments,
    PerLayer,
    Phases,
    Tempered,
    TwoValued,
    UpdateRule,
    Weights,
)
from harmonium._common.keys import uniforms
from harmonium._units.double_relu import DoubleRelu
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout


class Threaded(NumbaBackend):
    def _threads(self, *_):
        return 5


REFERENCE, SERIAL, THREADED = NumpyBackend(), NumbaBackend(), Threaded()
widths = st.sampled_from([1, 7, 63, 64, 65, 130, 300])
heights = st.sampled_from([1, 3, 64, 65, 257, 600])
densities = st.sampled_from([0.0, 0.02, 0.5, 1.0])
rngs = st.integers(0, 2**32).map(np.random.default_rng)


def agree(compute, atol=1e-5):
    """`compute` maps a back end to a list of arrays."""
    results = (compute(backend) for backend in (REFERENCE, SERIAL, THREADED))
    for expected, serial, threaded in zip(*results, strict=True):
        assert_allclose(serial, expected, rtol=1e-5, atol=atol)
        assert_array_equal(threaded, serial)


def packed(backend, bits):
    return backend.draw_from_rows(bits.astype(np.float32), np.arange(len(bits)), 0)


@given(heights, widths, widths, densities, rngs)
def test_project_in_every_layout_and_both_directions(n_rows, n_in, n_out, density, rng):
    bits = rng.random((n_rows, n_in)) < density
    grey = bits * rng.random(bits.shape)
    matrix, bias = rng.normal(size=(n_in, n_out)), rng.normal(size=n_out)

    def compute(b):
        layouts = packed(b, bits), b.states(grey), b.states(sparse.csr_array(grey))
        sides = b.weights(matrix).up, b.weights(matrix.T).down
        fields = [b.project(states, side, b.array(bias)) for states in layouts for side in sides]
        return [*fields, *(b.dot(states, b.array(matrix[:, 0])) for states in layouts)]

    agree(compute, atol=1e-4)


def test_a_rows_field_is_the_same_from_the_dense_and_the_sparse_kernel():
    rng = np.random.default_rng(0)
    states, matrix, bias = (rng.random(shape, np.float32) for shape in ((9, 150), (150, 70), 70))
    among_zeros = np.vstack([states, np.zeros((200, 150), np.float32)])
    fields = (SERIAL.project(x, SERIAL.matrix(matrix), bias)[:9] for x in (states, among_zeros))
    assert_array_equal(*fields)


@given(heights, st.lists(st.integers(1, 70), min_size=1, max_size=4), rngs)
def test_groups(n_rows, sizes, rng):
    edges = np.cumsum([0, *sizes])
    field = 5 * rng.normal(size=(n_rows, edges[-1]))
    agree(lambda b: b.softmax(b.array(field), edges))
    means = SERIAL.softmax(SERIAL.array(field), edges)[0]
    agree(lambda b: [b.dense(b.draw_from_groups(means, edges, 3), edges[-1])])
    agree(lambda b: [b.dense(b.draw_categories(b.array(field), edges, 3), edges[-1])])


@pytest.mark.parametrize("limits", [(-1000, -30), (-30, -3), (-3, 3), (3, 1000)])
@pytest.mark.parametrize("n_spreads", [1, 99])
def test_rectified_units(limits, n_spreads):
    rng = np.random.default_rng(0)
    spread = rng.uniform(0.5, 2, (n_spreads, 130)).astype(np.float32)
    field = (rng.uniform(*limits, (99, 130)) / spread).astype(np.float32)
    means = REFERENCE.rectified_mean(field, spread)
    agree(lambda b: [b.rectified_mean(field, spread)], atol=0)
    agree(lambda b: [b.rectified_log_mass(field, spread)], atol=1e-4)
    # Far below zero, draws are as tiny as their means.
    agree(lambda b: [b.rectified_draw(field, spread, 5) / np.minimum(means, spread)], atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 130, 300), (300, 600, 65)])
@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_rough_products_have_12_bits_and_never_overflow(shape, spread):
    rng, (n_rows, n_in, n_out) = np.random.default_rng(0), shape
    states = rng.normal(1, spread, (n_rows, n_in)) * rng.lognormal(0, 3, (n_rows, 1))
    matrix = rng.normal(-1, spread, (n_in, n_out)) * rng.lognormal(0, 3, n_out)
    serial, threaded = (
        b.rough().project(b.states(states), b.matrix(matrix), b.array(np.zeros(n_out)))
        for b in (SERIAL, THREADED)
    )
    peaks = np.outer(np.abs(states).max(axis=1), np.abs(matrix).max(axis=0))
    assert 0 < np.abs((serial - states @ matrix) / peaks).max() < 2**-12 * np.sqrt(n_in)
    assert_array_equal(threaded, serial)


@given(heights, widths)
def test_noise(n_rows, width):
    agree(
        lambda b: [
            b.uniforms(7, n_rows, width),
            b.gaussian_draw(b.array(np.ones((n_rows, width))), b.array(np.full(width, 0.5)), 7),
        ],
        atol=1e-4,
    )


@given(st.sampled_from([1, 65, 300]), widths, widths, st.sampled_from([0.2, 3.0]), rngs)
@pytest.mark.parametrize("is_rounded", [False, True])
def test_the_fused_chain_equals_its_half_steps(is_rounded, n_rows, n_in, n_out, scale, rng):
    """Large weights make few flips, and small ones many."""
    start = packed(SERIAL, rng.random((n_rows, n_in)) < 0.5)
    weights = SERIAL.weights(scale * rng.normal(size=(n_in, n_out)))
    if is_rounded:
        weights = Weights(*Rounding(weights.up).both_ways(), weights.shape)
    biases = PerLayer(*(SERIAL.array(rng.normal(size=n)) for n in (n_in, n_out)))
    states, sides = start, [(weights.up, biases.hidden), (weights.down, biases.visible)]
    for key in range(7):
        states = SERIAL.activate(states, *sides[key % 2], key, False)[1]
    for b in SERIAL, THREADED:
        found = b.alternate(start, TwoValued(weights, biases, (0, 0)), list(range(7)))
        assert_array_equal(found, states)


@given(heights, widths, st.booleans(), rngs)
def test_double_relu_units(n_rows, width, is_tempered, rng):
    field = (rng.normal(size=(n_rows, width)) * rng.choice([1, 30], width)).astype(np.float32)
    shape = (n_rows, width) if is_tempered else width
    values = {name: rng.uniform(0.3, 3, shape) for name in DoubleRelu.parameters}
    values["kink"] = rng.uniform(-4, 4, shape)

    def units(b):
        return DoubleRelu(b, np.arange(width + 1), {n: b.array(x) for n, x in values.items()})

    agree(lambda b: [units(b).log_normalizer(b.array(field))], atol=1e-4)
    expected, serial, threaded = (units(b).draw(field, 3) for b in (REFERENCE, SERIAL, THREADED))
    assert (np.abs(serial - expected) > 2e-3).sum() <= 1  # rounding may tip a side
    assert_array_equal(threaded, serial)


@given(heights, st.sampled_from([2, 9, 400]), st.booleans(), rngs)
def test_a_mixed_layer(n_rows, n_columns, is_tempered, rng):
    families = np.append(rng.choice(MIXABLE, n_columns - 2), ["gaussian", "categorical"])
    layout = Layout(families, np.where(families == "categorical", rng.integers(1, 6, n_columns), 1))
    field, precision = rng.normal(size=(n_rows, layout.width)), rng.uniform(1, 9, layout.width)
    beta = rng.random(n_rows) if is_tempered else 1.0
    key = rng.integers(2**63, size=n_rows, dtype=np.uint64) if is_tempered else 5

    def compute(b):
        layer = Layer.on(b, layout, field[0], {"precision": precision})
        return [layer.tempered(beta).draw(b.array(field), key)]

    agree(compute, atol=1e-4)


@given(
    st.sampled_from([64, 257]), widths, st.lists(st.integers(1, 70), min_size=1, max_size=4), rngs
)
def test_the_fused_draw_of_categories_equals_its_parts(n_rows, n_hidden, sizes, rng):
    edges, hidden = np.cumsum([0, *sizes]), SERIAL.array(rng.normal(size=(n_rows, n_hidden)))
    weights = SERIAL.weights(0.2 * rng.normal(size=(edges[-1], n_hidden)))
    bias, base = SERIAL.array(rng.normal(size=(2, edges[-1])))
    betas = SERIAL.array(rng.random(n_rows))
    field = SERIAL.temper(SERIAL.project(hidden, weights.down, bias), base, betas)
    for b in SERIAL, THREADED:
        found = b.draw_categories_given(hidden, weights, Tempered(bias, base, betas), edges, 3)
        assert_array_equal(found, SERIAL.draw_categories(field, edges, 3))


@given(heights, widths, st.sampled_from([0.1, 5, 1000]), rngs)
def test_pointwise(n_rows, width, scale, rng):
    field = (scale * rng.normal(size=(n_rows, width))).astype(np.float32)
    base, betas = rng.normal(size=width), rng.random(n_rows)

    def compute(b):
        x = b.array(field)
        tempered = (b.temper(rows, b.array(base), b.array(betas)) for rows in (x, x[:1]))
        return b.sigmoid(x), b.softplus_sum(x), *tempered

    agree(compute)


def test_sigmoid_keeps_its_relative_precision_in_the_tail():
    field = np.linspace(-39, 39, 10_001, dtype=np.float32)[None]
    assert_allclose(SERIAL.sigmoid(field), REFERENCE.sigmoid(field.astype(float)), rtol=5e-7)


@given(heights, widths, st.booleans(), rngs)
def test_draws_follow_the_reference_stream(n_rows, width, key_for_each_row, rng):
    field = rng.normal(size=(n_rows, width)).astype(np.float32)
    key = rng.integers(2**63, size=n_rows, dtype=np.uint64) if key_for_each_row else 2**62 + 5
    margin = REFERENCE.sigmoid(field) - uniforms(key, n_rows, width)
    for backend in (SERIAL, THREADED):
        drawn = backend.dense(backend.draw_from_field(field, key), 64 * -(-width // 64))
        assert ((drawn[:, :width] == (margin > 0)) | (np.abs(margin) < 1e-6)).all()
        assert not drawn[:, width:].any()


@given(heights, widths, st.sampled_from([np.array, np.asfortranarray, sparse.csr_array]), rngs)
def test_draws_from_grey_rows(n_rows, width, container, rng):
    chances = rng.uniform(-1, 2, (n_rows, width)).clip(0, 1).astype(np.float32)
    rows = rng.permutation(n_rows)
    agree(lambda b: [b.dense(b.draw_from_rows(container(chances), rows, 9), width)])


@given(heights, widths, widths, densities, rngs)
def test_the_fused_half_step_equals_its_parts(n_rows, n_in, n_out, density, rng):
    states = packed(SERIAL, rng.random((n_rows, n_in)) < density)
    matrix = SERIAL.matrix(0.2 * rng.normal(size=(n_in, n_out)))
    bias = SERIAL.array(rng.normal(size=n_out))
    field = SERIAL.project(states, matrix, bias)
    for backend in (SERIAL, THREADED):
        means, drawn = backend.activate(states, matrix, bias, 11, True)
        assert_array_equal(means, SERIAL.sigmoid(field))
        assert_array_equal(drawn, SERIAL.draw_from_field(field, 11))


@pytest.mark.parametrize(
    "rule",
    [
        UpdateRule(0.1),
        UpdateRule(0.1, momentum=0.9, l2=0.1),
        UpdateRule(0.01, 0.5, 0.9, 1e-2, l2=0.1, l1=0.05),
        UpdateRule(0.01, l1_squared=0.02),
    ],
    ids=["sgd", "momentum", "adaptive", "sparse"],
)
@given(heights, widths, widths, densities, st.booleans(), st.booleans(), rngs)
def test_ascend(rule, n_rows, n_visible, n_hidden, density, centred, dense, rng):
    bits = rng.random((n_rows, n_visible)) < density
    hidden, row_weights = rng.random((n_rows, n_hidden)), rng.normal(size=n_rows) / n_rows
    matrix, velocity = rng.normal(size=(2, n_visible, n_hidden))
    offsets = rng.random(n_visible), rng.random(n_hidden)

    def compute(b):
        weights = b.weights(matrix)
        moments = Moments(
            b.matrix(velocity) if rule.momentum else None,
            b.matrix(velocity**2) if rule.beta2 else None,
        )
        visible = b.states(bits * hidden[:, :1]) if dense else packed(b, bits)
        phases = Phases(visible, b.array(hidden), b.array(row_weights))
        centres = PerLayer(*map(b.array, offsets)) if centred else None
        sums, shifts = b.ascend(weights, moments, rule, phases, centres)
        kept = [b.matrix_to_numpy(m, matrix.shape) for m in (weights.up, *moments) if m is not None]
        return [*sums, *shifts, *kept, b.matrix_to_numpy(weights.down, matrix.T.shape)]

    agree(compute, atol=1e-4)


@given(widths, st.booleans(), st.booleans(), rngs)
def test_the_update_of_a_vector(width, has_velocity, has_squares, rng):
    start, gradient, velocity = rng.normal(size=(3, width))

    def compute(b):
        vector = b.array(start)
        moments = Moments(
            b.array(velocity) if has_velocity else None,
            b.array(velocity**2) if has_squares else None,
        )
        step = b.update(
            vector, b.array(gradient), moments, UpdateRule(0.1, 0.5, 0.9, 1e-2, 0.1, 0.05)
        )
        return [vector, step, *(moment for moment in moments if moment is not None)]

    agree(compute)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_only_binary_rows_are_packed(container):
    values = (np.random.default_rng(0).random((9, 70)) < 0.3).astype(np.float32)
    assert_array_equal(SERIAL.dense(SERIAL.packed(container(values)), 70), values)
    values[-1, -1] = 0.999
    assert SERIAL.packed(container(values)) is None


def test_a_huge_weight_does_not_round_the_others_away():
    matrix, bits = np.full((256, 128), 0.01), np.ones((1, 256))
    matrix[0, 0] = 1000
    up = SERIAL.weights(matrix, rounded_copy=True).up
    field = SERIAL.project(packed(SERIAL, bits), up, SERIAL.array(np.zeros(128)))
    assert_allclose(field, bits @ matrix, rtol=1e-4)


@pytest.mark.parametrize("shape", [(3, 1, 7), (65, 130, 300), (257, 600, 64)])
@pytest.mark.parametrize("density", [0.02, 0.5, 1.0])
@pytest.mark.parametrize("spread", [0.0, 1e-3, 30.0])
def test_rounded_products_are_exact_sums_that_never_overflow(round_any, shape, density, spread):
    rng, (n_rows, n_in, n_out) = np.random.default_rng(0), shape
    bits, matrix = rng.random((n_rows, n_in)) < density, rng.normal(-1, spread, (n_in, n_out))
    for b in SERIAL, THREADED:
        for side in (
            b.weights(matrix, rounded_copy=True).up,
            b.weights(matrix.T, rounded_copy=True).down,
        ):
            scale = float(np.float32(side.whole.scale))
            assert 1700 < scale * np.abs(matrix).max() < 2047.5
            field = b.project(packed(b, bits), side, b.array(np.zeros(n_out)))
            expected = bits @ np.rint(matrix.astype(np.float32).astype(float) * scale)
            assert_allclose(
                field * scale, expected, rtol=1e-6, atol=1.01
            )  # a tie may go either way
            of_spins = b.project(b.states(2 * bits - 1), side, b.array(np.zeros(n_out)))
            of_all = b.project(packed(b, np.ones((1, n_in))), side, b.array(np.zeros(n_out)))
            assert_allclose(of_spins, 2 * field - of_all, atol=1e-6 * np.abs(of_all).max() + 1e-3)
            exact = b.project(b.states(bits / 2), side, b.array(np.zeros(n_out)))
            assert_allclose(exact, bits @ matrix / 2, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "rule", [UpdateRule(0.01), UpdateRule(30.0, l2=0.01)], ids=["small", "rescaling"]
)
@pytest.mark.parametrize(("centred", "heaviest"), [(False, 1), (True, 1), (True, 1000)])
@pytest.mark.parametrize("are_spins", [False, True])
def test_a_rounded_update_is_near_the_exact_one(round_any, rule, centred, heaviest, are_spins):
    rng = np.random.default_rng(0)
    bits, hidden = rng.random((99, 130)) < np.linspace(0, 1, 130) ** 3, rng.random((99, 70))
    row_weights, matrix = np.append(heaviest, rng.choice([-1, 1], 98)), rng.normal(size=(130, 70))
    offsets, results = (rng.random(130), rng.random(70)), []
    for b in REFERENCE, SERIAL, THREADED:
        weights = b.weights(matrix, rounded_copy=True)
        visible = b.states(2 * bits - 1) if are_spins else packed(b, bits)
        phases = Phases(visible, b.array(hidden), b.array(row_weights / 99))
        centres = PerLayer(*map(b.array, offsets)) if centred else None
        b.ascend(weights, Moments(None, None), rule, phases, centres)
        results.append(b.copy_of(weights))
    assert_allclose(results[1], results[0], rtol=1e-5, atol=rule.rate * 0.5 / 2047)
    assert_array_equal(results[2], results[1])
    # A resumed run rounds afresh, and must find the same copies.
    afresh = THREADED.weights(results[2], rounded_copy=True)
    for side in "up", "down":
        assert getattr(weights, side).copy.tobytes() == getattr(afresh, side).copy.tobytes()
