import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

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


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def save_each(folder, names):
    for name, image in zip(names.split(), IMAGES, strict=True):
        save(folder / name, image, format="PNG" if "." not in name else None)


@pytest.mark.parametrize(
    "names",
    [
        "cat/a.png cat/more/b.png dog/2024/may/a.png",
        "all/images/cat/a.png all/images/cat/b.png all/images/dog/a.png",
        "cat/a.TGA cat/b.pnm dog/0001",
    ],
)
def test_images_are_found_at_any_depth_and_keep_their_names(tmp_path, names):
    save_each(tmp_path, names)
    table = read_data(tmp_path)
    assert table.index.tolist() == names.split()
    assert table.pop("label").tolist() == ["cat", "cat", "dog"]
    assert_array_equal(table, ROWS)
    assert list(read_data(tmp_path, drop="label").files) == names.split()


def test_parts_of_a_data_set_are_not_classes(tmp_path):
    save_each(tmp_path, "Test/cat/a.png train/cat/a.png train/dog/a.png")
    with pytest.raises(ValueError, match="'Test' and 'train' seem to be parts"):
        read_data(tmp_path)
    assert_array_equal(read_data(tmp_path, drop="label"), ROWS)


def test_links_are_followed_but_not_in_a_loop(folder):
    (folder / "emu").symlink_to(folder / "dog")
    (folder / "dog/up").symlink_to(folder)
    assert read_data(folder).label.tolist() == ["cat", "cat", "dog", "emu"]


def test_no_file_vanishes_in_silence(folder):
    save(folder / ".ipynb_checkpoints/a.png", IMAGES[0])
    (folder / "dog/more.zip").write_bytes(b"PK\x03\x04")
    with pytest.warns(UserWarning, match=r"more\.zip' is no image.*\(1 in all\)"):
        assert len(read_data(folder)) == 3
    (folder / "dog/b.HEIC").write_bytes(b"")
    with pytest.raises(ValueError, match=r"b\.HEIC' is in an image format that is not read"):
        read_data(folder)


def test_an_array_says_when_its_order_may_surprise(tmp_path):
    save_each(tmp_path, "1.png 10.png 2.png")
    with pytest.warns(UserWarning, match=r"'10\.png' comes before '2\.png'"):
        rows = read_data(tmp_path)
    assert list(rows.files) == ["1.png", "10.png", "2.png"]
    assert not rows[::-1].files
    assert type(rows / 255) is np.ndarray
    assert np.isscalar(rows.max())


@pytest.mark.parametrize("suffix", ["tif", "gif", "png"])
def test_each_page_is_a_row(tmp_path, suffix):
    first, *rest = map(Image.fromarray, IMAGES)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=rest)
    rows = read_data(tmp_path)
    assert_array_equal(rows, ROWS, strict=True)
    assert list(rows.files) == [f"a.{suffix}#{page}" for page in (1, 2, 3)]
    assert_array_equal(read_data(tmp_path / f"a.{suffix}"), ROWS, strict=True)


def test_a_photographs_preview_is_no_row(tmp_path):
    photo, preview = Image.new("RGB", (8, 8)), Image.new("RGB", (4, 4))
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview])
    assert read_data(tmp_path).shape == (1, 8 * 8 * 3)


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_images_are_turned_upright(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    save(tmp_path / f"a.{suffix}", IMAGES[0], exif=exif)
    assert_array_equal(read_data(tmp_path)[0], np.rot90(IMAGES[0], turns).ravel())


INK = np.array([[0, 255, 128], [255, 0, 0]], np.uint8)


@pytest.mark.parametrize(("shade", "expected"), [(255, INK), (0, 255 - INK)])
def test_a_drawing_gets_a_ground_that_shows_it(tmp_path, shade, expected):
    save(tmp_path / "a.png", np.dstack([np.full_like(INK, shade), INK]))
    assert_array_equal(read_data(tmp_path)[0], expected.ravel())


def test_a_palette_gives_its_shades_and_not_their_numbers(tmp_path):
    image = Image.fromarray(IMAGES[0])
    image.putpalette(np.repeat([90, 80, 70, 60, 50, 40], 3).tolist())
    save(tmp_path / "a.png", image)
    assert read_data(tmp_path).tolist() == [[90, 80, 70, 60, 50, 40]]


def test_depths_are_brought_to_the_greatest(tmp_path):
    bits = INK == 255
    save(tmp_path / "a.png", bits)
    save(tmp_path / "b.png", 255 * bits.astype(np.uint8))
    save(tmp_path / "c.pgm", 65535 * bits.astype(np.int32))
    save(tmp_path / "d.tif", 65535 * bits.astype(">u2"))
    expected = np.tile(bits.ravel(), (4, 1))
    assert_array_equal(read_data(tmp_path), 65535 * expected.astype(np.uint16), strict=True)
    save(tmp_path / "e.tif", bits.astype(np.float32))
    assert_array_equal(read_data(tmp_path)[:4], expected.astype(np.float32), strict=True)
    save(tmp_path / "f.tif", 40 * bits.astype(np.float32))
    with pytest.raises(ValueError, match="not clear which value is white"):
        read_data(tmp_path)
