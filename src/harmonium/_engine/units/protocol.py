"""What a layer of units provides. No code is written for a pair of families."""

from typing import Protocol

from harmonium._engine.backends.protocol import Array, States
from harmonium._engine.keys import Key


class Units(Protocol):
    """A layer with `p(x) ∝ exp(-self_energy(x) + input · x)`.

    Its *field* is that input plus `bias`, with one row for each state of the other layer.
    """

    @property
    def bias(self) -> Array: ...

    def self_energy(self, states: States) -> Array:
        """`U(x)` for each row."""

    def mean(self, field: Array) -> Array: ...

    def draw(self, field: Array, key: Key) -> States: ...

    def log_normalizer(self, field: Array) -> Array:
        """For each row, the log of the sum over all states. Its derivative is `mean`."""
