"""Integrating missing cells out, as a weighted sum over ways to complete each row.

Where a row's missing cells have few states, all are listed, and the sum is exact. Otherwise
the completions are chains, weighted by annealed importance sampling, or under a full covariance
as in `CorrelatedGaps`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, fold_each, row_keys, uniforms
from harmonium._common.linalg import blas_threads
from harmonium._likelihood.ais import anneal
from harmonium._machine import Machine
from harmonium._sampling.correlated_gaps import CorrelatedGaps
from harmonium._sampling.missing import missing_value_betas, missing_value_ladder, padded
from harmonium._units.layout import FAMILIES

MOST_LISTED = 256
_N_CHAINS = 16
# Few temperatures give good means, but leave the log of the chains' mean weight too low.
TEMPERATURES_FOR_MEANS, TEMPERATURES_FOR_LIKELIHOODS = 30, 300
_N_KEPT, _SWEEPS_APART = 4, 4  # states of each chain, once it has cooled


@dataclass(frozen=True)
class Completions:
    """Equally many completions of each of some rows. Methods take a result for each completion."""

    rows: np.ndarray  # their positions among those given
    values: np.ndarray  # (rows * completions, units)
    log_weights: np.ndarray  # (rows, completions), normalised
    means: np.ndarray  # (rows, units); less noisy than the weighted sum of `values`
    entropy: np.ndarray  # of the missing cells, given the observed ones

    def mean(self, results: np.ndarray) -> np.ndarray:
        return np.einsum("rc,rc...->r...", np.exp(self.log_weights), self._by_row(results))

    def log_mean(self, logarithms: np.ndarray) -> np.ndarray:
        return logsumexp(self._by_row(logarithms) + self.log_weights[..., None], axis=1)

    def marginal(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """The log-likelihood of the observed cells; for another model's terms, a lower bound."""
        return self.mean(log_likelihoods) + self.entropy

    def draw(self, key: Key) -> np.ndarray:
        points = uniforms(key, len(self.rows), 1)
        chosen = (np.exp(self.log_weights[:, :-1]).cumsum(axis=1) < points).sum(axis=1)
        return self._by_row(self.values)[np.arange(len(self.rows)), chosen]

    def _by_row(self, results: np.ndarray) -> np.ndarray:
        return np.asarray(results).reshape(*self.log_weights.shape, *results.shape[1:])


@dataclass(frozen=True)
class Completer:
    """A machine may have more columns than the rows that it completes: they count as missing."""

    machine: Machine  # lists states, in the precision of the input
    sampler: Machine  # the same in float32, whose rounding is nothing beside a chain's noise
    base: np.ndarray
    n_temperatures: int = TEMPERATURES_FOR_MEANS

    def map(
        self,
        values: np.ndarray,
        of_whole: Callable[[np.ndarray], np.ndarray],
        of_incomplete: Callable[[Completions], np.ndarray],
        widest: int,
        key: Key | None = None,
    ) -> np.ndarray:
        """One result a row. Without a key, a row's chains follow from its content alone."""
        has_missing = np.isnan(values).any(axis=1)
        whole, incomplete = np.flatnonzero(~has_missing), np.flatnonzero(has_missing)
        parts = [(whole, np.asarray(of_whole(values[whole])))] if len(whole) else []
        for completions in self._complete(values[incomplete], widest, key):
            parts.append((incomplete[completions.rows], of_incomplete(completions)))
        order, results = map(np.concatenate, zip(*parts, strict=True))
        return results[np.argsort(order)]

    def _complete(self, given: np.ndarray, widest: int, key: Key | None) -> Iterator[Completions]:
        """In groups that are small enough to be held `widest` wide."""
        layout, width = self.machine.visible.layout, given.shape[1]
        values = padded(given, layout.width)
        radices = np.where(np.isnan(values[:, layout.edges[:-1]]), layout.n_values, 1)
        with np.errstate(over="ignore"):
            counts = radices.prod(axis=1)
        counts[counts > MOST_LISTED] = 0
        for count in np.unique(counts).astype(int).tolist():
            alike = np.flatnonzero(counts == count)
            for block in blocks(len(alike), 4 * widest * (count or _N_CHAINS * _N_KEPT)):
                rows = alike[block]
                if count:
                    found = _listed(self.machine, rows, values[rows], radices[rows].astype(int))
                else:
                    keys = _keys(values[rows], rows, key)
                    chains = _from_donors if self.sampler.visible.covariance else _annealed
                    found = chains(
                        self.sampler, self.base, rows, values[rows], keys, self.n_temperatures
                    )
                yield replace(found, values=found.values[:, :width], means=found.means[:, :width])


