"""The commands that write rows: `harmonium transform`, `reconstruct` and `sample`."""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import harmonium
from harmonium._cli import outputs, pictures, terminal
from harmonium._cli.matching import feature_names, read_for
from harmonium._cli.options import (
    DataFile,
    Force,
    ModelFile,
    Reader,
    RowsFile,
    Seed,
    Shape,
    reads_data,
)


@reads_data
def transform(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    out: RowsFile = None,
    shape: Shape = None,
    force: Force = False,
) -> None:
    """Give each row's hidden-unit probabilities."""
    _check(out, [model_file, data], force)
    model = harmonium.load(model_file)
    rows = read_for(model, data, read)
    if out and pictures.is_picture(out):
        pictures.save(_draw_hidden(model, rows, shape), out)
    else:
        names = list(model.get_feature_names_out()) if feature_names(model) else None
        _write(_in_blocks(model, model.transform, rows), out, names)


@reads_data
def reconstruct(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    out: RowsFile = None,
    shape: Shape = None,
    force: Force = False,
) -> None:
    """Rebuild each row from its hidden units."""
    _check(out, [model_file, data], force)
    model = harmonium.load(model_file)
    rows = read_for(model, data, read)
    if out and pictures.is_picture(out):
        pictures.save(harmonium.plot.reconstructions(model, rows, image_shape=shape), out)
    else:
        _write(_in_blocks(model, model.reconstruct, rows), out, feature_names(model))


def sample(
    model_file: ModelFile,
    n_samples: Annotated[int, Option("-n", min=1, metavar="N", help="How many rows.")],
    out: RowsFile = None,
    seed: Seed = None,
    shape: Shape = None,
    force: Force = False,
) -> None:
    """Draw new rows from a model."""
    _check(out, [model_file], force)
    model = harmonium.load(model_file)
    if out and pictures.is_picture(out):
        drawing = harmonium.plot.samples(model, n_samples, image_shape=shape, random_state=seed)
        pictures.save(drawing, out)
    else:
        _write(model.sample(n_samples, random_state=seed), out, feature_names(model))


def _check(out: Path | None, inputs: list[Path], force: bool) -> None:
    from harmonium._files.writing import check_format

    if out:
        check_format(out, also=[".png"])
        outputs.check_file(out, inputs, force)


def _in_blocks(model: Any, method: Callable[[Any], Any], rows: Any) -> Iterator[Any]:
    """Check all rows now: then messages count rows from the top, and come before any output."""

    def apply(block: slice) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return method(rows[block])

    return map(apply, model._blocks(model._rows(rows)))


def _write(rows: Any, out: Path | None, names: list[str] | None) -> None:
    from harmonium._files.writing import write_rows

    if names and out is None and sys.stdout.isatty():
        names = [terminal.printable(name) for name in names]
    write_rows(rows, out, columns=names)


def _draw_hidden(model: Any, rows: Any, shape: tuple[int, int] | None) -> Any:
    hidden = model.set_output(transform="pandas").transform(rows[: pictures.N_SHOWN])
    ax = harmonium.plot.images(hidden, image_shape=shape)
    ax.set_title(f"Hidden units (first {len(hidden)} of {rows.shape[0]:,} rows)")
    return ax
