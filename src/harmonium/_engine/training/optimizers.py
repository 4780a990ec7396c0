"""SGD with momentum, RMSprop and Adam, each as a `Rule` for the back end."""

import math
from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import (
    Array,
    Backend,
    Moments,
    Phases,
    Rule,
    Sides,
    Weights,
)
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.units.layer import Layer

Saved = dict[str, np.ndarray]

_MEMORIES = {"rmsprop": 0.99, "adam": 0.999}
# Of standardised values. The upper limit keeps a constant column's variance above zero.
_PRECISIONS = (0.1, 400.0)


def rule_for(ascent: Ascent, rate: float, n_updates: int) -> Rule:
    """The unpenalised rule of update number `n_updates`, counted from 1."""
    if ascent.optimizer not in _MEMORIES:
        return Rule(rate, ascent.momentum)
    memory = _MEMORIES[ascent.optimizer]
    # Both moments start at zero; their bias corrections fold into the rate and epsilon.
    filled = math.sqrt(1 - memory**n_updates)
    if ascent.optimizer == "adam":
        rate *= (1 - ascent.momentum) / (1 - ascent.momentum**n_updates)
    return Rule(rate * filled, ascent.momentum, memory, ascent.epsilon * filled)


class Optimizer:
    """Moves named parameters in place. `saved` is what an earlier one's `saved()` returned."""

    def __init__(self, backend: Backend, ascent: Ascent, saved: Saved) -> None:
        self._backend, self._ascent = backend, ascent
        self._in_use = np.array([ascent.momentum > 0, ascent.optimizer in _MEMORIES])
        same_kind = np.array_equal(saved.get("optimizer_moments", ()), self._in_use)
        self._saved = {n: x for n, x in saved.items() if same_kind and n.startswith("optimizer_")}
        self._n_updates = int(self._saved.get("optimizer_updates", 0))
        self._moments: dict[str, tuple[Moments, tuple[int, ...]]] = {}

    def begin(self, rate_factor: float) -> None:
        """Start an update, at this share of the full rate."""
        self._n_updates += 1
        ascent = self._ascent
        self._rule = rule_for(ascent, ascent.learning_rate * rate_factor, self._n_updates)
        self._penalised = self._rule._replace(l2=ascent.weight_decay, l1=ascent.l1)

    def move_weights(
        self, name: str, weights: Weights, phases: Phases, offsets: Sides | None = None
    ) -> tuple[Sides, Sides]:
        """See `Backend.ascend`."""
        moments = self._moments_of(name, weights.shape)
        return self._backend.ascend(weights, moments, self._penalised, phases, offsets)

    def move(self, name: str, vector: Array, gradient: Array) -> Array:
        moments = self._moments_of(name, vector.shape)
        return self._backend.update(vector, gradient, moments, self._rule)

    def move_precision(self, name: str, layer: Layer, excess_squares: Array) -> None:
        """Step in its logarithm, given the mean of `x²` in the data less that in the model."""
        precision: Array = layer.precision
        precision *= np.exp(self.move(name, 0 * precision, -precision * excess_squares / 2))
        precision[:] = precision.clip(*_PRECISIONS) * (precision > 0)

    def saved(self) -> Saved:
        saved = self._saved | {"optimizer_moments": self._in_use}
        saved["optimizer_updates"] = np.array(self._n_updates)
        for name, (moments, shape) in self._moments.items():
            for kind, moment in moments._asdict().items():
                if moment is not None:
                    saved[f"optimizer_{name}_{kind}"] = self._to_numpy(moment, shape)
        return saved

    def _to_numpy(self, moment: Any, shape: Any) -> np.ndarray:
        return self._backend.matrix_to_numpy(moment, shape) if len(shape) == 2 else np.array(moment)

    def _moments_of(self, name: str, shape: tuple[int, ...]) -> Moments:
        if name not in self._moments:
            convert = self._backend.matrix if len(shape) == 2 else self._backend.array
            zeros = np.broadcast_to(np.float32(0), shape)
            kept = (
                convert(self._saved.pop(f"optimizer_{name}_{kind}", zeros)) if used else None
                for kind, used in zip(Moments._fields, self._in_use, strict=True)
            )
            self._moments[name] = Moments(*kept), shape
        return self._moments[name][0]
