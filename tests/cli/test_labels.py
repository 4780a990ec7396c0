import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.datasets import dump_svmlight_file

from harmonium import load, read_data
from harmonium._cli.labels import read_labels
from harmonium._cli.options import Reader

QUICK = "-o model --hidden 2 --epochs 30 --pretrain-epochs 1 --batch-size 20 --seed 0 --quiet"
CLASSIFY = f"{QUICK} --task classify"


@pytest.fixture
def labels(table):
    labels = np.where(table.iloc[:, :3].sum(axis=1) > 1, 3, 7)
    np.savetxt("labels.txt", labels, "%d")
    return labels


def save_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    Path(path).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def accuracy(run, arguments):
    return json.loads(run(f"score model {arguments} --json").out)["accuracy"]


def test_four_idx_files_train_and_score_a_classifier(table, labels, run):
    images = 255 * table.to_numpy().reshape(-1, 2, 3)
    for name, part in ("train", slice(60)), ("test", slice(60, None)):
        save_idx(f"{name}-images", images[part])
        save_idx(f"{name}-labels", labels[part])
    held_out = "--validation test-images --labels test-labels"
    run(f"train train-images --labels train-labels {held_out} {CLASSIFY}")
    model = load("model")
    assert model.classes_.tolist() == [3, 7]
    expected = model.score(read_data("test-images"), labels[60:])
    assert accuracy(run, "test-images --labels test-labels") == expected > 0.9
    assert model.history_["val_error_rate"][-1] == pytest.approx(1 - expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0\n5\n7\n", [0, 5, 7]),
        ("digit\n0\n5\n7\n", [0, 5, 7]),
        ("0\n4\n5\n7\n", [4, 5, 7]),  # pandas' header
        ("cat\ndog\nemu\n", ["cat", "dog", "emu"]),
        ("animal\ncat\ndog\nemu\n", ["cat", "dog", "emu"]),
        (",animal\n0,cat\n1,dog\n2,emu\n", ["cat", "dog", "emu"]),
        ("animal\ncat\n\ndog\nemu\n", ["cat", "dog", "emu"]),  # the gap ends no title
        ("polar bear\nsea lion\nemu\n", ["polar bear", "sea lion", "emu"]),
    ],
)
def test_the_count_of_rows_settles_a_header(text, expected):
    Path("labels").write_text(text)
    table = read_labels(Path("labels"), Reader(header=True), [], np.zeros((3, 2)), Path("data"))
    assert table.squeeze().tolist() == expected


def test_a_named_column_of_labels_is_remembered(table, labels, run, refused):
    pd.DataFrame({"id": range(80), "kind": labels}).to_csv("kinds.csv", index=False)
    assert "with --target" in refused(f"train data.csv --labels kinds.csv {CLASSIFY}")
    run(f"train data.csv --labels kinds.csv --target kind {CLASSIFY}")
    assert accuracy(run, "data.csv --labels kinds.csv") == load("model").score(table, labels)
    assert run("predict model data.csv").out.startswith("kind\n")


def test_a_regressor_takes_every_column(table, labels, run):
    np.save("values.npy", values := np.column_stack([labels, -0.5 * labels]))
    run(f"train data.csv --labels values.npy --task regress {QUICK}")
    scores = json.loads(run("score model data.csv --labels values.npy --json").out)
    assert scores["r2"] == pytest.approx(load("model").score(table, values))


def test_one_matlab_file_holds_both(table, labels, run):
    scipy.io.savemat("both.mat", {"X": table.to_numpy(), "y": labels})
    run(f"train both.mat --labels both.mat {CLASSIFY}")
    assert accuracy(run, "data.txt --labels labels.txt") > 0.9


def test_labels_colour_the_codes(table, labels, run, monkeypatch):
    seen = []
    monkeypatch.setattr("harmonium.plot.codes", lambda model, rows, y: seen.append(y))
    monkeypatch.setattr("harmonium._cli.outputs.save_pictures", lambda draw, _: draw["codes.png"]())
    run("train data.txt -o model --hidden 2 --epochs 1")
    run("plot model data.txt --labels labels.txt -o pictures")
    assert_array_equal(seen[0].squeeze(), labels)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train data.csv --labels short.txt {CLASSIFY}", "3 labels, but data.csv has 80 rows"),
        (f"train data.csv --labels data.csv --target a {CLASSIFY}", "--drop 'a'"),
        (f"train data.csv --labels labels.txt --validation data.csv {CLASSIFY}", "a second time"),
        (f"train data.csv --labels labels.txt {CLASSIFY} -o labels.txt --force", "also reads it"),
        ("train data.csv --labels labels.txt -o m", "--task classify"),
        ("score plain data.txt --labels labels.txt", "only to a classifier"),
        ("plot plain --labels labels.txt -o pictures", "needs DATA"),
    ],
)
def test_a_mistake_with_labels_is_refused(model, labels, refused, line, message):
    Path("short.txt").write_text("3\n7\n3\n")
    assert message in refused(line)


def test_scoring_names_the_labels_that_are_no_class(table, labels, run):
    run(f"train data.txt --labels labels.txt {CLASSIFY}")
    predicted = load("model").predict(table.to_numpy()).astype(str).tolist()
    Path("odd.txt").write_text("\n".join([*predicted[:60], *["three"] * 19, "9"]))
    _, out, err = run("score model data.txt --labels odd.txt --json")
    assert json.loads(out)["accuracy"] == 0.75
    assert "20 of 80 rows" in err
    assert "'three', '9'. Its classes are 3, 7." in err


def test_libsvms_label_is_never_a_feature(table, labels, run):
    rows = table.to_numpy(copy=True)
    dump_svmlight_file(rows, labels, "all.svm", zero_based=False)
    run(f"train all.svm {CLASSIFY}")
    assert accuracy(run, "all.svm") == load("model").score(rows, labels) > 0.9
    # Without its last feature, a file has as many columns as the model, counting the label.
    rows[:, -1] = 0
    dump_svmlight_file(rows, labels, "narrow.svm", zero_based=False)
    run("predict model narrow.svm --probabilities -o out.npy")
    assert np.load("out.npy") == pytest.approx(load("model").predict_proba(rows), abs=1e-6)


@pytest.mark.parametrize("task", ["classify", "regress", "dbn"])
def test_a_folders_name_is_never_a_feature(table, labels, run, task):
    for at, (row, label) in enumerate(zip(table.to_numpy(np.uint8), labels, strict=True)):
        Path(f"images/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 * row.reshape(2, 3)).save(f"images/{label}/{at}.png")
    run(f"train images --task {task} {QUICK} --epochs 1")
    assert load("model").n_features_in_ == 6
    assert json.loads(run("score model images --json").out)["rows"] == 80
