"""A folder of images, perhaps with a subfolder for each class."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps, ImageSequence

from harmonium._common.limits import check_columns, check_memory
from harmonium._common.notices import shown, warn
from harmonium._io import arrays, frames
from harmonium._io.cells import folded
from harmonium._io.image_names import classes_of, image_suffixes, unclear_order
from harmonium._io.opening import explained
from harmonium._io.pixels import ImageFormat, can_convert, converted, image_rows, image_table
from harmonium._io.request import Contents, Request, Targets

# Files that lie beside images, and that nobody expects to be rows.
_NOTES = (
    ".txt", ".md", ".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".xml", ".yaml", ".yml",
    ".html", ".log", ".ini", ".db", ".xmp", ".aae", ".py", ".ipynb", ".bak", "~", "readme",
    "license", "licence", "icon\r",
)  # fmt: skip
# Images that Pillow cannot read. Of a camera's raw file, it would read the thumbnail.
_UNREADABLE = (
    ".heic", ".heif", ".avif", ".jxl", ".svg", ".eps", ".exr", ".dcm", ".dng", ".cr2", ".cr3",
    ".nef", ".arw", ".orf", ".raf", ".rw2",
)  # fmt: skip
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_WITH_SIGNATURES = ("PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP", "PPM")
_NOT_AN_IMAGE = (OSError, ValueError, Image.DecompressionBombError)
_ONE_IMAGE = ("MPO", "PSD")  # Their other frames are previews, depth maps or layers.
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101  # a tag of TIFF, and its bits
_PALE = 190  # the darkest that the smoothed edge of a white stroke gets on a white ground
_MOST_IN_12_BITS = 4095


def holds_rows(path: Path, request: Request) -> bool:
    """True of a folder or a file of several pages. One image counts only for a trained model."""
    if path.suffix.lower() not in image_suffixes() or not path.is_file():
        return path.is_dir()
    with suppress(*_NOT_AN_IMAGE), Image.open(path, formats=_formats()) as image:
        return bool(request.known.width) or _n_frames(image) > 1
    return False


def read_images(path: Path, request: Request) -> Contents:
    """With subfolders, the first column is `label`. Without that column, the rows are an array."""
    folder, paths = (path, _image_paths(path)) if path.is_dir() else (path.parent, [path])
    files, images = zip(*_images(folder, paths), strict=True)
    rows, image_format = _stacked(files, images)
    if any("/" in name for name in files):
        read = _with_classes(rows, image_format, files, request)
        if "label" in read.rows:
            return read
    else:
        drop = [column for column in request.drop if folded(str(column)) != "label"]
        read = arrays.contents(rows, replace(request, drop=drop))
        if not request.label_apart and (doubt := unclear_order(files)):
            warn(f"{doubt}. The array's attribute `files` names each row.")
    rows = image_rows(np.ascontiguousarray(read.rows), image_format, files)
    return read._replace(rows=rows, image_shape=image_format.shape)


def _with_classes(
    rows: np.ndarray, image_format: ImageFormat, files: tuple[str, ...], request: Request
) -> Contents:
    """Add the classes. Folders that show none are an error only if classes were asked for."""
    table = image_table(rows, image_format, pd.Index(files, name="file"))
    table.insert(0, "label", "")
    request = replace(request, drop=[*request.drop, 0]) if request.label_apart else request
    try:
        table["label"] = classes_of(files)
    except ValueError:
        request = request if request.targets.required else replace(request, targets=Targets())
        width, names = table.shape[1], list(table)
        if 0 in request.targets_in(width, names) + request.features_in(width, [], names):
            raise
    return frames.contents(table, request)


def _image_paths(folder: Path) -> list[Path]:
    paths, others = [], []
    for path in _files_in(folder):
        name = shown(path.relative_to(folder).as_posix())
        if path.suffix.lower() in image_suffixes():
            paths.append(path)
        elif path.suffix.lower() in _UNREADABLE:
            raise ValueError(
                f"{name} is in an image format that is not read. Convert the {path.suffix} files "
                "to PNG or TIFF, or move them out of the folder."
            )
        elif not path.name.lower().endswith(_NOTES):
            if _holds_image(path):
                paths.append(path)
            else:
                others.append(name)
    if not paths:
        raise ValueError(
            "it is a folder, with no images. Give a file, or a folder with a subfolder of images "
            "for each class."
        )
    if others:
        warn(
            f"In {folder}, {others[0]} is no image that can be read. Such files ({len(others):,} "
            "in all) are left out. Unpack an archive, and convert an image to PNG or TIFF."
        )
    return paths


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """List the files at any depth. Links are followed, unless they form a loop."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and path.name not in _SYSTEM_FOLDERS:
            yield from _files_in(path, (*above, real)) if path.is_dir() else [path]


def _holds_image(path: Path) -> bool:
    """Some collections name their images 0001 or subject01.happy."""
    with suppress(*_NOT_AN_IMAGE):
        if path.is_file():  # not a pipe, which would never answer
            Image.open(path, formats=_WITH_SIGNATURES).close()
            return True
    return False


