"""What a user is likely to pick and like: a Gaussian RBM with linear hidden units, in closed form.

A row is a user, and every item is present: 0 if unrated, and otherwise the larger the better it was
liked. The weights lie along the rows' principal directions. An item's score is its unit's mean
given the others. With a hidden unit for each direction, that is the answer of EASE (Steck 2019).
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


@dataclass(frozen=True)
class Picks:
    directions: np.ndarray  # items x hidden, orthonormal
    scatter: np.ndarray  # the rows' sum of squares along each
    penalty: float  # of the ridge, which is added to those
    levels: np.ndarray  # some ratings, sorted
    likings: np.ndarray  # the visible value of each
    average: np.ndarray  # of all rows, along the directions and scaled to one item's worth
    discounts: np.ndarray | float = 1.0  # of each item's score; they are not stored

    @classmethod
    def fit(cls, ratings: sparse.csr_array, n_hidden: int, penalty: float, key: Key) -> Self:
        """A rating's visible value is its rank among all ratings, so the scale does not matter."""
        quantiles = np.quantile(ratings.data, np.linspace(0, 1, _N_QUANTILES), method="nearest")
        levels, counts = np.unique(quantiles, return_counts=True)
        ranks = counts.cumsum() - counts / 2
        likings = ranks / math.sqrt(np.average(ranks**2, weights=counts))
        rows = _visible(ratings, levels, likings)
        with blas_threads(1):
            directions, scatter = _principal_directions(rows, n_hidden, key)
            average = rows.sum(axis=0) @ directions / rows.nnz
        return cls(directions, scatter, penalty, levels, likings, average)

    def codes(self, ratings: sparse.csr_array) -> np.ndarray:
        """For each row, what `item_weights` multiply. Its length is the root of the items' number.

        Each user is credited with one average item, so that one with no liking gets popular items.
        """
        rows = _visible(ratings, self.levels, self.likings)
        codes = (rows @ self.directions + self.average) * self._kept
        lengths = np.sqrt(np.einsum("uh,uh->u", codes, codes) / len(self.directions))
        return codes / np.maximum(lengths, 1e-30)[:, None]

    def for_stated_taste(self, ratings: np.ndarray, counts: np.ndarray) -> Self:
        """With popular items held back, for one who has given these ratings to say what they like.

        Most users pick the same hits whatever their taste, so those would fill the list.
        """
        liking = np.interp(ratings, self.levels, self.likings).sum()
        usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
        return replace(self, discounts=(1 + counts / usual) ** (-_DISCOUNT * liking / (liking + 1)))

    @cached_property
    def item_weights(self) -> np.ndarray:
        return self.directions * (self.discounts / self._precisions).astype(np.float32)[:, None]

    def couplings(self, item: int) -> np.ndarray:
        """Its partial correlation with each item, given all the others."""
        shared = np.einsum("ih,h->i", self.directions, self.directions[item] * self._kept)
        return shared / np.sqrt(self._precisions * self._precisions[item])

    @cached_property
    def _kept(self) -> np.ndarray:
        return (self.scatter / (self.scatter + self.penalty)).astype(np.float32)

    @cached_property
    def _precisions(self) -> np.ndarray:
        """Of each item given the others, times the penalty."""
        explained = np.einsum("ih,ih,h->i", self.directions, self.directions, self._kept)
        return np.maximum(1 - explained, _NEGLIGIBLE)

    def record(self) -> Record:
        return {
            "directions": self.directions,
            "scatter": self.scatter,
            "penalty": self.penalty,
            "levels": self.levels,
            "likings": self.likings,
            "average": self.average,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        principal = record["directions"], record["scatter"], record["penalty"]
        return cls(*principal, record["levels"], record["likings"], record["average"])


def _visible(
    ratings: sparse.csr_array, levels: np.ndarray, likings: np.ndarray
) -> sparse.csr_array:
    values = np.interp(ratings.data, levels, likings).astype(np.float32)
    return sparse.csr_array((values, ratings.indices, ratings.indptr), ratings.shape)


def _principal_directions(
    rows: sparse.csr_array, n_directions: int, key: Key
) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration, on whichever side is the shorter."""
    is_wide = rows.shape[1] > rows.shape[0]
    tall = rows.T.tocsr() if is_wide else rows
    width = tall.shape[1]
    image = generator(key).standard_normal((width, min(n_directions, width)), np.float32)
    for _ in range(_N_ITERATIONS + 1):
        basis = np.ascontiguousarray(linalg.qr(image, mode="economic")[0])
        image = np.zeros_like(basis)
        for block in blocks(
            tall.shape[0], basis.shape[1] // 8
        ):  # long, as each visits all of image
            image += (part := tall[block]).T @ (part @ basis)
    scatter, rotation = np.linalg.eigh((basis.T @ image).astype(np.float64))
    kept = scatter > _NEGLIGIBLE * scatter[-1]
    scatter, rotation = scatter[kept], rotation[:, kept]
    if is_wide:
        return tall @ (basis @ (rotation / np.sqrt(scatter)).astype(np.float32)), scatter
    return basis @ rotation.astype(np.float32), scatter
