"""An RBM whose rows share weights, but each have only some of the visible units.

An *absent* unit is not in its row's model at all (Salakhutdinov, Mnih and Hinton 2007): it gives no
input, is not drawn and gets no gradient. So a step costs what the present cells do.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from harmonium._engine.backends.protocol import Array, Backend, Phases, States, Weights
from harmonium._engine.keys import Key, fold
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.optimizers import Optimizer, Saved
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.units.family import Family
from harmonium._engine.units.layer import Layer
from harmonium._engine.units.layout import Layout


class VisibleUnits(NamedTuple):
    """Each cell that is present has `per_cell` neighbouring units. Gaussians have variance 1."""

    family: type[Family]
    bias: np.ndarray  # from the data, and not trained
    per_cell: int = 1


@dataclass(frozen=True)
class SparseMachine:
    """The hidden units are spins, whose means stay informative where a long row saturates them."""

    backend: Backend
    weights: Weights
    visible: VisibleUnits
    hidden: Layer

    @classmethod
    def on(
        cls, backend: Backend, visible: VisibleUnits, weights: np.ndarray, hidden_bias: np.ndarray
    ) -> "SparseMachine":
        hidden = Layer.on(backend, Layout.uniform("spin", len(hidden_bias)), hidden_bias)
        return cls(backend, backend.weights(weights, both_ways=False), visible, hidden)

    def parameters(self) -> tuple[np.ndarray, np.ndarray]:
        weights = self.backend.matrix_to_numpy(self.weights.up, self.weights.shape)
        return weights, np.array(self.hidden.bias)

    def mean_h_from_v(self, visible: States) -> Array:
        return self.hidden.respond(visible, self.weights.up, None, True)[0]

    def mean_and_sample_h_from_v(self, visible: States, key: Key) -> tuple[Array, Array]:
        return self.hidden.respond(visible, self.weights.up, key, True)

    def sample_v_from_h(self, hidden: Array, present: sparse.csr_array, key: Key) -> States:
        backend, (family, bias, per_cell) = self.backend, self.visible
        cells = backend.states(present)
        field = backend.project_at(hidden, self.weights.up, cells)
        field += backend.array(bias[present.indices])
        # Lone units go in one long row, which fills the kernels' lanes.
        field = field.reshape(-1, per_cell) if per_cell > 1 else field[None]
        units = family(backend, np.array([0, field.shape[1]]), backend.array(np.ones(1)))
        drawn = backend.states_to_numpy(units.draw(field, key), field.shape[1])
        return backend.refill(cells, drawn.reshape(-1))


class SparseLearner:
    """Contrastive divergence. Chains cannot persist, as each row has a model of its own."""

    def __init__(
        self, machine: SparseMachine, ascent: Ascent, saved: Saved, n_gibbs_steps: int = 1
    ) -> None:
        self.machine, self._n_gibbs_steps = machine, n_gibbs_steps
        self._optimizer = Optimizer(machine.backend, ascent, saved)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        machine, optimizer = self.machine, self._optimizer
        optimizer.begin(rate_factor)
        sums, _ = optimizer.move_weights("weights", machine.weights, self.phases(batch, key))
        optimizer.move("hidden", machine.hidden.bias, sums.hidden)

    def phases(self, batch: Batch, key: Key) -> Phases:
        machine, backend, present = self.machine, self.machine.backend, batch.states
        data = backend.refill(backend.states(present), backend.array(present.data))
        data_means, hidden = machine.mean_and_sample_h_from_v(data, fold(key, "data"))
        for step in range(self._n_gibbs_steps):
            fantasies = machine.sample_v_from_h(hidden, present, fold(key, 2 * step))
            means, hidden = machine.mean_and_sample_h_from_v(fantasies, fold(key, 2 * step + 1))
        return Phases(
            backend.stack([data, fantasies]),
            backend.stack([data_means, means]),
            backend.array(np.concatenate([batch.weights, -batch.weights])),
        )

    def saved(self) -> Saved:
        return self._optimizer.saved()
