"""Brute force over every joint state of a tiny model. It shares no code with the package."""

from itertools import product

import numpy as np
from scipy import stats
from scipy.special import logsumexp

# Each statistical test fails by chance, for a given seed, about this often.
FALSE_ALARM = 1e-5
Z_LIMIT = stats.norm.isf(FALSE_ALARM / 2)


def all_states(n_units):
    return np.array(list(product((0.0, 1.0), repeat=n_units)))


def codes(states):
    """Each row's position in `all_states`."""
    return (np.asarray(states) @ 2 ** np.arange(states.shape[1])[::-1]).round().astype(int)


class Oracle:
    def __init__(self, weights, visible_bias, hidden_bias):
        self.parameters = tuple(np.array(x, float) for x in (weights, visible_bias, hidden_bias))
        weights, visible_bias, hidden_bias = self.parameters
        self.v, self.h = all_states(len(visible_bias)), all_states(len(hidden_bias))
        self.energy = -(
            self.v @ weights @ self.h.T + (self.v @ visible_bias)[:, None] + self.h @ hidden_bias
        )
        self.log_z = logsumexp(-self.energy)
        self.joint = np.exp(-self.energy - self.log_z)
        self.p_v, self.p_h = self.joint.sum(axis=1), self.joint.sum(axis=0)

    @classmethod
    def random(cls, n_visible=4, n_hidden=3, scale=1.0, seed=0):
        rng = np.random.default_rng(seed)
        shapes = (n_visible, n_hidden), n_visible, n_hidden
        return cls(*(scale * rng.normal(size=shape) for shape in shapes))

    def log_likelihood(self, rows):
        return np.log(self.p_v[codes(rows)])

    def draw(self, n_rows, seed=0):
        return np.random.default_rng(seed).choice(self.v, n_rows, p=self.p_v)

    def gradient(self, rows, weights=None):
        """Of the mean log-likelihood, by central differences, flattened."""
        sizes = np.cumsum([x.size for x in self.parameters])
        centre = np.concatenate([x.ravel() for x in self.parameters])

        def score(flat):
            matrix, *biases = np.split(flat, sizes[:-1])
            moved = Oracle(matrix.reshape(self.parameters[0].shape), *biases)
            return np.average(moved.log_likelihood(rows), weights=weights)

        steps = 1e-5 * np.eye(len(centre))
        return np.array([(score(centre + step) - score(centre - step)) / 2e-5 for step in steps])


def follows(states, chances):
    """Whether a chi-squared test accepts that independent rows have this distribution."""
    seen = np.bincount(codes(states), minlength=len(chances))
    expected = chances * len(states)
    rare = expected < 10
    if rare.any():
        seen = np.append(seen[~rare], seen[rare].sum())
        expected = np.append(expected[~rare], expected[rare].sum())
    return stats.chisquare(seen, expected).pvalue > FALSE_ALARM


def has_mean(draws, expected):
    """Whether independent draws, along the first axis, are consistent with this mean."""
    draws = np.asarray(draws)
    error = np.std(draws, axis=0, ddof=1) / np.sqrt(len(draws))
    return np.all(np.abs(np.mean(draws, axis=0) - expected) <= Z_LIMIT * error + 1e-6)
