"""The ladder of document lengths, with Metropolis moves on the hidden units.

The words are summed out, so a move costs the same at any length, whole or not. Gibbs steps would
have to draw every word, and those words then hold the hidden units where they are.
"""

from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold
from harmonium._machine import Machine
from harmonium._models.replicated_softmax.model import words_and_harmony
from harmonium._sampling.ladder import Ladder, Rung

# Beyond this length a chain is all but frozen: log Z a word is within `ln 2 / length` a hidden
# unit of its limit.
FROZEN = 10_000.0
LARGEST_PROPOSAL_SCALE = 0.9
_SMALLEST_PROPOSAL_SCALE = 0.01
_GOOD_ACCEPTANCE = 0.5
_SATURATED = 30.0  # only proposals are clipped, so the moves stay exact


class HiddenChains(NamedTuple):
    hidden: Array
    words: Array  # `p(word | hidden)`
    harmony: Array
    gains: Array  # in harmony, from flipping each unit alone

    def take(self, rows: np.ndarray) -> "HiddenChains":
        return HiddenChains(*(part[rows] for part in self))


class LengthLadder(Ladder[HiddenChains]):
    """Valid for as long as the machine's weights stand.

    A sweep offers each unit a flip, with `proposal_scale` times its probability given the other
    units. That is one number or one for each chain, and it adapts at `adaptation_rate`.
    """

    def __init__(self, machine: Machine, proposal_scale: Array, adaptation_rate: float) -> None:
        self._machine, self._backend = machine, machine.backend
        self.proposal_scale, self._adaptation_rate = proposal_scale, adaptation_rate
        weights = machine.parameters().weights.clip(-_SATURATED, _SATURATED)
        # Turning a unit on or off multiplies each word's odds by one of these.
        self._factors = self._backend.matrix(np.exp(np.hstack([weights, -weights])))
        self._no_bias = self._backend.array(np.zeros(2 * machine.n_hidden))

    def chains_at(self, hidden: Array) -> HiddenChains:
        words, harmony = words_and_harmony(self._machine, hidden)
        ratios = np.log(self._backend.project(words, self._factors, self._no_bias))
        bias = self._machine.hidden.bias
        on, off = ratios[:, : len(bias)] + bias, ratios[:, len(bias) :] - bias
        return HiddenChains(hidden, words, harmony, on + hidden * (off - on))

    def log_ratio(self, chains: HiddenChains, old: Rung, new: Rung) -> Array:
        return (new - old) * np.asarray(chains.harmony)

    def sweep(self, chains: HiddenChains, rung: Rung, key: Key) -> HiddenChains:
        """Moves the chains in place."""
        backend, lengths = self._backend, self._backend.array(np.atleast_1d(rung))
        forth = self._probabilities(chains, lengths)
        flipped = backend.uniforms(fold(key, 0), *forth.shape) < forth
        offered = self.chains_at(abs(chains.hidden - flipped))
        back = self._probabilities(offered, lengths)
        odds = np.where(flipped, back / forth, (1 - back) / (1 - forth))
        log_ratio = lengths * (offered.harmony - chains.harmony) + np.log(odds).sum(axis=1)
        accepted = np.log(backend.uniforms(fold(key, 1), len(odds), 1)[:, 0]) < log_ratio
        for own, new in zip(chains, offered, strict=True):
            own[accepted] = new[accepted]
        self._adapt(accepted)
        return chains

    def _adapt(self, accepted: Array) -> None:
        """Units interact, so flipping many at once is refused; flipping few is slow."""
        is_shared = len(self.proposal_scale) == 1
        rate = float(np.asarray(accepted).mean()) if is_shared else self._backend.array(accepted)
        scale = self.proposal_scale * np.exp(self._adaptation_rate * (rate - _GOOD_ACCEPTANCE))
        self.proposal_scale = scale.clip(_SMALLEST_PROPOSAL_SCALE, LARGEST_PROPOSAL_SCALE)

    def _probabilities(self, chains: HiddenChains, lengths: Array) -> Array:
        field = (lengths[:, None] * chains.gains).clip(-_SATURATED, _SATURATED)
        return self.proposal_scale[:, None] * self._machine.hidden.mean(field)