def _images(folder: Path, paths: list[Path]) -> Iterator[tuple[str, np.ndarray]]:
    """Each image and its name. The pages of a.tif are a.tif#1, a.tif#2 and so on."""
    first: tuple[str, np.ndarray] | None = None
    n_pages, formats = len(paths), _formats()
    for path in paths:
        name = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
        # Given a path, Pillow maps the file into memory, and scrambles a TIFF that is turned.
        with path.open("rb") as file:
            with explained(f"image {shown(name)}"):
                stored = Image.open(file, formats=formats)
                n_frames = _n_frames(stored)
            n_pages += n_frames - 1
            n_bytes = 2 * n_pages * (first[1].nbytes if first else stored.width * stored.height)
            check_memory(n_bytes, f"Reading {n_pages:,} images", "Scale them down, or take fewer.")
            with explained(f"image {shown(name)}"):
                pages = ImageSequence.Iterator(stored) if n_frames > 1 else [stored]
                images = [_pixels(page) for page in pages if _is_a_page(page)]
        for number, image in enumerate(images, 1):
            named = f"{name}#{number}" if len(images) > 1 else name, image
            first = first or named
            _check_size(*named, *first)
            yield named


def _formats() -> list[str]:
    readable = set(image_suffixes().values())
    return [kind for kind in Image.ID if kind in readable]


def _n_frames(image: Image.Image) -> int:
    return 1 if image.format in _ONE_IMAGE else getattr(image, "n_frames", 1)


def _is_a_page(frame: Image.Image) -> bool:
    kind = getattr(frame, "tag_v2", {}).get(_SUBFILE_TYPE, 0)
    return frame.tell() == 0 or not kind & _THUMBNAIL_OR_MASK


def _check_size(name: str, image: np.ndarray, first_name: str, first: np.ndarray) -> None:
    if image.shape[:2] != first.shape[:2]:
        size, usual = ("{} x {}".format(*x.shape[:2]) for x in (image, first))
        raise ValueError(
            f"{shown(name)} has {size} pixels, but {shown(first_name)} has {usual}. Give all "
            "images one size."
        )
    check_columns(image.size)


def _pixels(stored: Image.Image) -> np.ndarray:
    """The image, upright and opaque, as height x width x channels."""
    image = ImageOps.exif_transpose(stored) or stored
    if image.mode.startswith(("I", "F")):
        # Pillow widens the 16 bits of some formats to 32.
        is_widened = image.mode == "I" and stored.format in ("PNG", "PPM")
        dtype = np.uint16 if is_widened or image.mode.startswith("I;16") else None
        return np.atleast_3d(np.asarray(image, dtype))
    has_palette, is_grey = image.mode in ("P", "PA"), Image.getmodebase(image.mode) == "L"
    if image.has_transparency_data:
        image = _on_a_ground(image.convert("RGBA"))
    pixels = np.atleast_3d(np.asarray(image.convert("L" if is_grey else "RGB")))
    # Pillow gives the later frames of a GIF in RGB, whatever their palette.
    may_be_grey = has_palette or stored.format == "GIF"
    return pixels[..., :1].copy() if may_be_grey and not np.ptp(pixels, axis=2).any() else pixels


def _on_a_ground(image: Image.Image) -> Image.Image:
    """Make transparent parts white, or black if the drawing is too pale to show on white."""
    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
        for ground in ("white", "black")
    )
    darkest, lightest = np.asarray(on_white).min(), np.asarray(on_black)[..., :3].max()
    return on_black if darkest >= _PALE and lightest > 255 - darkest else on_white


def _stacked(
    files: tuple[str, ...], images: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, ImageFormat]:
    """Make the images rows, all with the most channels and the greatest depth that any has."""
    dtypes = {image.dtype: name for name, image in zip(files[::-1], images[::-1], strict=True)}
    shape = max(image.shape for image in images)
    formats = {
        dtype: ImageFormat(shape, dtype.name, _white([x for x in images if x.dtype == dtype]))
        for dtype in dtypes
    }
    deepest = max(dtypes, key=lambda dtype: dtype.itemsize)
    for dtype, name in dtypes.items():
        if not can_convert(formats[dtype], formats[deepest]):
            raise ValueError(
                f"{shown(name)} has pixels of type {dtype} and {shown(dtypes[deepest])} of type "
                f"{deepest}, and it is not clear which value is white. Give all images one depth."
            )
    rows = np.empty((len(images), np.prod(shape)), deepest)
    for row, image in zip(rows, images, strict=True):
        row[:] = converted(image, formats[image.dtype], formats[deepest]).ravel()
    return rows, formats[deepest]


def _white(images: list[np.ndarray]) -> float:
    """The value of white, or 0 if unknown: many cameras fill only 10 or 12 of 16 bits."""
    if (dtype := images[0].dtype) == np.uint8:
        return 255
    if dtype == np.uint16:
        return 65535 * any(image.max() > _MOST_IN_12_BITS for image in images)
    return int(dtype.kind == "f" and all(0 <= x.min() <= x.max() <= 1 for x in images))
