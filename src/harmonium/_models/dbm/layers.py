"""Where each layer and each matrix of a deep Boltzmann machine lies in its joint RBM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from harmonium._machine import Parameters
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class Layers:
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
