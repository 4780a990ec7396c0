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
from harmonium._engine.team import team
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
        self._team = team()
        self._pooled: list[Array] = []
        self._tracked: list[tuple[Array, Array, float]] = []

    def begin(self, rate_factor: float) -> tuple[float, float]:
        """Start an update, at this share of the full rate. Gives the arguments of `set_pace`."""
        self._n_updates += 1
        ascent = self._ascent
        self._rule = rule_for(ascent, ascent.learning_rate * rate_factor, self._n_updates)
        return self._rule.rate, self._rule.epsilon

    def set_pace(self, rate: Any, epsilon: Any) -> None:
        """The two numbers that vary between updates, which a replayed step must get as inputs."""
        self._rule = Rule(rate, self._rule.momentum, self._rule.memory, epsilon)

    def pooled(self, own_sum: Array) -> Array:
        """The same array, which the next `move_weights` turns into the sum over the team."""
        if self._team.size > 1:
            self._pooled.append(own_sum)
        return own_sum

    def track(self, average: Array, latest: Array, memory: float) -> None:
        """Update a running average: at once, or in a team with the next `move_weights`."""
        if self._team.size > 1:
            self._tracked.append((average, self.pooled(latest / self._team.size), memory))
        else:
            average += (1 - memory) * (latest - average)

    def penalised_rule(self) -> Rule:
        return Rule(*self._rule[:4], self._ascent.weight_decay, self._ascent.l1)

    def move_weights(
        self, name: str, weights: Weights, phases: Phases, offsets: Sides | None = None
    ) -> tuple[Sides, Sides]:
        """See `Backend.ascend`. In a team, the gradient is the sum of the members'."""
        backend, moments = self._backend, self.moments_of(name, weights.shape)
        rule = self.penalised_rule()
        if self._team.size == 1:
            return backend.ascend(weights, moments, rule, phases, offsets)
        offsets = offsets or Sides(*(backend.array(np.zeros(n)) for n in weights.shape))
        gradient, sums = backend.correlate(phases, offsets)
        self._team.add_up([gradient, *sums, *self._pooled])
        shifts = backend.move(weights, gradient, moments, rule, offsets)
        for average, latest, memory in self._tracked:
            average += (1 - memory) * (latest - average)
        self._pooled, self._tracked = [], []
        return sums, shifts

    def move(self, name: str, vector: Array, gradient: Array) -> Array:
        moments = self.moments_of(name, vector.shape)
        return self._backend.update(vector, gradient, moments, self._rule)

    def move_precision(self, name: str, layer: Layer, excess_squares: Array) -> None:
        """Step in its logarithm, given the mean of `x²` in the data less that in the model."""
        precision: Array = layer.precision
        precision *= np.exp(self.move(name, 0 * precision, -precision * excess_squares / 2))
        precision[:] = precision.clip(*_PRECISIONS) * (precision > 0)

    def moments(self) -> list[Moments]:
        return [moments for moments, _ in self._moments.values()]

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

    def moments_of(self, name: str, shape: tuple[int, ...]) -> Moments:
        if name not in self._moments:
            convert = self._backend.matrix if len(shape) == 2 else self._backend.array
            zeros = np.broadcast_to(np.float32(0), shape)
            kept = (
                convert(self._saved.pop(f"optimizer_{name}_{kind}", zeros)) if used else None
                for kind, used in zip(Moments._fields, self._in_use, strict=True)
            )
            self._moments[name] = Moments(*kept), shape
        return self._moments[name][0]
