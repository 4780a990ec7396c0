"""An optimiser's settings, the schedule of its learning rate, and the error if that is too high."""

import math
from dataclasses import dataclass
from typing import cast

from harmonium._backends.protocol import Array

_WARM_UP = 100  # updates
_STREAM_SCALE = 300  # updates after which an endless stream's rate starts to fall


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


def rate_factor(schedule: str, step: int, n_steps: int | None) -> float:
    """The share of the full rate at `step`, counted from 0. `n_steps` is None for a stream."""
    if schedule == "constant":
        return 1.0
    if n_steps is None:
        return min(1.0, (step + 1) / _WARM_UP) / math.sqrt(1 + step / _STREAM_SCALE)
    warmth = min(1.0, (step + 1) / min(_WARM_UP, n_steps / 10))
    done = step / n_steps
    return warmth * (1 - done if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2)


class DivergenceError(ValueError):
    """A run's numbers have overflowed."""


def refuse_overflow(arrays: object, config: OptimizerConfig) -> None:
    """`arrays` may be nested in lists and dicts."""
    if isinstance(arrays, list | dict):
        for branch in arrays.values() if isinstance(arrays, dict) else arrays:
            refuse_overflow(branch, config)
    # Squares of anything larger overflow float32.
    elif (array := cast(Array, arrays)).size and not float(abs(array).max()) < 1e15:
        raise DivergenceError(f"Training diverged: the weights overflowed. {rate_too_high(config)}")


def rate_too_high(config: OptimizerConfig) -> str:
    return (
        f"learning_rate={config.learning_rate:g} is probably too high: lower it, "
        "or leave it at 'auto'."
    )
