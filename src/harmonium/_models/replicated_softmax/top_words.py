"""The words that describe each hidden unit.

A unit's largest weights are no description: it often stands for several unrelated subjects, and
rare words get large weights by chance. So it is described by the documents that drive it most, and
of those by the largest group that shares its words and that no other unit has taken.
"""

import math

import numpy as np
from scipy import sparse

from harmonium._models.replicated_softmax.documents import documents_of
from harmonium._training.dataset import Dataset

_MOST_DOCUMENTS = 20_000
# The documents that a unit chooses among, is described by, and then takes from later units. Each
# is a multiple of the documents for each unit.
_CANDIDATES, _CORE, _TAKEN = 2.0, 0.25, 0.5
_SMALLEST_CORE = 10
_N_ROUNDS = 5


class WordScorer:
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
