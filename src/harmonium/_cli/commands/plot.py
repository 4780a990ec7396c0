"""`harmonium plot`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import harmonium
from harmonium._cli import documents, outputs, pictures, series
from harmonium._cli.labels import of_folders
from harmonium._cli.matching import read_for
from harmonium._cli.options import Force, Labels, ModelFile, Reader, Shape, Target, reads_data


@reads_data
def plot(
    model_file: ModelFile,
    read: Reader,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the pictures.")],
    data: Annotated[
        Path | None, Argument(metavar="DATA", help="Rows to reconstruct and to measure units on.")
    ] = None,
    target: Target = None,
    shape: Shape = None,
    force: Force = False,
    labels: Labels = None,
    vocabulary: documents.Vocabulary = None,
) -> None:
    """Draw a model's training and what it learnt: weights, samples, logos, topics or a series."""
    from harmonium import plot as draw
    from harmonium._estimators.columns import ColumnEstimator, checked_blocks, encoding_of
    from harmonium._estimators.imputer import rbm_if_imputer
    from harmonium.sequences._sites import is_of_sequences

    if labels and not data:
        raise ValueError("--labels needs DATA, the rows that they belong to. Give it after MODEL.")
    model = rbm_if_imputer(harmonium.load(model_file))
    if documents.applies(model):
        if data:
            raise ValueError("The pictures of a topic model need no DATA. Leave it out.")
        words = documents.words_of(model, model_file, vocabulary, read.encoding)
        drawers: dict[str, Callable[[], Any]] = {
            "topics.png": lambda: draw.topics(model, words),
            "learning-curve.png": lambda: draw.learning_curve(model),
        }
        outputs.check_folder(out, drawers, [model_file, vocabulary], force)
        pictures.save_all(drawers, out)
        return
    if vocabulary:
        raise ValueError("--vocabulary applies only to a topic model. Leave it out.")
    if not isinstance(model, ColumnEstimator):
        raise ValueError(
            f"{model_file} holds an {type(model).__name__}, which has no pictures. See "
            "'harmonium info'."
        )
    if series.applies(model):
        last = series.last_series(model, data, read) if data else None
        drawers = {
            "series.png": lambda: draw.series(model, last, random_state=0),
            "learning-curve.png": lambda: draw.learning_curve(model),
        }
        outputs.check_folder(out, drawers, [model_file, data], force)
        pictures.save_all(drawers, out)
        return
    rows: Any = None  # read once the output is known to be free
    y = None
    drawers = {
        "weights.png": lambda: draw.weights(model, image_shape=shape),
        "diagnostics.png": lambda: draw.diagnostics(model, rows),
    }
    if is_of_sequences(model):
        drawers = {
            "logos.png": lambda: draw.logos(model),
            "diagnostics.png": drawers["diagnostics.png"],
        }
    all_numbers = not encoding_of(model).categories
    if all_numbers and hasattr(model, "sample"):
        drawers["samples.png"] = lambda: draw.samples(model, image_shape=shape, random_state=0)
    if model.history_:
        drawers["learning-curve.png"] = lambda: draw.learning_curve(model)
    if data and all_numbers and hasattr(model, "reconstruct"):
        drawers["reconstructions.png"] = lambda: draw.reconstructions(
            model, rows[: pictures.N_SHOWN], image_shape=shape
        )
    if data and hasattr(model, "transform") and len(model.get_feature_names_out()) == 2:
        drawers["codes.png"] = lambda: draw.codes(model, rows, y)
    outputs.check_folder(out, drawers, [model_file, data, labels], force)
    if data:
        rows, y = read_for(model, data, read, target, labels)
        with suppress(ValueError):  # folders that show no classes leave the codes in one colour
            y = of_folders(rows, data, model) if y is None else y
        checked_blocks(model, rows)  # the pictures take some rows, and would misnumber a bad one
    pictures.save_all(drawers, out)
