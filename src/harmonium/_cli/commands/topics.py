"""`harmonium topics`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from harmonium._cli import documents, outputs
from harmonium._cli.matching import load_for
from harmonium._cli.options import Encoding, Force, ModelFile


def topics(
    model_file: ModelFile,
    n_words: Annotated[int, Option("-n", min=1, metavar="N", help="Words for each topic.")] = 10,
    vocabulary: documents.Vocabulary = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A .csv or .tsv file, or standard output."),
    ] = None,
    force: Force = False,
    encoding: Encoding = None,
) -> None:
    """Give the words of each topic of a topic model."""
    import numpy as np

    outputs.check_rows(out, [model_file, *filter(None, [vocabulary])], force, pictures=False)
    model = load_for(model_file, "top_words", "list topics")
    words = documents.words_of(model, model_file, vocabulary, encoding)
    top = np.array(model.top_words(words, n_words), dtype=object)
    names = ["topic", *(f"word{rank + 1}" for rank in range(top.shape[1]))]
    outputs.write(np.column_stack([model.get_feature_names_out(), top]), out, names)
