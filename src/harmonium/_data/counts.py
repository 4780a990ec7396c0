"""Checking that users' input is word counts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from harmonium._backends.protocol import States
from harmonium._common.limits import check_columns
from harmonium._common.notices import warn
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._data.table import Table
from harmonium._data.validation import weighted
from harmonium._models.replicated_softmax.documents import Documents
from harmonium._rows import inferred_in
from harmonium._training.dataset import Dataset


def documents_in(
    X: Any, name: str, validate: Callable[..., States], group: ProcessGroup
) -> Documents:
    """`validate` is scikit-learn's `validate_data`, for the expected words."""
    _refuse_text(X, name)
    values = validate(X, accept_sparse="csr", ensure_all_finite=False)
    check_columns(values.shape[1])
    counts = sparse.csr_array(values.astype(np.float64))  # a copy, so it can be tidied in place
    counts.sum_duplicates()
    counts.eliminate_zeros()
    table = Table(counts, name, getattr(X, "columns", None), group=group)
    if table.lowest < 0:
        cell = table.find(lambda x: x < 0)
        raise ValueError(f"Negative values in data: {cell}. Give word counts, with no scaling.")
    if (counts.data % 1).any():
        warn(
            f"{table.find(lambda x: x % 1 > 0)}, which is not a whole count. A row's sum is taken "
            "as its number of words, so TF-IDF weights or frequencies give a poor model. Use "
            "CountVectorizer, and round any log counts."
        )
    return Documents(counts, inferred_in(values))


def with_words(
    documents: Documents, name: str, sample_weight: Any = None, group: ProcessGroup = SINGLE_PROCESS
) -> Dataset:
    """The documents that have a word and a weight. The others say nothing about the model."""
    weights = weighted(documents, sample_weight, group).weights
    counted = (documents.lengths > 0) & (True if weights is None else weights > 0)
    if not counted.any():
        raise ValueError(
            f"Every document in {name} is empty{'' if weights is None else ' or has no weight'}. "
            "Check that the vocabulary suits the text."
        )
    return Dataset(documents, weights, np.flatnonzero(counted), group)


def column_words(vocabulary: Any, n_words: int) -> list[str]:
    fix = "Give the get_feature_names_out() of the vectorizer that made the counts."
    if vocabulary is None:
        raise ValueError(f"The model's columns have no names, so it needs a vocabulary. {fix}")
    if isinstance(vocabulary, Mapping):
        by_column = {column: word for word, column in vocabulary.items()}
        vocabulary = [by_column.get(column) for column in range(len(vocabulary))]
    words = np.array(vocabulary, dtype=object)
    if words.shape != (n_words,) or pd.isna(words).any():
        raise ValueError(f"vocabulary must have a word for each of the {n_words:,} columns. {fix}")
    return list(map(str, words))


def _refuse_text(X: Any, name: str) -> None:
    has_rows = isinstance(X, str | list | tuple | np.ndarray | pd.DataFrame | pd.Series)
    first_row = np.array(X[:1] if has_rows else (), dtype=object)
    if any(isinstance(cell, str | bytes) for cell in first_row.flat):
        raise ValueError(
            f"{name} holds text, and the model takes word counts. Put CountVectorizer before it: "
            "make_pipeline(CountVectorizer(), RBMTopicModel())."
        )
