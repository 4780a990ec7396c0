"""Choosing how to get an RBM's log Z, and remembering it for as long as the weights stand."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harmonium._engine.keys import Key, fold
from harmonium._engine.likelihood import ais, exact
from harmonium._engine.likelihood.partition import LogPartition
from harmonium._engine.machine import Machine
from harmonium._engine.sampling.jumps import find_landmarks
from harmonium._engine.sampling.path import Path
from harmonium._engine.sampling.population import estimate_base
from harmonium._engine.training.coupling import coupling_norm
from harmonium._estimators.checkpoint import digest_of_arrays
from harmonium._estimators.notices import warn
from harmonium._io.model_file import Record

N_TEMPERATURES, N_CHAINS = 10_000, 128
_REVERSE_CHAINS = 2  # for each row
_FIXED_KEY = 0  # so that a score is repeatable
_MOST_FLOAT64_TERMS = 2**28  # a few seconds; beyond it the float32 kernels enumerate
_LEAST_EFFECTIVE_SHARE, _LEAST_EFFECTIVE_CHAINS = 0.1, 8


@dataclass
class Known:
    """Costly facts about the weights with this digest."""

    digest: str = ""
    base: np.ndarray | None = None  # estimated, where the model has seen no data
    partitions: dict[str, LogPartition] = field(default_factory=dict)  # by method
    ais_size: tuple[int, int] = (N_TEMPERATURES, N_CHAINS)

    def record(self) -> Record:
        return {**vars(self), "partitions": {m: z._asdict() for m, z in self.partitions.items()}}

    @classmethod
    def from_record(cls, record: Record) -> "Known":
        partitions = {method: LogPartition(**z) for method, z in record["partitions"].items()}
        return cls(record["digest"], record["base"], partitions, tuple(record["ais_size"]))


def known(model: Any) -> Known:
    """Emptied first, if the user has changed the weights."""
    digest = digest_of_arrays(*model._parameters())
    if model._known.digest != digest:
        vars(model._known).update(vars(Known(digest)))
    return model._known


def path_of(model: Any, machine: Machine) -> Path:
    base, memory = base_of(model), model._memory
    chains = memory and memory.learner.get("chains")
    return Path(machine, base, find_landmarks(machine, chains, fold(_FIXED_KEY, "landmarks")))


def base_of(model: Any) -> np.ndarray:
    """Where annealing starts. A model in which chains would run away is refused."""
    if model._layouts[1].continuous and (norm := coupling_norm(model._parameters())) >= 1:
        raise ValueError(
            "With continuous units on both sides, these weights are too large for Z to be finite "
            f"(their norm is {norm:.3g}, and must be below 1). Train again with a lower "
            "learning_rate, or with hidden='bernoulli'."
        )
    if model._memory is not None:
        return model._memory.base(model._layouts[0])
    facts = known(model)
    if facts.base is None:
        with model._engine() as machine:
            facts.base = estimate_base(machine, fold(_FIXED_KEY, "base rates"))
    return facts.base


def exact_partition(model: Any) -> LogPartition:
    cost = exact.enumeration_cost(*model._layouts)
    if cost == np.inf:
        raise ValueError(
            f"An exact answer needs a discrete layer with no more states than {exact.MOST_UNITS} "
            "binary units have. Leave method at 'auto'."
        )
    partitions = known(model).partitions
    if "exact" not in partitions:
        with model._engine(np.float64 if cost <= _MOST_FLOAT64_TERMS else np.float32) as machine:
            partitions["exact"] = exact.exact_log_partition(machine)
    return partitions["exact"]


def ais_partition(
    model: Any, n_temperatures: int | None, n_chains: int | None, key: Key | None
) -> LogPartition:
    """The kept estimate, or a new one. An unseeded one replaces it if it is more thorough."""
    facts = known(model)
    size = (int(n_temperatures or facts.ais_size[0]), int(n_chains or facts.ais_size[1]))
    estimate = facts.partitions.get("ais") if key is None and size == facts.ais_size else None
    if estimate is None:
        with model._engine() as machine:
            path = path_of(model, machine)
            estimate = ais.ais_log_partition(path, *size, _FIXED_KEY if key is None else key)
        if key is None and size[0] >= facts.ais_size[0] and size[1] >= facts.ais_size[1]:
            facts.partitions["ais"], facts.ais_size = estimate, size
    needed = max(_LEAST_EFFECTIVE_SHARE * size[1], _LEAST_EFFECTIVE_CHAINS)
    if estimate.effective_sample_size < needed:
        warn(
            f"This AIS estimate is unreliable: only {estimate.effective_sample_size:.1f} of its "
            f"{size[1]} chains count, so the likelihood may be overstated. Call "
            f"log_partition(n_temperatures={10 * size[0]}), and compare with 'reverse_ais'. "
            "For a DBN, give n_temperatures to log_likelihood_bound."
        )
    return estimate


def reverse_ais(model: Any, states: np.ndarray) -> np.ndarray:
    n_temperatures = known(model).ais_size[0]
    with model._engine() as machine:
        path = path_of(model, machine)
        return ais.reverse_ais_log_likelihood(
            path, states, n_temperatures, _REVERSE_CHAINS, _FIXED_KEY
        )
