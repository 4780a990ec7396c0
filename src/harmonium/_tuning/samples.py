"""Whether a model has all of the data's clusters, each at about its true share.

Both measures start Gibbs chains at rows of the data, and watch them in its principal directions.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from harmonium._common.blocks import block_length
from harmonium._common.keys import Key, fold, generator
from harmonium._common.linalg import Subspace, blas_threads
from harmonium._machine import Machine
from harmonium._models.rbm.config import TrainingConfig
from harmonium._sampling.gibbs import gibbs
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import MonitoredRows
from harmonium._units.layout import Layout

# Above these there is a problem. Sound models of ten public sets have at most 0.5 and 0.31, and
# models that have lost a cluster, collapsed or been erased by a penalty have about 1 or more.
LARGEST_MISWEIGHT, LARGEST_LOST_VARIANCE = 0.6, 0.6
FEWEST_ROWS = 100
_MOST_ROWS, _N_CHAINS, _N_STEPS = 2000, 512, 300
_N_DIRECTIONS, _N_CELLS = 16, 8
_UNITS_A_DIRECTION = 4  # a model is not blamed for directions that it has too few units for
_RARE_CROSSING = 0.1  # as a share of the rate at which freely mixing chains would cross


class Coverage(NamedTuple):
    # Of the variance in a principal direction that independent columns lack: the largest share
    # that the chains lose.
    lost_variance: float = 0.0
    # The largest error in the share of an *island*: some cells that chains hardly enter or leave.
    # It is a difference in `2 arcsin √share`, whose sampling error is the same for any share.
    misweight: float = 0.0
    island_shares: tuple[float, float] = (0.0, 0.0)  # that island's, in the data and in samples

    @property
    def is_sound(self) -> bool:
        return self.lost_variance <= LARGEST_LOST_VARIANCE and self.misweight <= LARGEST_MISWEIGHT

    def problems(self, config: TrainingConfig | None) -> Iterator[str]:
        has_tried = config is not None and config.algorithm == "ptt"
        fix = "raise n_iter" if has_tried else "train with algorithm='ptt'"
        if self.misweight > LARGEST_MISWEIGHT:
            of_rows, of_samples = self.island_shares
            yield (
                f"A cluster that holds {of_rows:.0%} of the rows gets {of_samples:.0%} of the "
                f"model's samples, so samples and likelihoods are wrong. To correct it, {fix}."
            )
        if self.lost_variance > LARGEST_LOST_VARIANCE:
            yield (
                f"The model loses {min(self.lost_variance, 1):.0%} of the data's correlation in a "
                "principal direction: it uses too few hidden states. Lower the penalties, "
                f"raise n_components, or {fix}."
            )


class Cells(NamedTuple):
    """k-means cells in the principal directions of some rows."""

    mean: np.ndarray
    basis: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, rank: int, key: Key) -> Self:
        mean = rows.mean(axis=0)
        basis = Subspace.of(rows - mean, rank, key).basis
        tries = (_k_means((rows - mean) @ basis, fold(key, attempt)) for attempt in range(3))
        return cls(mean, basis, min(tries, key=lambda found: found[0])[1])

    def project(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.basis

    def assign(self, rows: np.ndarray) -> np.ndarray:
        return cdist(self.project(rows), self.centres).argmin(axis=1)

    def shares(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.assign(rows), minlength=len(self.centres)) / len(rows)


def has_enough_rows(data: Dataset) -> bool:
    """Of very wide rows, too few are held at once."""
    return min(len(data), block_length(data.rows.width)) >= FEWEST_ROWS


def shuffled_states(data: Dataset, machine: Machine, key: Key) -> np.ndarray:
    """Some of the rows, as whole dense states of equal weight."""
    sample = MonitoredRows(data.unweighted(_MOST_ROWS, key), _MOST_ROWS, key)
    sample.fill(machine)
    return sample.states[generator(key).permutation(len(sample.states))]


def measure_coverage(
    machine: Machine, rows: np.ndarray, draw_samples: Callable[[], np.ndarray], key: Key
) -> tuple[Coverage, Cells]:
    """`rows` are from `shuffled_states`. Fresh samples are drawn only if there is an island."""
    # Directions that are found on other rows do not have their variance inflated by chance.
    finding, judged = rows[::2], rows[1::2]
    starts = judged[np.arange(_N_CHAINS) % len(judged)]
    moved = gibbs(machine, machine.visible.layout.pack(machine.backend, starts), _N_STEPS, key)
    ends = np.asarray(machine.visible.dense(moved))
    with blas_threads(1):
        cells = Cells.of(finding, _N_DIRECTIONS, fold(key, "cells"))
        before, after = (cells.project(x).var(axis=0) for x in (starts, ends))
        independent = _variance_of_independent_columns(judged, cells.basis, machine.visible.layout)
        strong = before > 2 * independent + 1e-6
        strong[math.ceil(machine.n_hidden / _UNITS_A_DIRECTION) :] = False
        lost = float(((before - after)[strong] / (before - independent)[strong]).max(initial=0))

        n_cells = len(cells.centres)
        unions = np.arange(1, 2 ** (n_cells - 1)) >> np.arange(n_cells)[:, None] & 1
        shares = cells.shares(rows) @ unions
        crossings = (unions[cells.assign(starts)] != unions[cells.assign(ends)]).mean(axis=0)
        islands = crossings < _RARE_CROSSING * 2 * shares * (1 - shares)
        if not islands.any():
            return Coverage(lost), cells
        both = np.array([shares, cells.shares(draw_samples()) @ unions])[:, islands].clip(0, 1)
    errors = np.abs(np.diff(2 * np.arcsin(np.sqrt(both)), axis=0))[0]
    ours, theirs = both[:, errors.argmax()].tolist()
    # An island's complement is one too. Name the one that the model neglects.
    named = (ours, theirs) if theirs < ours else (1 - ours, 1 - theirs)
    return Coverage(lost, float(errors.max()), named), cells


def _variance_of_independent_columns(
    rows: np.ndarray, basis: np.ndarray, layout: Layout
) -> np.ndarray:
    """In each direction. The units of one categorical column still vary together."""
    means, starts = rows.mean(axis=0), layout.edges[:-1]
    squares = np.square(rows).mean(axis=0) @ basis**2
    return squares - np.square(np.add.reduceat(means[:, None] * basis, starts)).sum(axis=0)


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
