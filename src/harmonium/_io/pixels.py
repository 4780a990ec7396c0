"""Rows that know what images they came from, and converting images of one format to another."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from harmonium._common.limits import check_result

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in Pillow


class ImageFormat(NamedTuple):
    shape: tuple[int, ...]  # height, width and channels
    dtype: str = ""  # of an image file's pixels. That of a plain array says nothing of its scale.
    white: float = 0  # the value of a white pixel, if it is known

    @classmethod
    def of_stack(cls, shape: Sequence[int]) -> Self:
        return cls((*map(int, shape), 1)[: max(3, len(shape))])

    @classmethod
    def from_record(cls, record: Any, width: int) -> Self | None:
        """That of rows with so many columns, if they are images."""
        match record:
            case None:
                return None
            case [[*shape], str(dtype), int() | float() as white] if _is_shape(shape, width):
                return cls(tuple(shape), dtype, white)
        raise ValueError(
            f"images must be [[height, width, channels], dtype, white] for {width} values, not "
            f"{record!r}"
        )

    def __str__(self) -> str:
        height, width, *rest = self.shape
        colour = {1: "grey", 3: "colour"}.get(rest[0]) if len(rest) == 1 else None
        size = f"{height} x {width} {colour}" if colour else " x ".join(map(str, self.shape))
        return f"{size} pixels{f' of type {self.dtype}' if self.dtype else ''}"


class ImageRows(np.ndarray):
    """Rows that are images. `files` names them, and is not passed on to a slice or a copy."""

    image_format: ImageFormat | None = None
    files: Sequence[str] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.image_format = getattr(source, "image_format", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic changes the scale, so it gives a plain array."""
        return array[()] if return_scalar else array.view(np.ndarray)


def _is_shape(sides: list[Any], width: int) -> bool:
    are_counts = all(isinstance(side, int) and side > 0 for side in sides)
    return are_counts and len(sides) > 1 and math.prod(sides) == width


def image_rows(rows: Any, image_format: ImageFormat, files: Sequence[str] = ()) -> ImageRows:
    marked: ImageRows = np.asarray(rows).view(ImageRows)
    marked.image_format, marked.files = image_format, files
    return marked


def image_table(rows: np.ndarray, image_format: ImageFormat, index: Any) -> pd.DataFrame:
    names = [f"pixel{at + 1}" for at in range(rows.shape[1])]
    table = pd.DataFrame(np.asarray(rows), index, names, copy=False)
    table.attrs["image_format"] = image_format
    return table


def files_of(rows: Any) -> Sequence[str]:
    return rows.files if isinstance(rows, ImageRows) else ()


def format_of(X: Any) -> ImageFormat | None:
    """The format of a stack of images, or of rows that were read from images and kept whole."""
    is_table = isinstance(X, pd.DataFrame)
    found = X.attrs.get("image_format") if is_table else getattr(X, "image_format", None)
    shape = getattr(X, "shape", ())[1:]
    if not isinstance(found, ImageFormat) or math.prod(shape) != math.prod(found.shape):
        return ImageFormat.of_stack(shape) if len(shape) > 1 else None
    if len(shape) > 1 and shape[:2] != found.shape[:2]:  # since reshaped or transposed
        return ImageFormat.of_stack(shape)
    dtypes = set(map(str, set(X.dtypes) if is_table else [X.dtype]))
    return found if dtypes == {found.dtype} else ImageFormat(found.shape)


def in_format(X: Any, wanted: ImageFormat | None, name: str = "X") -> Any:
    """`X` with the channels and depth of a model's images. Another size is refused."""
    found = format_of(X) if wanted else None
    if not (found and wanted):
        return X
    problem = f"{name} has images of {found}, but the model takes {wanted}."
    if not found.dtype or wanted.shape[2:] not in ((1,), (3,)):
        if [n for n in found.shape if n > 1] != [n for n in wanted.shape if n > 1]:
            raise ValueError(f"{problem} Give them its shape: height, width and channels.")
        return X
    if found.shape[:2] != wanted.shape[:2]:
        raise ValueError(f"{problem} Resize or rotate them to that height and width.")
    wanted = wanted if wanted.dtype else found._replace(shape=wanted.shape)
    if found[:2] == wanted[:2]:
        return X
    if not can_convert(found, wanted):
        raise ValueError(
            f"{problem} It is not clear which value is white. Save them with the model's depth."
        )
    check_result(len(X), width := math.prod(wanted.shape), np.dtype(wanted.dtype).itemsize)
    rows = np.empty((len(X), width), wanted.dtype)
    for row, image in zip(rows, np.asarray(X).reshape(-1, *found.shape), strict=True):
        row[:] = converted(image, found, wanted).ravel()
    if isinstance(X, pd.DataFrame):
        return image_table(rows, wanted, X.index)
    return image_rows(rows, wanted, files_of(X))


def can_convert(found: ImageFormat, wanted: ImageFormat) -> bool:
    return found.dtype == wanted.dtype or bool(found.white and wanted.white)


def converted(image: np.ndarray, found: ImageFormat, wanted: ImageFormat) -> np.ndarray:
    """Among colour images, a grey one gets three equal channels."""
    if found.shape[2] > wanted.shape[2]:
        image = image @ _LUMA[:, None]
    if found.dtype != wanted.dtype:
        image = image.astype(float) * wanted.white / found.white
    if image.dtype.kind == "f" and np.dtype(wanted.dtype).kind != "f":
        image = np.rint(image)
    return np.broadcast_to(image, wanted.shape)
