"""Double-ReLU units (Tubiana, Cocco and Monasson 2019): a rectified unit on each side of zero.

`U(x) = -bias x + kink |x| + precision x² / 2`, with one precision above zero and one below. They
start as Gaussian units. A positive kink makes one ignore weak inputs, and a negative one makes it
switch between two values.
"""

from typing import ClassVar

import numpy as np

from harmonium._backends.protocol import Array, DoubleReluShape, Sides, States
from harmonium._common.keys import Key, fold
from harmonium._units.family import Family, Parameter
from harmonium._units.gaussian import grid_around

_PRECISION = Parameter(1.0, limits=(0.1, 400.0), is_precision=True)


class DoubleRelu(Family):
    support = (-np.inf, np.inf)
    continuous = True
    parameters: ClassVar = {
        "kink": Parameter(0.0),
        "precision_above": _PRECISION,
        "precision_below": _PRECISION,
    }

    def mean(self, field: Array) -> Array:
        share, above, below, _ = self._sides(field)
        return share * (above + below) - below

    def variance(self, field: Array, means: Array) -> Array:
        return np.maximum(sum(self._squares(field, self._sides(field))) - means * means, 0)

    def draw(self, field: Array, key: Key) -> States:
        side_key = fold(key, "side")
        drawn = self.backend.double_relu_draw(
            field, DoubleReluShape(**self.values), (side_key, key)
        )
        if drawn is not None:
            return drawn
        is_above = self.backend.uniforms(side_key, *field.shape) < self._sides(field).share
        own_field, spread = (np.where(is_above, *x) for x in (self._fields(field), self._spreads))
        sizes = self.backend.rectified_draw(own_field, spread, key)
        return np.where(is_above, sizes, -sizes)

    def log_normalizer(self, field: Array) -> Array:
        sums = self.backend.double_relu_log_mass(field, DoubleReluShape(**self.values))
        return self._sides(field).log_mass if sums is None else sums

    def statistics(self, states: Array) -> dict[str, Array]:
        return {
            "kink": -np.abs(states),
            "precision_above": np.maximum(states, 0) ** 2 / -2,
            "precision_below": np.minimum(states, 0) ** 2 / -2,
        }

    def mean_statistics(self, field: Array) -> dict[str, Array]:
        share, above, below, _ = sides = self._sides(field)
        square_above, square_below = self._squares(field, sides)
        return {
            "kink": share * (below - above) - below,
            "precision_above": square_above / -2,
            "precision_below": square_below / -2,
        }

    def alternatives(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        narrowest = min(float(spread[0]) for spread in self._spreads)
        return grid_around(values, narrowest / 16)  # the kink needs a fine grid

    @staticmethod
    def base_field(means: np.ndarray, n_rows: float, edges: np.ndarray) -> np.ndarray:
        return means

    @property
    def _spreads(self) -> tuple[Array, Array]:
        return self.values["precision_above"] ** -0.5, self.values["precision_below"] ** -0.5

    def _fields(self, field: Array) -> tuple[Array, Array]:
        """On the size of the state, above zero and below it."""
        return field - self.values["kink"], -field - self.values["kink"]

    def _sides(self, field: Array) -> Sides:
        return self.backend.rectified_pair(self._fields(field), self._spreads)

    def _squares(self, field: Array, sides: Sides) -> tuple[Array, Array]:
        """What each side adds to the mean square."""
        (field_above, field_below), (share, above, below, _) = self._fields(field), sides
        return (
            share * (1 + field_above * above) / self.values["precision_above"],
            (1 - share) * (1 + field_below * below) / self.values["precision_below"],
        )
