import numpy as np
import pytest

from harmonium import RBMTopicModel


@pytest.fixture(scope="session")
def corpus():
    """Counts of 24 words, and each document's subject. A subject favours its own 8 words."""
    rng = np.random.default_rng(0)
    subjects = rng.integers(3, size=300)
    chances = np.where(np.arange(24) // 8 == subjects[:, None], 0.9 / 8, 0.1 / 16)
    counts = rng.multinomial(rng.integers(10, 60, size=300), chances)
    counts.flags.writeable = False
    return counts, subjects


@pytest.fixture(scope="session")
def counts(corpus):
    return corpus[0]


@pytest.fixture(scope="session")
def quick():
    def quick(**params):
        return RBMTopicModel(**{"n_components": 6, "n_iter": 60, "random_state": 0} | params)

    return quick


@pytest.fixture(scope="session")
def fitted(quick, counts):
    return quick().fit(counts)
