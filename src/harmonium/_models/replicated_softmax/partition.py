"""log Z at every length at once: `Z(D) = Σ_h exp(D * harmony(h))`.

AIS (Neal 2001) starts at length 0, where all hidden states are equally likely, and lengthens the
document. Each temperature on the way is a length, so one run serves all documents.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold
from harmonium._likelihood.ais import annealing
from harmonium._machine import Machine
from harmonium._models.replicated_softmax.model import (
    FROZEN,
    LARGEST_PROPOSAL_SCALE,
    LengthLadder,
    highest_harmony,
    words_and_harmony,
)

_N_GROUPS = 4
_ADAPTATION = 0.3
_LINEAR_LENGTH = 30.0  # up to which temperatures are about evenly spaced


@dataclass(frozen=True)
class Enumerated:
    harmonies: np.ndarray  # of every hidden state

    def log_z(self, lengths: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(lengths, return_inverse=True)
        return np.array([logsumexp(length * self.harmonies) for length in distinct])[inverse]

    def std_error(self, lengths: np.ndarray) -> float:
        return 0.0


@dataclass(frozen=True)
class Annealed:
    lengths: np.ndarray  # rising from 0
    estimates: np.ndarray  # of log Z at those, with a row for each equal group of chains
    highest: float  # harmony, by a search of its own

    def log_z(self, lengths: np.ndarray) -> np.ndarray:
        return np.maximum(_pooled(self._at(lengths), axis=0), self.highest * lengths)

    def std_error(self, lengths: np.ndarray) -> float:
        """The likely error in log Z a word: AIS's scatter, and what it surely missed."""
        groups = self._at(lengths)
        scatter = (groups / lengths).mean(axis=1).std(ddof=1) / np.sqrt(len(groups))
        missed = np.maximum(self.highest - _pooled(groups, axis=0) / lengths, 0).mean()
        return float(scatter + missed)

    def _at(self, lengths: np.ndarray) -> np.ndarray:
        """Past the last temperature, log Z goes on in a straight line."""
        slopes = np.diff(self.estimates[:, -2:]) / np.diff(self.lengths[-2:])
        within = np.array([np.interp(lengths, self.lengths, group) for group in self.estimates])
        return within + slopes * np.maximum(lengths - self.lengths[-1], 0)


Partition = Enumerated | Annealed


def enumerate_states(machine: Machine) -> Enumerated:
    layout = machine.hidden.layout
    states = (
        machine.backend.states(layout.states(np.arange(block.start, block.stop)))
        for block in blocks(int(layout.n_states), machine.n_visible)
    )
    harmonies = [np.asarray(words_and_harmony(machine, part)[1]) for part in states]
    return Enumerated(np.concatenate(harmonies))


def anneal_lengths(machine: Machine, n_temperatures: int, n_chains: int, key: Key) -> Annealed:
    backend, lengths = machine.backend, _annealing_lengths(n_temperatures)
    ladder = LengthLadder(machine, backend.array(np.array([LARGEST_PROPOSAL_SCALE])), _ADAPTATION)
    start = backend.uniforms(fold(key, "start"), n_chains, machine.n_hidden) < 0.5
    estimates = np.full((_N_GROUPS, n_temperatures), machine.n_hidden * np.log(2))
    steps = annealing(ladder, ladder.chains_at(backend.array(start)), lengths, key)
    for step, (log_weights, _) in enumerate(steps, start=1):
        estimates[:, step] += _pooled(log_weights.reshape(_N_GROUPS, -1), axis=1)
    return Annealed(lengths, estimates, highest_harmony(machine, fold(key, "peaks")))


def _pooled(log_values: np.ndarray, axis: int) -> np.ndarray:
    return np.logaddexp.reduce(log_values, axis=axis) - np.log(log_values.shape[axis])


def _annealing_lengths(n_temperatures: int) -> np.ndarray:
    """Ever further apart, as little changes once the chains have begun to freeze."""
    first, last = _LINEAR_LENGTH**-0.5, (_LINEAR_LENGTH + FROZEN) ** -0.5
    lengths = np.linspace(first, last, n_temperatures) ** -2
    return lengths - lengths[0]
