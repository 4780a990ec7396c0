"""The shape of users' images, and the units that suit their pixels."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import fft

from harmonium._common.notices import warn
from harmonium._data.column_types import InputRange, resolve_range
from harmonium._data.encoding import Encoding
from harmonium._data.support import Support
from harmonium._data.table import Table
from harmonium._io.pixels import ImageFormat
from harmonium._tuning.auto import is_auto

Shape = tuple[int, int, int]  # height, width and channels

_N_SEEN = 500
_MOST_OBLONG = 4
_LEAST_LIKENESS = 0.05  # a correlation between neighbours
# A drawing is grey only at its edges. Bernoulli units would take a photograph's shades for noise.
_LEAST_BLACK_OR_WHITE = 0.7  # the share of such pixels in a drawing
_HOW_TO_SAY = (
    "Give a stack of images, or image_shape=(height, width, channels) with the channels last "
    "(--set image_shape=...). For the maps of another ConvolutionalRBM, that is its pooled_shape_."
)


def stack_shape(X: Any) -> tuple[int, ...] | None:
    """The shape of each image, unless they are flat rows."""
    is_list = isinstance(X, list | tuple) and len(X)
    shape = np.shape(X[0]) if is_list else tuple(getattr(X, "shape", ())[1:])
    return shape if len(shape) > 1 else None


def image_shape(
    given: Any, stacked: tuple[int, ...] | None, table: Table, read_as: ImageFormat | None
) -> Shape:
    width = table.values.shape[1]
    if is_auto(given):
        if not (stacked := stacked or (read_as and read_as.shape)):
            return _guessed(table.sample(_N_SEEN).astype(np.float64))
        if len(stacked) > 3 or (len(stacked) == 3 and stacked[0] in (1, 3) and stacked[2] > 4):
            raise ValueError(
                f"The images have the shape {stacked}, but need (height, width, channels). If the "
                "channels come first, use np.moveaxis(X, 1, -1)."
            )
    shape = (*map(int, stacked if is_auto(given) and stacked else given), 1)[:3]
    if math.prod(shape) != width:
        raise ValueError(f"image_shape={given} does not fit rows of {width} values. {_HOW_TO_SAY}")
    check_stack(stacked, shape)
    return shape[0], shape[1], shape[2]


def check_stack(stacked: tuple[int, ...] | None, shape: tuple[int, ...]) -> None:
    if stacked and (*stacked, 1)[:3] != shape:
        raise ValueError(
            f"The images have the shape {stacked}, but the model takes {shape}: height, width and "
            "channels. Resize or transpose them."
        )


def _guessed(rows: np.ndarray) -> Shape:
    """In a flat image, a value is most like its neighbours one pixel on and one line on."""
    width = rows.shape[1]
    power = np.abs(fft.rfft(rows - rows.mean(axis=0), 2 * width)) ** 2
    likeness = fft.irfft(power.sum(axis=0))  # by distance
    likeness /= likeness[0] or 1

    def is_peak(distance: int, stride: int) -> bool:
        beside = likeness[distance - stride], likeness[distance + stride]
        return likeness[distance] > max(*beside, _LEAST_LIKENESS)

    def is_plausible(pixel: int, line: int) -> bool:
        height, across = width // line, line / pixel
        is_grid = (
            line % pixel == 0 and across > 2 and 1 / _MOST_OBLONG <= height / across <= _MOST_OBLONG
        )
        if pixel == 1 or not is_grid:
            return is_grid and is_peak(line, 1)
        # Neighbouring colour channels are alike, but the maps of different filters are not.
        are_channels = is_peak(pixel, 1) and (
            pixel == 3 or likeness[pixel] > 2 * likeness[pixel - 1]
        )
        return are_channels and is_peak(line, pixel) and likeness[line] > likeness[pixel] / 2

    divisors = [n for n in range(1, width // 2 + 1) if width % n == 0]
    found = [pair for pair in product(divisors, repeat=2) if is_plausible(*pair)]
    if found:  # channels can also pass for one wide grey image, so they come first
        pixel, line = max(found, key=lambda pair: (pair[0] > 1, likeness[list(pair)].sum()))
        return width // line, line // pixel, pixel
    for channels in 1, 3:
        if channels * (side := math.isqrt(width // channels)) ** 2 == width:
            warn(f"The rows are taken as images of {side, side, channels}. {_HOW_TO_SAY}")
            return side, side, channels
    raise ValueError(f"Rows of {width} values do not seem to be images. {_HOW_TO_SAY}")


def image_encoding(table: Table, shape: Shape, visible: str, input_range: InputRange) -> Encoding:
    """One scale for all pixels, since a filter must mean the same at each place."""
    width, (low, high) = table.values.shape[1], resolve_range(table, input_range)
    seen = table.sample(_N_SEEN).astype(np.float64)
    if visible == "auto" and is_auto(input_range):
        at_ends = np.minimum(seen - low, high - seen) < 0.01 * (high - low)
        is_photograph = shape[2] in (1, 3) and at_ends.mean() < _LEAST_BLACK_OR_WHITE
        visible = "gaussian" if is_photograph or not table.lies_in(low, high) else "bernoulli"
    if visible != "gaussian":
        return Encoding.bernoulli(width, low, high)
    bounds = np.array([[table.lowest], [table.highest]]).repeat(width, axis=1)
    shift, scale = np.full(width, seen.mean()), np.full(width, seen.std() or 1)
    support = replace(Support.unlimited(width), bounds=bounds)
    return Encoding(["gaussian"] * width, shift, scale, support=support)
