"""The shape of users' images, and the units that suit their pixels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft

from harmonium._common.notices import warn
from harmonium._data.column_types import InputRange, resolve_range
from harmonium._data.encoding import Encoding
from harmonium._data.support import Support
from harmonium._data.table import Table
from harmonium._training.config import is_auto

Shape = tuple[int, int, int]  # height, width and channels

_N_SEEN = 500
_MOST_GREY = 0.2  # the mean distance from black or white of pixels that count as on or off
_HOW_TO_SAY = (
    "Give a stack of images, or image_shape=(height, width, channels) with the channels last "
    "(--set image_shape=...). For the maps of another ConvolutionalRBM, that is its pooled_shape_."
)


def stack_shape(X: Any) -> tuple[int, ...] | None:
    """Of each image, unless they are flat rows."""
    is_list = isinstance(X, list | tuple) and len(X)
    shape = np.shape(X[0]) if is_list else tuple(getattr(X, "shape", ())[1:])
    return shape if len(shape) > 1 else None


def image_shape(given: Any, stacked: tuple[int, ...] | None, table: Table) -> Shape:
    width = table.values.shape[1]
    if is_auto(given) and stacked is None:
        return _guessed(table.sample(_N_SEEN).astype(np.float64))
    if is_auto(given) and stacked and (len(stacked) > 3 or _has_channels_first(stacked)):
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


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3) and shape[2] > 4


def _guessed(rows: np.ndarray) -> Shape:
    """A square one. Beyond half a line away, the value most like a pixel is the one below it."""
    width = rows.shape[1]
    power = np.abs(fft.rfft(rows - rows.mean(axis=0), 2 * width)) ** 2
    likeness = fft.irfft(power.sum(axis=0))[:width]
    sides = [side for side in range(math.isqrt(width), 0, -1) if width % side**2 == 0]
    for side in sides[:-1]:
        line = width // side
        if line // 2 + 1 + likeness[line // 2 + 1 :].argmax() == line:
            return side, side, line // side
    if (channels := width // sides[0] ** 2) not in (1, 3):
        raise ValueError(
            f"Rows of {width} feature(s) do not seem to be square images. {_HOW_TO_SAY}"
        )
    shape = sides[0], sides[0], channels
    warn(f"The rows are taken as images of {shape}, though they do not look it. {_HOW_TO_SAY}")
    return shape


def image_encoding(table: Table, visible: str, input_range: InputRange) -> Encoding:
    """One scale for all pixels, since a filter must mean the same at each place."""
    width, (low, high) = table.values.shape[1], resolve_range(table, input_range)
    seen = table.sample(_N_SEEN).astype(np.float64)
    if visible == "auto" and is_auto(input_range):
        is_grey = np.minimum(seen - low, high - seen).mean() > _MOST_GREY * (high - low)
        visible = "gaussian" if is_grey or not table.lies_in(low, high) else "bernoulli"
    if visible != "gaussian":
        return Encoding.bernoulli(width, low, high)
    bounds = np.array([[table.lowest], [table.highest]]).repeat(width, axis=1)
    shift, scale = np.full(width, seen.mean()), np.full(width, seen.std() or 1)
    support = replace(Support.unlimited(width), bounds=bounds)
    return Encoding(["gaussian"] * width, shift, scale, support=support)
