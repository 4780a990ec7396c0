"""The deep Boltzmann machine of Salakhutdinov and Hinton (2009).

    E(h) = -Σ_l h[l]'W[l]h[l+1] - Σ_l b[l]·h[l],    where h[0] is the data

Even layers touch only odd ones. So it is one RBM, the *joint* one, whose visible units are the data
and then the other even layers. Sampling, log Z and the update are that RBM's, and only the
inference of the even hidden layers is new.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from operator import add

import numpy as np

from harmonium._backends.protocol import Array, Backend, States, Weights
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, row_keys
from harmonium._io.model_file import Record
from harmonium._machine import Machine, Parameters
from harmonium._models.deep.stack import Stack
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._sampling.gibbs import gibbs
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

_MOST_STATES_LISTED = 2**10
_DRAWS_A_ROW = 16
_N_ITERATIONS = 20  # of mean field


@dataclass(frozen=True)
class Layers:
    """Where each layer and each matrix lies in the joint RBM."""

    layouts: Sequence[Layout]  # the data's first

    @cached_property
    def joint_layouts(self) -> tuple[Layout, Layout]:
        return reduce(add, self.layouts[0::2]), reduce(add, self.layouts[1::2])

    def span(self, depth: int) -> slice:
        """A layer's units, among those of its side."""
        first = sum(layout.width for layout in self.layouts[depth % 2 : depth : 2])
        return slice(first, first + self.layouts[depth].width)

    def split(self, even: np.ndarray, odd: np.ndarray) -> list[np.ndarray]:
        """Each layer's part of the two sides' vectors."""
        return [(even, odd)[depth % 2][self.span(depth)] for depth in range(len(self.layouts))]

    def matrices(self, joint: np.ndarray) -> list[np.ndarray]:
        """Views of the weights from each layer to the next one up."""
        return [
            (joint.T if depth % 2 else joint)[self.span(depth), self.span(depth + 1)]
            for depth in range(len(self.layouts) - 1)
        ]

    def joined(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        """The reverse of `matrices`, with zeros between layers that are not neighbours."""
        joint = np.zeros([side.width for side in self.joint_layouts], np.float32)
        for view, matrix in zip(self.matrices(joint), matrices, strict=True):
            view[:] = matrix
        return joint

    def connections(self) -> np.ndarray | None:
        """Which joint weights exist; None if all do."""
        mask = self.joined([np.ones(1)] * (len(self.layouts) - 1))
        return None if mask.all() else mask

    def as_rbms(self, joint: Parameters, means: list[np.ndarray]) -> list[Parameters]:
        """Each pair of layers by itself, with the layers beside it held at their means."""
        matrices = self.matrices(joint.weights)
        biases = self.split(joint.visible_bias, joint.hidden_bias)
        lower, upper = [x.copy() for x in biases[:-1]], [x.copy() for x in biases[1:]]
        for depth in range(1, len(matrices)):
            lower[depth] += np.einsum("l,lu->u", means[depth - 1], matrices[depth - 1])
            upper[depth - 1] += np.einsum("lu,u->l", matrices[depth], means[depth + 1])
        first, *others = map(Parameters, map(np.array, matrices), lower, upper)
        of_data = {name: x[self.span(0)] for name, x in joint.of_visible.items()}
        return [first._replace(of_visible=of_data), *others]


@cache
def _bernoulli(width: int) -> Layout:
    return Layout.uniform("bernoulli", width)


@dataclass(frozen=True)
class MeanField:
    """A factorised posterior, under the joint RBM's weights as they now stand."""

    joint: Machine
    start: Array  # of the iterations: the usual means of the even hidden layers
    n_iterations: int = _N_ITERATIONS

    @property
    def backend(self) -> Backend:
        return self.joint.backend

    @property
    def n_data(self) -> int:
        return self.joint.n_visible - len(self.start)

    @cached_property
    def _weights(self) -> tuple[Weights, Weights]:
        """The data's weights, whose input is found only once; and the even hidden layers'."""
        whole = self.backend.copy_of(self.joint.weights)
        of_data = self.backend.weights(whole[: self.n_data], both_ways=False)
        return of_data, self.backend.weights(whole[self.n_data :])

    def draw(self, data: States, key: Key) -> Array:
        """Dense states of the even hidden layers.

        Mean field is overconfident, which would drive spare units into saturation. A Gibbs step
        after it corrects that, and makes a few iterations enough.
        """
        inner = self._given(data)
        even = inner.visible.draw(self._iterate(inner), fold(key, "start"))
        return inner.visible.dense(gibbs(inner, even, 1, key))

    def _given(self, data: States) -> Machine:
        """The RBM of the even and the odd hidden layers, with a bias for each row of the data."""
        backend, (of_data, weights), joint = self.backend, self._weights, self.joint
        odd = replace(joint.hidden, bias=backend.project(data, of_data.up, joint.hidden.bias))
        layout = _bernoulli(len(self.start))
        return Machine(
            backend, weights, Layer.on(backend, layout, joint.visible.bias[self.n_data :]), odd
        )

    def _iterate(self, inner: Machine) -> Array:
        """The log-odds of the even hidden layers' units."""
        backend, bias = self.backend, inner.hidden.bias
        odd = backend.sigmoid(
            bias + backend.project(self.start[None], inner.weights.up, 0 * bias[0])
        )
        for _ in range(self.n_iterations - 1):
            odd = inner.mean_h_from_v(inner.mean_v_from_h(odd))
        return inner.visible_field(odd)

    def means(self, data: States) -> tuple[Array, Array]:
        """Of the even layers, with the data first, and of the odd ones."""
        even = self.beside(data, self.backend.sigmoid(self._iterate(self._given(data))))
        return even, self.joint.mean_h_from_v(even)

    def reconstruct(self, data: States) -> Array:
        return self.joint.mean_v_from_h(self.means(data)[1])[:, : self.n_data]

    def beside(self, data: States, even: States) -> Array:
        """Dense visible states of the joint RBM."""
        dense = self.backend.dense
        return np.hstack([dense(data, self.n_data), dense(even, len(self.start))])

    def bound(self, data: States, key: int) -> np.ndarray:
        """`E_q[log p(v, h) - log q(h)]` for each row, without its term `-log Z`.

        `h` is the even hidden layers. The odd ones are summed out exactly, which is tighter than
        mean field for all. The expectation is exact for a tiny model, and otherwise over draws.
        """
        data = np.asarray(self.backend.dense(data, self.n_data))
        field = self._iterate(self._given(self.backend.states(data)))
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


@dataclass(frozen=True, kw_only=True)
class FittedDBM(Stack):
    joint: FittedRBM

    @property
    def layers(self) -> Layers:
        return Layers([self.visible, *self.hidden])

    @property
    def first_weights(self) -> np.ndarray:
        return self.layers.matrices(self.joint.parameters.weights)[0]

    def on(self, backend: Backend) -> MeanField:
        start = backend.array(self.joint.trained.means[self.visible.width :])
        return MeanField(self.joint.on(backend), start)

    def as_rbms(self) -> list[FittedRBM]:
        """A stack whose upward pass is near this model's first step of mean field."""
        state = self.joint.trained
        means = self.layers.split(state.means, state.learner["activity"])
        pairs = zip(self.rbms, self.layers.as_rbms(self.joint.parameters, means), strict=True)
        return [replace(rbm, parameters=parameters) for rbm, parameters in pairs]

    def record(self) -> Record:
        return super().record() | {"joint": self.joint.record()}


def with_joint(stack: Stack, record: Record) -> Stack:
    """The whole model, if the record's pre-training has ended."""
    if "joint" not in record:
        return stack
    layout = Layers([stack.visible, *stack.hidden]).joint_layouts[0]
    return FittedDBM(**vars(stack), joint=FittedRBM.from_record(record["joint"], layout))
