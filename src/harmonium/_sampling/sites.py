"""Gibbs sampling of units that are coupled to each other, one column at a time.

    p(x) ∝ exp(outside · x + beta * x'Jx / 2)

The units are binary, spins or categorical. J is symmetric, and zero within each column. A column
takes the value whose field plus noise is largest, so an infinite outside field holds it fixed.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self, cast

import numpy as np

from harmonium._backends.protocol import (
    Array,
    Backend,
    Moments,
    Pairs,
    Sites,
    States,
    UpdateRule,
    Weights,
)
from harmonium._common.keys import Key
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class Couplings:
    """J on one back end."""

    backend: Backend
    layout: Layout
    weights: Weights

    @classmethod
    def on(cls, backend: Backend, layout: Layout, values: Array) -> Self:
        return cls(backend, layout, backend.weights(values, both_ways=False))

    def sites_at(self, states: Array) -> Sites:
        """From dense states."""
        zeros = self.backend.array(np.zeros(self.layout.width))
        return Sites(states, self.backend.project(self.packed(states), self.weights.up, zeros))

    def packed(self, states: Array) -> States:
        """Dense states, as bits if those are quicker to multiply."""
        bits = self.backend.packed(states)
        return states if bits is None else bits

    def sweep(self, sites: Sites, outside: Array, beta: float | Array, keys: list[Key]) -> Sites:
        """Draw each column in turn, once for each key. The sites given are left as they are.

        `outside` and `beta` are each one for all chains, or one for each.
        """
        backend, edges, spans = self.backend, self.layout.edges, self._spans
        swept = backend.sweep_sites(sites, self.weights, (edges, spans), outside, beta, keys)
        if swept is not None:
            return swept
        states, lateral = backend.array(sites.states), sites.lateral
        matrix, betas = (
            backend.copy_of(self.weights),
            backend.array(cast(Array, beta)).reshape(-1, 1),
        )
        for key in keys:
            u = backend.uniforms(key, *states.shape)
            noise = np.log(np.where(spans > 0, u / (1 - u), -1 / np.log(u))) / spans.clip(1)
            noisy = outside + noise
            for start, stop in pairwise(edges.tolist()):
                scores = noisy[:, start:stop] + betas * lateral[:, start:stop]
                if span := float(spans[start]):
                    new = 1 - span * backend.array(scores <= 0)
                else:
                    new = backend.array(scores.argmax(1)[:, None] == np.arange(stop - start))
                rows = backend.matrix(matrix[start:stop])
                lateral = backend.project(new - states[:, start:stop], rows, lateral)
                states[:, start:stop] = new
        return Sites(states, lateral)

    def ascend(self, moments: Moments, rule: UpdateRule, pairs: Pairs) -> None:
        """Move J along the weighted sum of `(x - means)(x - means)'`. Only on the CPU."""
        columns = np.arange(len(self.layout.sizes)).repeat(self.layout.sizes)
        if not self.backend.ascend_couplings(self.weights, moments, rule, pairs, columns):
            centred, matrix = pairs.states - pairs.means, self.weights.up
            gradient = np.einsum("ru,rv->uv", centred * pairs.row_weights[:, None], centred)
            l1 = np.outer(pairs.l1_roots, pairs.l1_roots) / (1 + 2 * np.abs(matrix))
            gradient = (gradient + gradient.T) / 2 - l1 * np.sign(matrix)
            gradient *= columns[:, None] != columns
            self.backend.update(matrix, gradient, moments, rule)

    @cached_property
    def _spans(self) -> np.ndarray:
        """The distance between each unit's two values; 0 for a category."""
        spans = np.zeros(self.layout.width, np.float32)
        for block in filter(lambda block: block.family.two_valued, self.layout.blocks):
            spans[block.units] = 1 - block.family.support[0]
        return spans
