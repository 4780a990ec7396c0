"""Folders of images: their names go with their rows, and a model remembers their format."""

import io
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from harmonium import RBM, RBMImputer, load, plot, read_data
from harmonium._cli.labels import read_labels
from harmonium._cli.options import Reader

QUICK = "-o model --hidden 4 --epochs 2 --seed 0 --quiet"
CLASSIFY = f"{QUICK} --task classify --pretrain-epochs 1 --epochs 100"
KINDS = np.random.default_rng(0).choice(["left", "right"], 12).tolist()
IMAGES = np.random.default_rng(1).integers(0, 40, (12, 3, 4), np.uint8)
for image, kind in zip(IMAGES, KINDS, strict=True):
    image[:, 0 if kind == "left" else 3] = 255


def folder(pattern, change=np.asarray):
    for n, (image, kind) in enumerate(zip(IMAGES, KINDS, strict=True)):
        path = Path(pattern.format(n=n, kind=kind))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(change(image)).save(path)


def listing(header, line, numbers=range(11, -1, -1)):
    lines = (line.format(n=n, kind=KINDS[n % 12], at=at) for at, n in enumerate(numbers))
    return "\n".join([header, *lines]).lstrip("\n")


def labels_by_file(text, columns=()):
    Path("labels").write_text(text)
    rows, _ = Reader()(Path("pics"))
    table = read_labels(Path("labels"), Reader(), columns, rows, Path("pics"))
    return dict(zip(rows.files, table.squeeze(axis=1), strict=True))


def printed(result):
    return pd.read_csv(io.StringIO(result.out), index_col="file")


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("file,label", "{n}.png,{kind}"),
        ("", "{n}.png,{kind}"),
        ("", "{n}.png {kind}"),
        ("", "{n} {kind}"),
        ("Label;Image", "{kind};{n}.PNG"),
        ("id,label", "{n},{kind}"),
        ("id,label", "{n:04},{kind}"),
        ("path,label", "C:\\data\\pics\\{n}.png,{kind}"),
        ("path,label", "./elsewhere/{n}.jpg,{kind}"),
        ("Sorted in 2024,\nfile,label", "{n}.png,{kind}"),
        (",label", "{n}.png,{kind}"),
        (",id,label", "{at},{n},{kind}"),
        ("Our pictures\n\nfile,label", "{n}.png,{kind}"),
    ],
)
def test_labels_go_with_the_images_that_they_name(header, line):
    folder("pics/{n}.png")
    assert labels_by_file(listing(header, line)) == {f"{n}.png": KINDS[n] for n in range(12)}


def test_a_parquet_file_may_name_the_images_in_its_index():
    pytest.importorskip("pyarrow")
    folder("pics/{n}.png")
    expected = {f"{n}.png": KINDS[n] for n in range(12)}
    pd.DataFrame({"kind": expected}).to_parquet("labels.parquet")
    rows, _ = Reader()(Path("pics"))
    table = read_labels(Path("labels.parquet"), Reader(), [], rows, Path("pics"))
    assert dict(zip(rows.files, table.kind, strict=True)) == expected


def test_labels_of_other_images_are_left_out():
    folder("pics/{n}.png")
    held = listing("file,size,digit", "held/{n}.png,1,7")
    text = "\n".join([held, listing("", "pics/{n}.png,1,{n}"), "held/unseen.png,1,"])
    with pytest.warns(UserWarning, match="labels for 12 images that are not in pics"):
        labels = labels_by_file(text, ["digit"])
    assert repr(sorted(labels.items())) == repr(sorted((f"{n}.png", n) for n in range(12)))


def test_a_label_is_for_one_page_or_for_all():
    Path("pics").mkdir()
    first, second = map(Image.fromarray, IMAGES[:2])
    for name in "ab":
        first.save(f"pics/{name}.tif", save_all=True, append_images=[second])
    labels = labels_by_file("b.tif#2,z\nb.tif#1,y\na.tif,x\n")
    assert labels == {"a.tif#1": "x", "a.tif#2": "x", "b.tif#1": "y", "b.tif#2": "z"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (listing("file,label", "{n}.png,{kind}", range(11)), r"no label for 1 .*'11\.png'"),
        (listing("id,label", "{n},{kind}", range(1, 13)), r"no label for 1 .*'0\.png'"),
        (listing("file,label", "other{n}.png,{kind}"), "no label for 12 of the 12"),
        (listing("file,label", "{n}.png,{kind}") + "\n3.png,up", r"'3\.png' different labels"),
        (listing("file", "{n}.png"), "has no labels"),
        (listing("label", "{kind}"), r"'10\.png' comes before '2\.png'.*column of file names"),
    ],
)
def test_labels_that_do_not_fit_are_refused(text, message):
    folder("pics/{n}.png")
    with pytest.raises(ValueError, match=message):
        labels_by_file(text)


