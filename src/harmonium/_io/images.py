"""A folder of images, perhaps with a subfolder for each class."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from harmonium._io import arrays, frames
from harmonium._io.cells import shown
from harmonium._io.libraries import explained
from harmonium._io.limits import check_memory
from harmonium._io.request import Contents, Request

_EXTENSIONS = re.compile(r"\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)", re.IGNORECASE)


def read_images(folder: Path, request: Request) -> Contents:
    """With subfolders, the first column is `label`. Without that column, the rows are an array."""
    found = (path.relative_to(folder) for path in [*folder.glob("*"), *folder.glob("*/*")])
    visible = (path for path in found if not any(part.startswith(".") for part in path.parts))
    paths = sorted(path for path in visible if _EXTENSIONS.fullmatch(path.suffix))
    if len({len(path.parts) for path in paths}) != 1:
        problem = "images both in it and in its subfolders" if paths else "no images"
        fix = "Give a file, or a folder with a subfolder of images for each class."
        raise ValueError(f"it is a folder, with {problem}. {fix}")
    n_bytes = 2 * len(paths) * _pixels(folder, paths[0]).nbytes  # the images, and their stack
    check_memory(n_bytes, f"Reading {len(paths):,} images", "Scale them down, or take fewer.")
    images = [np.atleast_3d(_pixels(folder, path)) for path in paths]
    sizes = ["{} x {} pixels of type {}".format(*image.shape[:2], image.dtype) for image in images]
    if odd := next((at for at, size in enumerate(sizes) if size != sizes[0]), 0):
        raise ValueError(
            f"{shown(str(paths[odd]))} has {sizes[odd]}, but {shown(str(paths[0]))} has "
            f"{sizes[0]}. Give all images one size and type."
        )
    # Among colour images, a grey one gets three equal channels.
    shape = max(image.shape for image in images)
    pixels = np.stack([np.broadcast_to(image, shape).ravel() for image in images])
    if len(paths[0].parts) == 1:
        return arrays.contents(pixels.reshape(-1, *shape), request)
    table = pd.DataFrame(pixels).rename(columns=lambda at: f"pixel{at + 1}")
    table.insert(0, "label", [path.parts[0] for path in paths])
    read = frames.contents(table, request.with_label_first())._replace(image_shape=shape)
    return read if "label" in read.rows else read._replace(rows=read.rows.to_numpy())


def _pixels(folder: Path, path: Path) -> np.ndarray:
    with explained(f"image {shown(str(path))}"), Image.open(folder / path) as stored:
        image = ImageOps.exif_transpose(stored) or stored
        mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        if image.has_transparency_data:  # as it is seen on a page
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image if image.mode.startswith(("I", "F")) else image.convert(mode))
