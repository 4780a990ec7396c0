from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harmonium import load, plot


def assert_shows(path, drawing):
    drawing.figure.savefig("expected.png")
    plt.close(drawing.figure)
    assert_array_equal(plt.imread(path), plt.imread("expected.png"))


def written(result, folder):
    assert sorted(map(Path, result.out.splitlines())) == sorted(Path(folder).iterdir())
    return {path.stem for path in Path(folder).iterdir()}


def test_plot_draws_everything_for_a_trained_model_and_data(model, run):
    model.history_ = {"reconstruction_error": [2.0, 1.0]}
    model.save("trained")
    names = written(run("plot trained data.csv -o new/pictures --shape 2x3"), "new/pictures")
    assert names == {"weights", "samples", "diagnostics", "learning-curve", "reconstructions"}
    assert_shows("new/pictures/weights.png", plot.weights(model, image_shape=(2, 3)))


def test_plot_leaves_out_what_it_lacks_and_replaces_only_with_force(model, run, refused):
    Path("pictures").mkdir()
    Path("pictures/samples.png").write_text("old")
    assert "--force" in refused("plot plain -o pictures")
    assert "Choose another folder" in refused("plot plain -o data.csv --force")
    names = written(run("plot plain -o pictures --force"), "pictures")
    assert names == {"weights", "samples", "diagnostics"}


def test_rows_can_be_written_as_a_picture(model, table, run):
    run("sample named -n 4 --seed 1 --shape 3X2 -o samples.PNG")
    assert_shows("samples.PNG", plot.samples(model, 4, image_shape=(3, 2), random_state=1))
    run("reconstruct named data.csv -o pairs.png")
    assert_shows("pairs.png", plot.reconstructions(model, table))


def test_transform_draws_the_hidden_probabilities(model, table, run, monkeypatch):
    drawings = []
    monkeypatch.setattr("harmonium._cli.outputs.save_picture", lambda ax, _: drawings.append(ax))
    run("transform named data.csv -o hidden.png")
    (ax,) = drawings
    plt.close(ax.figure)
    assert np.asarray(ax.images[0].get_array()) == pytest.approx(model.transform(table)[:64])
    assert "first 64 of 80 rows" in ax.get_title()


@pytest.mark.slow
def test_demo_saves_a_model_and_five_pictures(table, run, refused, monkeypatch):
    # A small table stands in for the digits, to be quick.
    rows = table.to_numpy()[:, :4]
    monkeypatch.setattr("harmonium.datasets.load_mnist_5k", lambda: (rows, None))
    result = run("demo")
    pictures = {"originals", "reconstructions", "weights", "samples", "learning-curve"}
    assert written(result, "harmonium-demo") == {"model", *pictures}
    assert load("harmonium-demo/model.safetensors").coefs_[0].shape == (4, 100)
    assert "--force" in refused("demo")
