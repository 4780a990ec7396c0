"""What the command does for time series: a column of the file may say which series a row is of."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harmonium._cli import facts, terminal
from harmonium._cli.matching import read_for, read_like
from harmonium._cli.options import Reader, Sources

Series = Annotated[
    str | None,
    Option(metavar="COLUMN", help="With --task series: the column that names each row's series."),
]
_MOST_FRAMES_SCORED = 1000


def applies(model: object) -> bool:
    return hasattr(model, "forecast")


def inputs(model: Any, sources: Sources) -> tuple[Any, Any, dict[str, Any]]:
    from harmonium._estimators.conditional import remember_series_column

    remember_series_column(model, sources.series)
    column, others = [sources.series] if sources.series else [], {}
    rows, names = _in_time_order(*sources.read(sources.data, column))
    if path := sources.validation:
        others["X_val"], theirs = _in_time_order(*read_like(rows, path, sources.read, column))
        others["lengths_val"] = lengths_in(theirs, path)
    return rows, lengths_in(names, sources.data), others


def summary(model: Any, rows: Any, lengths: Any) -> dict[str, Any]:
    """The likelihood is that of the first frames, as each needs its own AIS."""
    import numpy as np

    n_scored = min(rows.shape[0], _MOST_FRAMES_SCORED)
    ends = np.unique(np.cumsum(rows.shape[0] if lengths is None else lengths).clip(max=n_scored))
    return {
        "rows": rows.shape[0],
        "series": 1 if lengths is None else len(lengths),
        **facts.sizes(model),
        "lags": model.n_lags_,
        "epochs": model.n_iter_,
        "log_likelihood": model.score(rows[:n_scored], np.diff(ends, prepend=0)),
    }


def read_series(model: Any, path: Path, read: Reader) -> tuple[Any, Any]:
    """The frames, and a table of their series' names if the file has that column."""
    from harmonium._estimators.conditional import series_column

    column = series_column(model)
    if column is None:
        return _in_time_order(*read_for(model, path, read))
    rows, names = read_for(model, path, read, [column], required=column.isdecimal())
    if names is None or not names.shape[1]:
        terminal.say(f"Warning: {path} has no column {column!r}, so it is taken as one series.")
    return _in_time_order(rows, names)


def _in_time_order(rows: Any, names: Any) -> tuple[Any, Any]:
    """Of a film's frames, 2.png comes before 10.png."""
    from harmonium._io.image_names import numbered_order
    from harmonium._io.pixels import files_of

    if not (order := numbered_order(files := files_of(rows))):
        return rows, names
    rows = rows[order]
    rows.files = [files[at] for at in order]
    return rows, None if names is None else names.iloc[order]


def frames_and_lengths(model: Any, path: Path, read: Reader) -> tuple[Any, Any]:
    rows, names = read_series(model, path, read)
    return rows, lengths_in(names, path)


def last_series(model: Any, path: Path, read: Reader) -> Any:
    rows, lengths = frames_and_lengths(model, path, read)
    return rows if lengths is None else rows[-lengths[-1] :]


def lengths_in(names: Any, path: Path) -> Any:
    import numpy as np

    if names is None or not names.shape[1]:
        return None
    codes, _ = names.iloc[:, 0].factorize()
    if len(stray := np.flatnonzero((codes < 0) | (np.diff(codes, prepend=0) < 0))):
        raise ValueError(
            f"Row {stray[0]} of {path} has no series, or one that had ended. Name it in each row, "
            "and sort the file by series and then by time."
        )
    return np.bincount(codes)
