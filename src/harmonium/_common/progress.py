"""Progress bars that know when the time goes on compiling."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tqdm.auto import tqdm

_NO_ESTIMATE = "{l_bar}{bar}| {n_fmt}/{total_fmt}{postfix}"
_SECONDS_FOR_AN_ESTIMATE = 1.0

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
        options = {"initial": done, "bar_format": _NO_ESTIMATE, "disable": not is_shown}
        options |= {"delay": _SECONDS_FOR_AN_ESTIMATE, "leave": False} if is_passing else {}
        self._bar = tqdm(desc=title, total=total, unit=unit, file=sys.stderr, **options)
        self._is_shown, self._since = is_shown, time.monotonic()
        if is_shown:
            _open.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def advance(self, n_done: int) -> None:
        if time.monotonic() > self._since + _SECONDS_FOR_AN_ESTIMATE:
            self._bar.bar_format = None
        self._bar.update(n_done)

    def note(self, text: str) -> None:
        if self._is_shown:
            self._bar.set_postfix_str(text, refresh=False)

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
