"""Printing: results to standard output, messages to standard error, and all as plain text."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harmonium._common import notices
from harmonium._io.atomic import writing_to

Facts = dict[str, Any]


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listed(names: list[str]) -> str:
    return notices.listed(map(repr, names), most=5)


def say(message: str) -> None:
    print(printable(message.replace("\n", " ").strip()), file=sys.stderr)


def show(line: str) -> None:
    # Flushing meets a closed pipe now, while Typer is there to end quietly.
    with writing_to("standard output"):
        print(printable(line), flush=True)


def show_facts(facts: Facts, *, as_json: bool = False) -> None:
    if as_json:
        show(json.dumps(facts))
        return
    known = {name: value for name, value in facts.items() if value is not None}
    width = max(map(len, known))
    for name, value in known.items():
        show(f"{name:{width}}  {_in_words(value)}")


def _in_words(value: Any) -> str:
    if isinstance(value, list):
        return listed(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    said = set()

    def say_once(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = say_once
        # A file without a header is matched by position, as documented.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield
