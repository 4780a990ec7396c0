"""From users' rows, with their dates and the names of their series, to evenly spaced frames."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harmonium._common.limits import check_result
from harmonium._common.notices import literal, warn
from harmonium._data.containers import standard_form
from harmonium._data.dates import Step, holds_dates, readings_of

_MOST_FRAMES_A_ROW = 10
_JITTER, _MOST_UNEVEN = 0.3, 0.05  # in steps; the share of times that may be off by more
_OR_IGNORE = "To take the rows as they come, leave the times out (--drop)."


class Calendar(NamedTuple):
    """What a model remembers of its rows' times."""

    series: str | None = None  # the name of a column
    time: str | None = None
    step: Step | None = None


@dataclass(frozen=True)
class Timeline:
    frames: Any  # series end to end, each in order of time, with an empty row for an absent time
    lengths: np.ndarray
    calendar: Calendar
    places: np.ndarray | slice  # of the user's rows among the frames
    names: pd.DataFrame | None = None  # a row for each series
    times: pd.Index | None = None  # of each frame; an absent one repeats the last

    @property
    def ages(self) -> np.ndarray:
        """How many frames of its own series come before each."""
        counts = self.lengths
        return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)

    @property
    def spans(self) -> list[slice]:
        ends = self.lengths.cumsum()
        return list(map(slice, ends - self.lengths, ends))

    def index_after(self, n_steps: int) -> pd.Index | None:
        """The labels of so many more frames of each series, if they have any."""
        names = () if self.names is None else self.names.items()
        levels = [pd.Index(column.repeat(n_steps)) for _, column in names]
        if self.times is not None and (step := self.calendar.step):
            first, *others = (step.after(self.times[span], n_steps) for span in self.spans)
            levels.append(first.append(others).rename(self.times.name))
        elif levels:
            levels.append(pd.Index(np.tile(np.arange(n_steps), len(self.lengths))))
        return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else next(iter(levels), None)

    def warn_of_absent_times(self) -> None:
        is_absent = np.ones(self.lengths.sum(), bool)
        is_absent[self.places] = False
        if self.times is not None and is_absent.any():
            warn(
                f"With a step of {self.calendar.step}, {is_absent.sum():,} of {len(is_absent):,} "
                f"times are absent, the first after {self.times[is_absent.argmax()]}. They count "
                "as missing frames. If they stand for zeros, add their rows."
            )


def arrange(
    X: Any, lengths: Any, known: Calendar, features: Collection[Any] = (), *, sorts: bool = True
) -> Timeline:
    """`features` are columns that the model is to take as they are, whatever they hold.

    Without `sorts`, no times or series are looked for: a run that began so must resume so.
    """
    X = _as_frames(X)
    if not isinstance(X, pd.DataFrame) or X.empty:
        counts = _checked(lengths, np.shape(X)[0] if np.ndim(X) else 0)
        return Timeline(X, counts, Calendar(known.series), slice(None))
    levels = [pd.Series(X.index.get_level_values(n)) for n in range(X.index.nlevels)]
    table = X.reset_index(drop=True)
    columns = [column for name, column in table.items() if name not in features]
    time = _find_time(levels, columns, known.time) if sorts else None
    has_names = lengths is None and (sorts or known.series)
    names = _find_names(levels, columns, known.series, time) if has_names else []
    if aside := [own.name for own in columns if any(own is x for x in (time, *names))]:
        X = table = table.drop(columns=aside)

    series = _label(names[0]) if len(names) == 1 else None
    counts, keys = _checked(lengths, len(X)), None
    codes = np.arange(len(counts)).repeat(counts)
    if names:
        keys = pd.concat(names, axis=1).set_axis([column.name for column in names], axis=1)
        if (is_nameless := keys.isna().any(axis=1)).any():
            raise ValueError(f"Row {is_nameless.argmax()} has no series. Name it in each row.")
        codes, keys = pd.MultiIndex.from_frame(keys).factorize()[0], keys.drop_duplicates()
    if time is None:
        order = codes.argsort(kind="stable")
        frames = X.iloc[order] if names else X
        return Timeline(frames, np.bincount(codes), Calendar(series), order.argsort(), keys)

    times, step, places = _the_one_reading(time, codes, known.step)
    grid = np.arange(places.max() + 1)
    check_result(len(grid), X.shape[1], bytes_a_cell=8)
    latest = pd.Series(np.arange(len(X)), places).reindex(grid).ffill().to_numpy(int)
    frames, calendar = table.set_axis(places).reindex(grid), Calendar(series, _label(time), step)
    return Timeline(frames, np.bincount(codes[latest]), calendar, places, keys, times[latest])


def _as_frames(X: Any) -> Any:
    """A flat series is one column. A stack of series is refused, as it would pass for images."""
    is_nested = isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) > 1
    if is_nested or getattr(X, "ndim", 0) > 2:
        raise ValueError(
            "X must have one frame a row. Join several series with np.concatenate, and give "
            "their lengths. Flatten frames that are images."
        )
    X = standard_form(X)
    if isinstance(X, pd.Series):
        return X.to_frame()
    return np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X


