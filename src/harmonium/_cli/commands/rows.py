"""The commands that write rows."""

from typing import Annotated

from typer import Option

from harmonium._cli import outputs, tasks
from harmonium._cli.options import (
    Columns,
    DataFile,
    Encoding,
    Force,
    ListFile,
    ModelFile,
    Reader,
    RowsFile,
    Seed,
    Shape,
    Sources,
    TableFile,
    Vocabulary,
    VocabularyFile,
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
    """Give each row's features: the means of the last hidden layer."""
    outputs.check_rows(out, [model_file, data], force)
    tasks.load(model_file).transform(data, read, out, shape)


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
    tasks.load(model_file).reconstruct(data, read, out, shape)


@reads_data
def predict(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    out: TableFile = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Give each class's probability instead.")
    ] = False,
    columns: Columns = None,
    force: Force = False,
) -> None:
    """Give each row's class or value, or each (user, item) pair's rating."""
    from harmonium._cli.tasks.supervised import ClassifierTask

    outputs.check_rows(out, [model_file, data], force, pictures=False)
    sources = Sources(data, read, columns=columns)
    if probabilities:
        classifier = tasks.load_as(ClassifierTask, model_file, "give probabilities")
        classifier.predict_probabilities(sources, out)
    else:
        tasks.load(model_file).predict(sources, out)


@reads_data
def impute(
    model_file: ModelFile, data: DataFile, read: Reader, out: TableFile = None, force: Force = False
) -> None:
    """Give the file again with its missing cells filled in.

    Observed cells, and the columns left out with --drop, are copied.
    """
    outputs.check_rows(out, [model_file, data], force, pictures=False)
    tasks.load(model_file).impute(data, read, out)


@reads_data
def forecast(
    model_file: ModelFile,
    data: DataFile,
    read: Reader,
    n_steps: Annotated[int, Option("-n", min=1, metavar="N", help="How many frames.")] = 1,
    out: TableFile = None,
    force: Force = False,
    quantiles: Annotated[
        str | None, Option(metavar="Q[,Q...]", help="Such as 0.1,0.9, in place of the mean.")
    ] = None,
) -> None:
    """Give the frames that are expected to follow each series of a file."""
    from harmonium._cli.tasks.series import SeriesTask

    outputs.check_rows(out, [model_file, data], force, pictures=False)
    try:
        shares = None if quantiles is None else list(map(float, quantiles.split(",")))
    except ValueError:
        raise ValueError(f"--quantiles takes numbers such as 0.1,0.9, not {quantiles!r}.") from None
    task = tasks.load_as(SeriesTask, model_file, "forecast")
    task.forecast(Sources(data, read), n_steps, shares, out)


def topics(
    model_file: ModelFile,
    n_words: Annotated[int, Option("-n", min=1, metavar="N", help="Words for each topic.")] = 10,
    vocabulary: VocabularyFile = None,
    out: ListFile = None,
    force: Force = False,
    encoding: Encoding = None,
) -> None:
    """Give the words of each topic of a topic model."""
    from harmonium._cli.tasks.topics import TopicsTask

    outputs.check_rows(out, [model_file, vocabulary], force, pictures=False)
    task = tasks.load_as(TopicsTask, model_file, "list topics")
    task.list_topics(n_words, Vocabulary(vocabulary, encoding), out)


def sample(
    model_file: ModelFile,
    n_samples: Annotated[int, Option("-n", min=1, metavar="N", help="How many rows.")],
    out: RowsFile = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The class that a classifier draws from.")
    ] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="Below 1, the likeliest rows are favoured.")
    ] = None,
    seed: Seed = None,
    shape: Shape = None,
    force: Force = False,
    given: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="A cell that every row shares. Repeatable."),
    ] = None,
) -> None:
    """Draw new rows from a model."""
    outputs.check_rows(out, [model_file], force)
    flags = {"label": label, "temperature": temperature, "given": given or None}
    chosen = {name: value for name, value in flags.items() if value is not None}
    tasks.load(model_file).sample(n_samples, seed, out, shape, **chosen)
