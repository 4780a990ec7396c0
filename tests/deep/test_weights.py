"""Using a model outside the library: its weights, and its ONNX graph."""

import json
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import DEEP, answers, data_for, labelled, quick, quick_deep, table
from scipy.special import expit, softmax

from harmonium import RBM

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = labelled()


def numeric_table():
    """Gaussian columns with an offset and with a heavy tail, categories, bits and spins."""
    rows = table(150)
    return rows.assign(
        grams=np.exp(rows.grams / 400),
        metres=2000 + 100 * rows.metres,
        home=pd.Categorical(rows.home.map({"north": 7, "south": -1, "west": 2.5})),
        sign=np.where(rows.swims, 1, -1),
    )


def served(model, rows, tmp_path):
    model.save_onnx(path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(path)
    notes = {name: json.loads(x) for name, x in session.get_modelmeta().custom_metadata_map.items()}
    if "text_columns" not in notes:
        return session.run(None, {"X": np.array(rows, np.float32)})[0]
    inputs = {"text": rows[notes["text_columns"]].fillna("").astype(str).to_numpy(object)}
    if notes["columns"]:
        inputs["X"] = rows[notes["columns"]].to_numpy(np.float32)
    return session.run(None, inputs)[0]


def fields(model, rows):
    """Of the last layer, by the plain pass that the manual describes."""
    *lower, last = zip(model.coefs_, model.intercepts_, strict=True)
    values = model.visible_features(rows)
    for weights, bias in lower:
        values = expit(values @ weights + bias)
    return values @ last[0] + last[1]


def test_a_classifiers_weights_are_shaped_as_in_scikit_learn():
    model = quick_deep("backprop").fit(X, Y)
    assert_allclose(softmax(fields(model, X), axis=1), model.predict_proba(X), atol=1e-6)
    last = model.hidden_features(X) @ model.coefs_[-1] + model.intercepts_[-1]
    assert_allclose(last, fields(model, X), atol=1e-5)
    model.fit(X, Y == "a")
    assert_allclose(expit(fields(model, X)), model.predict_proba(X)[:, 1:], atol=1e-6)


def test_a_regressors_weights_lead_from_named_units_to_the_users_scale():
    rows = table()
    model = quick_deep("regressor").fit(rows.drop(columns="grams"), rows.pop("grams"))
    assert_allclose(fields(model, rows)[:, 0], model.predict(rows), rtol=1e-6)
    units = pd.DataFrame(model.visible_features(rows), columns=model.visible_names_)
    assert_allclose(units.metres, (rows.metres - rows.metres.mean()) / rows.metres.std(ddof=0))
    assert_array_equal(units["home=south"], rows.home == "south")
    assert model.categories_ == {"home": ["north", "south", "west"]}


def test_the_label_weights_of_wake_sleep_give_the_free_energies():
    model = quick_deep("wake_sleep").fit(X, Y)
    (first, top, labels), (*biases, label_bias) = model.coefs_, model.intercepts_
    with_label = (expit(X @ first + biases[0]) @ top + biases[1])[:, None] + labels.T
    chances = softmax(np.logaddexp(0, with_label).sum(axis=2) + label_bias, axis=1)
    assert_allclose(chances, model.predict_proba(X), atol=1e-6)
    mixed = np.einsum("rc,rch->rh", chances, expit(with_label))
    assert_allclose(model.hidden_features(X), mixed, atol=1e-6)


def test_unnamed_columns_get_names_and_an_autoencoder_shows_its_decoder():
    model = quick_deep("autoencoder").fit(X)
    assert [weights.shape for weights in model.coefs_] == [(12, 8), (8, 2), (2, 8), (8, 12)]
    assert (model.visible_names_[11], model.categories_) == ("x11", {})
    assert not hasattr(RBM(), "visible_names_")


@pytest.mark.filterwarnings("ignore:X has")
@pytest.mark.parametrize("kind", ["rbm", *DEEP])
def test_onnxruntime_gives_the_same_answers(kind, tmp_path):
    rows = numeric_table()
    y = rows.metres / 100 if kind == "regressor" else Y
    model = (quick() if kind == "rbm" else quick_deep(kind)).fit(rows, y)
    new = rows.astype(np.float32).astype(float)
    new.loc[:2, "metres"], new.loc[3, "swims"] = [1e9, 0, 2007.5], 1.2  # all are clipped
    expected = answers(model, new).reshape(len(new), -1)
    assert_allclose(served(model, new, tmp_path), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("hidden", ["spin", "gaussian", "relu", "drelu"])
def test_so_it_does_for_each_family_over_a_wide_range_of_fields(hidden, tmp_path):
    pixels = (X * 255).astype(np.uint8)
    rbm = quick(hidden=hidden, n_iter=2).fit(pixels)
    rbm.intercept_hidden_[:] = [-40, -6, -2.1, -1.9, 0, 12]
    assert_allclose(served(rbm, pixels, tmp_path), rbm.transform(pixels), atol=1e-4, rtol=0)
    model = quick_deep("hybrid", n_components=6, n_iter=2).fit(pixels, Y, start_from=rbm)
    assert_allclose(served(model, pixels, tmp_path), model.predict_proba(pixels), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:.*has not seen")
@pytest.mark.parametrize("kind", ["rbm", "drelu", *DEEP])
def test_text_is_taken_and_missing_categories_are_summed_over(kind, tmp_path):
    rows = table(150).assign(town=np.where(Y == "a", "Köln", "Ayr"), zone=np.arange(150) % 4 * 5)
    rows = rows.astype({"zone": "category", "grams": np.float32, "metres": np.float32})
    rbms = {"rbm": quick(), "drelu": quick(hidden="drelu")}
    model = rbms[kind] if kind in rbms else quick_deep(kind)
    model.fit(rows, rows.metres * 100 if kind == "regressor" else Y)
    new = rows[:20].astype({"zone": float})
    new.loc[[0, 3, 4], "home"], new.loc[[1, 3, 4], "town"] = "moon", None
    new.loc[[2, 4], "zone"] = np.nan, 7
    expected = answers(model, new).reshape(len(new), -1)
    assert_allclose(served(model, new, tmp_path), expected, atol=1e-4, rtol=0)
    assert_allclose(served(model, new[4:5], tmp_path), expected[4:5], atol=1e-4, rtol=0)


def test_a_table_of_text_alone_is_summed_over_up_to_256_combinations(tmp_path):
    letters = np.random.default_rng(0).choice([*"ACGU"], (50, 80))
    rows = pd.DataFrame(letters).add_prefix("site").assign(code=2**40 + np.arange(50) % 2)
    model = quick(visible="categorical").fit(rows)
    rows.iloc[0, :4] = rows.iloc[1, :5] = rows.iloc[2, :80] = None
    result = served(model, rows[:5], tmp_path)
    assert_allclose(result[[0, 3, 4]], model.transform(rows.iloc[[0, 3, 4]]), atol=1e-4)
    assert np.isnan(result[1:3]).all()
    assert served(model, rows[:0], tmp_path).shape == (0, 6)


def test_a_row_that_the_graph_cannot_answer_gives_nan(tmp_path):
    model = quick_deep("backprop").fit(rows := numeric_table(), Y)
    rows = rows[:3].astype(float)
    rows.loc[0, "grams"], rows.loc[1, ["home", "swims"]] = np.nan, np.nan
    assert np.isnan(served(model, rows, tmp_path)).tolist() == [[True] * 3] * 2 + [[False] * 3]
    notes = {x.key: json.loads(x.value) for x in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert notes == {"columns": list(rows), "classes": ["a", "m", "z"]}


def test_columns_that_float32_cannot_hold_are_refused(tmp_path):
    rows, path = table(), tmp_path / "model.onnx"
    with pytest.raises(ValueError, match=r"categories of 'home'.*spelt alike"):
        quick(n_iter=1).fit(rows.assign(home=[1, "1"] * 150)).save_onnx(path)
    with pytest.raises(ValueError, match="values of 'grams' apart"):
        quick(n_iter=1).fit(rows[["grams", "metres"]] + [1.7e9, 0]).save_onnx(path)
    assert not path.exists()


def test_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ValueError, match=r"harmonium\[onnx\]"):
        quick_deep("dbn").fit(*data_for("dbn")).save_onnx(tmp_path / "model.onnx")
