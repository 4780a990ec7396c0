"""Inferring the hidden layers: a factorised posterior, and the bound that it gives."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from harmonium._backends.protocol import Array, Backend, States, Weights
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, row_keys
from harmonium._machine import Machine
from harmonium._sampling.gibbs import gibbs
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_MOST_STATES_LISTED = 2**10
_DRAWS_A_ROW = 16


@cache
def _bernoulli(width: int) -> Layout:
    return Layout.uniform("bernoulli", width)


@dataclass(frozen=True)
class MeanField:
    """Of the joint RBM's weights as they now stand. Iterations begin at `start`."""

    joint: Machine
    start: Array  # the usual means of the even hidden layers
    n_iterations: int

    @property
    def backend(self) -> Backend:
        return self.joint.backend

    @property
    def n_data(self) -> int:
        return self.joint.n_visible - len(self.start)

    @cached_property
    def _weights(self) -> tuple[Weights, Weights]:
        """Those of the data, whose input is found once, and those of the even hidden layers."""
        whole = self.backend.copy_of(self.joint.weights)
        of_data = self.backend.weights(whole[: self.n_data], both_ways=False)
        return of_data, self.backend.weights(whole[self.n_data :])

    def even_field(self, data: States) -> Array:
        """The log-odds of the even hidden layers' units."""
        return self._settle(self._given(data))

    def draw(self, data: States, n_gibbs_steps: int, key: Key) -> Array:
        """Dense states of the even hidden layers: from mean field, then so many Gibbs steps."""
        inner = self._given(data)
        even = inner.visible.draw(self._settle(inner), fold(key, "start"))
        return inner.visible.dense(gibbs(inner, even, n_gibbs_steps, key))

    def _given(self, data: States) -> Machine:
        """The RBM of the even and the odd hidden layers, with a bias for each row of the data."""
        backend, (of_data, weights), joint = self.backend, self._weights, self.joint
        odd = replace(joint.hidden, bias=backend.project(data, of_data.up, joint.hidden.bias))
        layout = _bernoulli(len(self.start))
        return Machine(
            backend, weights, Layer.on(backend, layout, joint.visible.bias[self.n_data :]), odd
        )

    def _settle(self, inner: Machine) -> Array:
        backend, bias = self.backend, inner.hidden.bias
        odd = backend.sigmoid(
            bias + backend.project(self.start[None], inner.weights.up, 0 * bias[0])
        )
        for _ in range(self.n_iterations - 1):
            odd = inner.mean_h_from_v(inner.mean_v_from_h(odd))
        return inner.visible_field(odd)

    def means(self, data: States) -> tuple[Array, Array]:
        """Of the even layers, with the data first, and of the odd ones."""
        even = self.beside(data, self.backend.sigmoid(self.even_field(data)))
        return even, self.joint.mean_h_from_v(even)

    def reconstruct(self, data: States) -> Array:
        return self.joint.mean_v_from_h(self.means(data)[1])[:, : self.n_data]

    def beside(self, data: States, even: States) -> Array:
        """Dense visible states of the joint RBM."""
        dense = self.backend.dense
        return np.hstack([dense(data, self.n_data), dense(even, len(self.start))])

    def bound(self, data: States, key: int) -> np.ndarray:
        """`E_q[log p(v, h) - log q(h)]` for each row, but for `-log Z`.

        `h` is the even hidden layers. The odd ones are summed out exactly, which is tighter than
        mean field for all. The expectation is exact for a tiny model, and otherwise over draws.
        """
        data = np.asarray(self.backend.dense(data, self.n_data))
        field = self.even_field(self.backend.states(data))
        layout = _bernoulli(len(self.start))
        posterior = Layer.on(self.backend, layout, np.zeros(layout.width))

        def terms(rows: slice | np.ndarray, even: States) -> tuple[np.ndarray, np.ndarray]:
            log_q = np.asarray(posterior.log_probability(even, field[rows]))
            states = self.beside(self.backend.states(data[rows]), even)
            return -np.asarray(self.joint.free_energy(states)) - log_q, log_q

        if layout.n_states > _MOST_STATES_LISTED:
            keys = row_keys(key, data)
            draws = (posterior.draw(field, fold(keys, draw)) for draw in range(_DRAWS_A_ROW))
            return np.mean([terms(slice(None), even)[0] for even in draws], axis=0)
        listed, bounds = layout.states(np.arange(layout.n_states)), []
        for block in blocks(len(data), len(listed) * max(self.joint.weights.shape)):
            rows = np.arange(block.start, block.stop)
            even = self.backend.states(np.tile(listed, (len(rows), 1)))
            values, log_q = terms(rows.repeat(len(listed)), even)
            bounds.append((np.exp(log_q) * values).reshape(len(rows), -1).sum(axis=1))
        return np.concatenate(bounds)
