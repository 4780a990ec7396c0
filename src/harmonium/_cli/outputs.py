"""Writing rows; and refusing, before any work, an output that would fail or destroy something."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harmonium._cli import terminal


def write(rows: Any, out: Path | None, names: list[str] | None = None) -> None:
    from harmonium._io.writing import write_rows

    on_screen = out is None and sys.stdout.isatty()
    write_rows(rows, out, columns=names, spell=terminal.printable if on_screen else str)


def check_rows(out: Path | None, inputs: list[Path], force: bool, *, pictures: bool = True) -> None:
    from harmonium._io.writing import check_format

    if out:
        check_format(out, also=[".png"] * pictures)
        check_file(out, inputs, force)


def check_file(path: Path, inputs: Iterable[Path | None], force: bool) -> None:
    if any(other and _is_same(path, other) for other in inputs):
        raise ValueError(f"Cannot write {path}: this command also reads it. Choose another name.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file. Give the name of a file.")
    if path.exists() and not force:
        raise FileExistsError(f"{path} exists already. Use --force to replace it.")
    _check_writable(path.resolve().parent, path)


def check_folder(
    folder: Path, names: Iterable[str], inputs: list[Path | None], force: bool
) -> None:
    """The folder need not exist yet."""
    if folder.is_dir():
        for name in names:
            check_file(folder / name, inputs, force)
    else:
        _check_writable(next(path for path in (folder, *folder.parents) if path.exists()), folder)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def _check_writable(folder: Path, output: Path) -> None:
    if not folder.exists():
        raise FileNotFoundError(
            f"Cannot write {output}: its folder does not exist. Create it first."
        )
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write {output}: {error.strerror}. Choose another folder.") from error
