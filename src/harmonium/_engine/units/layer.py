"""A layer: blocks of units of any families, with their biases and precisions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from harmonium._engine.backends.protocol import Array, Backend, Matrix, States
from harmonium._engine.keys import Key, fold
from harmonium._engine.units.family import Family
from harmonium._engine.units.layout import Block, Layout


@dataclass(frozen=True)
class Layer:
    """`U(x) = precision · x² / 2 - bias · x`. The methods on fields are those of `Family`."""

    backend: Backend
    layout: Layout
    bias: Array
    precision: Array | None  # zero for discrete units, and None if there are no others

    @classmethod
    def on(
        cls, backend: Backend, layout: Layout, bias: np.ndarray, precision: np.ndarray | None = None
    ) -> "Layer":
        """A layer with its own copy of the arrays. The precision is 1 unless given."""
        precision = layout.unit_precision() if precision is None else precision
        own = None if precision is None else backend.array(precision)
        return cls(backend, layout, backend.array(bias), own)

    def tempered(self, beta: Array) -> "Layer":
        """With the precision moved from 1 (beta 0) to its own, by one beta or one for each row."""
        if self.precision is None:
            return self
        betas = self.backend.array(np.reshape(beta, (-1, 1)))
        return replace(self, precision=1 + betas * (self.precision - 1))

    def dense(self, states: States) -> Array:
        return self.backend.dense(states, self.layout.width)

    def self_energy(self, states: States) -> Array:
        """`U(x)` for each row."""
        energy = -self.backend.dot(states, self.bias)
        if self.precision is not None:
            energy += self.backend.dot(self.dense(states) ** 2, self.precision) / 2
        return energy

    def log_probability(self, states: States, field: Array) -> Array:
        inputs = (self.dense(states) * (field - self.bias)).sum(axis=1, dtype=np.float64)
        return inputs - self.self_energy(states) - self.log_normalizer(field)

    def respond(
        self, states: States, matrix: Matrix, key: Key | None, with_means: bool
    ) -> tuple[Array | None, States | None]:
        """Given another layer's states: the means if asked for, and a draw if there is a key."""
        if self.layout.only_bernoulli:  # the common case, which back ends fuse
            return self.backend.activate(states, matrix, self.bias, key, with_means)
        field = self.backend.project(states, matrix, self.bias)
        means = self.mean(field) if with_means else None
        return means, None if key is None else self.draw(field, key)

    def mean(self, field: Array) -> Array:
        return self._joined(lambda family, part: family.mean(part), field)

    def variance(self, field: Array, means: Array) -> Array:
        return self._joined(lambda family, *parts: family.variance(*parts), field, means)

    def draw(self, field: Array, key: Key) -> States:
        if len(self.layout.blocks) == 1:
            return self.family(self.layout.blocks[0]).draw(field, key)

        def draw_block(family: Family, part: Array) -> Array:
            drawn = family.draw(part, fold(key, type(family).__name__))
            return self.backend.dense(drawn, part.shape[1])

        return self.layout.pack(self.backend, self._joined(draw_block, field))

    def log_normalizer(self, field: Array) -> Array:
        return sum(
            self.family(block).log_normalizer(self._part(field, block))
            for block in self.layout.blocks
        )

    def family(self, block: Block) -> Family:
        precision = self._part(self.precision, block) if block.family.continuous else None
        return block.family(self.backend, block.edges, precision)

    def _part(self, values: Array, block: Block) -> Array:
        return values if len(block.units) == self.layout.width else values.take(block.units, -1)

    def _joined(self, compute: Callable[..., Array], *arrays: Array) -> Array:
        blocks = self.layout.blocks
        if len(blocks) == 1:
            return compute(self.family(blocks[0]), *arrays)
        result = np.empty_like(arrays[0])
        for block in blocks:
            parts = (self._part(array, block) for array in arrays)
            result[:, block.units] = compute(self.family(block), *parts)
        return result
