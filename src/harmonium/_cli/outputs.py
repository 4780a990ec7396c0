"""Writing rows; and refusing, before any work, an output that would fail or destroy something."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from harmonium._cli import terminal

_NUMBERS_ONLY = (".npy", ".txt", ".txt.gz")


def write(rows: Any, out: Path | None, names: list[str] | None = None) -> None:
    from harmonium._io.writing import write_rows

    on_screen = out is None and sys.stdout.isatty()
    write_rows(rows, out, columns=names, spell=terminal.printable if on_screen else str)


def write_for(
    rows: Any, results: Any, out: Path | None, names: list[str] | None, stem: str = "pixel"
) -> None:
    """A result for each of `rows`, or blocks of them, after the image's name if it has one.

    Beside names, the other columns need a header too: `stem` makes one up.
    """
    import numpy as np
    import pandas as pd

    from harmonium._io.image_names import unclear_order
    from harmonium._io.pixels import files_of

    files = files_of(rows)
    if not files or (out and out.name.lower().endswith(_NUMBERS_ONLY)):
        if doubt := unclear_order(files):
            terminal.say(f"Warning: {doubt}. A .csv file would name each row.")
        write(results, out, names)
        return
    rest = map(np.asarray, results if isinstance(results, Iterator) else [results])
    first, unnamed = next(rest), iter(files)
    width = first.shape[1]
    names = names or [f"{stem}{at + 1 if width > 1 else ''}" for at in range(width)]

    def named(block: Any) -> Any:
        table = pd.DataFrame(block)
        table.insert(0, "file", list(islice(unnamed, len(block))))
        return table

    write(map(named, chain([first], rest)), out, ["image" if "file" in names else "file", *names])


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
