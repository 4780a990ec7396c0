from functools import cache

import pytest
from samples import tastes

from harmonium import RBMRecommender


@cache
def _fitted(visible):
    return RBMRecommender(16, visible=visible, random_state=0).fit(tastes(visible)[0])


@pytest.fixture(params=["gaussian", "softmax", "implicit"])
def visible(request):
    return request.param


@pytest.fixture
def split(visible):
    return tastes(visible)


@pytest.fixture
def model(visible):
    """Shared between tests."""
    return _fitted(visible)


@pytest.fixture
def gaussian():
    return _fitted("gaussian")


@pytest.fixture
def implicit():
    return _fitted("implicit")


@pytest.fixture
def train():
    return tastes()[0].copy()


@pytest.fixture
def quick():
    """Makes a model that learns the two tastes in a few updates."""
    usual = {"n_iter": 4, "learning_rate": 0.05, "weight_decay": 0.05, "random_state": 0}
    return lambda **params: RBMRecommender(4, **usual | params)
