"""What the scoreboard holds a model against. None of it shares code with the package."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline


class Coding:
    """Rows as standardised numbers, and as one indicator for each value of the other columns."""

    def __init__(self, train):
        train = pd.DataFrame(train)
        numbers = train.select_dtypes("number")
        self.is_binary = np.ptp(numbers.to_numpy(), axis=0).max(initial=0) <= 2 and (
            numbers.shape == train.shape and len(np.unique(numbers.round())) <= 2
        )
        # Grey pixels are chances of being on, but narrow measurements in 0 to 1 are numbers.
        self.is_binary &= train.shape[1] > 100 or len(np.unique(numbers)) <= 2
        is_mixed = numbers.shape != train.shape
        real = [x for x in numbers if not is_mixed or numbers[x].nunique() > 2]
        self.real = [] if self.is_binary else real
        self.low = numbers.min(axis=None) if self.is_binary else None
        self.mean, self.scale = train[self.real].mean(), train[self.real].std().replace(0, 1)
        others = [] if self.is_binary else train.columns.difference(self.real, sort=False)
        self.values = {x: train[x].astype("category").cat.categories for x in others}
        sizes = [2] * train.shape[1] if self.is_binary else map(len, self.values.values())
        self.columns = np.repeat(np.arange(len(sizes := list(sizes))), sizes)

    def __call__(self, rows):
        if self.is_binary:
            on = (np.asarray(rows, np.float32) - self.low) / (1 - self.low)
            return np.empty((len(on), 0)), np.stack([1 - on, on], axis=2).reshape(len(on), -1)
        rows = pd.DataFrame(rows)
        marks = [rows[x].to_numpy()[:, None] == np.array(y) for x, y in self.values.items()]
        numbers = ((rows[self.real] - self.mean) / self.scale).to_numpy(float)
        return numbers, np.hstack([numbers[:, :0], *marks]).astype(np.float32)

    def units(self, rows):
        """With one unit for a binary column."""
        numbers, marks = self(rows)
        return marks[:, 1::2] if self.is_binary else np.hstack([numbers, marks])


def mixture(coding, train, weights, n_components, *, full=True):
    """Fitted by EM. A component has a Gaussian of the numbers, and independent other columns.

    Gives the function from rows to their log-likelihoods.
    """
    numbers, marks = coding(train)
    start = KMeans(n_components, n_init=1, max_iter=10, random_state=0).fit(coding.units(train))
    members = np.eye(n_components)[start.labels_]

    def joint(numbers, marks):
        terms = np.log(masses / masses.sum()) + marks @ log_shares.T
        return terms + np.transpose([x.logpdf(numbers) for x in gaussians] or 0)

    for _ in range(30 if n_components > 1 else 1):
        members = np.float32(members * weights[:, None] + 1e-10)
        masses, counts = members.sum(axis=0), members.T @ marks + 0.5
        log_shares = np.log(
            counts / (masses[:, None] + 0.5 * np.bincount(coding.columns)[coding.columns])
        )
        gaussians = [_gaussian(numbers, x, full) for x in members.T if numbers.size]
        members = softmax(joint(numbers, marks), axis=1)
    return lambda rows: logsumexp(joint(*coding(rows)), axis=1)


def _gaussian(numbers, weights, full):
    mean = np.average(numbers, axis=0, weights=weights)
    covariance = np.atleast_2d(np.cov(numbers.T, aweights=weights, bias=True))
    covariance = covariance if full else np.diag(np.diag(covariance))
    return multivariate_normal(mean, covariance + 1e-3 * np.eye(len(mean)))


def sample_errors(rows, weights, samples):
    """The largest error of a mean, the correlation of pairs' covariances, and the total
    variation between the shares of four k-means cells in two principal components.
    """
    clusters = make_pipeline(PCA(2, random_state=0), KMeans(4, n_init=10, random_state=0)).fit(rows)
    theirs = np.bincount(clusters.predict(rows), weights, 4) / weights.sum()
    ours = np.bincount(clusters.predict(samples.astype(rows.dtype)), minlength=4) / len(samples)
    means = np.average(rows, axis=0, weights=weights) - samples.mean(axis=0)
    return float(np.abs(means).max()), float(np.abs(ours - theirs).sum() / 2)


def pair_correlation(coding, rows, weights, samples):
    """Between the covariances in rows and in samples, over pairs of units of different columns."""
    n_units = rows.shape[1]
    of_marks = np.arange(n_units) if coding.is_binary else len(coding.real) + coding.columns
    columns = np.append(np.arange(len(coding.real)), of_marks)
    pairs = columns[:, None] < columns
    both = np.cov(rows.T, aweights=weights)[pairs], np.cov(samples.T)[pairs]
    return float(np.corrcoef(both)[0, 1])
