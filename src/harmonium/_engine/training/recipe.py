"""The settings of a run, with every "auto" resolved."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Each field means what the `RBM` parameter of the same name does."""

    algorithm: str
    n_gibbs_steps: int
    n_chains: int
    centered: bool
    optimizer: str
    learning_rate: float
    schedule: str
    momentum: float
    weight_decay: float
    l1: float
    sparsity_target: float | None
    batch_size: int
    jumps: bool = False  # whether persistent chains are offered jumps between modes
