"""The centred update, by SGD with momentum, RMSprop or Adam.

Centring (Melchior, Fischer and Wiskott 2016) takes the step in the model
`E = -(v - μ)'W(h - λ) - b·v - c·h`, with μ and λ the layers' mean activities, and maps it back to
plain biases. States stay sparse, and there is one kind of model.
"""

import math

import numpy as np

from harmonium._backends.protocol import (
    Array,
    Backend,
    Matrix,
    Moments,
    PerLayer,
    Phases,
    UpdateRule,
    Weights,
)
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._training.config import OptimizerConfig
from harmonium._units.layer import Layer

StateDict = dict[str, np.ndarray]

_BETA2 = {"rmsprop": 0.99, "adam": 0.999}
_STORED_MOMENTS = ("velocity", "mean_square")


def gather_state(own: StateDict, group: ProcessGroup) -> StateDict:
    """What differs between ranks, such as their chains. Rank 0's keeps the plain names."""
    first, *others = group.all_gather(own)
    return first | {
        f"{n}@{rank}": x for rank, each in enumerate(others, 1) for n, x in each.items()
    }


def own_state(state: StateDict, group: ProcessGroup) -> StateDict:
    """This rank's part of what `gather_state` gave, under the plain names."""
    ending = f"@{group.rank}"
    return state | {n.removesuffix(ending): x for n, x in state.items() if n.endswith(ending)}


def rule_for(config: OptimizerConfig, rate: float, n_updates: int) -> UpdateRule:
    """The unpenalised rule of update number `n_updates`, counted from 1."""
    if config.optimizer not in _BETA2:
        return UpdateRule(rate, config.momentum)
    beta2 = _BETA2[config.optimizer]
    # Both moments start at zero; their bias corrections fold into the rate and epsilon.
    filled = math.sqrt(1 - beta2**n_updates)
    if config.optimizer == "adam":
        rate *= (1 - config.momentum) / (1 - config.momentum**n_updates)
    return UpdateRule(rate * filled, config.momentum, beta2, config.epsilon * filled)


def _as_gradient(backend: Backend, mask: np.ndarray) -> Array:
    """A matrix of few distinct rows, in the layout that `Backend.correlate` gives."""
    rows, kinds = np.unique(mask, axis=0, return_inverse=True)
    members = backend.array(np.arange(len(rows))[:, None] == kinds.ravel())
    phases = Phases(members, backend.array(rows), backend.array(np.ones(len(rows))))
    return backend.correlate(phases, PerLayer(*map(backend.zeros, mask.shape)))[0]


