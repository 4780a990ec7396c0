"""Time series. A column of the file may say which series each row belongs to."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

import harmonium
from harmonium import ConditionalRBM
from harmonium._cli import outputs, terminal
from harmonium._cli.matching import read_for, read_like
from harmonium._cli.options import ImageShape, Reader, Sources, Vocabulary
from harmonium._cli.outputs import Drawers, Drawing
from harmonium._cli.tasks.base import Inputs
from harmonium._cli.tasks.tables import TableTask
from harmonium._cli.terminal import Facts
from harmonium._estimators.base import feature_names
from harmonium._estimators.conditional import remember_series_column, series_column
from harmonium._io.image_names import numbered_order
from harmonium._io.limits import check_result
from harmonium._io.pixels import files_of

_MOST_FRAMES_SCORED = 1000


class Frames(NamedTuple):
    rows: Any  # in order of time
    lengths: np.ndarray | None  # of each series, if the file names them
    series: pd.Series | None  # each row's

    @classmethod
    def of(cls, path: Path, rows: Any, names: pd.DataFrame | None) -> Self:
        """`names` holds the column of series, if there is one."""
        if order := numbered_order(files := files_of(rows)):  # 2.png comes before 10.png
            rows, names = rows[order], None if names is None else names.iloc[order]
            rows.files = [files[at] for at in order]
        if names is None or not names.shape[1]:
            return cls(rows, None, None)
        codes, _ = names.iloc[:, 0].factorize()
        if len(stray := np.flatnonzero((codes < 0) | (np.diff(codes, prepend=0) < 0))):
            raise ValueError(
                f"Row {stray[0]} of {path} has no series, or one that had ended. Name it in each "
                "row, and sort the file by series and then by time."
            )
        return cls(rows, np.bincount(codes), names.iloc[:, 0])


class SeriesTask(TableTask[ConditionalRBM]):
    def summary(self, X: Any, lengths: Any) -> Facts:
        """Only the first frames are scored, as each needs its own AIS."""
        n_scored = min(X.shape[0], _MOST_FRAMES_SCORED)
        ends = np.unique(np.cumsum(X.shape[0] if lengths is None else lengths).clip(max=n_scored))
        return {
            "rows": X.shape[0],
            "series": 1 if lengths is None else len(lengths),
            **self._sizes(),
            "lags": self.model.n_lags_,
            "epochs": self.model.n_iter_,
            "log_likelihood": self.model.score(X[:n_scored], np.diff(ends, prepend=0)),
        }

    def scores(self, sources: Sources, method: str) -> Facts:
        _, likelihoods = self.log_likelihoods(sources, method)
        return {"log_likelihood": float(likelihoods.mean(dtype=float)), "rows": len(likelihoods)}

    def log_likelihoods(self, sources: Sources, method: str) -> tuple[Any, np.ndarray]:
        if sources.targets:
            raise ValueError(
                "--target does not apply to a series. To leave a column out, use --drop."
            )
        rows, lengths, _ = self._frames(sources.data, sources.read)
        return rows, self.model.score_samples(rows, lengths)

    def transform(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        rows, lengths, _ = self._frames(data, read)
        features = self.model.transform(rows, lengths)
        if outputs.is_picture(out):
            outputs.save_picture(harmonium.plot.images(features, image_shape=shape), out)
        else:
            self._write_features(rows, features, out)

    def forecast(self, data: Path, read: Reader, n_steps: int, out: Path | None) -> None:
        (rows, lengths, series), names = self._frames(data, read), feature_names(self.model)
        if lengths is None or series is None:
            outputs.write(self.model.forecast(rows, n_steps), out, names)
            return
        check_result(len(lengths) * n_steps, rows.shape[1] + 1, bytes_a_cell=8)
        ends = lengths.cumsum()
        each = (rows[start:end] for start, end in zip(ends - lengths, ends, strict=True))
        table = pd.concat(pd.DataFrame(self.model.forecast(own, n_steps)) for own in each)
        table.insert(0, "series", series.iloc[(ends - 1).repeat(n_steps)].to_numpy(), True)
        outputs.write(table, out, names and [str(series.name), *names])

    def pictures(
        self, sources: Sources | None, shape: ImageShape, vocabulary: Vocabulary
    ) -> Drawers:
        last = None
        if sources:
            rows, lengths, _ = self._frames(sources.data, sources.read)
            last = rows if lengths is None else rows[-lengths[-1] :]
        return {
            "series.png": lambda: harmonium.plot.series(self.model, last, random_state=0),
            "learning-curve.png": lambda: harmonium.plot.learning_curve(self.model),
        }

    def _inputs(self, sources: Sources) -> Inputs:
        remember_series_column(self.model, sources.series)
        column = [sources.series] if sources.series else []
        rows, lengths, _ = Frames.of(sources.data, *sources.read(sources.data, column))
        if not (path := sources.validation):
            return Inputs(rows, lengths, {})
        held_out = Frames.of(path, *read_like(rows, path, sources.read, column))
        return Inputs(rows, lengths, {"X_val": held_out.rows, "lengths_val": held_out.lengths})

    def _frames(self, path: Path, read: Reader) -> Frames:
        if (column := series_column(self.model)) is None:
            return Frames.of(path, *read_for(self.model, path, read))
        rows, names = read_for(self.model, path, read, [column], required=column.isdecimal())
        if names is None or not names.shape[1]:
            terminal.say(f"Warning: {path} has no column {column!r}, so it is taken as one series.")
        return Frames.of(path, rows, names)

    def _draw_samples(self, n: int, shape: ImageShape, options: dict[str, Any]) -> Drawing:
        return harmonium.plot.series(self.model, None, n, **options)
