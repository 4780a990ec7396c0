"""Which family each column of a layer has, and which units stand for it."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import MIXABLE, Array, Backend, Mix, States
from harmonium._common.keys import Key
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.categorical import Categorical
from harmonium._units.double_relu import DoubleRelu
from harmonium._units.family import Family, FamilyParameters
from harmonium._units.gaussian import Gaussian
from harmonium._units.relu import Relu
from harmonium._units.spin import Spin

# The order fixes that of the blocks in a layer, and so must stay for seeds to repeat.
FAMILIES: dict[str, type[Family]] = {
    "bernoulli": Bernoulli,
    "spin": Spin,
    "gaussian": Gaussian,
    "relu": Relu,
    "categorical": Categorical,
    "drelu": DoubleRelu,
}


class Block(NamedTuple):
    """The columns of one family."""

    name: str
    family: type[Family]
    units: np.ndarray  # their positions in the layer
    edges: np.ndarray  # see `Family`


@cache
def _count_states(family: str, n_units: int) -> float:
    return FAMILIES[family].count_states(np.array([0, n_units]))


class Layout:
    """Units are in the order of their columns. Only a categorical column has more than one."""

    def __init__(
        self, families: Sequence[str] | np.ndarray, sizes: Sequence[int] | None = None
    ) -> None:
        self.families = np.array(families, dtype=str)
        self.sizes = np.ones(len(families), np.int64) if sizes is None else np.array(sizes)
        self.edges = np.append(0, np.cumsum(self.sizes))
        self.width = int(self.edges[-1])
        self.blocks = [self._block(name) for name in FAMILIES if name in self.families]
        self.blocks = self.blocks or [self._block("bernoulli")]  # a layer may have no units
        self.binary = all(block.family.binary for block in self.blocks)
        self.continuous = any(block.family.continuous for block in self.blocks)
        self.parameters = {n: p for b in self.blocks for n, p in b.family.parameters.items()}
        self.only_bernoulli = all(block.family is Bernoulli for block in self.blocks)
        self.only_categorical = all(block.family is Categorical for block in self.blocks)
        self.two_valued = len(self.blocks) == 1 and self.blocks[0].family.two_valued
        self.has_bits = self.binary or self.two_valued  # whether a bit can hold each unit

    @classmethod
    def uniform(cls, family: str, width: int) -> "Layout":
        return cls(np.full(width, family))

    def __add__(self, other: "Layout") -> "Layout":
        return Layout([*self.families, *other.families], [*self.sizes, *other.sizes])

    @property
    def family(self) -> str:
        """The first column's, and so that of a whole hidden layer."""
        return str(self.families[0]) if self.width else "bernoulli"

    @property
    def off(self) -> float:
        """The lower value of the units, if the layout `has_bits`."""
        return self.blocks[0].family.support[0]

    def take(self, columns: np.ndarray | list[int] | slice) -> "Layout":
        return Layout(self.families[columns].tolist(), self.sizes[columns].tolist())

    def units_of(self, family: str) -> np.ndarray:
        return np.flatnonzero((self.families == family).repeat(self.sizes))

    def _block(self, family: str) -> Block:
        edges = np.append(0, np.cumsum(self.sizes[self.families == family]))
        return Block(family, FAMILIES[family], self.units_of(family), edges)

    @cached_property
    def mix(self) -> Mix | None:
        if any(block.name not in MIXABLE for block in self.blocks):
            return None
        columns = [np.flatnonzero(self.families == name) for name in MIXABLE]
        spans = self.edges[np.concatenate(columns)[:, None] + np.arange(2)]
        return Mix(spans, np.cumsum([0, *map(len, columns)]))

    def initial_parameters(self, *, scales: bool = True) -> dict[str, np.ndarray]:
        """The families' parameters. A unit whose family lacks one has zero there."""
        values = {name: np.zeros(self.width, np.float32) for name in self.parameters}
        for block in self.blocks:
            for name, parameter in block.family.parameters.items():
                values[name][block.units] = parameter.initial
        return {n: x for n, x in values.items() if scales or not self.parameters[n].is_scale}

    def least_precision(self, learnt: FamilyParameters) -> Array:
        """That of each unit's wider tail, in a layer with continuous units. Others have 0."""
        values = {**self.initial_parameters(), **learnt}
        return reduce(np.minimum, (x for n, x in values.items() if self.parameters[n].is_precision))

    def base_field(self, means: np.ndarray, n_rows: float) -> np.ndarray:
        """The bias of independent columns with these means."""
        field = np.empty(self.width)
        for _, family, units, edges in self.blocks:
            field[units] = family.base_field(means[units].astype(np.float64), n_rows, edges)
        return field

    @cached_property
    def n_states(self) -> float:
        """Infinite where there are too many to number."""
        counts = [block.family.count_states(block.edges) for block in self.blocks]
        return math.prod(counts) if max(counts) < 2**32 else np.inf

    @cached_property
    def n_values(self) -> np.ndarray:
        """How many states each column has; infinite for a continuous one."""
        pairs = zip(self.families.tolist(), self.sizes.tolist(), strict=True)
        return np.array([_count_states(name, size) for name, size in pairs], float)

    def states(self, codes: np.ndarray) -> np.ndarray:
        """The states with these numbers, which are below `n_states`."""
        if len(self.blocks) == 1:
            return self.blocks[0].family.states(codes, self.edges)
        states = np.empty((len(codes), self.width), np.float32)
        for _, family, units, edges in self.blocks:
            codes, own = np.divmod(codes, family.count_states(edges))
            states[:, units] = family.states(own, edges)
        return states

    def pack(self, backend: Backend, states: np.ndarray) -> States:
        """Dense states, in the form in which this layer's draws come."""
        if self.binary:
            return backend.draw_from_rows(states, np.arange(len(states)), 0)
        return backend.states(states)

    def binarize(self, backend: Backend, values: np.ndarray, key: Key) -> States:
        """States for rows of data, with each grey Bernoulli value taken as a probability."""
        if self.binary:
            return backend.draw_from_rows(values, np.arange(len(values)), key)
        if self.blocks[0].family is Bernoulli:
            units, values = self.blocks[0].units, values.copy()
            values[:, units] = backend.uniforms(key, len(values), len(units)) < values[:, units]
        return backend.states(values)
