"""Topic models. The vocabulary is kept as the model's feature names."""

import sys
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

import harmonium
from harmonium import RBMTopicModel
from harmonium._cli import outputs
from harmonium._cli.options import ImageShape, Reader, Sources, Vocabulary
from harmonium._cli.outputs import Drawers
from harmonium._cli.tasks.base import Inputs, Task
from harmonium._cli.terminal import Facts
from harmonium._common.notices import warn
from harmonium._estimators.base import feature_names, resolved_of
from harmonium._io.reading import read_corpus, read_documents

_MOST_WORDS = 2000


class TopicsTask(Task[RBMTopicModel]):
    own_flags: ClassVar = ("vocabulary",)

    def inputs(self, sources: Sources) -> Inputs:
        corpus, words = _read(sources.data, sources.read), None
        if isinstance(corpus, list):
            corpus, words = _learn_words(corpus, sources.data)
        more = {}
        if sources.validation:
            held_out = _counts_over(words, corpus.shape[1], sources.validation, sources.read)
            more["X_val"] = _named(held_out, words)
        return Inputs(_named(corpus, words), None, more)

    def summary(self, X: Any) -> Facts:
        return {"rows": X.shape[0], **self._sizes()}

    def quick_scores(self, X: Any, y: None) -> Facts:
        return {"perplexity": self.model.perplexity(X)}

    def describe(self) -> Facts:
        return {
            "kind": self.kind,
            **self._sizes(),
            "feature_names": feature_names(self.model),
            "seed": self.model.random_state,
            **resolved_of(self.model),
        }

    def scores(self, sources: Sources, method: str) -> Facts:
        self._refuse_targets(sources)
        counts = self._counts(sources.data, sources.read)
        return {"perplexity": self.model.perplexity(counts), "rows": counts.shape[0]}

    def transform(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        counts = self._counts(data, read)
        if outputs.is_picture(out):
            self._draw_features(counts, out, shape)
        else:
            self._write_features(counts, self.model.transform(counts), out)

    def list_topics(self, n_words: int, vocabulary: Vocabulary, out: Path | None) -> None:
        top = np.array(self.model.top_words(self._words(vocabulary), n_words), dtype=object)
        names = ["topic", *(f"word{rank + 1}" for rank in range(top.shape[1]))]
        outputs.write(np.column_stack([self.model.get_feature_names_out(), top]), out, names)

    def pictures(
        self, sources: Sources | None, shape: ImageShape, vocabulary: Vocabulary
    ) -> Drawers:
        if sources:
            raise ValueError("The pictures of a topic model need no DATA. Leave it out.")
        words = self._words(vocabulary)
        return {
            "topics.png": lambda: harmonium.plot.topics(self.model, words),
            "learning-curve.png": lambda: harmonium.plot.learning_curve(self.model),
        }

    def _sizes(self) -> Facts:
        n_hidden, n_words = self.model.components_.shape
        return {"words": n_words, "hidden_units": n_hidden, "epochs": self.model.n_iter_}

    def _counts(self, path: Path, read: Reader) -> Any:
        """A row for each line, and a column for each of the model's words. Others are left out."""
        return _counts_over(feature_names(self.model), self.model.n_features_in_, path, read)

    def _words(self, vocabulary: Vocabulary) -> list[str]:
        path, width = vocabulary.path, self.model.n_features_in_
        if path is None:
            if (words := feature_names(self.model)) is None:
                raise ValueError(
                    f"{self.path} was trained on counts, so it has no words. Give them with "
                    "--vocabulary."
                )
            return words
        lines = read_documents(path, vocabulary.encoding)
        words = [word for line in lines if (word := line.strip())]
        if len(words) != width:
            raise ValueError(
                f"{path} has {len(words):,} words, but the model has {width:,} columns. Give each "
                "column's word on a line of its own."
            )
        return words


def _read(path: Path, read: Reader) -> Any:
    return read_corpus(path, **read.only(("encoding", "variable"), "documents. Leave it out."))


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
        warn(
            f"Line {unknown[0] + 1} of {path} has none of the model's words. Such lines "
            f"({len(unknown):,} of {len(corpus):,}) count as empty."
        )
    return counts


def _counter(**options: Any) -> CountVectorizer:
    return CountVectorizer(preprocessor=_plain, token_pattern=word_pattern(), **options)


@cache
def word_pattern() -> str:
    """A word starts with a letter, so that a table of numbers does not pass for text.

    Python's own idea of a word ends at a combining mark, such as a vowel sign of Hindi, and at the
    joiners inside Persian words.
    """
    characters = map(chr, range(sys.maxunicode + 1))
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    return rf"\b[^\W\d_](?:[\u200c\u200d]?[\w{marks}])+"


def _plain(text: str) -> str:
    """One spelling for an accented letter or a ligature, however it was typed."""
    return unicodedata.normalize("NFKC", text).lower()


def _named(counts: Any, words: Any) -> Any:
    """Name the columns by their words, if those are known, so that `fit` keeps them."""
    if words is None:
        return counts
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csc_array(counts), columns=words)
    return frame if counts.dtype.kind != "f" else frame.fillna(0)  # pandas leaves floats as NaN
