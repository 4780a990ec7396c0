"""Writing rows and pictures. An output that would fail or destroy something is refused first."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

from harmonium._cli import terminal
from harmonium._common.notices import warn
from harmonium._io.atomic import checked_target, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Drawing: TypeAlias = "Axes | Figure"
Drawers = dict[str, Callable[[], Drawing]]  # by the name of the file

N_SHOWN = 64  # rows in one picture
_NUMBERS_ONLY = (".npy", ".txt", ".txt.gz")


def write(rows: Any, out: Path | None, names: list[str] | None = None) -> None:
    from harmonium._io.writing import write_rows

    on_screen = out is None and sys.stdout.isatty()
    write_rows(rows, out, columns=names, spell=terminal.printable if on_screen else str)


def write_for(
    rows: Any, results: Any, out: Path | None, names: list[str] | None, stem: str = "pixel"
) -> None:
    """Write a result for each row. `results` may be an iterator of blocks.

    If the rows are images, each line starts with its file's name. The table then needs a header,
    and columns without `names` are called after `stem`.
    """
    import numpy as np
    import pandas as pd

    from harmonium._io.image_names import unclear_order
    from harmonium._io.pixels import files_of

    files = files_of(rows)
    if not files or (out and out.name.lower().endswith(_NUMBERS_ONLY)):
        if doubt := unclear_order(files):
            warn(f"{doubt}. A .csv file would name each row.")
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


def is_picture(path: Path | None) -> TypeGuard[Path]:
    return path is not None and path.suffix.lower() == ".png"


def save_picture(drawing: Drawing, path: Path) -> None:
    """Save a figure, or the figure of some axes, and close it."""
    import matplotlib.pyplot as plt

    figure = cast("Figure", drawing.figure)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png")
    plt.close(figure)


def save_pictures(drawers: Drawers, folder: Path) -> None:
    """Draw everything first, so that a failure leaves no half-filled folder."""
    drawings = {folder / name: draw() for name, draw in drawers.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for path, drawing in drawings.items():
        save_picture(drawing, path)
        terminal.show(str(path))


def check_rows(
    out: Path | None, inputs: list[Path | None], force: bool, *, pictures: bool = True
) -> None:
    from harmonium._io.writing import check_format

    if out:
        check_format(out, also=[".png"] * pictures)
        check_file(out, inputs, force)


def check_file(path: Path, inputs: Iterable[Path | None], force: bool) -> None:
    if any(other and _is_same(path, other) for other in inputs):
        raise ValueError(f"Cannot write {path}: this command also reads it. Choose another name.")
    target = checked_target(path)
    if path.exists() and not force:
        raise FileExistsError(f"{path} exists already. Use --force to replace it.")
    _check_writable(target.parent, path)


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
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write {output}: {error.strerror}. Choose another folder.") from error
