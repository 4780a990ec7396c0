"""Three ways to put ratings on the RBM's visible units: Gaussian, softmax and implicit."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from harmonium._backends.protocol import Backend
from harmonium._baselines.biases import Biases
from harmonium._common.keys import Key, generator
from harmonium._io.model_file import Record
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.model import PresentRows, VisibleUnits
from harmonium._training.dataset import Dataset
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.categorical import Categorical
from harmonium._units.gaussian import Gaussian

_NEGATIVES_PER_POSITIVE = 4
# Popular items are drawn more often, as passing them over says more.
_POPULARITY_POWER = 0.75
_MEAN_TABLE_ENTRIES = 32  # of an item, in the negative sampling table
_PSEUDOCOUNT = 0.5


class Factors(NamedTuple):
    """A trained RBM, as the two factors of a prediction."""

    weights: np.ndarray  # visible x hidden
    hidden_bias: np.ndarray
    hidden_means: np.ndarray  # of each training row


@dataclass(frozen=True)
class Representation:
    """A prediction is the biases' answer, plus the RBM's *interaction* of user and item."""

    name: ClassVar[str]

    biases: Biases
    scale: np.ndarray  # sorted, from the lowest prediction to the highest

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        return cls(_biases_of(ratings), np.array([ratings.values.min(), ratings.values.max()]))

    def units(self, ratings: Ratings) -> VisibleUnits:
        raise NotImplementedError

    def states(self, ratings: Ratings) -> sparse.csr_array:
        """The RBM's rows, in float32."""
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


class GaussianRatings(Representation):
    """A row for each item, with a Gaussian unit for each user, on the biases' residuals."""

    name = "gaussian"

    def units(self, ratings: Ratings) -> VisibleUnits:
        return VisibleUnits(Gaussian, np.zeros(ratings.shape[0], np.float32))

    def states(self, ratings: Ratings) -> sparse.csr_array:
        return ratings.by_user(self.residuals(ratings).astype(np.float32)).T.tocsr()

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.biases.spread * paired_products(
            factors.weights[users], factors.hidden_means[items]
        )

    def interaction_with_all(self, factors: Factors, users: np.ndarray) -> np.ndarray:
        return (self.biases.spread * factors.weights[users]) @ factors.hidden_means.T

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        """A user is a visible unit, so a new one needs weights.

        With the items' hidden units held to their distributions, the most probable weights are a
        ridge regression of the residuals on those units.
        """
        own = replace(self, biases=self.biases.for_new_user(ratings.items, ratings.values))
        hidden_means = factors.hidden_means[ratings.items].astype(np.float64)
        second_moments = hidden_means.T @ hidden_means + np.diag(
            (1 - hidden_means**2).sum(axis=0) + prior
        )
        weights = np.linalg.lstsq(second_moments, hidden_means.T @ own.residuals(ratings))[0]
        return own, factors._replace(weights=weights[None].astype(np.float32))

    def residuals(self, ratings: Ratings) -> np.ndarray:
        return (ratings.values - self.biases.at(ratings.users, ratings.items)) / self.biases.spread


@dataclass(frozen=True)
class SoftmaxRatings(Representation):
    """A row for each user, with a softmax unit for each item, as in the paper.

    The paper trains a bias for each level of each item. Here the user's and the item's biases tilt
    the levels' overall frequencies, which leaves the hidden units free to model taste.

    `scale` holds every level. Level `k` of item `i` is unit `i * len(scale) + k`.
    """

    name = "softmax"

    level_bias: np.ndarray
    tilt: np.ndarray  # the change of field that raises the mean rating by about 1

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        values = ratings.values
        scale, counts = np.unique(values, return_counts=True)
        tilt = (scale - values.mean()) / (values.var() or 1)
        return cls(_biases_of(ratings), scale, np.log(counts / len(values)), tilt)

    def units(self, ratings: Ratings) -> VisibleUnits:
        users, items = (
            np.outer(bias[:-1], self.tilt) for bias in (self.biases.users, self.biases.items)
        )
        return VisibleUnits(Categorical, (self.level_bias + items).reshape(-1), users)

    def states(self, ratings: Ratings) -> sparse.csr_array:
        """A rating between two levels counts as the nearer."""
        borders = (self.scale[1:] + self.scale[:-1]) / 2
        levels = ratings.by_user(np.searchsorted(borders, ratings.values))
        one_hot = np.eye(len(self.scale), dtype=np.float32)[levels.data, None]
        shape = ratings.shape[0], ratings.shape[1] * len(self.scale)
        return sparse.bsr_array((one_hot, levels.indices, levels.indptr), shape).tocsr()

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """How far the hidden means move the mean rating."""
        weights = factors.weights.reshape(-1, len(self.scale), len(factors.hidden_bias))
        bias = self.level_bias + np.outer(
            self.biases.at(users, items) - self.biases.mean, self.tilt
        )
        field = bias + paired_products(weights[items], factors.hidden_means[users])
        change = special.softmax(field, axis=1) - special.softmax(bias, axis=1)
        return (change * self.scale).sum(axis=1)

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        own = replace(self, biases=self.biases.for_new_user(ratings.items, ratings.values))
        return own, _with_rows(factors, self.states(ratings))

    def record(self) -> Record:
        return super().record() | {"level_bias": self.level_bias, "tilt": self.tilt}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        biases = Biases.from_record(record["biases"])
        return cls(biases, record["scale"], record["level_bias"], record["tilt"])


