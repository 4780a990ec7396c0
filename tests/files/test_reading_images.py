import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from harmonium import read_data
from harmonium._io.reading import read_file
from harmonium._io.request import Known, Targets

IMAGES = np.arange(18, dtype=np.uint8).reshape(3, 2, 3)
ROWS = IMAGES.reshape(3, 6)


@pytest.fixture
def folder(tmp_path):
    for image, name in zip(IMAGES, ["cat/a.png", "cat/b.BMP", "dog/a.tif"], strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    for name in ["README.txt", "cat/._a.png", "cat/Thumbs.db"]:
        (tmp_path / name).write_text("no image")
    return tmp_path


def test_the_subfolder_is_the_label(folder):
    table = read_data(folder)
    assert table.pop("label").tolist() == ["cat", "cat", "dog"]
    assert_array_equal(table, ROWS, strict=True)


def test_without_the_label_the_rows_are_an_array(folder):
    X, y, *_ = read_file(folder, targets=Targets(["label"]))
    assert y.label.tolist() == ["cat", "cat", "dog"]
    for rows in X, read_data(folder, drop="label"), read_file(folder, known=Known(width=6)).rows:
        assert isinstance(rows, np.ndarray)
        assert_array_equal(rows, ROWS, strict=True)
    assert_array_equal(read_data(folder / "cat"), ROWS[:2], strict=True)


def test_one_colour_image_gives_all_three_channels(folder):
    Image.new("RGBA", (3, 2), (9, 9, 9, 0)).save(folder / "dog/clear.png")
    rows = read_data(folder, drop="label")
    assert_array_equal(rows, [*ROWS.repeat(3, axis=1), [255] * 18])


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("dog/b.png", (2, 3), r"b\.png' has 3 x 2 pixels.*a\.png' has 2 x 3"),
        ("loose.png", (3, 2), "both in it and in its subfolders"),
    ],
)
def test_an_odd_image_is_refused(folder, name, size, message):
    Image.new("L", size).save(folder / name)
    with pytest.raises(ValueError, match=message):
        read_data(folder)


def test_a_damaged_image_is_named(folder):
    (folder / "dog/b.png").write_bytes(b"\x89PNG")
    with pytest.raises(ValueError, match=r"b\.png' is cut short"):
        read_data(folder)
