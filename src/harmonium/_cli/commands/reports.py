"""The commands that judge, show or export a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harmonium._cli import outputs, tasks, terminal
from harmonium._cli.options import (
    Columns,
    DataFile,
    Force,
    Json,
    Labels,
    ModelFile,
    Reader,
    Shape,
    Sources,
    Target,
    Vocabulary,
    VocabularyFile,
    Weighting,
    out_option,
    reads_data,
)


@reads_data
def score(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    target: Target = None,
    columns: Columns = None,
    method: Annotated[
        str,
        Option(
            metavar="auto|exact|ais|reverse_ais",
            help="'auto' is exact if a layer is small, and otherwise AIS.",
        ),
    ] = "auto",
    as_json: Json = False,
    labels: Labels = None,
    each: Annotated[
        bool, Option("--each", help="Print each row's log-likelihood. An anomaly's is low.")
    ] = False,
) -> None:
    """Give the mean log-likelihood in nats a row, or the task's own metric."""
    task = tasks.load(model_file)
    sources = Sources(data, read, target or (), [labels] if labels else (), columns=columns)
    if each and (labels or as_json):
        raise ValueError("--labels and --json do not apply to rows' likelihoods. Leave them out.")
    task.check_flags(columns=columns, labels=labels, method=method != "auto")
    if each:
        rows, likelihoods = task.log_likelihoods(sources, method)
        outputs.write_for(rows, likelihoods[:, None], None, ["log_likelihood"])
    else:
        terminal.show_facts(task.scores(sources, method), as_json=as_json)


@reads_data
def diagnose(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    as_json: Json = False,
    weighting: Weighting = True,
) -> None:
    """Compare an RBM's samples with the data, and name any problem."""
    diagnosis = tasks.load(model_file).diagnose(data, read, weighting)
    if as_json:
        terminal.show_facts(asdict(diagnosis), as_json=True)
    else:
        for line in repr(diagnosis).splitlines():
            terminal.show(line)


@reads_data
def plot(
    model_file: ModelFile,
    read: Reader,
    out: Annotated[Path, out_option("DIR", "The folder for the pictures.")],
    data: Annotated[
        Path | None, Argument(metavar="DATA", help="Rows to reconstruct and to measure units on.")
    ] = None,
    target: Target = None,
    shape: Shape = None,
    force: Force = False,
    labels: Labels = None,
    vocabulary: VocabularyFile = None,
) -> None:
    """Draw a model's training and what it learnt: weights, samples, logos, topics or a series."""
    if labels and not data:
        raise ValueError("--labels needs DATA, the rows that they belong to. Give it after MODEL.")
    task = tasks.load(model_file)
    task.check_flags(vocabulary=vocabulary)
    sources = Sources(data, read, target or (), [labels] if labels else ()) if data else None
    drawers = task.pictures(sources, shape, Vocabulary(vocabulary, read.encoding))
    outputs.check_folder(out, drawers, [model_file, data, labels, vocabulary], force)
    outputs.save_pictures(drawers, out)


def export(
    model_file: ModelFile,
    out: Annotated[Path, out_option("FILE.onnx", "Where to write it.")],
    force: Force = False,
) -> None:
    """Write a model as an ONNX graph, which runs without harmonium."""
    outputs.check_file(out, [model_file], force)
    tasks.load(model_file).export(out)


def info(model_file: ModelFile, as_json: Json = False) -> None:
    """Describe a saved model."""
    from harmonium._estimators.base import is_unfinished

    task = tasks.load(model_file)
    status = {"unfinished": True} if is_unfinished(task.model) else {}
    terminal.show_facts(status | task.describe(), as_json=as_json)
