"""The RBM of collaborative filtering (Salakhutdinov, Mnih and Hinton 2007).

    E(v, h) = U(h) + sum over the row's present units i of  U(v[i]) - v[i] W[i] h

Rows share W, but each has only the visible units of its rated cells. An absent unit gives no input,
is not drawn and gets no gradient. So a step costs what the present cells do.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from harmonium._backends.protocol import Array, Backend, Phases, States, Weights
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._io.model_file import Record
from harmonium._rows import Rows
from harmonium._training.batches import Batch
from harmonium._training.config import OptimizerConfig
from harmonium._training.optimizers import Optimizer, StateDict
from harmonium._units.family import Family
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class PresentRows(Rows):
    """A CSR matrix whose stored cells, zeros too, are the units that each row has."""

    values: sparse.csr_array

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def n_cells(self) -> int:
        """How many cells an epoch visits."""
        return int(self.values.nnz)

    def draw(self, backend: Backend, which: np.ndarray, key: Key) -> sparse.csr_array:
        """As a CSR matrix, from which the learner takes both the pattern and the states."""
        return self.values[which]


class VisibleUnits(NamedTuple):
    """The biases come from the data, and are not trained. Gaussians have variance 1."""

    family: type[Family]
    bias: np.ndarray
    # Only for softmax units, which are present in groups: what each row adds to every group's bias.
    row_bias: np.ndarray | None = None  # rows x units in a group


class SparseParameters(NamedTuple):
    weights: np.ndarray  # visible x hidden
    hidden_bias: np.ndarray

    def record(self) -> Record:
        return {"weights": self.weights, "hidden_bias": self.hidden_bias}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["weights"], record["hidden_bias"])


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

    def parameters(self) -> SparseParameters:
        weights = self.backend.matrix_to_numpy(self.weights.up, self.weights.shape)
        return SparseParameters(weights, np.array(self.hidden.bias))

    def mean_h_from_v(self, visible: States) -> Array:
        return self.hidden.mean_given(visible, self.weights.up)

    def mean_and_sample_h_from_v(self, visible: States, key: Key) -> tuple[Array, Array]:
        return self.hidden.mean_and_draw_given(visible, self.weights.up, key)

    def sample_v_from_h(self, hidden: Array, batch: Batch, key: Key) -> States:
        """For the units that are stored in the batch's CSR matrix."""
        backend, (family, bias, row_bias) = self.backend, self.visible
        present: sparse.csr_array = batch.states
        cells = backend.states(present)
        field = backend.project_at(hidden, self.weights.up, cells)
        field += backend.array(bias[present.indices])
        if row_bias is None:
            field = field[None]  # one long row fills the kernels' lanes
        else:
            assert batch.positions is not None
            size = row_bias.shape[1]
            owners = batch.positions.repeat(np.diff(present.indptr) // size)
            field = field.reshape(-1, size) + backend.array(row_bias[owners])
        fixed = {n: backend.array(np.full(1, x.initial)) for n, x in family.parameters.items()}
        units = family(backend, np.array([0, field.shape[1]]), fixed)
        drawn = backend.dense(units.draw(field, key), field.shape[1])
        return backend.refill(cells, drawn.reshape(-1))


class SparseLearner:
    """Contrastive divergence. Chains cannot persist, as each row has a model of its own."""

    def __init__(
        self,
        machine: SparseMachine,
        config: OptimizerConfig,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
        n_gibbs_steps: int = 1,
    ) -> None:
        self.machine, self.config, self._n_gibbs_steps = machine, config, n_gibbs_steps
        self._optimizer = Optimizer(machine.backend, config, state, group)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        machine, optimizer = self.machine, self._optimizer
        optimizer.begin(rate_factor)
        biases = None, machine.hidden.bias
        optimizer.ascend(machine.weights, biases, self.phases(batch, key), means=None)

    def phases(self, batch: Batch, key: Key) -> Phases:
        machine, backend = self.machine, self.machine.backend
        present: sparse.csr_array = batch.states
        data = backend.refill(backend.states(present), backend.array(present.data))
        data_means, hidden = machine.mean_and_sample_h_from_v(data, fold(key, "data"))
        for step in range(self._n_gibbs_steps):
            negative = machine.sample_v_from_h(hidden, batch, fold(key, 2 * step))
            means, hidden = machine.mean_and_sample_h_from_v(negative, fold(key, 2 * step + 1))
        return Phases(
            backend.stack([data, negative]),
            backend.stack([data_means, means]),
            backend.array(np.concatenate([batch.weights, -batch.weights])),
        )

    def parameters(self) -> SparseParameters:
        return self.machine.parameters()

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict()
