"""A fitted topic model, and its log Z at every length at once: `Z(D) = Σ_h exp(D * harmony(h))`.

AIS (Neal 2001) starts at length 0, where all hidden states are equally likely, and lengthens the
document. Each temperature on the way is a length, so one run serves all documents.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import logsumexp

from harmonium._backends.device import Device
from harmonium._backends.protocol import Array, States
from harmonium._common.blocks import blocks, gather
from harmonium._common.keys import Key, fold
from harmonium._common.notices import warn
from harmonium._io.model_file import Record
from harmonium._likelihood.ais import annealing
from harmonium._machine import Machine, Parameters
from harmonium._models.replicated_softmax.documents import Documents
from harmonium._models.replicated_softmax.model import (
    FROZEN,
    LARGEST_PROPOSAL_SCALE,
    LengthLadder,
    free_energy,
    highest_harmony,
    one_word_machine,
    words_and_harmony,
)
from harmonium._training.run import History, history_from, history_record

N_TEMPERATURES, _N_CHAINS = 1000, 128
_LARGEST_ERROR = 0.02  # nats a word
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


@dataclass(frozen=True)
class FittedTopics:
    """Keeps its log Z for as long as the weights stand. See `Fitted`."""

    parameters: Parameters
    history: History = field(default_factory=dict)
    resolved: Mapping[str, object] = field(default_factory=dict)
    word_scores: np.ndarray | None = None  # units x words; a file of format 1 has none
    partitions: dict[tuple[str, int], Partition] = field(default_factory=dict)  # not stored

    @property
    def top_word_scores(self) -> np.ndarray:
        return self.parameters.weights.T if self.word_scores is None else self.word_scores

    def map(
        self,
        device: Device,
        documents: Documents,
        compute: Callable[[Machine, States, np.ndarray], Array],
        dtype: DTypeLike,
    ) -> np.ndarray:
        """`compute(machine, frequencies, lengths)` on each block of documents."""

        def job(device: Device) -> np.ndarray:
            with device.backend(dtype) as backend:
                machine, lengths = one_word_machine(backend, self.parameters), documents.lengths
                parts = (
                    compute(machine, backend.states(documents.read(block, dtype)), lengths[block])
                    for block in blocks(len(documents), machine.n_hidden)  # documents stay sparse
                )
                return gather(parts, len(documents), dtype)

        return device.without_compiling(job)

    def score(self, device: Device, documents: Documents, n_temperatures: int) -> float:
        """The mean of `log_probabilities`."""
        question = self.parameters.digest(), n_temperatures
        if question not in self.partitions:
            self.partitions[question] = self.partition(device, n_temperatures, _N_CHAINS)
        partition = self.partitions[question]
        if (error := partition.std_error(documents.lengths)) > _LARGEST_ERROR:
            warn(
                f"This AIS estimate is unreliable: the perplexity may be understated by "
                f"{error:.0%} or more. Call perplexity(X, n_temperatures={10 * n_temperatures})."
            )
        return float(self.log_probabilities(device, documents, partition).mean())

    def log_probabilities(
        self, device: Device, documents: Documents, partition: Partition
    ) -> np.ndarray:
        """A word, for each document. None may be empty."""
        energies = self.map(device, documents, free_energy, np.float64)
        return -(energies + partition.log_z(documents.lengths)) / documents.lengths

    def partition(self, device: Device, n_temperatures: int, n_chains: int) -> Partition:
        """Exact where that takes no more states than AIS would visit."""
        is_exact = 2 ** len(self.parameters.hidden_bias) <= n_temperatures * n_chains
        with device.backend(np.float64 if is_exact else np.float32) as backend:
            machine = one_word_machine(backend, self.parameters)
            if is_exact:
                return enumerate_states(machine)
            return anneal_lengths(machine, n_temperatures, n_chains, key=0)  # so a score repeats

    def record(self) -> Record:
        return {
            "parameters": self.parameters.record(),
            "history": history_record(self.history),
            "resolved": self.resolved,
            "word_scores": self.word_scores,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        parameters = Parameters.from_record(record["parameters"])
        history = history_from(record["history"])
        return cls(parameters, history, record["resolved"], record["word_scores"])
