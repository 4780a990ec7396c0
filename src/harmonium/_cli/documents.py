"""What the commands do for a topic model. Its vocabulary lives in its feature names."""

import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from harmonium._cli import facts, terminal
from harmonium._cli.options import Reader, Sources

if TYPE_CHECKING:
    from harmonium._estimators.base import Estimator

Vocabulary = Annotated[
    Path | None,
    Option(metavar="FILE", help="Each column's word, one a line, for a topic model of counts."),
]
_MOST_WORDS = 2000


def applies(model: "Estimator") -> bool:
    return hasattr(model, "top_words")


def inputs(model: "Estimator", sources: Sources) -> tuple[Any, Any, dict[str, Any]]:
    corpus, words = _read(sources.data, sources.read), None
    if isinstance(corpus, list):
        corpus, words = _learn_words(corpus, sources.data)
    others = {}
    if sources.validation:
        held_out = _counts_over(words, corpus.shape[1], sources.validation, sources.read)
        others["X_val"] = _named(held_out, words)
    return _named(corpus, words), None, others


def summary(model: "Estimator", counts: Any, y: None) -> dict[str, Any]:
    return {"rows": counts.shape[0], **_sizes(model), "perplexity": model.perplexity(counts)}


def describe(model: "Estimator") -> dict[str, Any]:
    named = {"kind": type(model).__name__, **_sizes(model), "feature_names": facts.names(model)}
    return named | {"seed": model.random_state, **facts.resolved(model)}


def scores(model: "Estimator", path: Path, read: Reader) -> dict[str, Any]:
    counts = counts_for(model, path, read)
    return {"perplexity": model.perplexity(counts), "rows": counts.shape[0]}


def _sizes(model: "Estimator") -> dict[str, Any]:
    n_hidden, n_words = model.components_.shape
    return {"words": n_words, "hidden_units": n_hidden, "epochs": model.n_iter_}


def counts_for(model: "Estimator", path: Path, read: Reader) -> Any:
    """A row for each line, and a column for each of the model's words. Others are left out."""
    return _counts_over(facts.names(model), model.n_features_in_, path, read)


def _read(path: Path, read: Reader) -> Any:
    from harmonium._io.documents import read_corpus

    for name, value in vars(read).items():
        if name != "encoding" and value != getattr(Reader, name):
            raise ValueError(f"--{name} does not apply to documents. Leave it out.")
    return read_corpus(path, read.encoding)


def _learn_words(lines: list[str], path: Path) -> tuple[Any, Any]:
    counter = _counter(stop_words="english", min_df=2, max_features=_MOST_WORDS)
    try:
        return counter.fit_transform(lines), counter.get_feature_names_out()
    except ValueError:
        raise ValueError(
            f"No word is in two lines of {path}, other than English stop words. Give one document "
            "a line, or give word counts as .npz or .npy."
        ) from None


def _counts_over(words: Any, n_words: int, path: Path, read: Reader) -> Any:
    import numpy as np

    corpus = _read(path, read)
    if not isinstance(corpus, list):
        if corpus.shape[1] != n_words:
            raise ValueError(
                f"{path} has {corpus.shape[1]:,} columns, but the model has {n_words:,} words. "
                "Give counts of the same words."
            )
        return corpus
    if words is None:
        raise ValueError(
            f"{path} is text, but the model learns from counts and has no vocabulary. Give counts "
            "of the same words, as .npz or .npy."
        )
    counts = _counter(vocabulary=words).transform(corpus)
    has_text = np.array([bool(line.strip()) for line in corpus])
    if len(unknown := np.flatnonzero(has_text & (np.diff(counts.indptr) == 0))):
        terminal.say(
            f"Warning: line {unknown[0] + 1} of {path} has none of the model's words. Such lines "
            f"({len(unknown):,} of {len(corpus):,}) count as empty."
        )
    return counts


def _counter(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    from harmonium._io.documents import word_pattern

    return CountVectorizer(preprocessor=_plain, token_pattern=word_pattern(), **options)


def _plain(text: str) -> str:
    """One spelling for an accented letter or a ligature, however it was typed."""
    return unicodedata.normalize("NFKC", text).lower()


def _named(counts: Any, words: Any) -> Any:
    """With a column for each word, if they are known, so that `fit` keeps them."""
    import pandas as pd
    from scipy import sparse

    if words is None:
        return counts
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csc_array(counts), columns=words)
    return frame if counts.dtype.kind != "f" else frame.fillna(0)  # pandas leaves floats as NaN


def words_of(
    model: "Estimator", model_file: Path, vocabulary: Path | None, encoding: str | None
) -> list[str]:
    from harmonium._io.documents import read_documents

    if vocabulary is None:
        if (words := facts.names(model)) is None:
            raise ValueError(
                f"{model_file} was trained on counts, so it has no words. Give them with "
                "--vocabulary."
            )
        return words
    words = [word for line in read_documents(vocabulary, encoding) if (word := line.strip())]
    if len(words) != model.n_features_in_:
        raise ValueError(
            f"{vocabulary} has {len(words):,} words, but the model has {model.n_features_in_:,} "
            "columns. Give each column's word on a line of its own."
        )
    return words
