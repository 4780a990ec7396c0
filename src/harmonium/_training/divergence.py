"""Stopping a run whose numbers have overflowed."""

from typing import cast

from harmonium._backends.protocol import Array
from harmonium._training.config import OptimizerConfig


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