class ImplicitFeedback(Representation):
    """A row for each user, with a Bernoulli unit for each item.

    The user's items are on. Some negative samples, drawn afresh at each use, are off, and the rest
    are absent. An item's bias is the log of its share of the feedback.
    """

    name = "implicit"

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        shares = (np.append(ratings.item_counts, 0) + _PSEUDOCOUNT) / len(ratings)
        biases = Biases(0.0, np.zeros(ratings.shape[0] + 1), np.log(shares), 1.0, 1.0)
        return cls(biases, np.array([-np.inf, np.inf]))

    def units(self, ratings: Ratings) -> VisibleUnits:
        """Each bias is the log-odds that its unit is on, given that it is present."""
        entries = _table_entries(ratings)
        odds = self.biases.items[:-1] - np.log(_NEGATIVES_PER_POSITIVE * entries / entries.sum())
        return VisibleUnits(Bernoulli, odds.astype(np.float32))

    def states(self, ratings: Ratings) -> sparse.csr_array:
        return ratings.by_user(np.ones(len(ratings), np.float32))

    def dataset(self, ratings: Ratings) -> Dataset:
        table = np.arange(ratings.shape[1], dtype=np.int32).repeat(_table_entries(ratings))
        # Otherwise the few users with very long rows would decide the weights.
        weights = np.maximum(ratings.user_counts, 1) ** -0.5
        return Dataset(NegativeSampledRows(self.states(ratings), table), weights)

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return paired_products(factors.weights[items], factors.hidden_means[users])

    def interaction_with_all(self, factors: Factors, users: np.ndarray) -> np.ndarray:
        return factors.hidden_means[users] @ factors.weights.T

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        return self, _with_rows(factors, self.states(ratings))


def _table_entries(ratings: Ratings) -> np.ndarray:
    weights = (ratings.item_counts + 1.0) ** _POPULARITY_POWER
    return np.ceil(_MEAN_TABLE_ENTRIES * weights / weights.mean()).astype(np.int64)


@dataclass(frozen=True)
class NegativeSampledRows(PresentRows):
    negative_sampling_table: np.ndarray  # sorted items, each as often as it is to be drawn

    @property
    def n_cells(self) -> int:
        return super().n_cells * (1 + _NEGATIVES_PER_POSITIVE)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> sparse.csr_array:
        on, table = self.values[which], self.negative_sampling_table
        starts = on.indptr.astype(np.int64) * _NEGATIVES_PER_POSITIVE
        lengths = np.diff(starts)
        # One draw from each of a row's equal stretches of the table, so they come out sorted.
        stretches = np.arange(starts[-1]) - starts[:-1].repeat(lengths)
        places = stretches * len(table)
        places += generator(key).integers(len(table), size=len(places))
        items = table[places // lengths.repeat(lengths)]
        drawn = sparse.csr_array((np.ones(len(items), bool), items, starts), on.shape)
        drawn.sum_duplicates()
        present = 2 * on + drawn
        present.data = (present.data > 1).astype(np.float32)
        return present


REPRESENTATIONS: dict[str, type[Representation]] = {
    kind.name: kind for kind in (GaussianRatings, SoftmaxRatings, ImplicitFeedback)
}


def _biases_of(ratings: Ratings) -> Biases:
    return Biases.fit(ratings.users, ratings.items, ratings.values, ratings.shape)


def _with_rows(factors: Factors, states: sparse.csr_array) -> Factors:
    """With the hidden means of other rows. Those of spins are a tanh."""
    return factors._replace(hidden_means=np.tanh(states @ factors.weights + factors.hidden_bias))


def paired_products(weights: np.ndarray, hidden_means: np.ndarray) -> np.ndarray:
    """Not by BLAS, so that a pair's result does not depend on the other pairs."""
    return np.einsum("p...h,ph->p...", weights, hidden_means).astype(np.float64)
