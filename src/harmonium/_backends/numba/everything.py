"""Compiling every kernel, by using the back end once in each of its ways."""

import numpy as np
from scipy import sparse

from harmonium._backends.numba import compiling
from harmonium._backends.numba.alike import count_alike
from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.protocol import (
    DoubleReluShape,
    FusedState,
    Mix,
    Moments,
    Pairs,
    PerLayer,
    Phases,
    Sites,
    Tempered,
    TwoValued,
    UpdateRule,
    Updates,
)

_SIZE = 192  # large enough for threads, and for rounded weights


def compile_all() -> str:
    """Gives the folder of the cache."""
    backend, edges = NumbaBackend(2), np.array([0, _SIZE])
    field, no_moments = np.ones((_SIZE, _SIZE), np.float32), Moments(None, None)
    vector, rule, cells = field[0].copy(), UpdateRule(0.0), sparse.csr_array(field)

    bits = backend.draw_from_field(field, 0)
    for rows in field, cells:
        backend.packed(rows)
        backend.draw_from_rows(rows, np.arange(_SIZE), 0)
    backend.uniforms(0, 1, 1)
    count_alike(np.zeros((1, 1), np.uint8), np.ones(1), 0, 1)
    backend.dot(bits, vector)
    backend.temper(field, vector, 1.0)
    backend.softplus_sum(backend.sigmoid(field))
    backend.draw_from_groups(backend.softmax(field, edges)[0], edges, 0)
    backend.draw_categories(field, edges, 0)
    backend.gaussian_draw(field, vector, 0)
    backend.rectified_draw(backend.rectified_mean(field, vector), vector, 0)
    backend.rectified_log_mass(field, vector)
    backend.rectified_pair((field, field), (vector, vector))
    backend.double_relu_log_mass(field, DoubleReluShape(vector, vector, vector))
    backend.draw_mixed(field, Mix(edges[None], np.array([0, 0, 0, 0, 1])), None, [0] * 4)
    backend.update(vector, vector, no_moments, rule)

    exact, rounded = (backend.weights(field, rounded_copy=x) for x in (False, True))
    biases = PerLayer(vector, vector)
    for weights in exact, rounded:
        for states in bits, field, 0 * field, cells:
            backend.project(states, weights.up, vector)
            backend.ascend(weights, no_moments, rule, Phases(states, field, vector), None)
    backend.rough().project(field, exact.up, vector)
    backend.project_at(field, exact.up, cells)
    backend.draw_categories_given(field, exact, Tempered(vector, vector, 1.0), edges, 0)
    backend.sweep_sites(Sites(field, field), exact, (edges, 0 * vector), vector, 1.0, [0])
    backend.ascend_couplings(exact, no_moments, rule, Pairs(bits, *[vector] * 4), vector)
    copy = backend.rounded(exact)
    assert copy is not None
    copy.anneal(TwoValued(rounded, biases, (0, 0)), vector, (bits, field), field[:2], [], True)
    steps = backend.fuse(FusedState(rounded, biases, None, 0.0, (no_moments,) * 3))
    assert steps is not None
    steps(bits, Updates(bits, np.ones(_SIZE), edges, np.array([rule]), np.zeros((1, 2), np.int64)))
    return compiling.cache_folder()
