"""Refusing, before any work is done, an output that would fail or destroy something."""

import tempfile
from collections.abc import Iterable
from pathlib import Path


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
