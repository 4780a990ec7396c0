"""The check of a generative model: do two fresh sets of its samples look like the rows?

An error counts only as far as it goes beyond the noise of so few rows and samples.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from harmonium._common.blocks import block_length
from harmonium._common.keys import Key, fold, generator
from harmonium._common.linalg import Subspace, blas_threads
from harmonium._machine import Machine
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import MonitoredRows
from harmonium._units.layout import Layout

FEWEST_ROWS, _MOST_ROWS = 100, 2000
_N_DIRECTIONS, _N_CELLS = 16, 8
_MOST_CORRELATED = 1000  # units
_UNITS_A_DIRECTION = 4  # a model is not blamed for directions that it has too few units for
# What is tolerated beyond the noise.
_MOST_VARIATION, _MOST_SAMPLER_VARIATION = 0.2, 0.3
_MOST_MEAN_ERROR = 0.2  # standard deviations
_MOST_LOST_CORRELATION, _MOST_LOST_VARIANCE = 0.35, 0.5
_MOST_MISWEIGHT = 0.35  # of one cell, in 2 arcsin(√share): that of a lost cell with 3% of the rows


class Fault(NamedTuple):
    severity: float  # the error beyond its noise, over what is tolerated
    text: str
    is_of_modes: bool  # their weights are wrong; otherwise the model is too weak


@dataclass(frozen=True)
class Comparison:
    """See `Diagnosis` for the figures."""

    figures: dict[str, Any]
    faults: list[Fault]  # one for each figure, whether it is tolerated or not

    @property
    def fault(self) -> Fault | None:
        """One fault brings the later ones with it, so only the first is named."""
        return next((fault for fault in self.faults if fault.severity > 1), None)


def has_enough_rows(data: Dataset) -> bool:
    """Of very wide rows, too few are held at once."""
    return min(len(data), block_length(data.rows.width)) >= FEWEST_ROWS


def shuffled_states(data: Dataset, machine: Machine, key: Key) -> np.ndarray:
    """Some of the rows, as whole dense states of equal weight. `machine` draws missing cells."""
    n_rows = min(round(data.n_observations), _MOST_ROWS)  # further repeats would hide their noise
    sample = MonitoredRows(data.unweighted(n_rows, key), n_rows, key)
    sample.fill(machine)
    return sample.states[generator(key).permutation(len(sample.states))]


def compare(
    rows: np.ndarray,
    runs: list[np.ndarray],
    layout: Layout,
    n_hidden: int,
    key: Key,
    slack: float = 1,
) -> Comparison:
    """`rows` are from `shuffled_states`, and `runs` are two independent sets of dense samples.

    `slack` widens the limits on total variations, for a sampler that weighs clusters roughly.
    """
    samples = np.vstack(runs)
    noise = math.sqrt(1 / len(rows) + 1 / len(samples))
    with blas_threads(1):
        # Directions that are found on other rows do not have their variance inflated by chance.
        cells = Cells.of(rows[::2], fold(key, "cells"))
        of_rows, of_samples, *of_runs = map(cells.shares, (rows, samples, *runs))
        correlation, best_correlation = _pair_correlations(rows, samples, layout)
        n_directions = math.ceil(n_hidden / _UNITS_A_DIRECTION)
        lost = _lost_variance(rows[1::2], samples, cells.basis[:, :n_directions], layout)
    variation, between = _distance(of_rows, of_samples), _distance(*of_runs)
    mean_error = float(np.sqrt(np.square(samples.mean(axis=0) - rows.mean(axis=0)).mean()))
    relative_error = mean_error / (float(np.sqrt(rows.var(axis=0).mean())) or 1)
    spread = np.sqrt(of_rows * (1 - of_rows)).sum() / 2

    # A model that is too weak blurs the clusters as well, but it keeps the means.
    is_blurred = lost - 4 * noise > _MOST_LOST_VARIANCE / 2 and relative_error < 3 * noise

    def faults() -> Iterator[Fault]:
        yield Fault(
            (between - 2 * spread / math.sqrt(len(samples))) / (slack * _MOST_SAMPLER_VARIATION),
            f"Two runs of the sampler put {between:.0%} of their samples in different clusters, "
            "so samples and likelihoods cannot be trusted.",
            is_of_modes=True,
        )
        misweights = 2 * np.arcsin(np.sqrt(of_rows)) - 2 * np.arcsin(np.sqrt(of_samples))
        by_cell = (misweights.max() - 3 * noise) / _MOST_MISWEIGHT
        in_all = (variation - max(spread * noise, between / 2)) / (slack * _MOST_VARIATION)
        # Cells that get under half of their share stand for one cluster.
        neglected = (of_samples < of_rows / 2) | (misweights == misweights.max())
        yield Fault(
            max(by_cell, in_all),
            f"A cluster that holds {of_rows[neglected].sum():.0%} of the rows gets "
            f"{of_samples[neglected].sum():.0%} of the model's samples.",
            is_of_modes=not is_blurred,
        )
        yield Fault(
            (relative_error - 2 * noise) / _MOST_MEAN_ERROR,
            f"The samples' means are {relative_error:.2g} standard deviations from the rows'.",
            is_of_modes=True,
        )
        yield Fault(
            (lost - 4 * noise) / _MOST_LOST_VARIANCE,
            f"Samples lack {min(lost, 1):.0%} of the rows' correlation in their principal "
            "directions: the model uses too few hidden states.",
            is_of_modes=False,
        )
        yield Fault(
            (best_correlation - max(correlation, 0)) / _MOST_LOST_CORRELATION,
            f"Pairs of columns vary otherwise in samples than in rows (a correlation of "
            f"{correlation:.2f}, where {best_correlation:.2f} could be had).",
            is_of_modes=False,
        )

    figures = {
        "mean_error": mean_error,
        "pair_correlation": correlation,
        "row_shares": of_rows.tolist(),
        "sample_shares": of_samples.tolist(),
        "total_variation": variation,
        "sampler_variation": between,
        "lost_variance": lost,
    }
    return Comparison(figures, list(faults()))


def _distance(shares: np.ndarray, others: np.ndarray) -> float:
    return float(np.abs(shares - others).sum() / 2)


def _pair_correlations(
    rows: np.ndarray, samples: np.ndarray, layout: Layout
) -> tuple[float, float]:
    """Between the covariances in rows and in samples; and what a perfect model would get."""
    step = math.ceil(len(layout.sizes) / max(1, _MOST_CORRELATED // layout.sizes.max()))
    columns = np.arange(len(layout.sizes)).repeat(layout.sizes)
    units = np.flatnonzero(columns % step == 0)[:_MOST_CORRELATED]
    pairs = columns[units, None] < columns[units]

    def covariances(values: np.ndarray) -> np.ndarray:
        centred = values[:, units] - values[:, units].mean(axis=0)
        return (centred.T @ centred)[pairs].astype(np.float64) / len(values)

    even, odd, theirs = map(covariances, (rows[::2], rows[1::2], samples))
    ours = (even + odd) / 2
    if pairs.sum() < 2 or not (np.ptp(ours) and np.ptp(theirs)):
        return 0.0, 0.0
    # The variance of the rows' covariances is that of the true ones, and noise that falls as 1 / n.
    noise = np.var(even - odd) / 4
    signal = max(np.var(ours) - noise, 0)
    best = signal / math.sqrt(np.var(ours) * (signal + noise * len(rows) / len(samples)))
    # A few pairs can correlate in any way by chance.
    return float(np.corrcoef(ours, theirs)[0, 1]), max(best - 3 / math.sqrt(pairs.sum()), 0)


def _lost_variance(
    rows: np.ndarray, samples: np.ndarray, basis: np.ndarray, layout: Layout
) -> float:
    """Of the variance in the strong directions that independent columns would lack."""
    means, starts = rows.mean(axis=0), layout.edges[:-1]
    # The units of one categorical column vary together even then.
    independent = np.square(rows).mean(axis=0) @ basis**2
    independent -= np.square(np.add.reduceat(means[:, None] * basis, starts)).sum(axis=0)
    theirs, ours = ((x @ basis).var(axis=0) for x in (rows, samples))
    strong = theirs > 2 * independent + 1e-6
    shared = (theirs - independent)[strong].sum()
    return max(float((theirs - ours)[strong].sum() / shared), 0.0) if shared else 0.0


class Cells(NamedTuple):
    """k-means cells in the principal directions of some rows."""

    mean: np.ndarray
    basis: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, key: Key) -> Self:
        mean = rows.mean(axis=0)
        basis = Subspace.of(rows - mean, _N_DIRECTIONS, key).basis
        tries = (_k_means((rows - mean) @ basis, fold(key, attempt)) for attempt in range(3))
        return cls(mean, basis, min(tries, key=lambda found: found[0])[1])

    def project(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.basis

    def assign(self, rows: np.ndarray) -> np.ndarray:
        return cdist(self.project(rows), self.centres).argmin(axis=1)

    def shares(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.assign(rows), minlength=len(self.centres)) / len(rows)


def _k_means(points: np.ndarray, key: Key) -> tuple[float, np.ndarray]:
    """The squared error and the centres, from a k-means++ start."""
    random, centres = generator(key), points[:1].astype(np.float64)
    while (
        len(centres) < _N_CELLS
        and (distances := cdist(points, centres, "sqeuclidean").min(axis=1)).max() > 1e-6
    ):
        centres = np.vstack(
            [centres, points[random.choice(len(points), p=distances / distances.sum())]]
        )
    for _ in range(15):
        members = np.eye(len(centres))[cdist(points, centres).argmin(axis=1)]
        members = members[:, members.any(axis=0)]
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return float(cdist(points, centres, "sqeuclidean").min(axis=1).sum()), centres
