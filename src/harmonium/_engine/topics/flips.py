"""Metropolis moves on the hidden units, with the words summed out.

A move costs the same at any length, and the length need not be whole. Gibbs steps would have to
draw every word, and those words then hold the hidden units where they are.
"""

from typing import NamedTuple

import numpy as np

from harmonium._engine.backends.protocol import Array
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine
from harmonium._engine.topics.model import words_and_harmony

# Beyond this length a chain is all but frozen: log Z a word is within `ln 2 / length` a hidden
# unit of its limit.
FROZEN = 10_000.0
MOST_BOLDNESS = 0.9
_LEAST_BOLDNESS = 0.01
_GOOD_ACCEPTANCE = 0.5
_SATURATED = 30.0  # only proposals are clipped, so the moves stay exact


class Chains(NamedTuple):
    hidden: Array
    words: Array  # `p(word | hidden)`
    harmony: Array
    gains: Array  # in harmony, from flipping each unit alone

    def take(self, rows: np.ndarray) -> "Chains":
        return Chains(*(part[rows] for part in self))


class Flips:
    """Valid for as long as the machine's weights stand."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._backend = machine, machine.backend
        weights = machine.parameters().weights.clip(-_SATURATED, _SATURATED)
        # Turning a unit on or off multiplies each word's odds by one of these.
        self._factors = self._backend.matrix(np.exp(np.hstack([weights, -weights])))
        self._no_bias = self._backend.array(np.zeros(2 * machine.n_hidden))

    def chains_at(self, hidden: Array) -> Chains:
        words, harmony = words_and_harmony(self._machine, hidden)
        ratios = np.log(self._backend.project(words, self._factors, self._no_bias))
        bias = self._machine.hidden.bias
        on, off = ratios[:, : len(bias)] + bias, ratios[:, len(bias) :] - bias
        return Chains(hidden, words, harmony, on + hidden * (off - on))

    def move(self, chains: Chains, lengths: Array, boldness: Array, key: Key) -> Array:
        """Move the chains in place, and give which of them did.

        Each unit is offered a flip with `boldness` times its chance given the other units.
        """
        backend = self._backend
        forth = self._chances(chains, lengths, boldness)
        flipped = backend.uniforms(fold(key, 0), *forth.shape) < forth
        offered = self.chains_at(abs(chains.hidden - flipped))
        back = self._chances(offered, lengths, boldness)
        odds = np.where(flipped, back / forth, (1 - back) / (1 - forth))
        log_ratio = lengths * (offered.harmony - chains.harmony) + np.log(odds).sum(axis=1)
        accepted = np.log(backend.uniforms(fold(key, 1), len(odds), 1)[:, 0]) < log_ratio
        for own, new in zip(chains, offered, strict=True):
            own[accepted] = new[accepted]
        return accepted

    def _chances(self, chains: Chains, lengths: Array, boldness: Array) -> Array:
        field = (lengths[:, None] * chains.gains).clip(-_SATURATED, _SATURATED)
        return boldness[:, None] * self._machine.hidden.mean(field)


def adapted(boldness: Array, acceptance: Array, rate: float) -> Array:
    """Units interact, so flipping many at once is refused; flipping few is slow."""
    changed = boldness * np.exp(rate * (acceptance - _GOOD_ACCEPTANCE))
    return changed.clip(_LEAST_BOLDNESS, MOST_BOLDNESS)
