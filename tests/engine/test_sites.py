"""Single-site Gibbs sweeps, against enumeration and across back ends."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chi2

from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.numpy import NumpyBackend
from harmonium._sampling.sites import Couplings
from harmonium._units.layout import Layout

MIXED = Layout(["spin", "categorical", "bernoulli", "categorical"], [1, 3, 1, 2])
VALUES = {"spin": [[-1], [1]], "bernoulli": [[0], [1]]}


def random_couplings(layout, scale, rng):
    columns = np.arange(len(layout.sizes)).repeat(layout.sizes)
    upper = rng.normal(0, scale, (layout.width,) * 2) * (columns[:, None] < columns)
    return (upper + upper.T).astype(np.float32)


def values_of(layout):
    return [VALUES.get(x, np.eye(n)) for x, n in zip(layout.families, layout.sizes, strict=True)]


def test_each_chain_reaches_the_distribution_of_its_own_field_and_beta(backend):
    rng, n = np.random.default_rng(0), 4000
    matrix = random_couplings(MIXED, 0.5, rng)
    states = np.array([np.concatenate(x) for x in product(*values_of(MIXED))])
    fields, betas = rng.normal(0, 0.4, (2, MIXED.width)), np.array([1.0, 0.4])
    couplings = Couplings.on(backend, MIXED, matrix)
    start = couplings.sites_at(backend.array(np.tile(states[0], (2 * n, 1))))
    each = (backend.array(x.repeat(n, axis=0)) for x in (fields, betas))
    drawn, lateral = map(np.asarray, couplings.sweep(start, *each, list(range(30))))

    assert_allclose(lateral, drawn @ matrix, atol=1e-4)
    assert_array_equal(np.asarray(start.states), np.tile(states[0], (2 * n, 1)))
    for rows, field, beta in zip(np.split(drawn, 2), fields, betas, strict=True):
        expected = n * softmax(states @ field + beta * (states @ matrix * states).sum(axis=1) / 2)
        counts = (rows[:, None] == states).all(axis=2).sum(axis=0)
        assert counts.sum() == n
        assert ((counts - expected) ** 2 / expected).sum() < chi2.isf(1e-4, len(states) - 1)


def test_an_infinite_field_holds_a_column(backend):
    couplings = Couplings.on(backend, MIXED, random_couplings(MIXED, 1, np.random.default_rng(0)))
    start = couplings.sites_at(backend.array(np.tile([1, 1, 0, 0, 0, 1, 0], (200, 1))))
    outside = backend.array(np.array([-np.inf, -np.inf, -np.inf, np.inf, 0, 0, 0]))
    drawn = np.asarray(couplings.sweep(start, outside, 1.0, [0]).states)
    assert (drawn[:, :4] == [-1, 0, 0, 1]).all()
    assert drawn[:, 4:].std(axis=0).all()


class Threaded(NumbaBackend):
    def _threads(self, *_):
        return 5


@pytest.mark.parametrize(
    "layout",
    [
        Layout.uniform("bernoulli", 1),
        Layout.uniform("spin", 130),
        Layout(["categorical"] * 9, [21] * 9),
        Layout(["bernoulli", "categorical", "spin", "categorical"] * 2, [1, 150, 1, 1, 1, 2, 1, 7]),
    ],
)
@pytest.mark.parametrize("keys", [[1, 2], [np.arange(70, dtype=np.uint64)]])
def test_the_kernel_draws_what_numpy_draws_on_any_number_of_threads(layout, keys):
    rng = np.random.default_rng(0)
    matrix, outside = random_couplings(layout, 0.2, rng), rng.normal(size=(70, layout.width))
    start, betas = (
        np.tile(np.concatenate([x[-1] for x in values_of(layout)]), (70, 1)),
        rng.random(70),
    )

    def sweep(backend):
        couplings = Couplings.on(backend, layout, matrix)
        return couplings.sweep(couplings.sites_at(backend.array(start)), outside, betas, keys)

    expected, serial, threaded = map(sweep, (NumpyBackend(), NumbaBackend(), Threaded()))
    assert_array_equal(serial.states, expected.states)
    assert_allclose(serial.lateral, expected.lateral, atol=1e-4)
    assert_array_equal(threaded, serial)
