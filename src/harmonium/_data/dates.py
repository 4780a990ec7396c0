"""Reading a column of dates, and finding the step between them."""

import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from harmonium._common.notices import literal

_DAY = 86_400.0  # seconds
_EVERY_DAY = "1111111"
_GLANCED = 50  # cells
# pandas reads far more as a date, such as "May", "10:30" or "12".
_DATE = re.compile(
    r"""( \d{4}[-/.]\d\d?([-/.]\d\d?)? | \d{4}-?Q[1-4] | (19|20)\d{6}(\d{2}){0,3}
        | \d\d?[-/.]\d\d?[-/.]\d\d(\d\d)? | \d\d?[-/]\d{4}
        | ([a-z]+,?\ )?(\d\d?[-/. ]+)?(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*
          [-/. ]+(\d\d?,?\ )?\d\d(\d\d)?
        )(,?[\sT]\d.*)?""",
    re.IGNORECASE | re.VERBOSE,
)
# pandas guesses none of these.
_SHORT_FORMATS = [
    date + clock
    for date in (
        *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y", "%d %b %y"),
        *("%b-%y", "%b %y", "%b %Y", "%B %Y", "%b-%Y", "%m/%Y", "%m-%Y"),
    )
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p")
]
_LAST_SHORT_YEAR = 2039  # "49" is 1949


def holds_dates(column: pd.Series | pd.Index) -> bool:
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind not in "Oiuf" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    some = pd.Series(column.array[:_GLANCED]).dropna()
    if infer_dtype(some) in ("date", "datetime", "period"):
        return True
    if column.dtype.kind != "O":  # such as 20210131, which a measurement is only by rare chance
        if len(some) < min(len(column), 3) or not (some.ge(19e6) & some.mod(1).eq(0)).all():
            return False
        text = _as_text(pd.Series(column.array).dropna())
        if text.nunique() < min(len(column), 2) or not _readings(text):
            return False
    return bool(_as_text(some).str.fullmatch(_DATE).mean() > 0.5) if len(some) else False


def readings_of(column: pd.Series) -> list[pd.Index]:
    """The column as times: two of them, if day and month could be either way round."""
    name = literal(column.name)
    if column.isna().any():
        raise ValueError(
            f"Row {column.isna().argmax()} has no time in {name}. Fill it in, or drop the row."
        )
    if column.dtype.kind in "Mm" or infer_dtype(column) == "period":
        return [pd.Index(column.infer_objects())]
    if column.dtype.kind in "iuf" and not holds_dates(column):
        return [pd.Index(column)]
    codes, spellings = _as_text(column).factorize()
    if readings := _readings(pd.Series(spellings)):
        return [times[codes].rename(column.name) for times in readings]
    tries = (_parsed(spellings, form, "coerce") for form in _formats(pd.Series(spellings)))
    odd = spellings[max(tries, key=lambda times: times.notna().sum()).isna().argmax()]
    raise ValueError(
        f"Column {name} has {literal(odd)}, which is no date or is spelt unlike the others. "
        "Write dates as 2024-12-31."
    )


def _as_text(column: pd.Series) -> pd.Series:
    return (column if column.dtype.kind == "O" else column.astype(np.int64)).astype(str).str.strip()


