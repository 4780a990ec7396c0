"""A model's samples over its data, in the data's principal components."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.decomposition import PCA

from harmonium._estimators.base import Estimator
from harmonium._estimators.columns import encoded
from harmonium.plot._inputs import as_table, fitted, of_columns, some_rows, take_rows

MAX_ROWS, N_SAMPLES = 2000, 1000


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
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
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
