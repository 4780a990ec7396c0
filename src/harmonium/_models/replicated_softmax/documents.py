"""Word counts, as each document's length and word frequencies; and what they say of a corpus."""

import math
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
    """The statistics of some documents, none of them empty. A long one counts as a short one."""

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


_MOST_DOCUMENTS = 20_000
# Each is a multiple of the documents over the units: those that a unit chooses among, those that
# describe it, and those that it then takes from later units.
_CANDIDATES, _CORE, _TAKEN = 2.0, 0.25, 0.5
_SMALLEST_CORE = 10
_N_ROUNDS = 5


class WordScorer:
    """Finds the words that describe each hidden unit.

    A unit's largest weights are no description: it often stands for several unrelated subjects, and
    rare words get large weights by chance. So it is described by the documents that drive it most,
    and of those by the largest group that shares its words and that no other unit has taken.
    """

    def __init__(self, data: Dataset) -> None:
        data = data.unweighted(min(len(data), _MOST_DOCUMENTS), 0)
        counts = documents_of(data).counts[data.pick(_MOST_DOCUMENTS, 0)]
        self._has = sparse.csr_array(counts > 0, dtype=np.float64)
        self._shares = (self._has.sum(axis=0) + 1) / (counts.shape[0] + 2)
        # Over the root of its length, so that neither long nor short documents stand out by chance.
        self._scaled = sparse.diags_array(np.diff(self._has.indptr) ** -0.5) @ self._has

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """For units x words, from weights as words x units."""
        n_documents, n_units = self._has.shape[0], weights.shape[1]
        n_candidates, n_core, n_taken = (
            math.ceil(share * n_documents / n_units) for share in (_CANDIDATES, _CORE, _TAKEN)
        )
        n_core = max(n_core, min(_SMALLEST_CORE, n_candidates))
        centred = weights - np.einsum("w,wh->h", self._shares, weights) / self._shares.sum()
        drivers = np.argsort(-(self._scaled @ centred), axis=0, kind="stable").T
        scores = np.array([self._relevance(own[:n_core]) for own in drivers])
        is_taken = np.zeros(n_documents, bool)
        for unit in np.argsort(-np.sort(scores)[:, -10:].sum(axis=1), kind="stable"):
            ranked = drivers[unit]
            candidates = ranked[is_taken[ranked].argsort(kind="stable")[:n_candidates]]
            core, rows = candidates[:n_core], self._scaled[candidates]
            for _ in range(_N_ROUNDS):
                core = candidates[_largest(rows @ self._relevance(core).clip(min=0), n_core)]
            scores[unit] = self._relevance(core)
            is_taken[_largest(self._scaled @ scores[unit].clip(min=0), n_taken)] = True
        return scores.astype(np.float32)

    def _relevance(self, documents: np.ndarray) -> np.ndarray:
        """`q log(q / p)`, where q of these documents and p of all have the word."""
        shares = (self._has[documents].sum(axis=0) + self._shares) / (len(documents) + 1)
        return shares * np.log(shares / self._shares)


def _largest(values: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:n]
