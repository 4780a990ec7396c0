"""What a way of putting ratings on visible units provides."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from harmonium._io.model_file import Record
from harmonium._models.ratings.biases import Biases
from harmonium._models.ratings.data import PresentRows, Ratings
from harmonium._models.ratings.machine import VisibleUnits
from harmonium._training.dataset import Dataset


class Factors(NamedTuple):
    """A trained machine, with what it makes of each training row."""

    weights: np.ndarray  # visible x hidden
    hidden_bias: np.ndarray
    codes: np.ndarray  # rows x hidden: the hidden means


@dataclass(frozen=True)
class Representation:
    """A prediction is the biases' answer, plus the machine's *interaction* of user and item."""

    name: ClassVar[str]

    biases: Biases
    scale: np.ndarray  # sorted, from the lowest prediction to the highest

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        return cls(Biases.of(ratings), np.array([ratings.values.min(), ratings.values.max()]))

    def units(self, ratings: Ratings) -> VisibleUnits:
        raise NotImplementedError

    def states(self, ratings: Ratings) -> sparse.csr_array:
        """The machine's rows, in float32."""
        raise NotImplementedError

    def dataset(self, ratings: Ratings) -> Dataset:
        """Of `PresentRows`."""
        return Dataset(PresentRows(self.states(ratings)))

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For pairs of known users and known items."""
        raise NotImplementedError

    def interaction_with_all(self, factors: Factors, users: np.ndarray) -> np.ndarray:
        """For known users x all items, in float32."""
        items = np.arange(len(self.biases.items) - 1)
        rows = (self.interaction(factors, np.full(len(items), user), items) for user in users)
        return np.array(list(rows), np.float32)

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        """With the one user of `ratings` in place of the others.

        `prior` is the precision of the weights' prior: their decay, times the number of rows.
        """
        raise NotImplementedError

    def record(self) -> Record:
        return {"name": self.name, "biases": self.biases.record(), "scale": self.scale}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Biases.from_record(record["biases"]), record["scale"])


def recoded(factors: Factors, states: sparse.csr_array) -> Factors:
    """With the codes of other rows: the means of spins."""
    return factors._replace(codes=np.tanh(states @ factors.weights + factors.hidden_bias))


def paired_products(weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Not by BLAS, so that a pair's result does not depend on the other pairs."""
    return np.einsum("p...h,ph->p...", weights, codes).astype(np.float64)
