"""Saving pictures as PNG files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from harmonium._cli import terminal
from harmonium._io.atomic import replacing

N_SHOWN = 64  # originals or samples in one picture of a folder


def is_picture(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".png"


def save(drawing: Any, path: Path) -> None:
    """Save a figure, or the figure of some axes, and close it."""
    import matplotlib.pyplot as plt

    with replacing(path) as scratch:
        drawing.figure.savefig(scratch, format="png")
    plt.close(drawing.figure)


def save_all(drawers: Mapping[str, Callable[[], Any]], folder: Path) -> None:
    """Draw everything first, so that a failure leaves no half-filled folder."""
    drawings = {folder / name: draw() for name, draw in drawers.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for path, drawing in drawings.items():
        save(drawing, path)
        terminal.show(str(path))