def test_a_name_that_two_folders_have_needs_its_folder():
    folder("pics/a/{n}.png"), folder("pics/b/{n}.png")
    with pytest.raises(ValueError, match=r"may name 'a/0\.png' or 'b/0\.png'"):
        labels_by_file(listing("file,label", "{n}.png,{kind}"))
    labels = labels_by_file(listing("", "b/{n}.png,2") + "\n" + listing("", "a/{n}.png,1"))
    assert labels == {f"{x}/{n}.png": 1 + (x == "b") for x in "ab" for n in range(12)}


def test_bare_labels_follow_an_order_that_is_clear():
    folder("pics/{n:02}.png")
    assert list(labels_by_file("\n".join(KINDS)).values()) == KINDS


def test_a_classifier_takes_its_images_in_any_depth_and_colour(run, refused):
    folder("pics/{n}.png", lambda x: 257 * x.astype(np.uint16))
    Path("labels.csv").write_text(listing("file,side", "{n}.png,{kind}"))
    folder("held/{kind}/day 1/{n}.bmp", lambda x: np.dstack([x] * 3))
    run(f"train pics --labels labels.csv {CLASSIFY}")
    assert json.loads(run("score model held --json").out)["accuracy"] == 1
    assert printed(run("predict model pics")).side.to_dict() == {
        f"{n}.png": KINDS[n] for n in range(12)
    }
    chances = [printed(run(f"predict model {name} --probabilities")) for name in ("pics", "held")]
    ordered = [x.set_axis([int(Path(n).stem) for n in x.index]).sort_index() for x in chances]
    assert_array_equal(*ordered)
    assert printed(run("predict model pics/7.png")).side.to_dict() == {"7.png": KINDS[7]}
    assert "3 x 4 grey pixels of type uint16" in run("info model").out
    folder("turned/{n}.png", np.transpose)
    assert "4 x 3 grey pixels" in refused("predict model turned")
    folder("floats/{n}.tif", np.float32)
    assert "which value is white" in refused("predict model floats")


def test_each_result_is_beside_its_images_name(run):
    folder("pics/{n}.png")
    run(f"train pics {QUICK}")
    model, names, rows = load("model"), [f"{n}.png" for n in range(12)], IMAGES.reshape(12, -1)
    for command, expected in {
        "transform model pics": model.transform(rows),
        "reconstruct model pics": model.reconstruct(rows),
        "score model pics --each": model.score_samples(rows)[:, None],
        "impute model pics": rows,
    }.items():
        assert_allclose(printed(run(command)).loc[names], expected, rtol=1e-5)
    assert "'10.png' comes before '2.png'" in run("transform model pics -o codes.npy").err
    assert_allclose(np.load("codes.npy"), model.transform(rows[np.argsort(names)]), rtol=1e-5)


@pytest.mark.parametrize("task", ["rbm", "convolution"])
def test_validation_images_are_converted_too(run, task):
    if task == "convolution":
        pytest.importorskip("torch")
    folder("pics/{n}.png"), folder("held/{n}.png", lambda x: np.dstack([x] * 3))
    histories = []
    for name in "pics", "held":
        run(f"train pics --task {task} --validation {name} {QUICK} --force")
        histories.append(pd.DataFrame(load("model").history_).filter(like="val_"))
    assert histories[0].size
    assert_array_equal(*histories)


def test_the_frames_of_a_film_go_by_their_numbers(run):
    folder("pics/{n}.png")
    run(f"train pics --task series --set n_lags=1 {QUICK}")
    codes = printed(run("transform model pics"))
    assert codes.index.tolist() == [f"{n}.png" for n in range(12)]
    assert_allclose(codes, load("model").transform(IMAGES.reshape(12, -1)), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*no better than")
@pytest.mark.parametrize("kind", [RBM, RBMImputer])
@pytest.mark.parametrize(
    "rows_of", [partial(read_data, drop="label"), lambda x: read_data(x).drop(columns="label")]
)
def test_a_model_in_python_converts_or_refuses(kind, rows_of):
    folder("colour/{kind}/{n:02}.png", lambda x: np.dstack([x] * 3))
    folder("deep/{kind}/{n:02}.png", lambda x: 257 * x.astype(np.uint16))
    folder("turned/{kind}/{n:02}.png", lambda x: np.dstack([x.T] * 3))
    kind(2, n_iter=1, random_state=0).fit(rows_of("colour")).save("model")
    model = load("model")
    assert_array_equal(model.transform(rows_of("deep")), model.transform(rows_of("colour")))
    with pytest.raises(ValueError, match=r"4 x 3 colour pixels.* takes 3 x 4"):
        model.transform(rows_of("turned"))


@pytest.mark.filterwarnings("ignore:.*no better than")
def test_a_model_of_a_stack_knows_its_shape():
    model = RBM(1, n_iter=1, random_state=0).fit(IMAGES)
    assert_array_equal(model.transform(IMAGES[:, None]), model.transform(IMAGES.reshape(12, -1)))
    with pytest.raises(ValueError, match="4 x 3 grey pixels"):
        model.transform(IMAGES.transpose(0, 2, 1))
    drawn, expected = (plot.weights(model, image_shape=shape) for shape in (None, (3, 4)))
    assert drawn.images[0].get_array().shape == expected.images[0].get_array().shape
