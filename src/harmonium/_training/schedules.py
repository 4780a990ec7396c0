"""How the learning rate changes over a run."""

import math

_WARM_UP = 100  # updates
_STREAM_SCALE = 300  # updates after which an endless stream's rate starts to fall


def rate_factor(schedule: str, step: int, n_steps: int | None) -> float:
    """The share of the full rate at `step`, counted from 0. `n_steps` is None for a stream."""
    if schedule == "constant":
        return 1.0
    if n_steps is None:
        return min(1.0, (step + 1) / _WARM_UP) / math.sqrt(1 + step / _STREAM_SCALE)
    warmth = min(1.0, (step + 1) / min(_WARM_UP, n_steps / 10))
    done = step / n_steps
    return warmth * (1 - done if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2)
