"""Writing a file so that a failure, or a kill, leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_STEM = 50  # characters, so that the scratch name is legal wherever the file's own is


def checked_target(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if not target.parent.exists():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file. Give the name of a file.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`; what is written there replaces `path` on success."""
    target = checked_target(path)
    scratch = target.with_name(f".{target.name[:_LONGEST_STEM]}.{uuid.uuid4().hex[:8]}.tmp")
    with writing_to(path):
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def writing_to(place: str | os.PathLike[str]) -> Iterator[None]:
    """Name `place` in an error. The system's own names the scratch file, or none."""
    try:
        yield
    except OSError as error:
        fix = "Check the free space and the permissions, or write elsewhere."
        named = type(error)(f"Cannot write {place}: {error.strerror or error}. {fix}")
        named.errno = error.errno  # by which callers tell a full disk, or a closed pipe
        raise named from error
