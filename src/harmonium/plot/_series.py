"""A series, and how a model would go on with it."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from harmonium._estimators.base import Estimator, feature_names
from harmonium._estimators.columns import encoded, encoding_of
from harmonium.plot._inputs import as_table, check_count, fitted, take_rows

_MOST_LINES = 8


def series(
    model: Estimator, X: Any = None, n_steps: int = 100, *, random_state: Any = None
) -> Figure:
    """Draw a series from the model: a line for each of a few columns, or else a heat map.

    Parameters
    ----------
    model : ConditionalRBM
        Fitted.
    X : array-like of shape (n_frames, n_features), optional
        A series to continue. Its last `n_steps` frames are drawn first.
    n_steps : int, default=100
    random_state : int, optional

    Returns
    -------
    Figure
    """
    model = fitted(model, "forecast")
    check_count("n_steps", n_steps)
    parts = [] if X is None else [take_rows(as_table(X), slice(-n_steps, None))]
    n_given = parts[0].shape[0] if parts else 0
    parts.append(model.sample(n_steps, start=X, random_state=random_state))
    units, encoding = np.vstack([encoded(model, part) for part in parts]), encoding_of(model)

    has_lines = units.shape[1] <= _MOST_LINES and not encoding.categories
    n_panels = units.shape[1] if has_lines else 1
    size = 9, 1.5 + 1.1 * n_panels if has_lines else 5
    figure = plt.figure(figsize=size, layout="constrained")
    panels = figure.subplots(n_panels, sharex=True, squeeze=False)[:, 0]
    if has_lines:
        names = feature_names(model) or range(n_panels)
        for ax, values, name in zip(panels, encoding.decode(units).T, names, strict=True):
            ax.plot(values)
            ax.set_ylabel(str(name), parse_math=False)
    else:
        colours = "RdBu_r" if encoding.layout.continuous else "gray_r"
        panels[0].imshow(units.T, colours, aspect="auto", origin="lower", interpolation="nearest")
        panels[0].set_ylabel("Unit")
    for ax in panels if n_given else ():
        ax.axvline(n_given - 0.5, color="tab:red")
    panels[0].set_title("Data, then one possible future" if n_given else "A drawn series")
    panels[-1].set_xlabel("Frame")
    return figure
