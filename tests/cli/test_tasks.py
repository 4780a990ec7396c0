"""The deep models from the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import labelled, quick_deep

from harmonium import RBM, DBNClassifier, load

BRIEF = "--epochs 60 --batch-size 20 --seed 0 --quiet -o model"
DEEP = f"--hidden 8,6 --pretrain-epochs 20 {BRIEF}"
CLASSIFY = "train data.csv --task classify --target kind"


@pytest.fixture
def frame():
    X, y = labelled()
    frame = pd.DataFrame(X).add_prefix("c").assign(kind=y)
    frame.to_csv("data.csv", index=False)
    frame.drop(columns="kind").to_csv("new.csv", index=False)
    return frame


def parsed(result):
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.slow
def test_a_classifier_is_the_librarys_and_predicts_with_or_without_the_target(frame, run):
    run(f"{CLASSIFY} {DEEP}")
    X, y = frame.drop(columns="kind"), frame.kind
    template = RBM(algorithm="cd", n_gibbs_steps=1, n_iter=20)
    expected = DBNClassifier((8, 6), rbm=template, n_iter=60, batch_size=20, random_state=0)
    expected.fit(X, y)
    for name in "data.csv", "new.csv":
        assert parsed(run(f"predict model {name}")).kind.tolist() == expected.predict(X).tolist()
    chances = parsed(run("predict model new.csv --probabilities"))
    assert list(chances) == ["a", "m", "z"]
    assert_allclose(chances, expected.predict_proba(X))
    assert json.loads(run("score model data.csv --json").out)["accuracy"] == expected.score(X, y)
    info = json.loads(run("info model --json").out)
    assert (info["hidden_units"], info["classes"]) == ([8, 6], ["a", "m", "z"])
    assert "8, 6" in run("info model").out


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [f"--fine-tune wake_sleep {DEEP}", f"--objective hybrid --hidden 8 {BRIEF}"]
)
def test_a_generative_classifier_takes_unlabelled_rows_and_draws_a_class(frame, run, flags):
    run(f"{CLASSIFY} --unlabeled new.csv --validation data.csv {flags}")
    drawn = parsed(run("sample model -n 3 --label m --seed 1"))
    assert_allclose(drawn, load("model").sample(3, label="m", random_state=1))
    assert "val_error_rate" in load("model").history_
    run("plot model data.csv -o pictures")
    assert Path("pictures/samples.png").exists()


def test_a_regressor_predicts_each_target(frame, run):
    frame = frame.assign(kind=1000 * (frame.kind == "a"), size=frame.c0 / 100)
    frame.to_csv("data.csv", index=False)
    run(f"train data.csv --task regress --target kind --target size {DEEP}")
    predicted = parsed(run("predict model new.csv"))
    assert list(predicted) == ["kind", "size"]
    assert np.corrcoef(predicted.kind, frame.kind)[0, 1] > 0.9
    assert json.loads(run("score model data.csv --json").out)["r2"] > 0.5
    swapped = run("score model data.csv --target size --target kind")
    assert swapped.out == run("score model data.csv").out
    assert "Name each with --target" in run("score model data.csv --target size --drop kind", 1).err


@pytest.mark.parametrize("classes", [[1.0, 2.0, 3.0], ["01", "02", "other"]])
def test_labels_are_scored_by_meaning_not_by_spelling(frame, run, classes):
    X, y = frame.drop(columns="kind"), frame.kind.map(dict(zip("amz", classes, strict=True)))
    quick_deep("hybrid").fit(X, y).save("model")
    X.assign(kind=y)[frame.kind != "z"].to_csv("some.csv", index=False)
    assert json.loads(run("score model some.csv --json").out)["accuracy"] > 0.9


def test_a_missing_target_is_named(frame, refused):
    frame.replace({"a": None}).to_csv("data.csv", index=False)
    assert "'kind' is missing in row 1" in refused(f"{CLASSIFY} {DEEP}")


def test_several_layers_make_a_dbn(frame, run):
    run(f"train new.csv {DEEP}")
    score = json.loads(run("score model new.csv --json").out)
    assert score["log_likelihood"] == load("model").score(frame.drop(columns="kind"))
    assert parsed(run("transform model new.csv")).shape == (150, 6)


@pytest.mark.slow
def test_an_autoencoder_with_two_code_units_gets_a_scatter_plot(frame, run):
    run(f"train new.csv --task autoencoder --hidden 8,2 --pretrain-epochs 20 {BRIEF}")
    assert parsed(run("reconstruct model new.csv")).shape == (150, 12)
    assert "codes.png" in run("plot model data.csv --target kind -o pictures").out


def test_a_label_that_a_spreadsheet_would_run_stays_text(frame, run):
    frame.replace({"a": "=1+1"}).to_csv("data.csv", index=False)
    run(f"{CLASSIFY} --objective hybrid --hidden 8 {BRIEF}")
    assert set(run("predict model new.csv").out.split()) == {"kind", "'=1+1", "m", "z"}


def test_a_file_without_a_header_takes_the_target_by_position(frame, run):
    codes = np.unique(frame.kind, return_inverse=True)[1]
    np.save("data.npy", frame.assign(kind=codes).to_numpy())
    run(f"train data.npy --task classify --target -1 --objective hybrid --hidden 8 {BRIEF}")
    predicted = np.array(run("predict model data.npy --drop -1").out.split(), dtype=int)
    accuracy = json.loads(run("score model data.npy --target -1 --json").out)["accuracy"]
    assert accuracy == (predicted == codes).mean() > 0.9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task classify", "Name it with --target"),
        ("--target kind", "--target needs --task"),
        ("--task classify --target knid", "knid"),
        ("--task regress --target kind", "not a number"),
        ("--task classify --target kind --objective hybrid --hidden 4,4", "one hidden layer"),
        ("--drop kind --fine-tune backprop", "--fine-tune does not apply"),
        ("--drop kind --unlabeled new.csv", "--unlabeled needs"),
    ],
)
def test_flags_that_do_not_fit_are_refused(frame, refused, flags, message):
    assert message in refused(f"train data.csv -o model {flags}")


def test_a_model_that_cannot_predict_says_so(model, refused):
    assert "(RBM) that cannot predict" in refused("predict plain data.txt")
