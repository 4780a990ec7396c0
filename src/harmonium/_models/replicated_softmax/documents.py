"""Word counts, as each document's length and word frequencies; and what they say of a corpus."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from harmonium._common.digests import digest_of_arrays
from harmonium._rows import Rows
from harmonium._training.dataset import Dataset


@dataclass(frozen=True)
class Documents(Rows):
    """Reading gives frequencies, which add up to 1 unless the document is empty."""

    counts: sparse.csr_array  # float64 and canonical, with no stored zeros
    inferred_in: type = np.float64

    def __len__(self) -> int:
        return self.counts.shape[0]

    @property
    def width(self) -> int:
        return self.counts.shape[1]

    @property
    def dtype(self) -> type:
        return self.inferred_in

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    def read(self, which: slice | np.ndarray, dtype: DTypeLike = np.float32) -> sparse.csr_array:
        block = self.counts[which]
        shares = block.data / self.lengths[which].repeat(np.diff(block.indptr))
        return sparse.csr_array((shares.astype(dtype), block.indices, block.indptr), block.shape)


def documents_of(data: Dataset) -> Documents:
    return cast(Documents, data.rows)


def digest_of_counts(data: Dataset) -> str:
    counts = documents_of(data).counts
    places = (np.array(x, np.int64) for x in (counts.shape, counts.indptr, counts.indices))
    return digest_of_arrays(*places, counts.data)


class Corpus:
    """The statistics of some documents, none of them empty. All count alike, long or short."""

    def __init__(self, data: Dataset) -> None:
        self.documents = documents = documents_of(data)
        positions = data.positions(np.arange(len(data)))
        frequencies = documents.read(positions, np.float64)
        self._lengths = documents.lengths[positions]
        self._shares = data.weights_at(positions) / data.total_weight
        self.typical_length = float(self.length_quantiles(1)[0])
        # Repeats within a document are far from independent, so they add little evidence.
        self.typical_variety = 1 / float((self._shares / np.diff(frequencies.indptr)).sum())
        self.evidence = data.n_observations * self.typical_variety  # in words
        self.frequencies = frequencies.T @ self._shares

    @cached_property
    def unigram(self) -> np.ndarray:
        """Each word's probability, with one more sighting of every word."""
        return (self.frequencies * self.evidence + 1) / (self.evidence + len(self.frequencies))

    def length_quantiles(self, n_parts: int) -> np.ndarray:
        """The middle length in each of `n_parts` equal parts, shortest first."""
        middles = (np.arange(n_parts) + 0.5) / n_parts
        return np.quantile(self._lengths, middles, weights=self._shares, method="inverted_cdf")
