"""Calling the libraries that know each format: finding them, and explaining their failures."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


def optional(module: str, extra: str, needed_by: str = "the format") -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        fix = f"pip install 'harmonium[{extra}]'"
        raise ValueError(f"{needed_by} needs the extra {extra!r}. Run: {fix}") from error


@contextmanager
def explained(kind: str, fix: str = "Copy or save it again.") -> Iterator[None]:
    """Parsers report a bad file with errors of every class, and in their own words."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        detail = f" ({str(error)[:150]!r})" if str(error) else ""
        raise ValueError(f"the {kind} is cut short, damaged or unusual{detail}. {fix}") from error