class Optimizer:
    """Moves named parameters in place. `state` is an earlier one's `state_dict()`."""

    def __init__(
        self,
        backend: Backend,
        config: OptimizerConfig,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
        connections: np.ndarray | None = None,
    ) -> None:
        self._mask = None if connections is None else _as_gradient(backend, connections)
        self._backend, self._config = backend, config
        self._in_use = np.array([config.momentum > 0, config.optimizer in _BETA2])
        same_kind = np.array_equal(state.get("optimizer_moments", ()), self._in_use)
        self._saved = {n: x for n, x in state.items() if same_kind and n.startswith("optimizer_")}
        self._n_updates = int(self._saved.get("optimizer_updates", 0))
        self._moments: dict[str, tuple[Moments, tuple[int, ...]]] = {}
        self._group = group
        self._to_reduce: list[Array] = []
        self._tracked: list[tuple[Array, Array, float]] = []

    def begin(self, rate_factor: float) -> tuple[float, float]:
        """Start an update, at this share of the full rate. Gives what `set_step_size` takes."""
        self._n_updates += 1
        config = self._config
        self._rule = rule_for(config, config.learning_rate * rate_factor, self._n_updates)
        return self._rule.rate, self._rule.epsilon

    def begin_each(self, rate_factors: list[float]) -> np.ndarray:
        """Start several updates. Gives the penalised rule of each, as a row."""
        rules = []
        for rate_factor in rate_factors:
            self.begin(rate_factor)
            rules.append(self.penalised_rule())
        return np.array(rules, np.float64)

    def set_step_size(self, rate: float, epsilon: float) -> None:
        """The two numbers that vary between updates, which a replayed step gets as inputs."""
        self._rule = UpdateRule(rate, self._rule.momentum, self._rule.beta2, epsilon)

    def all_reduced(self, own_sum: Array) -> Array:
        """Gives the array back. The next `move_weights` sums it over all ranks, in place."""
        if self._group.size > 1:
            self._to_reduce.append(own_sum)
        return own_sum

    def track(self, average: Array, latest: Array, decay: float) -> None:
        """Update a running average: at once, or with several ranks in the next `move_weights`."""
        if self._group.size > 1:
            self._tracked.append((average, self.all_reduced(latest / self._group.size), decay))
        else:
            average += (1 - decay) * (latest - average)

    def penalised_rule(self) -> UpdateRule:
        return UpdateRule(*self._rule[:4], self._config.weight_decay, self._config.l1)

    def ascend(
        self,
        weights: Weights,
        biases: tuple[Array | None, Array],
        phases: Phases,
        means: PerLayer | None,
        names: tuple[str, str, str] = ("weights", "visible", "hidden"),
        pull: Matrix | None = None,
    ) -> None:
        """Move the weights, and each bias that is not None. `names` are those of their moments."""
        sums, shifts = self.move_weights(names[0], weights, phases, means, pull)
        for name, bias, gradient, shift in zip(names[1:], biases, sums, shifts, strict=True):
            if bias is not None:
                self.move(name, bias, gradient)
                if means and self._config.centered:
                    bias -= shift

    def move_weights(
        self,
        name: str,
        weights: Weights,
        phases: Phases,
        means: PerLayer | None,
        pull: Matrix | None = None,
    ) -> tuple[PerLayer, PerLayer]:
        """Move only the weights. Gives what `Backend.ascend` does, summed over all ranks.

        A `pull` is added to the gradient. Only a back end on the host can take one.
        """
        offsets = means if self._config.centered else None
        backend, moments = self._backend, self.moments_of(name, weights.shape)
        rule = self.penalised_rule()._replace(l1_squared=self._config.l1_squared / weights.shape[0])
        if self._group.size == 1 and self._mask is None and pull is None:
            return backend.ascend(weights, moments, rule, phases, offsets)
        offsets = offsets or PerLayer(*map(backend.zeros, weights.shape))
        gradient, sums = backend.correlate(phases, offsets)
        self._group.all_reduce([gradient, *sums, *self._to_reduce])
        if pull is not None:
            gradient += pull
        if self._mask is not None:
            gradient *= self._mask
        shifts = backend.move(weights, gradient, moments, rule, offsets)
        for average, latest, decay in self._tracked:
            average += (1 - decay) * (latest - average)
        self._to_reduce, self._tracked = [], []
        return sums, shifts

    def move(self, name: str, vector: Array, gradient: Array) -> Array:
        moments = self.moments_of(name, vector.shape)
        return self._backend.update(vector, gradient, moments, self._rule)

    def move_family_parameters(
        self, prefix: str, layer: Layer, gradients: dict[str, Array]
    ) -> None:
        for name, gradient in gradients.items():
            values, limits = layer.values[name], layer.layout.parameters[name].limits
            if limits is None:
                self.move(f"{prefix}_{name}", values, gradient)
            else:
                values *= np.exp(self.move(f"{prefix}_{name}", 0 * values, values * gradient))
                values[:] = values.clip(*limits) * (values > 0)  # other families' units stay at 0

    def family_gradients(
        self, layer: Layer, by_row: dict[str, Array], row_weights: Array
    ) -> dict[str, Array]:
        """The weighted sums for the parameters that `layer` learns. See `all_reduced`."""
        sums = {
            name: self._backend.weighted_sum(by_row[name], row_weights) for name in layer.learnt
        }
        return {name: self.all_reduced(own) for name, own in sums.items()}

    def moments(self) -> list[Moments]:
        return [moments for moments, _ in self._moments.values()]

    def state_dict(self) -> StateDict:
        saved = self._saved | {"optimizer_moments": self._in_use}
        saved["optimizer_updates"] = np.array(self._n_updates)
        for name, (moments, shape) in self._moments.items():
            for kind, moment in zip(_STORED_MOMENTS, moments, strict=True):
                if moment is not None:
                    saved[f"optimizer_{name}_{kind}"] = self._to_numpy(moment, shape)
        return saved

    def _to_numpy(self, moment: Matrix, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 2:
            return self._backend.matrix_to_numpy(moment, shape)
        return np.array(moment)

    def moments_of(self, name: str, shape: tuple[int, ...]) -> Moments:
        if name not in self._moments:
            convert = self._backend.matrix if len(shape) == 2 else self._backend.array
            zeros = np.broadcast_to(np.float32(0), shape)
            kept = (
                convert(self._saved.pop(f"optimizer_{name}_{kind}", zeros)) if used else None
                for kind, used in zip(_STORED_MOMENTS, self._in_use, strict=True)
            )
            self._moments[name] = Moments(*kept), shape
        return self._moments[name][0]
