"""Masked arrays, stacks of images, and the tables of polars and Arrow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import clusters, hidden, quick, quick_deep, same_weights, table, tastes

from harmonium import RBMImputer, RBMRecommender, plot

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

GAPPY = hidden(table(60))


@pytest.fixture(params=["polars", "pyarrow"])
def make(request):
    """Gives a pandas table as that of another library, with nulls."""
    library = pytest.importorskip(request.param)
    build = library.DataFrame if request.param == "polars" else library.table
    return lambda frame: build(frame.astype(object).where(frame.notna(), None).to_dict("list"))


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("container", [np.ma.asarray, list])
def test_masked_cells_are_missing(dtype, container):
    X = hidden(clusters(40))
    masked = container(np.ma.masked_equal(np.nan_to_num(X, nan=-999).astype(dtype), -999))
    model = quick(n_iter=2).fit(masked)
    assert same_weights(model, quick(n_iter=2).fit(X))
    assert_array_equal(model.complete(masked), model.complete(X))


def test_a_masked_target_is_refused():
    with pytest.raises(ValueError, match="y has NaN in row 0"):
        quick_deep("regressor").fit(clusters(), np.ma.masked_less(np.arange(200), 1))


@pytest.mark.parametrize("shape", [(3, 4), (2, 2, 3)])
def test_a_stack_has_one_image_a_row(shape):
    X = clusters()
    model = quick(n_iter=2).fit(stack := X.reshape(-1, *shape))
    assert_array_equal(model.transform(stack), quick(n_iter=2).fit(X).transform(X))
    assert_array_equal(model.complete(stack), stack)


def test_a_stack_is_drawn_in_its_own_shape():
    X = clusters(4)
    pictures = plot.images(X.reshape(4, 3, 4)), plot.images(X, image_shape=(3, 4))
    assert_array_equal(*(ax.images[0].get_array() for ax in pictures))


def test_another_librarys_table_is_read_as_that_of_pandas(make):
    model = quick(n_iter=2).fit(make(GAPPY))
    assert same_weights(model, quick(n_iter=2).fit(GAPPY))
    with pytest.raises(ValueError, match="same order"):
        model.transform(make(GAPPY.iloc[:, ::-1]))
    with pytest.raises(ValueError, match="kilos"):
        model.transform(make(GAPPY.rename(columns={"grams": "kilos"})))


def test_it_is_filled_in_its_own_types(make):
    frame = GAPPY.round({"grams": 0}).astype({"grams": "Int64"})
    model = RBMImputer(4, n_iter=2, random_state=0).fit(X := make(frame))
    filled, expected = model.transform(X), make(model.transform(frame))
    assert filled.schema == X.schema
    assert filled.equals(expected)


def test_targets_may_be_its_columns(make):
    X, y = table(60)[["grams", "metres"]], table(60)[["home"]]
    model = quick_deep("hybrid", n_iter=2)
    expected = model.fit(X, y["home"]).predict_proba(X)
    assert_allclose(model.fit(make(X), make(y)["home"]).predict_proba(make(X)), expected)


def test_the_columns_of_ratings_are_found_by_name(make):
    ratings = tastes()[0][["item", "user", "rating"]]
    model = RBMRecommender(2, n_iter=1, weight_decay=0.1).fit(make(ratings))
    assert (len(model.users_), len(model.items_)) == (80, 40)