def _keys(values: np.ndarray, rows: np.ndarray, key: Key | None) -> np.ndarray:
    if key is not None:
        return np.array([fold(key, row) for row in rows.tolist()], np.uint64)
    # NaN has many bit patterns, and inf only one.
    return row_keys(0, np.where(np.isnan(values), np.inf, values).astype(np.float32))


def _listed(
    machine: Machine, rows: np.ndarray, values: np.ndarray, radices: np.ndarray
) -> Completions:
    layout, count = machine.visible.layout, radices[0].prod()
    listed, codes = values.repeat(count, axis=0), np.tile(np.arange(count), len(rows))
    for column in np.flatnonzero(np.isnan(values[:, layout.edges[:-1]]).any(axis=0)):
        start, stop = layout.edges[column : column + 2]
        free = np.isnan(listed[:, start])
        codes, own = np.divmod(codes, radices[:, column].repeat(count))
        family = FAMILIES[layout.families[column]]
        listed[free, start:stop] = family.states(own[free], np.array([0, stop - start]))
    energies = machine.free_energy(machine.backend.states(listed))
    scores = -np.asarray(energies).reshape(len(rows), count)
    log_weights = scores - logsumexp(scores, axis=1, keepdims=True)
    weights = np.exp(log_weights)
    means = np.einsum("rc,rcu->ru", weights, listed.reshape(len(rows), count, -1))
    return Completions(rows, listed, log_weights, means, -(weights * log_weights).sum(axis=1))


def _annealed(
    machine: Machine,
    base: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    keys: np.ndarray,
    n_temperatures: int,
) -> Completions:
    n_rows, width = values.shape
    keys = np.column_stack([fold(keys, chain) for chain in range(_N_CHAINS)]).ravel()
    ladder = missing_value_ladder(machine, base, values.repeat(_N_CHAINS, axis=0))
    start = ladder.draw_base(len(keys), fold(keys, "base"))
    scores, chains = anneal(
        ladder, start, missing_value_betas(n_temperatures), fold(keys, "anneal")
    )
    scores = (scores + np.asarray(ladder.log_base_partition())).reshape(n_rows, _N_CHAINS)
    log_total = logsumexp(scores, axis=1, keepdims=True)
    log_shares = scores - log_total

    kept, summed = [], machine.backend.array(np.zeros((len(keys), width)))
    for step in range(_N_KEPT * _SWEEPS_APART):
        own_keys = fold(keys, 2 * step), fold(keys, 2 * step + 1)
        latest, chains = ladder.means_and_sweep(chains, own_keys)
        summed += latest
        if (step + 1) % _SWEEPS_APART == 0:
            kept.append(ladder.merged(chains.visible))
    by_chain = np.asarray(ladder.merged(summed / (_N_KEPT * _SWEEPS_APART)))
    means = np.einsum("rc,rcu->ru", np.exp(log_shares), by_chain.reshape(n_rows, _N_CHAINS, width))

    drawn = np.stack(kept, axis=1).reshape(-1, width)
    log_weights = log_shares.repeat(_N_KEPT, axis=1) - np.log(_N_KEPT)
    energies = np.asarray(machine.free_energy(drawn)).reshape(n_rows, -1)
    entropy = (np.exp(log_weights) * energies).sum(axis=1) + log_total[:, 0] - np.log(_N_CHAINS)
    return Completions(rows, np.asarray(drawn), log_weights, means, entropy)


def _from_donors(
    machine: Machine,
    donors: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    keys: np.ndarray,
    n_temperatures: int,
) -> Completions:
    """The chains run for a length that grows as the root of `n_temperatures`."""
    assert machine.visible.covariance
    n_chains, n_steps = _N_CHAINS * _N_KEPT, round(n_temperatures**0.5)
    own = fold_each(keys, range(n_chains)).ravel()
    with blas_threads(1):
        gaps = CorrelatedGaps(machine, machine.visible.covariance, values)
        fields = gaps.start(donors, n_chains, fold(keys, "donors"))
        for step in range(n_steps):
            fields = gaps.step(fields, fold(own, step))
        key = fold(own, n_steps)
        states = gaps.draw(fields, fold(key, "down"))
        scores = gaps.log_weights(states, fields)
        means = 0 * states
        for step in range(n_steps, n_steps + _N_KEPT):  # the first goes through `states`
            fields = gaps.step(fields, fold(own, step))
            means += gaps.mean(fields) / _N_KEPT
    log_total = logsumexp(scores, axis=1, keepdims=True)
    log_weights, drawn = scores - log_total, states.reshape(len(own), -1).astype(np.float32)
    weights, energies = np.exp(log_weights), machine.free_energy(machine.backend.states(drawn))
    entropy = np.vecdot(weights, np.asarray(energies).reshape(weights.shape))
    entropy += log_total[:, 0] - np.log(n_chains)
    return Completions(rows, drawn, log_weights, np.einsum("rc,rcu->ru", weights, means), entropy)
