"""Perplexity, and remembering log Z for as long as the weights stand."""

from typing import Any

import numpy as np

from harmonium._engine.topics.documents import Documents
from harmonium._engine.topics.model import free_energy
from harmonium._engine.topics.partition import Partition, anneal, enumerate_states
from harmonium._estimators.checkpoint import digest_of_arrays
from harmonium._estimators.notices import warn

N_TEMPERATURES, N_CHAINS = 1000, 128
_FIXED_KEY = 0  # so that a score is repeatable
_MOST_DOUBT = 0.02  # nats a word


def mean_log_probability(model: Any, documents: Documents, n_temperatures: int) -> float:
    """A word, in each document and then over them. None may be empty."""
    partition = _remembered(model, n_temperatures)
    if (doubt := partition.doubt(documents.lengths)) > _MOST_DOUBT:
        warn(
            f"This AIS estimate is unreliable: the perplexity may be understated by {doubt:.0%} or "
            f"more. Call perplexity(X, n_temperatures={10 * n_temperatures})."
        )
    return float(log_probabilities(model, documents, partition).mean())


def log_probabilities(model: Any, documents: Documents, partition: Partition) -> np.ndarray:
    """A word, for each document."""
    energies = model._map_documents(documents, free_energy, np.float64)
    return -(energies + partition.log_z(documents.lengths)) / documents.lengths


def estimate_partition(model: Any, n_temperatures: int, n_chains: int) -> Partition:
    """Exact where that takes no more states than AIS would visit."""
    if 2 ** len(model.components_) <= n_temperatures * n_chains:
        with model._engine(np.float64) as machine:
            return enumerate_states(machine)
    with model._engine() as machine:
        return anneal(machine, n_temperatures, n_chains, _FIXED_KEY)


def _remembered(model: Any, n_temperatures: int) -> Partition:
    question = digest_of_arrays(*model._parameters()), n_temperatures
    if question not in model._partitions:
        model._partitions[question] = estimate_partition(model, n_temperatures, N_CHAINS)
    return model._partitions[question]
