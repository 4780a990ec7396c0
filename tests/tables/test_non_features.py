"""Columns that are no features are named, and named as a user would type them."""

import numpy as np
import pandas as pd
import pytest

from harmonium import RBM

pytestmark = pytest.mark.filterwarnings("error:.*like an ID", "ignore:.*no better than")

NAMES = ["Ann Lee", "Bo Chen", "Cy Diaz", "Di Okafor", "Ed Roy", "Flo Kim", "Gus Berg", "Hal Sato"]


def fit(table, **settings):
    return RBM(2, n_iter=1, random_state=0, **settings).fit(table)


@pytest.mark.parametrize("names", [NAMES, NAMES[:4], [*NAMES, NAMES[0], None]])
def test_the_names_of_a_small_table_are_not_stored_in_silence(names):
    table = pd.DataFrame({"patient": names, "age": np.arange(len(names)) * 7.5})
    with pytest.warns(UserWarning, match="'patient' has .* like an ID.* stores every one"):
        fit(table)
    assert "Ann Lee" in fit(table, visible={"patient": "categorical"}).categories_["patient"]


@pytest.mark.parametrize("labels", [NAMES * 2, list("ACDEFGHI")])
def test_labels_that_recur_and_single_letters_are_no_names(labels):
    assert len(fit(pd.DataFrame({"kind": labels})).categories_["kind"]) == 8


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        ([f"h{n}" for n in range(30)], {}, "Column 7 has 30 .* visible={7: "),
        (pd.date_range("2020", periods=30), {}, "Column 7 holds dates"),
        (["a", "b"] * 15, {"visible": {np.int64(9): "spin"}}, "names the column 9,"),
        ([0, 1] * 15, {"batch_size": np.int64(0)}, "not 0\\."),
    ],
)
def test_messages_show_numpys_numbers_plainly(cells, settings, expected):
    table = pd.DataFrame({0: cells, 1: 0.5, 2: 1.5}).set_axis(np.array([7, 3, 4]), axis=1)
    with pytest.raises(ValueError, match=expected):
        fit(table, **settings)
