import pytest
from samples import documents

from harmonium import RBMTopicModel


@pytest.fixture(scope="session")
def corpus():
    return documents()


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
