from functools import cache

import numpy as np
import pandas as pd
import pytest

from harmonium import RBMRecommender


@cache
def _tastes():
    """Even users like even items, and odd users odd ones. Each has rated half of the items."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((80, 40)) < 0.5)
    stars = np.where((users + items) % 2, 2, 4) + rng.normal(0, 0.5, len(users))
    table = pd.DataFrame({"user": users, "item": items, "rating": stars.round().clip(1, 5)})
    is_test = rng.random(len(table)) < 0.15
    return table[~is_test], table[is_test]


def _split_for(visible):
    if visible == "implicit":
        return [part.loc[part.rating > 3, ["user", "item"]] for part in _tastes()]
    return _tastes()


@cache
def _fitted(visible):
    return RBMRecommender(16, visible=visible, random_state=0).fit(_split_for(visible)[0])


@pytest.fixture(params=["gaussian", "softmax", "implicit"])
def visible(request):
    return request.param


@pytest.fixture
def split(visible):
    return _split_for(visible)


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
    return _tastes()[0].copy()


@pytest.fixture
def quick():
    """Makes a model that learns the two tastes in a few updates."""
    usual = {"n_iter": 4, "learning_rate": 0.05, "weight_decay": 0.05, "random_state": 0}
    return lambda **params: RBMRecommender(4, **usual | params)
