"""Ratings as numbered triples."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from harmonium._common.digests import digest_of_arrays
from harmonium._common.keys import Key, generator

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 50_000


@dataclass(frozen=True)
class Ratings:
    """Implicit feedback has the value 1 throughout.

    Users and items that training did not see have numbers past the model's last.
    """

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]  # users x items

    @classmethod
    def in_matrix(cls, matrix: sparse.csr_array, shape: tuple[int, int]) -> "Ratings":
        cells = matrix.tocoo()
        return cls(cells.row, cells.col, cells.data, shape)

    def __len__(self) -> int:
        return len(self.values)

    def digest(self) -> str:
        return digest_of_arrays(self.users, self.items, self.values)

    def take(self, which: np.ndarray) -> "Ratings":
        return Ratings(self.users[which], self.items[which], self.values[which], self.shape)

    def latest(self) -> "Ratings":
        """The last rating of each pair, sorted by user and item."""
        order = self.cells().argsort(kind="stable")
        return self.take(order[np.append(np.diff(self.cells()[order]) != 0, True)])

    def cells(self) -> np.ndarray:
        return self.users.astype(np.int64) * self.shape[1] + self.items

    def after(self, earlier: sparse.csr_array) -> "Ratings":
        """Together with those of a matrix, which they replace where the pairs are the same."""
        old = Ratings.in_matrix(earlier, self.shape)
        users, items = np.append(old.users, self.users), np.append(old.items, self.items)
        return Ratings(users, items, np.append(old.values, self.values), self.shape).latest()

    def sample(self, most: int, key: Key) -> "Ratings":
        return self.take(self._chosen(most, key))

    def hold_out(self, key: Key) -> tuple["Ratings", "Ratings"]:
        if len(self) < 2:
            raise ValueError("early_stopping cannot hold out part of 1 rating. Give X_val as well.")
        held_out = self._chosen(int(np.clip(_HELD_OUT_SHARE * len(self), 1, _MOST_HELD_OUT)), key)
        return self.take(~held_out), self.take(held_out)

    def of_some_users(self, most: int, key: Key) -> "Ratings":
        return self.take(
            np.isin(self.users, generator(key).permutation(np.unique(self.users))[:most])
        )

    def matrix(self) -> sparse.csr_array:
        return self.by_user(self.values)

    def by_user(self, values: np.ndarray) -> sparse.csr_array:
        """With one of `values` stored for each rating, even if it is zero."""
        return sparse.csr_array((values, (self.users, self.items)), self.shape)

    @property
    def user_counts(self) -> np.ndarray:
        return np.bincount(self.users, minlength=self.shape[0])

    @property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.items, minlength=self.shape[1])

    def _chosen(self, most: int, key: Key) -> np.ndarray:
        chosen = np.zeros(len(self), bool)
        chosen[generator(key).choice(len(self), min(most, len(self)), replace=False)] = True
        return chosen
