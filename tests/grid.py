"""Tiny machines of any families, summed over a grid."""

from itertools import product

import numpy as np
from oracle import has_mean
from scipy.special import logsumexp, softmax

from harmonium._machine import Machine, Parameters
from harmonium._units.layout import Layout

STEP = 0.02
# One column's states, and the width that each stands for.
SUPPORTS = {
    "bernoulli": (np.array([[0.0], [1.0]]), 1),
    "spin": (np.array([[-1.0], [1.0]]), 1),
    "categorical": (np.eye(3), 1),
    "gaussian": (np.arange(-9, 9, STEP)[:, None], STEP),
    "relu": (np.arange(STEP / 2, 9, STEP)[:, None], STEP),
    "drelu": (np.arange(STEP / 2 - 12, 12, STEP)[:, None], STEP),
}
# What each of a family's own parameters multiplies in the exponent, and a value to test it at.
STATISTICS = {
    "precision": lambda x: -(x**2) / 2,
    "precision_above": lambda x: -(x**2) / 2 * (x > 0),
    "precision_below": lambda x: -(x**2) / 2 * (x < 0),
    "kink": lambda x: -abs(x),
}
_DOUBLE_RELU = {"precision_above": 0.8, "precision_below": 1.9, "kink": -0.7}
MIXED = ("categorical", "gaussian", "spin", "bernoulli")


def layout_of(families):
    return Layout(families, [SUPPORTS[family][0].shape[1] for family in families])


def listed(families):
    columns, widths = zip(*map(SUPPORTS.get, families), strict=True)
    return np.array(list(map(np.concatenate, product(*columns)))), np.log(widths).sum()


def unusual_parameters(layout, scales=True):
    initial = layout.initial_parameters(scales=scales)
    return {
        name: 2.0 * x if name == "precision" else 0.0 * x + _DOUBLE_RELU[name]
        for name, x in initial.items()
    }


def own_scores(states, values):
    return sum((STATISTICS[name](states) @ x for name, x in values.items()), np.zeros(len(states)))


class Grid:
    """The joint distribution of a tiny machine, on a grid where it is continuous."""

    def __init__(self, visible, hidden):
        self.layouts = layout_of(visible), layout_of(hidden)
        (self.v, self.log_dv), (self.h, self.log_dh) = listed(visible), listed(hidden)
        rng, (m, n) = np.random.default_rng(0), (self.v.shape[1], self.h.shape[1])
        self.parameters = Parameters(
            rng.uniform(0.3, 0.8, (m, n)) * rng.choice([-1, 1], (m, n)),
            rng.normal(0, 0.5, m),
            rng.normal(0, 0.5, n),
            unusual_parameters(self.layouts[0]),
            unusual_parameters(self.layouts[1], scales=False),
        )
        scores = self.scores(self.v, self.parameters)
        self.log_z = self.log_partition(self.parameters)
        self.joint = softmax(scores)

    def scores(self, v, parameters):
        weights, visible_bias, hidden_bias, of_visible, of_hidden = parameters
        own = v @ visible_bias + own_scores(v, of_visible)
        of_hidden = {**self.layouts[1].initial_parameters(), **of_hidden}
        other = self.h @ hidden_bias + own_scores(self.h, of_hidden)
        return v @ weights @ self.h.T + own[:, None] + other

    def log_partition(self, parameters):
        return logsumexp(self.scores(self.v, parameters)) + self.log_dv + self.log_dh

    def log_likelihood(self, v, parameters):
        unnormalised = logsumexp(self.scores(v, parameters), axis=1) + self.log_dh
        return unnormalised - self.log_partition(parameters)

    def draw(self, n_rows, seed=0, axis=0):
        states = (self.v, self.h)[axis]
        return np.random.default_rng(seed).choice(states, n_rows, p=self.joint.sum(axis=1 - axis))

    def has_moments(self, v):
        chances = self.joint.sum(axis=1)
        return has_mean(products(np.asarray(v)), chances @ products(self.v))

    def on(self, backend):
        return Machine.on(backend, self.parameters, self.layouts)


def products(v):
    return np.hstack([v, np.einsum("ri,rj->rij", v, v).reshape(len(v), -1)])
