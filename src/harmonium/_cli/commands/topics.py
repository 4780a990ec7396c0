"""`harmonium topics`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from harmonium._cli import facts, outputs
from harmonium._cli.matching import load_for
from harmonium._cli.options import Encoding, Force, ModelFile


def topics(
    model_file: ModelFile,
    n_words: Annotated[int, Option("-n", min=1, metavar="N", help="Words for each topic.")] = 10,
    vocabulary: Annotated[
        Path | None,
        Option(metavar="FILE", help="Each column's word, one a line, if trained on counts."),
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A .csv or .tsv file, or standard output."),
    ] = None,
    force: Force = False,
    encoding: Encoding = None,
) -> None:
    """Give the words that each hidden unit of a topic model most favours."""
    import numpy as np

    outputs.check_rows(out, [model_file, *filter(None, [vocabulary])], force, pictures=False)
    model = load_for(model_file, "top_words", "list topics")
    width = model.n_features_in_
    words = _read_words(vocabulary, encoding, width) if vocabulary else facts.names(model)
    if words is None:
        raise ValueError(
            f"{model_file} was trained on counts, so it has no words. Give them with --vocabulary."
        )
    top = np.array(model.top_words(words, n_words), dtype=object)
    names = ["topic", *(f"word{rank + 1}" for rank in range(top.shape[1]))]
    outputs.write(np.column_stack([model.get_feature_names_out(), top]), out, names)


def _read_words(path: Path, encoding: str | None, n_columns: int) -> list[str]:
    from harmonium._io.documents import read_documents

    words = [word for line in read_documents(path, encoding) if (word := line.strip())]
    if len(words) != n_columns:
        raise ValueError(
            f"{path} has {len(words):,} words, but the model has {n_columns:,} columns. Give each "
            "column's word on a line of its own."
        )
    return words