def _checked(lengths: Any, n_frames: int) -> np.ndarray:
    if lengths is None:
        return np.array([n_frames])
    given = np.asarray(standard_form(lengths))
    are_counts = given.dtype.kind in "iuf" and given.ndim == 1 and (given == given // 1).all()
    if not (are_counts and (given > 0).all() and given.sum() == n_frames):
        raise ValueError(
            "lengths must give the number of frames in each series: whole numbers above 0 that "
            f"add up to the {n_frames} rows. For one series, leave it out. A Pipeline passes its y "
            "as lengths, so call fit and transform outside one."
        )
    return given.astype(np.int64)


def _label(column: pd.Series) -> str | None:
    return None if column.name is None else str(column.name)


def _find_time(levels: list[pd.Series], columns: list[pd.Series], name: str | None) -> Any:
    named = [own for own in (*levels, *columns) if name is not None and own.name == name]
    found = named[:1] or [own for own in levels if own.dtype.kind == "m" or holds_dates(own)]
    if not found and (found := list(filter(holds_dates, columns))) and found[0].dtype.kind in "iuf":
        label = literal(found[0].name)
        warn(
            f"The numbers in column {label} are read as dates. If they are a measurement, set "
            f"visible={{{label}: 'gaussian'}}."
        )
    if len(found) > 1:
        raise ValueError(
            f"Both {literal(found[0].name)} and {literal(found[1].name)} hold dates. Keep one "
            "(--time), and leave the other out (--drop)."
        )
    return next(iter(found), None)


def _find_names(
    levels: list[pd.Series], columns: list[pd.Series], name: str | None, time: pd.Series | None
) -> list[pd.Series]:
    """The columns that say which series each row belongs to."""
    if named := [own for own in (*levels, *columns) if name is not None and own.name == name]:
        return named[:1]
    if len(levels) > 1 and any(own is time for own in levels):
        return [own for own in levels if own is not time]
    if time is None:
        if any(own.dtype.kind != "O" for own in levels[:-1]):  # such as years, above months
            warn("X has a MultiIndex without dates. For several series, give their lengths.")
            return []
        return levels[:-1]
    if 3 * time.nunique() > 2 * time.count():  # a few repeats are mistakes
        return []
    most = min(2 * time.value_counts().max(), len(time) / 2)
    found = [
        own
        for own in (*levels, *columns)
        if own.nunique() <= most and not pd.MultiIndex.from_arrays([own, time]).has_duplicates
    ]
    found = [own for own in found if own.dtype.kind == "O"] or found
    return found if len(found) == 1 else []


def _the_one_reading(
    column: pd.Series, codes: np.ndarray, step: Step | None
) -> tuple[pd.Index, Step | None, np.ndarray]:
    """Of two readings, only one may be evenly spaced."""
    readings, found, errors = readings_of(column), [], []
    for times in readings:
        try:
            found.append((times, *_on_grid(times, codes, step)))
        except ValueError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    if len(found) > 1:
        at = (readings[0] != readings[1]).argmax()
        raise ValueError(
            f"The date {literal(column.iloc[at])} in {literal(column.name)} could have its day or "
            "its month first. Write dates as 2024-12-31, or convert them with pandas.to_datetime."
        )
    return found[0]


def _on_grid(
    times: pd.Index, codes: np.ndarray, step: Step | None
) -> tuple[Step | None, np.ndarray]:
    """The step, unless no series has two rows; and each row's place among the frames."""
    order = np.lexsort((times.argsort().argsort(), codes))
    times, follows = times[order], np.diff(codes[order]) == 0
    if (repeats := follows & (times[1:] == times[:-1])).any():
        raise ValueError(
            f"The time {times[repeats.argmax()]} comes more than once. Merge its rows or, for "
            "several series, name each row's in a MultiIndex (--series). If summer time is the "
            "cause, give the times their zone."
        )
    if step and (step.unit == "number") != (times.dtype.kind in "iuf"):
        step = None
    if not follows.any():
        return step, order.argsort()
    whose = "The model's step" if step else "The usual step"
    step = step or Step.of(times, follows)
    exact = np.where(follows, np.diff(step.ticks(times)), 1)
    gaps = np.rint(exact)
    is_uneven = np.abs(exact - gaps) > _JITTER
    if (gaps == 0).any() or is_uneven.mean() > _MOST_UNEVEN:
        at = (is_uneven | (gaps == 0)).argmax()
    elif (
        gaps.sum() > _MOST_FRAMES_A_ROW * len(times)
        or (gaps[follows] > 1).sum() == follows.sum() > 9
    ):
        at = gaps.argmax()
    else:
        return step, np.append(0, gaps.cumsum()).astype(np.int64)[order.argsort()]
    raise ValueError(
        f"{whose} is {step}, but {times[at]} is followed by {times[at + 1]}. Frames must be "
        f"evenly spaced: correct the times, or resample the rows with pandas. {_OR_IGNORE}"
    )
