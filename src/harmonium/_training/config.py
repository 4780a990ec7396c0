"""The settings of an optimiser."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """How gradients become steps. Most fields mean what the `RBM` parameter of that name does."""

    optimizer: str
    learning_rate: float
    schedule: str
    momentum: float
    weight_decay: float
    l1: float = 0.0
    l1_squared: float = 0.0
    batch_size: int
    centered: bool
    # A large one keeps the weights of rarely active units from moving on sampling noise.
    epsilon: float = 1e-3

    def resolved(self) -> dict[str, float]:
        """What every estimator reports, by the names of its parameters."""
        return {
            "learning_rate": self.learning_rate,
            "weight_decay": self.weight_decay,
            "batch_size": self.batch_size,
        }
