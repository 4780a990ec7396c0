"""Scatter plots of rows: their codes, and a model's samples in their principal components."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.decomposition import PCA

from harmonium._estimators.base import Estimator
from harmonium._estimators.columns import encoded
from harmonium.plot._grid import MAX_NAME_LENGTH
from harmonium.plot._inputs import as_numbers, as_table, fitted, of_columns, some_rows, take_rows

MAX_POINTS = 10_000
MAX_CLASSES = 20
MAX_ROWS, N_SAMPLES = 2000, 1000  # of a projection


def codes(model: Estimator, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw each row of `X` as a point, at the two numbers that the model transforms it to.

    Parameters
    ----------
    model : estimator
        A fitted model whose last layer has two units, such as ``DeepAutoencoder((256, 64, 2))``.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Of more than 10,000 rows, a fixed random choice of 10,000 is drawn.
    y : array-like of shape (n_samples,), optional
        What to colour the points by: up to 20 classes, or numbers.
    ax : Axes, optional
    """
    model = fitted(model, "transform")
    table = as_table(X)
    rows = some_rows(table, MAX_POINTS)
    points = as_numbers(model.transform(take_rows(table, rows)))
    if points.shape[1] != 2:
        raise ValueError(f"The code has {points.shape[1]} units, not 2. Train one that ends in 2.")
    labels = None if y is None else _checked_labels(y, table.shape[0])[rows]

    ax = ax or plt.subplots(figsize=(7, 6), layout="constrained")[1]
    style: dict[str, Any] = {"s": np.clip(20_000 / len(points), 4, 30), "linewidths": 0}
    if labels is None:
        ax.scatter(*points.T, **style)
    elif len(classes := pd.Categorical(labels).categories) > MAX_CLASSES:
        ax.figure.colorbar(ax.scatter(points[:, 0], points[:, 1], c=labels, **style), ax=ax)
    else:
        colours = plt.get_cmap("tab10" if len(classes) <= 10 else "tab20")
        marks = [
            ax.scatter(*points[labels == label].T, color=colours(index), **style)
            for index, label in enumerate(classes)
        ]
        names = [str(label)[:MAX_NAME_LENGTH] for label in classes]
        scale = (30 / style["s"]) ** 0.5
        legend = ax.legend(marks, names, loc="upper left", bbox_to_anchor=(1, 1), markerscale=scale)
        for text in legend.get_texts():
            text.set_parse_math(False)
    ax.set(title="Codes", xlabel="Code unit 0", ylabel="Code unit 1")
    return ax


def _checked_labels(y: Any, n_rows: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y must have one value for each of {n_rows} rows, not {labels.shape}.")
    labels = labels.ravel()
    if pd.isna(labels).any():
        raise ValueError("y has missing values. Give them a label, or leave those rows out.")
    if labels.dtype.kind not in "iuf" and len(set(labels)) > MAX_CLASSES:
        raise ValueError(f"y has more than {MAX_CLASSES} classes. Merge some, or leave y out.")
    return labels


def projection(model: Estimator, X: Any, *, random_state: Any = 0, ax: Axes | None = None) -> Axes:
    """Draw the model's samples over the rows of `X`, in the rows' first two principal components.

    A cloud of rows with no samples on it is a cluster that the model has lost.

    Parameters
    ----------
    model : estimator
        A fitted model that has `sample`, from which 1,000 rows are drawn.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Of more than 2,000 rows, a fixed random choice of 2,000 is drawn. A missing cell counts as
        its column's mean.
    random_state : int, Generator or RandomState, default=0
        Passed to `model.sample`.
    ax : Axes, optional
    """
    model, table = of_columns(fitted(model, "sample")), as_table(X)
    rows = encoded(model, take_rows(table, some_rows(table, MAX_ROWS)))
    if min(rows.shape) < 2:
        raise ValueError("A projection needs at least two rows and two columns. Give more.")
    means = np.ma.masked_invalid(rows).mean(axis=0).filled(0)
    rows = np.where(np.isnan(rows), means, rows)
    samples = encoded(model, model.sample(N_SAMPLES, random_state=random_state))
    components = PCA(2, random_state=0).fit(rows)

    ax = ax or plt.subplots(figsize=(7, 6), layout="constrained")[1]
    for points, label, colour in (rows, "Data", "0.7"), (samples, "Samples", "tab:red"):
        size = 16 if label == "Data" else 6
        across, up = components.transform(points).T
        ax.scatter(across, up, s=size, color=colour, linewidths=0, label=label)
    first, second = (
        f"Principal component {number} ({share:.0%} of the variance)"
        for number, share in enumerate(components.explained_variance_ratio_, 1)
    )
    ax.set(title="Samples over the data", xlabel=first, ylabel=second)
    ax.legend(markerscale=2)
    return ax
