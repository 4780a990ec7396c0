"""Low-rank EASE (Steck 2019): ridge regression of each item on all the others.

    P = inverse(X'X + penalty I)        scores = X (I - P / diag(P))

A row of X is a user: 0 for an unrated item, and otherwise the rating's rank. Here X'X is cut to its
leading eigenvectors, so that no table of items by items is needed. Only the scores of unrated items
are used, so an item's weight on itself is not removed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse

from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, generator
from harmonium._common.linalg import blas_threads
from harmonium._io.model_file import Record

_N_ITERATIONS = 3
_N_QUANTILES = 201
_DISCOUNT = 0.75  # the power of popularity by which a new user's scores are divided
_NEGLIGIBLE = 1e-5  # variance, as a share of the largest
_STORED = "components", "eigenvalues", "penalty", "levels", "ranks", "average"


@dataclass(frozen=True)
class EASE:
    components: np.ndarray  # items x rank: the eigenvectors of X'X
    eigenvalues: np.ndarray
    penalty: float
    levels: np.ndarray  # some ratings, sorted
    ranks: np.ndarray  # what each of those counts in X
    average: np.ndarray  # of all rows, along the components and scaled to one item's worth
    discounts: np.ndarray | float = 1.0  # of each item's score; they are not stored

    @classmethod
    def fit(cls, ratings: sparse.csr_array, rank: int, penalty: float, key: Key) -> Self:
        """Ranks stand in for the ratings, so the scale does not matter."""
        quantiles = np.quantile(ratings.data, np.linspace(0, 1, _N_QUANTILES), method="nearest")
        levels, counts = np.unique(quantiles, return_counts=True)
        ranks = counts.cumsum() - counts / 2
        ranks /= math.sqrt(np.average(ranks**2, weights=counts))
        rows = _as_ranks(ratings, levels, ranks)
        with blas_threads(1):
            components, eigenvalues = _leading_eigenvectors(rows, rank, key)
            average = rows.sum(axis=0) @ components / rows.nnz
        return cls(components, eigenvalues, penalty, levels, ranks, average)

    def user_factors(self, ratings: sparse.csr_array) -> np.ndarray:
        """For each row, the vector that `item_factors` multiply. Its length is sqrt(items).

        Each user is credited with one average item, so that one with no ratings gets popular ones.
        """
        rows = _as_ranks(ratings, self.levels, self.ranks)
        factors = (rows @ self.components + self.average) * self._shrinkage
        lengths = np.sqrt(np.einsum("uh,uh->u", factors, factors) / len(self.components))
        return factors / np.maximum(lengths, 1e-30)[:, None]

    def with_popularity_discount(self, ratings: np.ndarray, popularity: np.ndarray) -> Self:
        """Holds popular items back for a new user. More and higher ratings strengthen that.

        Most users pick the same hits whatever their taste, so those would fill the list. A typical
        item has a `popularity` of 1.
        """
        evidence = np.interp(ratings, self.levels, self.ranks).sum()
        power = _DISCOUNT * evidence / (evidence + 1)
        return replace(self, discounts=(1 + popularity) ** -power)

    @cached_property
    def item_factors(self) -> np.ndarray:
        return self.components * (self.discounts / self._precisions).astype(np.float32)[:, None]

    def couplings(self, item: int) -> np.ndarray:
        """Its partial correlation with each item, given all the others."""
        shared = np.einsum("ih,h->i", self.components, self.components[item] * self._shrinkage)
        return shared / np.sqrt(self._precisions * self._precisions[item])

    @cached_property
    def _shrinkage(self) -> np.ndarray:
        return (self.eigenvalues / (self.eigenvalues + self.penalty)).astype(np.float32)

    @cached_property
    def _precisions(self) -> np.ndarray:
        """diag(P), times the penalty."""
        explained = np.einsum("ih,ih,h->i", self.components, self.components, self._shrinkage)
        return np.maximum(1 - explained, _NEGLIGIBLE)

    def record(self) -> Record:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**record)


def _as_ranks(ratings: sparse.csr_array, levels: np.ndarray, ranks: np.ndarray) -> sparse.csr_array:
    values = np.interp(ratings.data, levels, ranks).astype(np.float32)
    return sparse.csr_array((values, ratings.indices, ratings.indptr), ratings.shape)


def _leading_eigenvectors(
    rows: sparse.csr_array, rank: int, key: Key
) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration, on whichever side is the shorter."""
    is_wide = rows.shape[1] > rows.shape[0]
    tall = rows.T.tocsr() if is_wide else rows
    width = tall.shape[1]
    image = generator(key).standard_normal((width, min(rank, width)), np.float32)
    for _ in range(_N_ITERATIONS + 1):
        basis = np.ascontiguousarray(linalg.qr(image, mode="economic")[0])
        image = np.zeros_like(basis)
        # Blocks are long, as each one updates all of `image`.
        for block in blocks(tall.shape[0], basis.shape[1] // 8):
            image += (part := tall[block]).T @ (part @ basis)
    eigenvalues, rotation = np.linalg.eigh((basis.T @ image).astype(np.float64))
    kept = eigenvalues > _NEGLIGIBLE * eigenvalues[-1]
    eigenvalues, rotation = eigenvalues[kept], rotation[:, kept]
    if is_wide:
        return tall @ (basis @ (rotation / np.sqrt(eigenvalues)).astype(np.float32)), eigenvalues
    return basis @ rotation.astype(np.float32), eigenvalues
