"""A tiny Boltzmann machine of mixed columns, by listing its states. It uses none of the package."""

from itertools import product

import numpy as np
import pandas as pd
from oracle import FALSE_ALARM
from scipy import stats
from scipy.special import logsumexp, softmax

from harmonium import BoltzmannMachine

VALUES = {"spin": [-1, 1], "letter": ["a", "b", "c"], "bit": [0, 1], "other": [0, 1]}
COLUMNS = np.array([0, 1, 1, 1, 2, 3])  # of the units
ROWS = pd.DataFrame(product(*VALUES.values()), columns=list(VALUES))
UNITS = np.column_stack([ROWS.spin, pd.get_dummies(ROWS.letter), ROWS.bit, ROWS.other]) * 1.0
APART = COLUMNS[:, None] != COLUMNS


class Tiny:
    def __init__(self, J, a, W, b):
        self.arrays = J, a, W, b
        hidden = np.array(list(product((0, 1), repeat=len(b))))
        own = (UNITS @ J * UNITS).sum(axis=1) / 2 + UNITS @ a
        self.log_joint = own[:, None] + UNITS @ W.T @ hidden.T + hidden @ b
        self.hidden, self.log_z = hidden, logsumexp(self.log_joint)
        self.log_p = logsumexp(self.log_joint, axis=1) - self.log_z

    @classmethod
    def random(cls, n_hidden, seed=5):
        rng = np.random.default_rng(seed)
        upper = np.triu(rng.normal(0, 1.2, (6, 6))) * APART
        sizes = 6, (n_hidden, 6), n_hidden
        return cls(upper + upper.T, *(rng.normal(0, 0.7, size) for size in sizes))

    def model(self, **params):
        return BoltzmannMachine.from_parameters(
            *self.arrays,
            visible=["spin", "categorical", "bernoulli", "bernoulli"],
            categories=[None, VALUES["letter"], None, None],
            feature_names=list(VALUES),
            **params,
        )

    def draw(self, n_rows, seed=0):
        chosen = np.random.default_rng(seed).choice(len(ROWS), n_rows, p=softmax(self.log_p))
        return ROWS.iloc[chosen].reset_index(drop=True)


def positions(rows):
    numbered = ROWS.assign(position=range(len(ROWS)))
    return rows.merge(numbered, how="left").position.to_numpy(int)


def follows(rows, log_chances):
    """Whether a chi-squared test accepts that independent rows have this distribution."""
    seen, expected = (
        np.bincount(positions(rows), minlength=len(ROWS)),
        softmax(log_chances) * len(rows),
    )
    assert not seen[expected == 0].any()
    is_rare = expected < 10
    seen, expected = (np.append(x[~is_rare], x[is_rare].sum()) for x in (seen, expected))
    statistic = ((seen - expected) ** 2 / expected.clip(1)).sum()
    return statistic < stats.chi2.isf(FALSE_ALARM, len(seen) - 1)
