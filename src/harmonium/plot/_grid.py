"""Lay the rows of a matrix out as a grid of images or, if they are not images, as a heat map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from harmonium._common.notices import literal
from harmonium.plot._inputs import check_count

MAX_ROWS = 500
MAX_CELLS = 4_000_000
MAX_HEAT_MAP_COLUMNS = 500
MAX_NAMES = 50
MAX_NAME_LENGTH = 24
MIN_TILE_SIZE = 24
MIN_NAMED_PIXELS = 64  # fewer named columns than an 8 x 8 image has are a table


@dataclass(frozen=True)
class Scale:
    """How values become colours. NaN stands for a border, whose colour no value can have."""

    low: float
    high: float
    colormap: str = "gray"
    border: str = "#8fb0d6"
    bar: Literal["neither", "both"] | None = None  # the ends at which the colour bar has arrows


def rows_that_fit(width: int, n_views: int = 1) -> int:
    """Count the rows that one picture has room for."""
    return max(1, min(MAX_ROWS, MAX_CELLS // width) // n_views)


def draw_rows(
    views: Sequence[np.ndarray],
    scale: Scale,
    *,
    title: str,
    n_rows: int,
    row_name: str = "row",
    names: Sequence[object] | None,
    image_shape: tuple[int, ...] | None,
    n_columns: int | None = None,
    ax: Axes | None,
) -> Axes:
    """Draw one or more views of the same rows side by side. They are the first of `n_rows`."""
    n_shown, width = views[0].shape
    if n_columns is not None:
        check_count("n_columns", n_columns)
    tile_shape = _tile_shape(width, image_shape, named=names is not None)
    cuts = [f"first {n_shown:,} of {n_rows:,} {row_name}s"] if n_shown < n_rows else []

    if tile_shape:
        stacks = [view.reshape(n_shown, *tile_shape[:2], -1) for view in views]
        planes = [
            _mosaic([x[..., at] for x in stacks], n_columns) for at in range(stacks[0].shape[3])
        ]
        ax = ax or _new_axes(*_mosaic_inches(planes[0]))
        image = _paint(
            ax, planes[0] if len(planes) == 1 else _in_colour(planes, scale), scale, "equal"
        )
        scale = scale if len(planes) == 1 else replace(scale, bar=None)
        ax.set_axis_off()
    else:
        if width > MAX_HEAT_MAP_COLUMNS:
            cuts.append(f"first {MAX_HEAT_MAP_COLUMNS} of {width:,} columns")
            views = [view[:, :MAX_HEAT_MAP_COLUMNS] for view in views]
        cells = _side_by_side(views)
        ax = ax or _new_axes(*np.clip(0.2 * np.array(cells.shape), (3.5, 5), (7, 12)))
        image = _paint(ax, cells, scale, aspect="auto")
        _label_heat_map(ax, views, row_name, names)

    # Grey images speak for themselves; a table's cells need a key.
    if scale.bar or not tile_shape:
        ax.figure.colorbar(image, ax=ax, extend=scale.bar or "neither", pad=0.03, aspect=30)
    ax.set_title(f"{title}\n({', '.join(cuts)})" if cuts else title)
    return ax


def _tile_shape(
    width: int, image_shape: tuple[int, ...] | None, *, named: bool
) -> tuple[int, ...] | None:
    if image_shape is None:
        side = math.isqrt(width)
        is_table = named and width < MIN_NAMED_PIXELS
        return (side, side) if side * side == width and not is_table else None
    is_shape = np.shape(image_shape) in ((2,), (3,)) and drawable(image_shape)
    if not (is_shape and all(isinstance(n, Integral) and int(n) > 0 for n in image_shape)):
        raise ValueError(
            "image_shape must be (height, width) in pixels, such as (28, 28), or for colour "
            f"(height, width, 3), not {literal(image_shape)}."
        )
    if math.prod(image_shape) != width:
        raise ValueError(
            f"image_shape={image_shape} has {math.prod(image_shape)} pixels, but a row has {width} "
            f"values. Give a height and width whose product is {width}."
        )
    return image_shape


def drawable(shape: Sequence[int]) -> tuple[int, ...] | None:
    """The shape, if it is that of a grey or a colour image."""
    return tuple(shape) if len(shape) > 1 and tuple(shape[2:]) in ((), (1,), (3,)) else None


def _in_colour(planes: Sequence[np.ndarray], scale: Scale) -> np.ndarray:
    """Join a mosaic of each channel into a colour image, with white borders."""
    shares = (np.dstack(planes) - scale.low) / (scale.high - scale.low or 1)
    return np.nan_to_num(shares, nan=1).clip(0, 1)


def _side_by_side(views: Sequence[np.ndarray]) -> np.ndarray:
    border = np.full((*views[0].shape[:-1], 1), np.nan)
    return np.concatenate([part for view in views for part in (border, view)][1:], axis=-1)


def _mosaic(views: Sequence[np.ndarray], n_columns: int | None) -> np.ndarray:
    """Join stacks of images into one image, in reading order, with NaN between and around them."""
    n_tiles, height, width = views[0].shape
    n_across = min(n_tiles, n_columns or math.ceil(math.sqrt(n_tiles * height / width)))
    n_down = math.ceil(n_tiles / n_across)

    # Enlarging small images keeps the borders thin beside their pixels.
    zoom = math.ceil(MIN_TILE_SIZE / max(height, width))
    tiles = _side_by_side([view.repeat(zoom, axis=1).repeat(zoom, axis=2) for view in views])
    gap = 1 if len(views) == 1 else 3  # wider between pairs than within them
    n_empty = n_down * n_across - n_tiles
    tiles = np.pad(tiles, [(0, n_empty), (gap, 0), (gap, 0)], constant_values=np.nan)
    mosaic = np.vstack([np.hstack(list(line)) for line in np.split(tiles, n_down)])
    return np.pad(mosaic, (0, gap), constant_values=np.nan)


def _mosaic_inches(mosaic: np.ndarray) -> np.ndarray:
    """Allow two dots a pixel at 100 dpi where that fits, so that no stroke or border is lost."""
    longest = max(mosaic.shape)
    return np.array(mosaic.shape) / longest * np.clip(longest / 50, 6, 22)


def _new_axes(height: float, width: float) -> Axes:
    """Make a figure with room for a picture of this many inches, its title and its colour bar."""
    return plt.subplots(figsize=(max(width, 4) + 1.1, height + 0.7), layout="compressed")[1]


def _paint(
    ax: Axes, cells: np.ndarray, scale: Scale, aspect: Literal["equal", "auto"]
) -> AxesImage:
    ax.grid(False)
    return ax.imshow(
        cells,
        cmap=plt.colormaps[scale.colormap].with_extremes(bad=scale.border),
        vmin=scale.low,
        vmax=scale.high,
        interpolation="nearest",
        origin="upper",
        aspect=aspect,
    )


def _label_heat_map(
    ax: Axes, views: Sequence[np.ndarray], row_name: str, names: Sequence[object] | None
) -> None:
    width = views[0].shape[1]
    if names is not None and width * len(views) <= MAX_NAMES:
        columns, labels = np.arange(width), [_shorten(str(name)) for name in names]
        rotation = 90
    else:
        columns = np.arange(0, width, _round_step(width))
        labels, rotation = [str(column) for column in columns], 0
        ax.set_xlabel("Column")
    ticks = np.concatenate([columns + view * (width + 1) for view in range(len(views))])
    ax.set_xticks(ticks, labels * len(views), rotation=rotation, parse_math=False, usetex=False)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set_ylabel(row_name.capitalize())


def _round_step(width: int) -> int:
    return next(step for step in (1, 2, 5, 10, 20, 50, 100) if width <= 10 * step)


def _shorten(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 1] + "…"
