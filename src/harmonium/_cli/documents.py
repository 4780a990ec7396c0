"""From a file of documents to word counts. The vocabulary lives in the model's feature names."""

import unicodedata
from pathlib import Path
from typing import Any

from harmonium._cli import terminal
from harmonium._cli.matching import matched

MOST_WORDS = 2000
_WORD = r"\b[^\W\d_]\w+"  # a letter first, so that a table of numbers does not pass for text


def counts_to_train(path: Path, most_words: int = MOST_WORDS) -> Any:
    """Text gives a sparse DataFrame with a column for each word, so that `fit` keeps the words."""
    from harmonium._files.documents import read_corpus

    corpus = read_corpus(path)
    if not isinstance(corpus, list):
        return corpus
    counter = _counter(stop_words="english", min_df=2, max_features=most_words)
    try:
        counts = counter.fit_transform(corpus)
    except ValueError:
        raise ValueError(
            f"No word is in two lines of {path}, other than English stop words. Give one document "
            "a line, or give word counts as .npz or .npy."
        ) from None
    return _named(counts, counter.get_feature_names_out())


def counts_like(training: Any, path: Path) -> Any:
    """With the columns of what `counts_to_train` gave: for validation."""
    words = getattr(training, "columns", None)
    counts = _counts_over(words, training.shape[1], path)
    return counts if words is None else _named(counts, words)


def counts_for(model: Any, path: Path) -> Any:
    """A row for each line, and a column for each of the model's words. Others are left out."""
    return _counts_over(model._names, model.n_features_in_, path)


def _counts_over(words: Any, n_words: int, path: Path) -> Any:
    import numpy as np

    from harmonium._files.documents import read_corpus

    corpus = read_corpus(path)
    if not isinstance(corpus, list):
        return matched(corpus, path, None, n_words)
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

    return CountVectorizer(preprocessor=_plain, token_pattern=_WORD, **options)


def _plain(text: str) -> str:
    """One spelling for an accented letter or a ligature, however it was typed."""
    return unicodedata.normalize("NFKC", text).lower()


def _named(counts: Any, words: Any) -> Any:
    import pandas as pd
    from scipy import sparse

    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csc_array(counts), columns=words)
    return frame if counts.dtype.kind != "f" else frame.fillna(0)  # pandas leaves floats as NaN
