"""The commands that write rows: `harmonium transform`, `reconstruct`, `predict` and `sample`."""

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import harmonium
from harmonium._cli import documents, facts, outputs, pictures, ratings, series
from harmonium._cli.matching import load_for, read_for
from harmonium._cli.options import (
    DataFile,
    Force,
    ModelFile,
    Reader,
    RowsFile,
    Seed,
    Shape,
    TableFile,
    reads_data,
)

if TYPE_CHECKING:
    from harmonium._estimators.columns import ColumnEstimator


@reads_data
def transform(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    out: RowsFile = None,
    shape: Shape = None,
    force: Force = False,
) -> None:
    """Give each row's features: the means of the last hidden layer."""
    outputs.check_rows(out, [model_file, data], force)
    model = load_for(model_file, "transform", "give features")
    if isinstance(model, harmonium.RBMImputer):
        raise ValueError(
            f"{model_file} holds an imputer. To fill missing cells, use 'harmonium impute'."
        )
    if series.applies(model):
        rows, lengths = series.frames_and_lengths(model, data, read)
        codes = model.transform(rows, lengths)
        if out and pictures.is_picture(out):
            pictures.save(harmonium.plot.images(codes, image_shape=shape), out)
        else:
            outputs.write_for(rows, codes, out, _names_out(model, rows))
        return
    is_corpus = documents.applies(model)
    rows = documents.counts_for(model, data, read) if is_corpus else read_for(model, data, read)[0]
    if out and pictures.is_picture(out):
        pictures.save(_draw_hidden(model, rows, shape), out)
    else:
        codes = model.transform(rows) if is_corpus else _in_blocks(model, model.transform, rows)
        outputs.write_for(rows, codes, out, _names_out(model, rows))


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
    outputs.check_rows(out, [model_file, data], force)
    model = load_for(model_file, "reconstruct", "reconstruct rows")
    rows, _ = read_for(model, data, read)
    if out and pictures.is_picture(out):
        pictures.save(harmonium.plot.reconstructions(model, rows, image_shape=shape), out)
    else:
        outputs.write_for(rows, _in_blocks(model, model.reconstruct, rows), out, facts.names(model))


@reads_data
def predict(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    out: TableFile = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Give each class's probability instead.")
    ] = False,
    columns: ratings.Columns = None,
    force: Force = False,
) -> None:
    """Give each row's class or value, or each (user, item) pair's rating."""
    outputs.check_rows(out, [model_file, data], force, pictures=False)
    if probabilities:
        model = load_for(model_file, "predict_proba", "give probabilities")
    else:
        model = load_for(model_file, ("predict", "predict_ratings"), "predict")
    if ratings.applies(model, columns):
        ratings.predict(model, data, read, columns, out)
        return
    if probabilities:
        method, names = model.predict_proba, list(map(str, model.classes_))
    else:
        method, names = model.predict, facts.target_names(model)
    rows, _ = read_for(model, data, read)
    results = (x.reshape(len(x), -1) for x in _in_blocks(model, method, rows))
    outputs.write_for(rows, results, out, names or None, stem="label")


def sample(
    model_file: ModelFile,
    n_samples: Annotated[int, Option("-n", min=1, metavar="N", help="How many rows.")],
    out: RowsFile = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The class that a classifier draws from.")
    ] = None,
    seed: Seed = None,
    shape: Shape = None,
    force: Force = False,
) -> None:
    """Draw new rows from a model."""
    from harmonium._estimators.imputer import rbm_if_imputer

    outputs.check_rows(out, [model_file], force)
    model = rbm_if_imputer(load_for(model_file, "sample", "draw rows")).set_params(verbose=1)
    chosen = {} if label is None else {"label": _class_named(model, label)}
    if out and pictures.is_picture(out) and series.applies(model):
        pictures.save(harmonium.plot.series(model, None, n_samples, random_state=seed), out)
    elif out and pictures.is_picture(out):
        options: Any = {"image_shape": shape, "random_state": seed, **chosen}
        pictures.save(harmonium.plot.samples(model, n_samples, **options), out)
    else:
        outputs.write(model.sample(n_samples, random_state=seed, **chosen), out, facts.names(model))


def _names_out(model: "ColumnEstimator", rows: Any) -> list[str] | None:
    """Features have a header if the rows had names, of their columns or of their files."""
    from harmonium._io.pixels import files_of

    return list(model.get_feature_names_out()) if facts.names(model) or files_of(rows) else None


def _class_named(model: "ColumnEstimator", name: str) -> Any:
    if not hasattr(model, "classes_"):
        raise ValueError("--label applies only to a classifier. Leave it out.")
    return {str(label): label for label in model.classes_.tolist()}.get(name, name)


def _in_blocks(model: "ColumnEstimator", method: Callable[[Any], Any], rows: Any) -> Iterator[Any]:
    """Check all rows now: then messages count rows from the top, and come before any output."""
    from harmonium._estimators.columns import checked_blocks

    def apply(block: slice) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return method(rows[block])

    return map(apply, checked_blocks(model, rows))


def _draw_hidden(model: "ColumnEstimator", rows: Any, shape: tuple[int, int] | None) -> Any:
    hidden = model.set_output(transform="pandas").transform(rows[: pictures.N_SHOWN])
    ax = harmonium.plot.images(hidden, image_shape=shape)
    ax.set_title(f"Hidden units (first {len(hidden)} of {rows.shape[0]:,} rows)")
    return ax
