"""Time series. Columns of the file may say when each row was, and which series it belongs to."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

import harmonium
from harmonium import ConditionalRBM
from harmonium._cli import outputs, terminal
from harmonium._cli.matching import read_for, read_like
from harmonium._cli.options import ImageShape, Reader, Sources, Vocabulary
from harmonium._cli.outputs import Drawers, Drawing
from harmonium._cli.tasks.base import Inputs
from harmonium._cli.tasks.tables import TableTask
from harmonium._cli.terminal import Facts
from harmonium._data.dates import holds_dates
from harmonium._data.timeline import Calendar, arrange
from harmonium._estimators.base import feature_names
from harmonium._estimators.conditional import calendar_of, name_columns, score_of_first, timeline_of
from harmonium._io.cells import folded
from harmonium._io.image_names import numbered_order
from harmonium._io.pixels import files_of
from harmonium._io.request import is_position

_MOST_FRAMES_SCORED = 1000


class Frames(NamedTuple):
    rows: Any  # with the columns of series and times, if the file has any
    calendar: Calendar  # their names

    @classmethod
    def of(cls, rows: Any, aside: pd.DataFrame | None, asked: Calendar) -> Self:
        """`aside` holds the columns that were asked for, and those that are dropped."""
        if order := numbered_order(files := files_of(rows)):  # 2.png comes before 10.png
            rows, aside = rows[order], None if aside is None else aside.iloc[order]
            rows.files = [files[at] for at in order]
        others = {} if aside is None else {str(name): x for name, x in aside.items()}
        found = {}
        for role, name in ("series", asked.series), ("time", asked.time):
            own = [x for x in others if name and folded(x) == folded(name)]
            if name and is_position(name):  # columns come in the order asked
                own = own or list(others)[:1]
            if own:
                found[role] = others.pop(own[0]).rename(own[0])
        dates = [x.rename(name) for name, x in others.items() if holds_dates(x)]
        if "time" not in found and len(dates) == 1:
            # Dropped dates still show the order of the rows, and their gaps.
            try:
                frames = cls._joined(rows, found | {"time": dates[0]})
                arrange(frames.rows, None, frames.calendar)
                return frames
            except ValueError as error:
                reason = str(error).partition(". ")[0]
                terminal.say(f"Warning: {reason}. So the rows are taken as they come.")
        return cls._joined(rows, found)

    @classmethod
    def _joined(cls, rows: Any, columns: dict[str, pd.Series]) -> Self:
        calendar = Calendar(**{role: column.name for role, column in columns.items()})
        if columns:
            index = pd.MultiIndex.from_arrays(list(columns.values()))
            table = pd.DataFrame(rows.toarray() if sparse.issparse(rows) else rows)
            rows = table.set_axis(index if len(columns) > 1 else index.get_level_values(0))
        return cls(rows, calendar)


def _setting_aside(read: Reader, path: Path, calendar: Calendar) -> tuple[Reader, list[str]]:
    """A reader that drops nothing, and the columns for it to set aside."""
    named = [name for name in (calendar.series, calendar.time) if name]
    if path.is_dir():
        return read, named
    return replace(read, drop=None), list(dict.fromkeys([*named, *(read.drop or ())]))


class SeriesTask(TableTask[ConditionalRBM]):
    def summary(self, X: Any) -> Facts:
        timeline = timeline_of(self.model, X)
        step = timeline.calendar.step
        return {
            "rows": X.shape[0],
            "series": len(timeline.lengths),
            **({"step": str(step)} if step else {}),
            **self._sizes(),
            "lags": len(self.model.lags_),
            "epochs": self.model.n_iter_,
        }

    def quick_scores(self, X: Any, y: None) -> Facts:
        """Only the first frames are scored, as each needs its own AIS."""
        timeline = timeline_of(self.model, X)
        return {"log_likelihood": score_of_first(self.model, timeline, _MOST_FRAMES_SCORED)}

    def scores(self, sources: Sources, method: str) -> Facts:
        _, likelihoods = self.log_likelihoods(sources, method)
        return {"log_likelihood": float(likelihoods.mean(dtype=float)), "rows": len(likelihoods)}

    def log_likelihoods(self, sources: Sources, method: str) -> tuple[Any, np.ndarray]:
        if sources.targets:
            raise ValueError(
                "--target does not apply to a series. To leave a column out, use --drop."
            )
        rows = self._rows(sources.data, sources.read)
        return rows, self.model.score_samples(rows)

    def transform(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        rows = self._rows(data, read)
        features = self.model.transform(rows)
        if outputs.is_picture(out):
            outputs.save_picture(harmonium.plot.images(features, image_shape=shape), out)
        else:
            self._write_features(rows, features, out)

    def forecast(
        self, sources: Sources, n_steps: int, quantiles: list[float] | None, out: Path | None
    ) -> None:
        rows, names = self._rows(sources.data, sources.read), feature_names(self.model)
        if quantiles:
            each = self.model.forecast_quantiles(rows, n_steps, quantiles, random_state=0)
            table = pd.concat(map(pd.DataFrame, each))
            labels = {"quantile": np.repeat(quantiles, len(each[0]))}
        else:
            table, labels = pd.DataFrame(self.model.forecast(rows, n_steps)), {}
        dropped = set(map(folded, sources.read.drop or ()))
        for level in map(table.index.get_level_values, reversed(range(table.index.nlevels))):
            is_time = level.dtype.kind == "M" or isinstance(level, pd.PeriodIndex)
            if level.name is not None and folded(str(level.name)) not in dropped:
                labels = {level.name: (level.astype(str) if is_time else level).to_numpy()} | labels
        for at, (name, cells) in enumerate(labels.items()):
            table.insert(at, name, cells, allow_duplicates=True)
        outputs.write(table.reset_index(drop=True), out, names and [*map(str, labels), *names])

    def pictures(
        self, sources: Sources | None, shape: ImageShape, vocabulary: Vocabulary
    ) -> Drawers:
        rows = self._rows(sources.data, sources.read) if sources else None
        return {
            "series.png": lambda: harmonium.plot.series(self.model, rows, random_state=0),
            "learning-curve.png": lambda: harmonium.plot.learning_curve(self.model),
        }

    def _inputs(self, sources: Sources) -> Inputs:
        asked = Calendar(sources.series, sources.time)
        read, aside = _setting_aside(sources.read, sources.data, asked)
        plain, others = read(sources.data, aside)
        rows, calendar = Frames.of(plain, others, asked)
        name_columns(self.model, calendar.series, calendar.time)
        if not (path := sources.validation):
            return Inputs(rows, None, {})
        held_out = Frames.of(*read_like(plain, path, read, aside), asked)
        return Inputs(rows, None, {"X_val": held_out.rows})

    def _rows(self, path: Path, read: Reader) -> Any:
        known = calendar_of(self.model)
        read, aside = _setting_aside(read, path, known)
        has_position = any(map(is_position, aside))  # which every file has
        read_in = read_for(self.model, path, read, aside, required=has_position)
        rows, found = Frames.of(*read_in, known)
        if known.series and not found.series:
            terminal.say(f"Warning: {path} has no column {known.series!r}, so it is one series.")
        if known.time and not found.time:
            terminal.say(f"Warning: {path} has no column {known.time!r}, so its order is kept.")
        if isinstance(rows, pd.DataFrame) and (found.series or found.time):
            pairs = (known.series, found.series), (known.time, found.time)
            rows = rows.rename_axis([ours or theirs for ours, theirs in pairs if theirs])
        return rows

    def _draw_samples(self, n: int, shape: ImageShape, options: dict[str, Any]) -> Drawing:
        return harmonium.plot.series(self.model, None, n, **options)