def _formats(text: pd.Series) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # of a guess against `dayfirst`
        some = text[:: len(text) // 4 + 1]
        guesses = {
            guess_datetime_format(x, dayfirst=first) for x in some for first in (False, True)
        }
    usual = sorted(form for form in guesses if form and not re.match("%Y.?%d", form))
    return ["ISO8601", *usual, *_SHORT_FORMATS]


def _parsed(text: Any, form: str, errors: str = "raise") -> pd.DatetimeIndex:
    # Offsets from UTC change with summer time.
    has_offsets = pd.Series(text).str.extract(r":\d\d.*([-+]\d\d:?\d\d)$")[0].nunique() > 1
    times = pd.DatetimeIndex(pd.to_datetime(text, format=form, errors=errors, utc=has_offsets))
    if "%y" not in form:
        return times
    return times.where(times.year <= _LAST_SHORT_YEAR, times - pd.DateOffset(years=100))


def _readings(text: pd.Series) -> list[pd.Index]:
    if text.str.fullmatch(r"\d{4}-?[Qq][1-4]").all():
        return [pd.PeriodIndex(text, freq="Q")]
    found: list[pd.Index] = []
    for form in _formats(text):
        with suppress(ValueError):
            _parsed(text[:1], form)  # most fail at once
            if not any(map((times := _parsed(text, form)).equals, found)):
                found.append(times)
            if form == "ISO8601":
                break
    return found


class Step(NamedTuple):
    """From one frame to the next."""

    unit: str  # "month", "day", "second", or "number" for times that are no dates
    size: float = 1.0
    weekdays: str = _EVERY_DAY  # those that count, from Monday

    @classmethod
    def of(cls, times: pd.Index, follows: np.ndarray) -> Self:
        """`follows` says whether each time but the first is of the same series as the last."""

        def typical(step: Self) -> float:
            """Gaps may be many, and clocks a little off."""
            gaps = np.diff(step.ticks(times))[follows]
            return float(np.median(gaps[gaps <= 1.5 * np.quantile(gaps, 0.25, method="lower")]))

        times = as_timestamps(times)
        if times.dtype.kind != "M":
            unit = "second" if times.dtype.kind == "m" else "number"
            return cls(unit, typical(cls(unit)))
        seconds = typical(cls("second"))
        if abs((days := round(seconds / _DAY)) * _DAY - seconds) > 0.05 * seconds:
            return cls("second", float(f"{seconds:.3g}" if seconds < 100 else round(seconds, -1)))
        is_regular = not (np.diff(cls("day").ticks(times))[follows] % days).any()
        if days >= 28 and (times.day.nunique() == 1 or times.is_month_end.all() or not is_regular):
            return cls("month", max(1, round(typical(cls("month")))))
        if days == 1 and len(times.unique()) >= 15:  # so a weekday that is never seen is a day off
            return cls("day", 1, "".join("01"[day in times.day_of_week] for day in range(7)))
        return cls("day", days)

    def ticks(self, times: pd.Index) -> np.ndarray:
        """The times as numbers of steps, from any start."""
        times = as_timestamps(times)
        if self.unit == "month":
            counts = 12 * times.year + times.month
        elif self.unit == "day":
            counts = np.busday_count("2000-01-03", _days_of(times), self.weekdays)
        elif self.unit == "second":
            counts = (times - times[0]) / pd.Timedelta(seconds=1)
        else:
            counts = times - times.min()
        return np.asarray(counts, float) / self.size

    def after(self, times: pd.Index, n_steps: int) -> pd.Index:
        """The times that follow a series."""
        if isinstance(times, pd.PeriodIndex):
            return self.after(times.to_timestamp(), n_steps).to_period(times.freq)
        last, counts = times[-1], self.size * np.arange(1, n_steps + 1)
        if self.unit == "number":
            return pd.Index((last + counts).astype(times.dtype if self.size % 1 == 0 else float))
        if self.unit == "second":
            return last + pd.to_timedelta(counts, unit="s")
        if self.unit == "month":
            day = 31 if times[-2:].is_month_end.all() else last.day
            return pd.DatetimeIndex([last + pd.DateOffset(months=int(n), day=day) for n in counts])
        days = np.busday_offset(_days_of(times[-1:]), counts.astype(int), "backward", self.weekdays)
        clock = last.tz_localize(None) - last.tz_localize(None).normalize()
        return (pd.DatetimeIndex(days).as_unit(times.unit) + clock).tz_localize(
            times.tz, ambiguous=np.ones(n_steps, bool), nonexistent="shift_forward"
        )

    @property
    def seasons(self) -> list[int]:
        """The steps in an hour, a day, a week or a year, where those are likely to matter."""
        week = self.weekdays.count("1")
        spans: dict[str, list[float]]
        spans = {"month": [12], "day": [week, 365 * week / 7], "second": [3600, _DAY, 7 * _DAY]}
        return [round(span / self.size) for span in spans.get(self.unit, [])]

    def __str__(self) -> str:
        unit = "" if self.unit == "number" else f" {self.unit}{'s' * (self.size != 1)}"
        return f"{self.size:g}{unit}"


def as_timestamps(times: pd.Index) -> Any:
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def _days_of(times: pd.DatetimeIndex) -> np.ndarray:
    return times.tz_localize(None).to_numpy().astype("datetime64[D]")
