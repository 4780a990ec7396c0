import numpy as np
from oracle import FALSE_ALARM
from scipy import stats

from harmonium._common.keys import fold, uniforms


def test_uniforms_are_uniform_and_strictly_inside_the_interval():
    draws = uniforms(1, 2000, 500).ravel()
    assert stats.kstest(draws, "uniform").pvalue > FALSE_ALARM
    assert 0 < draws.min() < draws.max() < 1


def test_no_two_lanes_are_correlated():
    draws = uniforms(2, 100_000, 128).astype(float)
    z = np.corrcoef(draws.T)[np.triu_indices(128, 1)] * np.sqrt(len(draws))
    assert np.abs(z).max() < stats.norm.isf(FALSE_ALARM / len(z))
    assert stats.kstest(z, "norm").pvalue > FALSE_ALARM


def test_neighbouring_units_rows_and_steps_are_jointly_uniform():
    first, second = (uniforms(fold(3, step), 4000, 128) for step in (0, 1))
    for a, b in ((first[:, ::2], first[:, 1::2]), (first[::2], first[1::2]), (first, second)):
        counts = np.histogram2d(a.ravel(), b.ravel(), bins=32, range=[(0, 1)] * 2)[0]
        assert stats.chisquare(counts.ravel()).pvalue > FALSE_ALARM


def test_a_draw_does_not_depend_on_the_shape_around_it():
    assert np.array_equal(uniforms(4, 9, 200)[:3, :5], uniforms(4, 3, 5))


def test_folded_keys_are_distinct_and_fold_by_the_row():
    keys = [fold(fold(5, a), b) for a in (*range(60), "x") for b in (*range(60), "x", "y")]
    assert len(set(keys)) == len(keys)
    by_row = fold(np.array(keys[:4], np.uint64), "z")
    assert by_row.tolist() == [fold(key, "z") for key in keys[:4]]
