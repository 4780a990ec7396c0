"""The part of a rating that the user alone and the item alone explain."""

from typing import NamedTuple, Self

import numpy as np

from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings

_N_SWEEPS = 12
_SHRINKAGES = (0.5, 100.0)


class Biases(NamedTuple):
    """`mean + users[u] + items[i]`. Each vector ends in the bias of the unknown ones."""

    mean: float
    users: np.ndarray
    items: np.ndarray
    user_shrinkage: float  # how many ratings at the mean each user is credited with
    spread: float  # of what is left

    @classmethod
    def of(cls, ratings: Ratings) -> "Biases":
        """Random effects, with the variances that shrink them estimated too (by mean-field EM)."""
        mean = float(ratings.values.mean())
        left = ratings.values - mean
        sides = [(ratings.items, ratings.item_counts), (ratings.users, ratings.user_counts)]
        biases, shrinkages = [np.zeros(len(counts)) for _, counts in sides], [3.0, 3.0]
        # Equal ratings leave no variance to estimate.
        for _ in range(_N_SWEEPS if np.ptp(left) else 0):
            for side, (owners, counts) in enumerate(sides):
                totals = np.bincount(owners, left, len(counts)) + counts * biases[side]
                updated = totals / (counts + shrinkages[side])
                left -= (updated - biases[side])[owners]
                biases[side] = updated
            uncertainties = [1 / (n + k) for (_, n), k in zip(sides, shrinkages, strict=True)]
            n_fitted = sum((n * u).sum() for (_, n), u in zip(sides, uncertainties, strict=True))
            noise = np.square(left).sum() / max(len(left) - n_fitted, 1)
            for side, (_, counts) in enumerate(sides):
                variance = (biases[side] ** 2 + noise * uncertainties[side])[counts > 0].mean()
                shrinkages[side] = float(np.clip(noise / variance, *_SHRINKAGES))
        items, users = (np.append(bias, 0) for bias in biases)
        return cls(mean, users, items, shrinkages[1], float(left.std()) or 1.0)

    def record(self) -> Record:
        return {
            "mean": self.mean,
            "users": self.users,
            "items": self.items,
            "user_shrinkage": self.user_shrinkage,
            "spread": self.spread,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        effects = record["mean"], record["users"], record["items"]
        return cls(*effects, record["user_shrinkage"], record["spread"])

    def at(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + self.users.take(users, mode="clip") + self.items.take(items, mode="clip")

    def for_new_user(self, ratings: Ratings) -> "Biases":
        """With the one user of `ratings` in place of the others."""
        total = (ratings.values - self.mean - self.items[ratings.items]).sum()
        return self._replace(users=np.array([total / (len(ratings) + self.user_shrinkage), 0]))
