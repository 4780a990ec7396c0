"""The settings of an RBM's training."""

from dataclasses import dataclass
from typing import Self

from harmonium._io.model_file import Record
from harmonium._training.config import OptimizerConfig


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(OptimizerConfig):
    """Adds how an RBM gets its gradients."""

    algorithm: str
    n_gibbs_steps: int
    n_chains: int
    sparsity_target: float | None = None
    jumps: bool = False  # whether persistent chains are offered jumps between modes
    chain_lifetime: int = 0  # mean updates until one starts again at a row; 0 for never

    def reported(self) -> dict[str, object]:
        """What each "auto" became, by the names of the parameters of `RBM`."""
        return {
            "algorithm": self.algorithm,
            "n_gibbs_steps": self.n_gibbs_steps,
            "n_chains": self.n_chains,
            "optimizer": self.optimizer,
            "learning_rate": self.learning_rate,
            "schedule": self.schedule,
            "momentum": self.momentum,
            "weight_decay": self.weight_decay,
            "l1": self.l1,
            "l1_squared": self.l1_squared,
            "batch_size": self.batch_size,
        }

    def record(self) -> Record:
        return self.reported() | {
            "centered": self.centered,
            "sparsity_target": self.sparsity_target,
            "jumps": self.jumps,
            "chain_lifetime": self.chain_lifetime,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            algorithm=record["algorithm"],
            n_gibbs_steps=record["n_gibbs_steps"],
            n_chains=record["n_chains"],
            centered=record["centered"],
            optimizer=record["optimizer"],
            learning_rate=record["learning_rate"],
            schedule=record["schedule"],
            momentum=record["momentum"],
            weight_decay=record["weight_decay"],
            l1=record["l1"],
            l1_squared=record["l1_squared"],
            sparsity_target=record["sparsity_target"],
            batch_size=record["batch_size"],
            jumps=record["jumps"],
            chain_lifetime=record["chain_lifetime"],
        )
