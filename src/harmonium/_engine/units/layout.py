"""Which family each column of a layer has, and which units stand for it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Backend, States
from harmonium._engine.keys import Key
from harmonium._engine.units.bernoulli import Bernoulli
from harmonium._engine.units.categorical import Categorical
from harmonium._engine.units.family import Family
from harmonium._engine.units.gaussian import Gaussian
from harmonium._engine.units.relu import Relu
from harmonium._engine.units.spin import Spin

FAMILIES: dict[str, type[Family]] = {
    "bernoulli": Bernoulli,
    "spin": Spin,
    "gaussian": Gaussian,
    "relu": Relu,
    "categorical": Categorical,
}


class Block(NamedTuple):
    """The columns of one family."""

    family: type[Family]
    units: np.ndarray  # their positions in the layer
    edges: np.ndarray  # see `Family`


class Layout:
    """Units are in the order of their columns. Only a categorical column has more than one."""

    def __init__(self, families: Sequence[str], sizes: Sequence[int] | None = None) -> None:
        self.families = np.array(families, dtype=str)
        self.sizes = np.ones(len(families), np.int64) if sizes is None else np.array(sizes)
        self.edges = np.append(0, np.cumsum(self.sizes))
        self.width = int(self.edges[-1])
        self.blocks = [self._block(name) for name in FAMILIES if name in self.families]
        self.binary = all(block.family.binary for block in self.blocks)
        self.continuous = any(block.family.continuous for block in self.blocks)
        self.only_bernoulli = all(block.family is Bernoulli for block in self.blocks)

    @classmethod
    def uniform(cls, family: str, width: int) -> "Layout":
        return cls(np.full(width, family))  # type: ignore[arg-type]

    def __add__(self, other: "Layout") -> "Layout":
        return Layout([*self.families, *other.families], [*self.sizes, *other.sizes])

    def take(self, columns: np.ndarray | list[int] | slice) -> "Layout":
        return Layout(self.families[columns].tolist(), self.sizes[columns].tolist())

    def units_of(self, family: str) -> np.ndarray:
        return np.flatnonzero((self.families == family).repeat(self.sizes))

    def _block(self, family: str) -> Block:
        edges = np.append(0, np.cumsum(self.sizes[self.families == family]))
        return Block(FAMILIES[family], self.units_of(family), edges)

    def unit_precision(self) -> np.ndarray | None:
        """1 for continuous units and 0 for the rest; None if all are discrete."""
        if not self.continuous:
            return None
        precision = np.zeros(self.width, np.float32)
        for family, units, _ in self.blocks:
            precision[units] = family.continuous
        return precision

    def base_field(self, means: np.ndarray, n_rows: float) -> np.ndarray:
        """The bias of independent columns with these means."""
        field = np.empty(self.width)
        for family, units, edges in self.blocks:
            field[units] = family.base_field(means[units].astype(np.float64), n_rows, edges)
        return field

    @cached_property
    def n_states(self) -> float:
        """Infinite where there are too many to number."""
        counts = [family.count_states(edges) for family, _, edges in self.blocks]
        return math.prod(counts) if max(counts) < 2**32 else np.inf

    @cached_property
    def n_values(self) -> np.ndarray:
        """How many states each column has; infinite for a continuous one."""
        is_continuous = [FAMILIES[family].continuous for family in self.families]
        discrete = np.where(self.families == "categorical", self.sizes, 2)
        return np.where(is_continuous, np.inf, discrete)

    def states(self, codes: np.ndarray) -> np.ndarray:
        """The states with these numbers, which are below `n_states`."""
        if len(self.blocks) == 1:
            return self.blocks[0].family.states(codes, self.edges)
        states = np.empty((len(codes), self.width), np.float32)
        for family, units, edges in self.blocks:
            codes, own = np.divmod(codes, family.count_states(edges))
            states[:, units] = family.states(own, edges)
        return states

    def pack(self, backend: Backend, states: np.ndarray) -> States:
        """Dense states, in the form in which this layer's draws come."""
        if self.binary:
            return backend.draw_from_rows(states, np.arange(len(states)), 0)
        return backend.states(states)

    def settle(self, backend: Backend, values: np.ndarray, key: Key) -> States:
        """States for rows of data, with each grey Bernoulli value taken as a chance of being on."""
        if self.binary:
            return backend.draw_from_rows(values, np.arange(len(values)), key)
        if self.blocks[0].family is Bernoulli:
            units, values = self.blocks[0].units, values.copy()
            values[:, units] = backend.uniforms(key, len(values), len(units)) < values[:, units]
        return backend.states(values)
