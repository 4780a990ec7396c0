"""Chains for a full covariance, in which the Gaussian units are integrated out.

What remains of them is a coupling `W'ΣW` between the hidden units, which are then drawn one at a
time. So a unit with large weights can flip, where in block Gibbs sampling the row that it has just
drawn would hold it in place.
"""

import numpy as np

from harmonium._backends.protocol import Array, Sites, States
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._sampling.ladder import Rung
from harmonium._sampling.sites import Couplings
from harmonium._sampling.temperatures import Chains, TemperatureLadder

_LEAST_ACTIVITY = 1e-4


class CollapsedSweeps:
    """For Bernoulli hidden units. Gaussian units have a full covariance, or else variance 1."""

    def __init__(self, machine: Machine) -> None:
        self._machine, backend, layer = machine, machine.backend, machine.visible
        self._is_gaussian = (layer.layout.families == "gaussian").repeat(layer.layout.sizes)
        weights = backend.copy_of(machine.weights).take(np.flatnonzero(self._is_gaussian), 0).T
        weights = layer.covariance.whitened_fields(weights) if layer.covariance else weights
        couplings = backend.project(weights, backend.matrix(weights.T), 0 * machine.hidden.bias)
        diagonal = np.arange(machine.n_hidden), np.arange(machine.n_hidden)
        self._own_couplings, couplings[diagonal] = couplings[diagonal], 0
        self._couplings = Couplings.on(backend, machine.hidden.layout, couplings)

    def visible(self, field: Array, key: Key) -> Array:
        """Gaussian units at their means, and the others drawn."""
        layer = self._machine.visible
        if self._is_gaussian.all():
            return layer.mean(field)
        return np.where(self._is_gaussian, layer.mean(field), layer.dense(layer.draw(field, key)))

    def sweep(self, hidden: States, field: Array, scale: Rung, keys: list[Key]) -> States:
        """`field` is what `visible` puts on these states, and `scale` multiplies the couplings."""
        layer, backend = self._machine.hidden, self._machine.backend
        states = layer.dense(hidden)
        # That field includes the couplings' own, but with each unit's coupling to itself.
        own = backend.temper((0.5 - states) * self._own_couplings, 0 * layer.bias, scale)
        swept = self._couplings.sweep(Sites(states, 0 * states), field + own, scale, keys)
        return layer.layout.pack(backend, swept.states)


class CollapsedLadder(TemperatureLadder):
    """The covariance stays as it is, so the couplings grow as beta squared.

    So does the hidden bias, about the base's mean and from that of the landmarks' activities. Then
    clusters keep about their weights along the way.
    """

    steps_a_jump = TemperatureLadder.stride

    def __init__(self, machine: Machine, base: np.ndarray, landmarks: States | None = None) -> None:
        super().__init__(machine, base, landmarks)
        self._sweeps, self._base = CollapsedSweeps(machine), machine.visible.with_means(base)
        self._centre = machine.hidden_field(self._base.mean(self._base.bias[None]))
        fields = self._centre if self.landmarks is None else self.landmarks.field
        activity = machine.hidden.mean(fields).mean(0).clip(_LEAST_ACTIVITY, 1 - _LEAST_ACTIVITY)
        self._hidden_base = np.log(activity / (1 - activity))

    def sample_h(self, chains: Chains, beta: Rung, key: Key) -> States:
        hidden = super().sample_h(chains, beta, key)
        visible = self._sweeps.visible(self._visible_field(hidden, beta), fold(key, "discrete"))
        field = self._hidden_field(self.chains_at(visible), beta)
        return self._sweeps.sweep(hidden, field, beta * beta, [fold(key, "sites")])

    def _hidden_field(self, chains: Chains, beta: Rung) -> Array:
        backend, base = self._backend, self._hidden_base
        inputs = backend.temper(chains.field - self._centre, 0 * base, beta, may_overwrite=True)
        return inputs + backend.temper(self._centre, base, beta * beta)
