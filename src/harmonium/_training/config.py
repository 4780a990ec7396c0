"""The settings of a run, with every "auto" resolved, and the rules that models share for that."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar, cast

Auto = Literal["auto"]
T = TypeVar("T")


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def resolve(setting: T | Auto, automatic: T) -> T:
    return automatic if is_auto(setting) else cast(T, setting)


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


class UpdateBudget(NamedTuple):
    """The length of an "auto" run: `per_root_row * sqrt(rows)` updates, within limits."""

    per_root_row: float
    fewest: int
    most: int
    fewest_epochs: int = 1

    def n_epochs(self, n_iter: int | Auto, n_rows: int, batch_size: int) -> int:
        n_updates = min(max(self.per_root_row * math.sqrt(n_rows), self.fewest), self.most)
        automatic = math.ceil(n_updates / math.ceil(n_rows / batch_size))
        return int(resolve(n_iter, max(automatic, self.fewest_epochs)))
