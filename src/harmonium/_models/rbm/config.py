"""An RBM's settings as the user gave them, and with every "auto" resolved."""

from dataclasses import dataclass
from typing import Self

from harmonium._io.model_file import Record
from harmonium._training.config import Auto, OptimizerConfig
from harmonium._units.layout import Layout


@dataclass(frozen=True, kw_only=True)
class RBMSettings:
    """See `RBM`."""

    n_components: int
    hidden: str
    algorithm: str
    n_gibbs_steps: int | Auto
    n_chains: int | Auto
    centered: bool
    optimizer: str
    learning_rate: float | Auto
    schedule: str
    momentum: float | Auto
    weight_decay: float | Auto
    l1: float
    sparsity_target: float | None
    batch_size: int | Auto
    n_iter: int | Auto
    early_stopping: bool

    @property
    def hidden_layout(self) -> Layout:
        return Layout.uniform(self.hidden, self.n_components)


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(OptimizerConfig):
    """Adds how an RBM gets its gradients."""

    algorithm: str
    n_gibbs_steps: int
    n_chains: int
    sparsity_target: float | None = None
    jumps: bool = False  # whether persistent chains are offered jumps between modes

    def reported(self) -> dict[str, object]:
        """What each "auto" became, by the names of the parameters of `RBM`."""
        return {
            "n_gibbs_steps": self.n_gibbs_steps,
            "n_chains": self.n_chains,
            "optimizer": self.optimizer,
            "learning_rate": self.learning_rate,
            "schedule": self.schedule,
            "momentum": self.momentum,
            "weight_decay": self.weight_decay,
            "batch_size": self.batch_size,
        }

    def record(self) -> Record:
        return self.reported() | {
            "algorithm": self.algorithm,
            "centered": self.centered,
            "l1": self.l1,
            "sparsity_target": self.sparsity_target,
            "jumps": self.jumps,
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
            sparsity_target=record["sparsity_target"],
            batch_size=record["batch_size"],
            jumps=record["jumps"],
        )
