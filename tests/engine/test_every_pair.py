"""Every algorithm with every pair of families, on both sides of the kernels' thresholds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import clusters, same_weights

from harmonium import RBM
from harmonium._backends.numba import backend as kernels
from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.protocol import Moments, PerLayer, Phases, UpdateRule
from harmonium._models.rbm import reservoir

# The large one has enough weights for 16 bits, and enough work in a batch for threads.
SHAPES = {"small": (9, 4), "large": (70, 470)}
N_ROWS = 64


def rows_of(visible, width):
    bits = clusters(N_ROWS, width)
    real = bits + np.random.default_rng(0).normal(0, 0.3, bits.shape)
    if visible == "mixed":
        return np.hstack([real[:, :3], bits[:, 3:]]), {0: "gaussian", 3: "categorical"}
    by_family = {"spin": 2 * bits - 1, "gaussian": real, "categorical": bits[:, : width // 2]}
    return by_family.get(visible, bits), visible


def test_the_shapes_lie_on_both_sides():
    small, large = (np.prod(shape) for shape in SHAPES.values())
    assert small < kernels._FEWEST_ROUNDED < kernels._FEWEST_ROUGH <= large
    assert 2 * N_ROWS * small < kernels._THREADED_PRODUCT <= N_ROWS * large
    assert N_ROWS * SHAPES["small"][0] < kernels._THREADED_POINTWISE < N_ROWS * SHAPES["large"][1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("size", SHAPES)
@pytest.mark.parametrize("hidden", ["bernoulli", "spin", "gaussian", "relu", "drelu"])
@pytest.mark.parametrize("visible", ["bernoulli", "spin", "gaussian", "categorical", "mixed"])
def test_each_algorithm_trains(visible, hidden, size, monkeypatch):
    monkeypatch.setattr(reservoir, "_SIZES", (N_ROWS, N_ROWS))
    monkeypatch.setattr(reservoir, "_BRIDGE_STEPS", 2)
    (width, n_hidden), models = SHAPES[size], []
    X, families = rows_of(visible, width)
    is_unbounded = visible in ("gaussian", "mixed") and hidden not in ("bernoulli", "spin")
    for algorithm in ("cd", "pcd", "pt") if is_unbounded else ("cd", "pcd", "pt", "ptt"):
        params = {"algorithm": algorithm, "n_gibbs_steps": 2, "n_chains": 16, "random_state": 0}
        model = RBM(n_hidden, visible=families, hidden=hidden, n_iter=3, **params)
        models.append(model.fit(X, callback=lambda model: model.n_iter_ == 2))
        assert np.isfinite(model.free_energy(X)).all()
    assert not any(map(same_weights, models, models[1:]))


@pytest.mark.parametrize("view", [lambda x: np.repeat(x, 2, 0)[::2], np.asfortranarray])
def test_kernels_take_arrays_with_any_strides(view):
    b, rng = NumbaBackend(), np.random.default_rng(0)
    values, matrix = (rng.normal(size=(n, 70)).astype(np.float32) for n in (6, 70))
    bits, edges, keys = (
        b.draw_from_field(values, 0),
        np.array([0, 30, 70]),
        np.arange(6, dtype="u8"),
    )

    def results(view):
        field, words, vector, weights = view(values), view(bits), view(matrix[0]), b.weights(matrix)
        for states in field, np.maximum(field, 1) - 1, words:
            yield b.project(states, weights.up, vector), b.dot(words, vector)
            phases = Phases(states, field, view(values[:, 0]))
            centres = PerLayer(vector, vector)
            yield b.ascend(weights, Moments(None, None), UpdateRule(0.01), phases, centres)[0]
        yield b.rough().project(field, weights.up, vector), b.temper(field, vector, 0.5)
        yield b.activate(words, weights.up, vector, view(keys), True)
        yield b.sigmoid(field), b.softplus_sum(field), b.draw_from_field(field, 1)
        yield *b.softmax(field, view(edges)), b.draw_categories(field, view(edges), 1)
        yield b.gaussian_draw(field, vector**2, 1), b.rectified_log_mass(field, vector**2)
        yield b.rectified_pair((field, field), (vector**2, vector**2))

    for found, expected in zip(results(view), results(np.copy), strict=True):
        for pair in zip(found, expected, strict=True):
            assert_array_equal(*pair)
