"""Charts of how training went."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import logit

from harmonium._estimators.base import Estimator, fitted_of
from harmonium._tuning.rbm_checks import LEAST_INPUT, STUCK_MARGIN
from harmonium.plot._inputs import as_table, fitted, of_columns, some_rows, take_rows

TITLES = {
    "log_likelihood": "Log-likelihood",
    "loss": "Loss",
    "error_rate": "Error rate",
    "squared_error": "Squared error",
    "reconstruction_error": "Reconstruction error",
    "pseudo_log_likelihood": "Pseudo-log-likelihood",
    "hidden_activity": "Mean hidden activity",
    "update_ratio": "Update size / weight size",
    "free_energy_gap": "Free-energy gap (growth is overfitting)",
    "swap_rate": "Tempering swap rate",
}
MAX_MARKED_POINTS = 30
MAX_ACTIVITY_ROWS = 5000


def learning_curve(model: Estimator, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw one metric against the epoch, with its validation curve if that was recorded.

    Parameters
    ----------
    model : estimator
        A trained model.
    metric : str, optional
        A key of `model.history_`, by default the first.
        Epochs at which it was not measured are passed over.
    ax : Axes, optional
    """
    model = fitted(model)
    history = model.history_
    if not history:
        raise ValueError("This model has no training history to draw. Train it with fit first.")
    metric = metric or next(iter(history))
    if metric not in history:
        raise ValueError(f"{metric!r} was not recorded. Choose a metric from {list(history)}.")

    ax = ax or plt.subplots(figsize=(6, 4), layout="constrained")[1]
    _draw_curve(ax, history, metric)
    if f"val_{metric}" in history:
        _draw_curve(ax, history, f"val_{metric}")
        ax.legend(frameon=False)
    if metric == "update_ratio" and any(ratio > 0 for ratio in history[metric]):
        ax.set_yscale("log", nonpositive="mask")
    _dress(ax, TITLES.get(metric, metric), "Epoch")
    ax.xaxis.set_major_locator(_whole_number_ticks())
    return ax


def diagnostics(model: Estimator, X: Any = None) -> Figure:
    """Draw one sheet with every recorded metric, the weights' histogram and the units' activity.

    Parameters
    ----------
    model : estimator
        A fitted model.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features), optional
        Rows over which each hidden unit's mean activity is taken; without them that panel is
        left out, as it is unless `transform` gives probabilities.
        Of more than 5,000 rows, a fixed random choice of 5,000 is read. A unit is "erased" if its
        input hardly varies between them, as with almost no weights.
    """
    model = of_columns(model)
    validated = {f"val_{metric}" for metric in model.history_}
    metrics = [metric for metric in model.history_ if metric not in validated]
    top = fitted_of(model).hidden[-1]
    has_probabilities = hasattr(model, "transform") and top.only_bernoulli and top.width > 0
    activity = _activity(model, as_table(X)) if has_probabilities and X is not None else None

    figure, panels = _new_sheet(len(metrics) + 1 + (activity is not None))
    for metric, ax in zip(metrics, panels, strict=False):
        learning_curve(model, metric, ax=ax)
    _draw_weight_histogram(panels[len(metrics)], fitted_of(model).first_weights)
    if activity is not None:
        _draw_activity(panels[-1], activity)
    return figure


def _new_sheet(n_panels: int) -> tuple[Figure, list[Axes]]:
    n_down = math.ceil(n_panels / 3)
    n_across = math.ceil(n_panels / n_down)
    figure = plt.figure(figsize=(4.4 * n_across, 3.2 * n_down), layout="constrained")
    return figure, [figure.add_subplot(n_down, n_across, 1 + index) for index in range(n_panels)]


def _activity(model: Estimator, table: Any) -> np.ndarray:
    rows = take_rows(table, some_rows(table, MAX_ACTIVITY_ROWS))
    n_units = fitted_of(model).hidden[-1].width  # a filter is one, whatever its places
    return np.asarray(model.transform(rows)).reshape(-1, n_units)


def _draw_curve(ax: Axes, history: dict[str, list[float]], metric: str) -> None:
    values = np.asarray(history[metric], float)
    measured = np.flatnonzero(~np.isnan(values))
    ax.plot(
        measured + 1,
        values[measured],
        marker="." if len(measured) <= MAX_MARKED_POINTS else "",
        label="Validation" if metric.startswith("val_") else "Training",
    )


def _draw_weight_histogram(ax: Axes, components: np.ndarray) -> None:
    # Among many weights, the few large ones show only if counts are on a log scale.
    ax.hist(components.ravel(), bins=60, log=components.size > 1000)
    ax.locator_params(axis="x", nbins=6)
    _dress(ax, "Histogram of weights", "Weight")


def _draw_activity(ax: Axes, by_row: np.ndarray) -> None:
    activity = by_row.mean(axis=0, dtype=float)
    dead, saturated = activity < STUCK_MARGIN, activity > 1 - STUCK_MARGIN
    is_steady = logit(by_row.clip(1e-6, 1 - 1e-6)).std(axis=0, dtype=float) < LEAST_INPUT
    erased = is_steady & ~(dead | saturated) & (len(by_row) > 1)
    for name, members, colour, marker in [
        ("working", ~(erased | dead | saturated), "tab:blue", "."),
        ("erased", erased, "tab:gray", "x"),
        ("dead", dead, "tab:red", "v"),
        ("saturated", saturated, "tab:orange", "^"),
    ]:
        units = np.flatnonzero(members)
        ax.plot(units, activity[units], marker, color=colour, label=f"{len(units)} {name}")
    # The room above 1 is for the legend, which would otherwise hide saturated units.
    ax.set(ylim=(-0.05, 1.35), yticks=np.linspace(0, 1, 5))
    ax.legend(loc="upper center", ncols=2, frameon=False, handletextpad=0, columnspacing=0.5)
    _dress(ax, "Mean activity of each hidden unit", "Hidden unit")
    ax.xaxis.set_major_locator(_whole_number_ticks())


def _whole_number_ticks() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def _dress(ax: Axes, title: str, x_label: str) -> None:
    ax.set_title(title, parse_math=False)
    ax.set_xlabel(x_label)
    ax.grid(alpha=0.3)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
