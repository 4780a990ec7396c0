"""The settings of a run, with every "auto" resolved."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Ascent:
    """How gradients become steps. Most fields mean what the `RBM` parameter of that name does."""

    optimizer: str
    learning_rate: float
    schedule: str
    momentum: float
    weight_decay: float
    l1: float = 0.0
    batch_size: int
    centered: bool
    # A large one keeps the weights of rarely active units from moving on sampling noise.
    epsilon: float = 1e-3


@dataclass(frozen=True, kw_only=True)
class Recipe(Ascent):
    """And how an RBM gets its gradients."""

    algorithm: str
    n_gibbs_steps: int
    n_chains: int
    sparsity_target: float | None = None
    jumps: bool = False  # whether persistent chains are offered jumps between modes
