"""`harmonium plot`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import harmonium
from harmonium._cli import outputs, pictures
from harmonium._cli.matching import read_for
from harmonium._cli.options import Force, ModelFile, Reader, Shape, reads_data


@reads_data
def plot(
    model_file: ModelFile,
    read: Reader,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the pictures.")],
    data: Annotated[
        Path | None, Argument(metavar="DATA", help="Rows to reconstruct and to measure units on.")
    ] = None,
    shape: Shape = None,
    force: Force = False,
) -> None:
    """Draw a model's weights, samples and training."""
    from harmonium import plot as draw

    model = harmonium.load(model_file)
    rows: Any = None  # read once the output is known to be free
    drawers = {
        "weights.png": lambda: draw.weights(model, image_shape=shape),
        "samples.png": lambda: draw.samples(model, image_shape=shape, random_state=0),
        "diagnostics.png": lambda: draw.diagnostics(model, rows),
    }
    if model.history_:
        drawers["learning-curve.png"] = lambda: draw.learning_curve(model)
    if data:
        drawers["reconstructions.png"] = lambda: draw.reconstructions(
            model, rows[: pictures.N_SHOWN], image_shape=shape
        )
    outputs.check_folder(out, drawers, [model_file, data], force)
    if data:
        rows = read_for(model, data, read)
        model._rows(rows)  # the pictures take only some rows, and would misnumber a bad one
    pictures.save_all(drawers, out)
