"""A row for each item, with a Gaussian unit for each user, on what the biases leave of a rating."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.machine import VisibleUnits
from harmonium._models.ratings.representation import Factors, Representation, paired_products
from harmonium._units.gaussian import Gaussian


class GaussianRatings(Representation):
    name = "gaussian"

    def units(self, ratings: Ratings) -> VisibleUnits:
        return VisibleUnits(Gaussian, np.zeros(ratings.shape[0], np.float32))

    def states(self, ratings: Ratings) -> sparse.csr_array:
        return ratings.by_user(self.residuals(ratings).astype(np.float32)).T.tocsr()

    def interaction(self, factors: Factors, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.biases.spread * paired_products(factors.weights[users], factors.codes[items])

    def interaction_with_all(self, factors: Factors, users: np.ndarray) -> np.ndarray:
        return (self.biases.spread * factors.weights[users]) @ factors.codes.T

    def for_new_user(
        self, factors: Factors, ratings: Ratings, prior: float
    ) -> tuple[Self, Factors]:
        """A user is a visible unit, so a new one needs weights.

        With the items' hidden units held to their distributions, the most probable weights are a
        ridge regression of the residuals on those units.
        """
        own = replace(self, biases=self.biases.for_new_user(ratings))
        codes = factors.codes[ratings.items].astype(np.float64)
        second_moments = codes.T @ codes + np.diag((1 - codes**2).sum(axis=0) + prior)
        weights = np.linalg.lstsq(second_moments, codes.T @ own.residuals(ratings))[0]
        return own, factors._replace(weights=weights[None].astype(np.float32))

    def residuals(self, ratings: Ratings) -> np.ndarray:
        return (ratings.values - self.biases.at(ratings.users, ratings.items)) / self.biases.spread
