"""Progress bars that know when the time goes on compiling, and that write lines to a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from tqdm.auto import tqdm

_NO_ESTIMATE = "{l_bar}{bar}| {n_fmt}/{total_fmt}{postfix}"
_SECONDS_FOR_AN_ESTIMATE = 1.0
_LINE = "{desc}{percentage:.0f}%, {n_fmt}/{total_fmt} {unit}s [{elapsed}<{remaining}{postfix}]"
_SECONDS_BETWEEN_LINES = 10, 600  # the gap doubles from the first to the second

_open: list["ProgressBar"] = []


class ProgressBar:
    """Gives no rate and no time left until it has watched the work itself for a moment."""

    def __init__(
        self,
        total: int,
        title: str | None,
        unit: str,
        *,
        is_shown: bool,
        done: int = 0,
        is_passing: bool = False,
    ) -> None:
        """One that `is_passing` appears only if the work is long, and goes when it is done."""
        is_drawn = is_shown and _can_redraw()
        self._log = (
            _Log(total, title, unit, done, is_passing) if is_shown and not is_drawn else None
        )
        options = {"initial": done, "bar_format": _NO_ESTIMATE, "disable": not is_drawn}
        options |= {"delay": _SECONDS_FOR_AN_ESTIMATE, "leave": False} if is_passing else {}
        self._bar = tqdm(desc=title, total=total, unit=unit, file=sys.stderr, **options)
        self._is_drawn, self._since = is_drawn, time.monotonic()
        if is_drawn:
            _open.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def advance(self, n_done: int) -> None:
        if time.monotonic() > self._since + _SECONDS_FOR_AN_ESTIMATE:
            self._bar.bar_format = None
        self._bar.update(n_done)
        if self._log:
            self._log.advance(n_done)

    def note(self, text: str) -> None:
        if self._is_drawn:
            self._bar.set_postfix_str(text, refresh=False)
        elif self._log:
            self._log.note = text

    def pause(self) -> None:
        self._before = self._bar.postfix
        self._bar.bar_format = _NO_ESTIMATE
        self._bar.set_postfix_str("compiling")

    def resume(self) -> None:
        self._bar.unpause()
        self._bar.postfix, self._since = self._before, time.monotonic()

    def close(self) -> None:
        if self in _open:
            _open.remove(self)
        self._bar.bar_format = None
        self._bar.close()
        if self._log:
            self._log.close()


def _can_redraw() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


class _Log:
    """A line now and then, and one at the end unless the work `is_passing` and was short."""

    def __init__(
        self, total: int, title: str | None, unit: str, done: int, is_passing: bool
    ) -> None:
        self._fixed: dict[str, Any] = {
            "total": total,
            "prefix": f"{title}: " if title else "",
            "unit": unit,
            "initial": done,
        }
        self._done, self._owes_a_line, self.note = done, not is_passing, ""
        self._started, self._gap = time.monotonic(), _SECONDS_BETWEEN_LINES[0]
        self._due = self._started + self._gap
        if 0 < done < total:  # a resumed run says where it starts
            self._write()

    def advance(self, n_done: int) -> None:
        self._done += n_done
        if (now := time.monotonic()) >= self._due and self._done < self._fixed["total"]:
            self._gap = min(2 * self._gap, _SECONDS_BETWEEN_LINES[1])
            self._due, self._owes_a_line = now + self._gap, True
            self._write()

    def close(self) -> None:
        if self._owes_a_line:
            self._owes_a_line = False
            self._write()

    def _write(self) -> None:
        known = {"n": self._done, "elapsed": time.monotonic() - self._started, "postfix": self.note}
        line = tqdm.format_meter(**known, **self._fixed, bar_format=_LINE)
        print(line, file=sys.stderr, flush=True)


@contextmanager
def compiling() -> Iterator[None]:
    """Open bars say so, and leave this time out of their estimates."""
    bars = list(_open)
    for bar in bars:
        bar.pause()
    try:
        yield
    finally:
        for bar in bars:
            bar.resume()
