"""A fitted topic model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from harmonium._backends.device import Device
from harmonium._backends.protocol import Array, States
from harmonium._common.blocks import blocks, gather
from harmonium._common.notices import warn
from harmonium._io.model_file import Record
from harmonium._machine import Machine, Parameters
from harmonium._models.replicated_softmax.documents import Documents
from harmonium._models.replicated_softmax.model import free_energy, one_word_machine
from harmonium._models.replicated_softmax.partition import (
    Partition,
    anneal_lengths,
    enumerate_states,
)
from harmonium._training.run import History, history_from, history_record

N_TEMPERATURES, _N_CHAINS = 1000, 128
_LARGEST_ERROR = 0.02  # nats a word


@dataclass(frozen=True)
class FittedTopics:
    """Keeps its log Z for as long as the weights stand. See `Fitted`."""

    parameters: Parameters
    word_scores: np.ndarray  # units x words; see `WordScorer`
    history: History = field(default_factory=dict)
    resolved: Mapping[str, object] = field(default_factory=dict)
    partitions: dict[tuple[str, int], Partition] = field(default_factory=dict)  # not stored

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
        """In nats a word, for each document. None may be empty."""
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
        return cls(parameters, record["word_scores"], history, record["resolved"])
