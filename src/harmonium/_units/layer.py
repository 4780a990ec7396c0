"""A layer: blocks of units of any families, with their parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from harmonium._backends.protocol import MIXABLE, Array, Backend, Matrix, States
from harmonium._common.keys import Key, fold
from harmonium._units.family import NO_PARAMETERS, Family, FamilyParameters
from harmonium._units.gaussian import FULL, CorrelatedGaussian, Covariance
from harmonium._units.layout import Block, Layout


@dataclass(frozen=True)
class Layer:
    """`U(x) = -bias · x - Σ parameter · statistic(x)`. Methods on fields are as in `Family`."""

    backend: Backend
    layout: Layout
    bias: Array  # one vector, or one for each row of the states that it meets
    values: FamilyParameters
    learnt: tuple[str, ...]  # the parameters that may differ from their initial values
    covariance: Covariance | None = None  # of the Gaussian units, if it is full

    @classmethod
    def on(
        cls, backend: Backend, layout: Layout, bias: Array, learnt: FamilyParameters | None = None
    ) -> "Layer":
        """A layer with its own copy of the arrays."""
        if not layout.parameters:
            return cls(backend, layout, backend.array(bias), NO_PARAMETERS, ())
        learnt = dict(learnt or {})
        covariance = Covariance(backend, learnt.pop(FULL)) if FULL in learnt else None
        values = layout.initial_parameters() | learnt
        copies = {name: backend.array(x) for name, x in values.items()}
        return cls(backend, layout, backend.array(bias), copies, tuple(learnt), covariance)

    def learnt_values(self) -> dict[str, np.ndarray]:
        full = {FULL: self.covariance.precision} if self.covariance else {}
        return {name: np.array(self.values[name]) for name in self.learnt} | full

    def with_means(self, base: np.ndarray) -> "Layer":
        """With `base` as its bias, but for Gaussian units, of which `base` holds the means."""
        assert self.covariance
        bias, units = np.array(base), self.layout.units_of("gaussian")
        bias[units] = np.einsum("u,uv->v", bias[units], self.covariance.precision)
        return replace(self, bias=self.backend.array(bias))

    def column(self, column: int) -> "Layer":
        units = slice(*self.layout.edges[column : column + 2])
        values = {name: x[units] for name, x in self.values.items()}
        layout = self.layout.take([column])
        return Layer(self.backend, layout, self.bias[..., units], values, self.learnt)

    def tempered(self, beta: float | Array) -> "Layer":
        """With the parameters between their initial values (beta 0) and their own (beta 1)."""
        if not self.learnt:
            return self
        values = dict(self.values)
        for name in self.learnt:
            initial = 0 * values[name] + self.layout.parameters[name].initial
            values[name] = self.backend.temper(values[name][None], initial, beta)
        return replace(self, values=values)

    def dense(self, states: States) -> Array:
        return self.backend.dense(states, self.layout.width)

    def stored(self, states: States) -> np.ndarray:
        """A dense copy on the host, which `Layout.pack` turns back into states."""
        return np.array(self.dense(states), np.uint8 if self.layout.binary else np.float32)

    def self_energy(self, states: States) -> Array:
        """`U(x)` for each row."""
        if self.bias.ndim == 1:
            energy = -self.backend.dot(states, self.bias)
        else:
            energy = -(self.dense(states) * self.bias).sum(axis=1, dtype=np.float64)
        if self.layout.parameters:
            for name, statistic in self.statistics(states).items():
                energy -= self.backend.dot(statistic, self.values[name])
        return energy

    def log_probability(self, states: States, field: Array) -> Array:
        inputs = (self.dense(states) * (field - self.bias)).sum(axis=1, dtype=np.float64)
        return inputs - self.self_energy(states) - self.log_normalizer(field)

    def mean_given(self, states: States, matrix: Matrix) -> Array:
        """Given the states of another layer, from which `matrix` leads to this one."""
        return cast(Array, self._respond(states, matrix, None, True)[0])

    def draw_given(self, states: States, matrix: Matrix, key: Key) -> States:
        return self._respond(states, matrix, key, False)[1]

    def mean_and_draw_given(self, states: States, matrix: Matrix, key: Key) -> tuple[Array, States]:
        return cast(tuple[Array, States], self._respond(states, matrix, key, True))

    def _respond(
        self, states: States, matrix: Matrix, key: Key | None, with_means: bool
    ) -> tuple[Array | None, States | None]:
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

        if self.layout.mix and not self.covariance:
            keys = [fold(key, name.capitalize()) for name in MIXABLE]
            drawn = self.backend.draw_mixed(
                field, self.layout.mix, self.values.get("precision"), keys
            )
            if drawn is not None:
                return self.layout.pack(self.backend, drawn)

        states = np.empty_like(field)
        for block in self.layout.blocks:
            own_key = fold(key, block.name.capitalize())
            drawn = self.family(block).draw(self._part(field, block), own_key)
            states[:, block.units] = self.backend.dense(drawn, len(block.units))
        return self.layout.pack(self.backend, states)

    def log_normalizer(self, field: Array) -> Array:
        first, *others = (
            self.family(block).log_normalizer(self._part(field, block))
            for block in self.layout.blocks
        )
        return sum(others, first)

    def statistics(self, states: States) -> dict[str, Array]:
        return self._by_parameter(lambda family, x: family.statistics(x), self.dense(states))

    def mean_statistics(self, field: Array) -> dict[str, Array]:
        return self._by_parameter(lambda family, part: family.mean_statistics(part), field)

    def gradients(self, states: States, field: Array) -> dict[str, Array]:
        return self._by_parameter(
            lambda family, *x: family.gradients(*x), self.dense(states), field
        )

    def family(self, block: Block) -> Family:
        values = {name: self._part(self.values[name], block) for name in block.family.parameters}
        if self.covariance and block.name == "gaussian":
            return CorrelatedGaussian(self.backend, block.edges, values, self.covariance)
        return block.family(self.backend, block.edges, values)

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

    def _by_parameter(
        self, compute: Callable[..., dict[str, Array]], *arrays: Array
    ) -> dict[str, Array]:
        if len(self.layout.blocks) == 1:
            return compute(self.family(self.layout.blocks[0]), *arrays)
        results = {name: 0 * arrays[0] for name in self.layout.parameters}  # noqa: C420
        for block in filter(lambda block: block.family.parameters, self.layout.blocks):
            parts = (self._part(array, block) for array in arrays)
            for name, part in compute(self.family(block), *parts).items():
                results[name][:, block.units] = part
        return results


def conditioned(
    layout: Layout, bias: np.ndarray, learnt: FamilyParameters, free: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, FamilyParameters]:
    """The bias and parameters of the `free` units, with the others at `values`: a row, or many."""
    own = layout.take(free[layout.edges[:-1]])
    bias = bias[..., free]
    kept = {name: x[free] for name, x in learnt.items() if name in own.parameters}
    if FULL in learnt and own.continuous:
        units = layout.units_of("gaussian")
        among = free[units]
        pull = np.zeros((*values.shape[:-1], own.width), bias.dtype)
        held, across = np.asarray(values)[..., units[~among]], learnt[FULL][~among][:, among]
        pull[..., own.units_of("gaussian")] = np.einsum("...h,hf->...f", held, across)
        bias, kept[FULL] = bias - pull, learnt[FULL][among][:, among]
    return bias, kept
