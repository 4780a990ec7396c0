"""A restricted Boltzmann machine: `E(v, h) = U(v) + U(h) - v'Wh`."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from harmonium._backends.protocol import (
    Array,
    Backend,
    PerLayer,
    States,
    Tempered,
    TwoValued,
    Weights,
)
from harmonium._common.digests import digest_of_arrays
from harmonium._common.keys import Key
from harmonium._io.model_file import Record
from harmonium._units.family import NO_PARAMETERS, FamilyParameters
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout


class Parameters(NamedTuple):
    """A machine's numbers, apart from any back end."""

    weights: np.ndarray  # visible x hidden
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    # What the layers' families have learnt, such as the precisions of Gaussian units.
    of_visible: FamilyParameters = NO_PARAMETERS
    of_hidden: FamilyParameters = NO_PARAMETERS

    def digest(self) -> str:
        return digest_of_arrays(*self.arrays())

    def arrays(self) -> list[np.ndarray]:
        return [*self[:3], *self.of_visible.values(), *self.of_hidden.values()]

    def times(self, factor: float) -> "Parameters":
        learnt = ({name: factor * x for name, x in own.items()} for own in self[3:])
        weights, visible_bias, hidden_bias = (factor * x for x in self.arrays()[:3])
        return Parameters(weights, visible_bias, hidden_bias, *learnt)

    def to_vector(self) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self.arrays()], dtype=np.float32)

    def from_vector(self, vector: np.ndarray) -> "Parameters":
        """With the numbers of `vector` in place of its own."""
        edges = np.cumsum([array.size for array in self.arrays()])
        weights, visible_bias, hidden_bias, *others = np.split(vector, edges[:-1])
        of_visible = dict(zip(self.of_visible, others, strict=False))
        of_hidden = dict(zip(self.of_hidden, others[len(of_visible) :], strict=True))
        weights = weights.reshape(self.weights.shape)
        return Parameters(weights, visible_bias, hidden_bias, of_visible, of_hidden)

    def record(self) -> Record:
        return {
            "weights": self.weights,
            "visible_bias": self.visible_bias,
            "hidden_bias": self.hidden_bias,
            "visible": self.of_visible,
            "hidden": self.of_hidden,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        biases = record["visible_bias"], record["hidden_bias"]
        return cls(record["weights"], *biases, record["visible"], record["hidden"])


@dataclass(frozen=True)
class Machine:
    """Weights and two layers on one back end. Training changes their arrays in place."""

    # Whether each layer's units are independent, given the other layer.
    is_restricted: ClassVar[bool] = True

    backend: Backend
    weights: Weights
    visible: Layer
    hidden: Layer

    @classmethod
    def on(
        cls,
        backend: Backend,
        parameters: Parameters,
        layouts: tuple[Layout, Layout] | None = None,
        *,
        to_train: bool = False,
    ) -> "Machine":
        """A machine with its own copy of `parameters`. Without layouts, all units are Bernoulli."""
        weights, visible_bias, hidden_bias, of_visible, of_hidden = parameters
        visible, hidden = layouts or (Layout.uniform("bernoulli", n) for n in weights.shape)
        # Sampling noise hides rounding from training, but not from a likelihood.
        is_binary = visible.binary and hidden.binary
        backend = backend.rough() if to_train and not is_binary else backend
        return cls(
            backend,
            backend.weights(
                weights, rounded_copy=to_train and visible.has_bits and hidden.has_bits
            ),
            Layer.on(backend, visible, visible_bias, of_visible),
            Layer.on(backend, hidden, hidden_bias, of_hidden),
        )

    def parameters(self) -> Parameters:
        weights = self.backend.matrix_to_numpy(self.weights.up, self.weights.shape)
        biases = np.array(self.visible.bias), np.array(self.hidden.bias)
        return Parameters(
            weights, *biases, self.visible.learnt_values(), self.hidden.learnt_values()
        )

    @property
    def layouts(self) -> tuple[Layout, Layout]:
        return self.visible.layout, self.hidden.layout

    @property
    def n_visible(self) -> int:
        return self.weights.shape[0]

    @property
    def n_hidden(self) -> int:
        return self.weights.shape[1]

    @property
    def n_weights(self) -> int:
        return self.n_visible * self.n_hidden

    def two_valued(self) -> TwoValued | None:
        """In the form that back ends fuse, if it has that form."""
        layers = visible, hidden = self.visible, self.hidden
        if not all(layer.layout.two_valued and layer.bias.ndim == 1 for layer in layers):
            return None
        offs = visible.layout.off, hidden.layout.off
        return TwoValued(self.weights, PerLayer(visible.bias, hidden.bias), offs)

    def flipped(self) -> "Machine":
        """The same joint distribution, with the layers' roles exchanged."""
        weights = Weights(self.weights.down, self.weights.up, (self.n_hidden, self.n_visible))
        return Machine(self.backend, weights, self.hidden, self.visible)

    def hidden_field(self, visible: States) -> Array:
        return self.backend.project(visible, self.weights.up, self.hidden.bias)

    def visible_field(self, hidden: States) -> Array:
        return self.backend.project(hidden, self.weights.down, self.visible.bias)

    def mean_h_from_v(self, visible: States) -> Array:
        return self.hidden.mean_given(visible, self.weights.up)

    def mean_v_from_h(self, hidden: States) -> Array:
        return self.visible.mean_given(hidden, self.weights.down)

    def sample_h_from_v(self, visible: States, key: Key) -> States:
        return self.hidden.draw_given(visible, self.weights.up, key)

    def sample_v_from_h(self, hidden: States, key: Key) -> States:
        return self.visible.draw_given(hidden, self.weights.down, key)

    def sample_tempered_v(
        self, hidden: States, base: Array, beta: float | Array, key: Key
    ) -> States:
        """See `TemperatureLadder`."""
        layout, backend = self.visible.layout, self.backend
        if layout.only_categorical:
            field = Tempered(self.visible.bias, base, beta)
            drawn = backend.draw_categories_given(hidden, self.weights, field, layout.edges, key)
            if drawn is not None:
                return drawn
        tempered = backend.temper(self.visible_field(hidden), base, beta, may_overwrite=True)
        return self.visible.tempered(beta).draw(tempered, key)

    def mean_and_sample_h_from_v(self, visible: States, key: Key) -> tuple[Array, States]:
        return self.hidden.mean_and_draw_given(visible, self.weights.up, key)

    def reconstruct(self, visible: States) -> Array:
        return self.mean_v_from_h(self.mean_h_from_v(visible))

    def energy(self, visible: States, hidden: Array) -> Array:
        inputs = self.hidden_field(visible) - self.hidden.bias
        coupling = (inputs * hidden).sum(axis=1)
        return self.visible.self_energy(visible) + self.hidden.self_energy(hidden) - coupling

    def free_energy(self, visible: States) -> Array:
        """`-log Σ_h exp(-E(v, h))` for each row."""
        hidden_term = self.hidden.log_normalizer(self.hidden_field(visible))
        return self.visible.self_energy(visible) - hidden_term
