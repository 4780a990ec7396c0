"""A series, and how a model would go on with it."""

from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from harmonium._data.dates import as_timestamps
from harmonium._estimators.base import Estimator, feature_names
from harmonium._estimators.columns import encoded, encoding_of
from harmonium._estimators.conditional import ConditionalRBM, timeline_of
from harmonium.plot._inputs import as_numbers, as_table, check_count, fitted, take_rows

_MOST_LINES = 8


def series(
    model: Estimator, X: Any = None, n_steps: int = 100, *, random_state: Any = None
) -> Figure:
    """Draw a forecast with its 80% band, for up to eight Gaussian columns.

    Without `X`, or as a heat map for other frames, it draws one possible series.

    Parameters
    ----------
    model : ConditionalRBM
        Fitted.
    X : array-like of shape (n_frames, n_features), optional
        A series to continue. Its last `n_steps` frames are drawn first. Of several, it is the last.
    n_steps : int, default=100
    random_state : int, optional
    """
    model = cast(ConditionalRBM, fitted(model, "forecast"))
    check_count("n_steps", n_steps)
    past, times = (None, None) if X is None else _last_series(model, X)
    times = as_timestamps(times)
    columns = np.flatnonzero(encoding_of(model).layout.families == "gaussian")
    if not 0 < len(columns) <= _MOST_LINES:
        return _heat_map(model, past, n_steps, random_state)

    def numbers(frames: Any) -> np.ndarray:
        is_table = isinstance(frames, pd.DataFrame)
        return as_numbers(frames.iloc[:, columns] if is_table else frames[:, columns]).T

    figure = plt.figure(figsize=(9, 2 + 1.2 * len(columns)), layout="constrained")
    panels = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0]
    if past is None:
        drawn = model.sample(n_steps, random_state=random_state)
        for ax, values in zip(panels, numbers(drawn), strict=True):
            ax.plot(values)
    else:
        means = model.forecast(past, n_steps)
        lows, highs = model.forecast_quantiles(past, n_steps, random_state=random_state)
        before, after = np.arange(past.shape[0]), past.shape[0] + np.arange(n_steps)
        if times is not None:
            before, after = times, as_timestamps(means.index)
        tables = map(numbers, (take_rows(past, slice(-n_steps, None)), means, lows, highs))
        for ax, given, mean, low, high in zip(panels, *tables, strict=True):
            ax.plot(before[-n_steps:], given, color="0.2", label="Data")
            ax.plot(after, mean, label="Forecast")
            ax.fill_between(after, low, high, alpha=0.25, linewidth=0, label="80% interval")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    names = feature_names(model)
    for ax, column in zip(panels, columns, strict=True):
        ax.set_ylabel(str(names[column] if names else column), parse_math=False)
    axis = panels[-1].xaxis
    if times is not None and times.dtype.kind == "M":
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator(), times.tz))
    else:
        axis.set_label_text("Frame" if times is None else str(times.name), parse_math=False)
    return figure


def _last_series(model: ConditionalRBM, X: Any) -> tuple[Any, Any]:
    """Its frames, indexed by their times if they have any; and those times."""
    timeline = timeline_of(model, X)
    span, step = timeline.spans[-1], timeline.calendar.step
    frames = take_rows(as_table(timeline.frames), span)
    if timeline.times is None or step is None:
        return frames.reset_index(drop=True) if isinstance(frames, pd.DataFrame) else frames, None
    times = timeline.times[span]
    is_given = ~times.duplicated()
    return frames.set_axis(times)[is_given], times[is_given]


def _heat_map(model: ConditionalRBM, past: Any, n_steps: int, random_state: Any) -> Figure:
    parts = [] if past is None else [take_rows(past, slice(-n_steps, None))]
    parts.append(model.sample(n_steps, start=past, random_state=random_state))
    units = np.vstack([encoded(model, part) for part in parts])
    figure = plt.figure(figsize=(9, 5), layout="constrained")
    ax, colours = figure.subplots(), "RdBu_r" if encoding_of(model).layout.continuous else "gray_r"
    ax.imshow(units.T, colours, aspect="auto", origin="lower", interpolation="nearest")
    title = "A drawn series" if past is None else "Data, then one possible future"
    ax.set(title=title, xlabel="Frame", ylabel="Unit")
    if past is not None:
        ax.axvline(len(units) - n_steps - 0.5, color="tab:red")
    return figure
