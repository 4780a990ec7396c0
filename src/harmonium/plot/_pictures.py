"""Pictures of rows: data, reconstructions, weights and samples."""

from inspect import signature
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from harmonium._estimators.base import Estimator, feature_names, fitted_of
from harmonium._estimators.columns import as_images_of, encoding_of, image_format_of
from harmonium._io.pixels import ImageFormat, format_of
from harmonium.plot._grid import Scale, draw_rows, drawable, rows_that_fit
from harmonium.plot._inputs import as_numbers, as_table, check_count, fitted, of_columns, take_rows


def images(
    X: Any,
    *,
    image_shape: tuple[int, ...] | None = None,
    n_columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row of `X` as an image, in reading order and on one grey scale.

    Parameters
    ----------
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        At most the first 500 rows are read and drawn. A stack of images keeps their shape.
    image_shape : (height, width) or (height, width, 3), optional
        Without it, rows are drawn as squares if `n_features` is a square number, and
        otherwise as one heat map of rows by columns. Fewer than 64 named columns are
        always a heat map.
    n_columns : int, optional
        Images on each line of the grid. By default the grid is about square.
    ax : Axes, optional
    """
    table = as_table(X)
    rows = as_numbers(take_rows(table, slice(rows_that_fit(table.shape[1]))))
    return draw_rows(
        [rows],
        _data_scale(rows),
        title="Data",
        n_rows=table.shape[0],
        names=getattr(table, "columns", None),
        image_shape=image_shape or _shape_of(format_of(X)),
        n_columns=n_columns,
        ax=ax,
    )


def reconstructions(
    model: Estimator, X: Any, *, image_shape: tuple[int, ...] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each row of `X` with its reconstruction to the right of it.

    Parameters
    ----------
    model : estimator
        A fitted model. The range of Bernoulli units runs from black to white.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        At most the first 250 rows are read and drawn.
    image_shape : (height, width), optional
        As in `images`.
    ax : Axes, optional
    """
    model = fitted(model, "reconstruct")
    table = as_table(as_images_of(model, X))
    originals = take_rows(table, slice(rows_that_fit(table.shape[1], n_views=2)))
    views = [as_numbers(originals), as_numbers(model.reconstruct(originals))]
    return draw_rows(
        views,
        _model_scale(model, views[0]),
        title="Originals (left) and reconstructions (right)",
        n_rows=table.shape[0],
        names=getattr(model, "feature_names_in_", None),
        image_shape=image_shape
        or _shape_of(image_format_of(model) or format_of(X))
        or drawable(getattr(model, "image_shape_", ())),
        ax=ax,
    )


def weights(
    model: Estimator,
    *,
    image_shape: tuple[int, ...] | None = None,
    ax: Axes | None = None,
    cmap: str = "RdBu_r",
) -> Axes:
    """Draw each hidden unit's weights, or each filter.

    All units share one scale. The largest 0.1% of the weights may lie beyond its ends, so that
    a few outliers do not wash out the rest; the colour bar then ends in arrows.

    Parameters
    ----------
    model : estimator
        A fitted model. At most 500 units of its first hidden layer are drawn. Without hidden units,
        each visible unit's couplings are.
    image_shape : (height, width), optional
        As in `images`.
    ax : Axes, optional
    cmap : str, default="RdBu_r"
        The name of a matplotlib colour map, such as "gray". Zero is in its middle. The default
        is red above zero and blue below.
    """
    if cmap not in colormaps:
        raise ValueError(f"cmap must name a matplotlib colour map, such as 'gray', not {cmap!r}.")
    model = of_columns(model)
    components, names = fitted_of(model).first_weights.T, feature_names(model)
    if hasattr(model, "filters_"):  # of many channels, each filter's strongest is drawn
        filters, names = model.filters_, None
        if not drawable(filters.shape[1:]):
            filters = filters[range(len(filters)), ..., filters.std(axis=(1, 2)).argmax(axis=1)]
        components, image_shape = filters.reshape(len(filters), -1), filters.shape[1:]
    n_hidden, n_visible = components.shape
    images = image_format_of(model) if n_visible == model.n_features_in_ else None
    rows = components[: rows_that_fit(n_visible)]
    return draw_rows(
        [rows],
        _weight_scale(rows, cmap),
        title="Weights",
        n_rows=n_hidden,
        row_name="hidden unit" if fitted_of(model).hidden[0].width else "unit",
        names=names and encoding_of(model).unit_names(names),
        image_shape=image_shape or _shape_of(images),
        ax=ax,
    )


def samples(
    model: Estimator,
    n_samples: int = 64,
    *,
    label: Any = None,
    temperature: float | None = None,
    image_shape: tuple[int, ...] | None = None,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Sample from the model and draw the samples.

    Parameters
    ----------
    model : estimator
        A fitted model. The range of Bernoulli units runs from black to white.
    n_samples : int, default=64
        How many samples. At most 500 are drawn.
    label : optional
        The class that a classifier draws from.
    temperature : float, optional
        As in `RBM.sample`.
    image_shape : (height, width), optional
        As in `images`.
    random_state : int, optional
        Passed to `model.sample`.
    ax : Axes, optional
    """
    model = fitted(model, "sample")
    check_count("n_samples", n_samples)
    n_shown = min(n_samples, rows_that_fit(model.n_features_in_))
    options = {"label": label, "temperature": temperature}
    chosen = {name: value for name, value in options.items() if value is not None}
    if unknown := chosen.keys() - signature(model.sample).parameters:
        raise ValueError(f"This {type(model).__name__} takes no {min(unknown)}. Leave it out.")
    rows = as_numbers(model.sample(n_shown, random_state=random_state, **chosen))
    return draw_rows(
        [rows],
        _model_scale(model, rows),
        title="Samples",
        n_rows=n_samples,
        row_name="sample",
        names=getattr(model, "feature_names_in_", None),
        image_shape=image_shape or _shape_of(image_format_of(model)),
        ax=ax,
    )


def _shape_of(images: ImageFormat | None) -> tuple[int, ...] | None:
    return drawable(images.shape) if images else None


def _model_scale(model: Estimator, rows: np.ndarray) -> Scale:
    return Scale(*model.input_range_) if model.visible_ == "bernoulli" else _data_scale(rows)


def _data_scale(rows: np.ndarray) -> Scale:
    """Span the values, but keep [0, 1] whole, so that faint probabilities look faint."""
    finite = rows[np.isfinite(rows)]
    if np.all((finite >= 0) & (finite <= 1)):
        return Scale(0, 1)
    return Scale(finite.min(), finite.max())


def _weight_scale(rows: np.ndarray, cmap: str) -> Scale:
    sizes = np.abs(rows)
    limit = float(np.quantile(sizes, 0.999, method="higher") or sizes.max() or 1)
    arrows = sizes.max() > limit
    return Scale(-limit, limit, cmap, border="#555555", bar="both" if arrows else "neither")
