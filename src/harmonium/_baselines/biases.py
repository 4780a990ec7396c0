"""The baseline predictor of ratings: a mean, plus a bias for the user and one for the item."""

from typing import NamedTuple, Self

import numpy as np

from harmonium._io.model_file import Record

_N_SWEEPS = 12
_SHRINKAGES = (0.5, 100.0)
_STORED = "mean", "users", "items", "user_shrinkage", "spread"


class Biases(NamedTuple):
    """`mean + users[u] + items[i]`. Each vector ends in the bias of the unknown ones."""

    mean: float
    users: np.ndarray
    items: np.ndarray
    user_shrinkage: float  # how many ratings at the mean each user is credited with
    spread: float  # of the residuals

    @classmethod
    def fit(
        cls, users: np.ndarray, items: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        """Random effects, with the variances that shrink them estimated too (by mean-field EM)."""
        mean = float(values.mean())
        residuals = values - mean
        sides = [
            (x, np.bincount(x, minlength=n)) for x, n in ((items, shape[1]), (users, shape[0]))
        ]
        biases, shrinkages = [np.zeros(len(counts)) for _, counts in sides], [3.0, 3.0]
        # Equal ratings leave no variance to estimate.
        for _ in range(_N_SWEEPS if np.ptp(residuals) else 0):
            for side, (owners, counts) in enumerate(sides):
                totals = np.bincount(owners, residuals, len(counts)) + counts * biases[side]
                updated = totals / (counts + shrinkages[side])
                residuals -= (updated - biases[side])[owners]
                biases[side] = updated
            uncertainties = [1 / (n + k) for (_, n), k in zip(sides, shrinkages, strict=True)]
            n_fitted = sum((n * u).sum() for (_, n), u in zip(sides, uncertainties, strict=True))
            noise = np.square(residuals).sum() / max(len(residuals) - n_fitted, 1)
            for side, (_, counts) in enumerate(sides):
                variance = (biases[side] ** 2 + noise * uncertainties[side])[counts > 0].mean()
                shrinkages[side] = float(np.clip(noise / variance, *_SHRINKAGES))
        of_items, of_users = (np.append(bias, 0) for bias in biases)
        return cls(mean, of_users, of_items, shrinkages[1], float(residuals.std()) or 1.0)

    def record(self) -> Record:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**record)

    def at(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + self.users.take(users, mode="clip") + self.items.take(items, mode="clip")

    def for_new_user(self, items: np.ndarray, values: np.ndarray) -> Self:
        """With the one user who gave these ratings in place of the others."""
        total = (values - self.mean - self.items[items]).sum()
        return self._replace(users=np.array([total / (len(values) + self.user_shrinkage), 0]))
