"""Warnings that point at the user's own line, and values as messages show them."""

import inspect
import warnings
from collections.abc import Iterable

_LONGEST_SHOWN = 40  # characters


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("harmonium.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def literal(value: object) -> str:
    """Its repr as a user would type it: 1, and not np.int64(1)."""
    import numpy as np  # here, so that `harmonium --help` does not wait for it

    with np.printoptions(legacy="1.25"):
        return repr(value)


def shown(text: str) -> str:
    """Users' text as it may appear in a one-line message."""
    return repr(text[:_LONGEST_SHOWN]) + ("..." if len(text) > _LONGEST_SHOWN else "")


def listed(phrases: Iterable[str], most: int = 10) -> str:
    every = list(phrases)
    others = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + others
