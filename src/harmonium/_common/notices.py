"""Warnings that point at the user's own line, and values as messages show them."""

import inspect
import warnings

import numpy as np


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("harmonium.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def literal(value: object) -> str:
    """Its repr as a user would type it: 1, and not np.int64(1)."""
    with np.printoptions(legacy="1.25"):
        return repr(value)
