"""The replicated softmax of Salakhutdinov and Hinton (2009).

    E(v, h) = -v'Wh - b·v - D a·h,    for counts v that add up to a length D

A `Machine` with one softmax group is the model of a single word. A longer document multiplies the
field that its word frequencies put on the hidden layer by its length.
"""

from typing import NamedTuple

import numpy as np

from harmonium._backends.protocol import Array, Backend, States
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Machine, Parameters
from harmonium._sampling.ladder import Ladder, Rung
from harmonium._sampling.tempering import exchange
from harmonium._units.layout import Layout

# Beyond this length a chain is all but frozen: log Z a word is within `ln 2 / length` a hidden
# unit of its limit.
FROZEN = 10_000.0
LARGEST_PROPOSAL_SCALE = 0.9
_SMALLEST_PROPOSAL_SCALE = 0.01
_GOOD_ACCEPTANCE = 0.5
_SATURATED = 30.0  # only proposals are clipped, so the moves stay exact
_MOST_STARTS, _MOST_CLIMBS = 2000, 20  # of the search for peaks


def one_word_machine(backend: Backend, parameters: Parameters) -> Machine:
    n_words, n_hidden = parameters.weights.shape
    layouts = Layout(["categorical"], [n_words]), Layout.uniform("bernoulli", n_hidden)
    return Machine.on(backend, parameters, layouts)


def codes(machine: Machine, frequencies: States, lengths: np.ndarray) -> Array:
    """Each hidden unit's probability of being on."""
    return machine.hidden.mean(_hidden_field(machine, frequencies, lengths))


def free_energy(machine: Machine, frequencies: States, lengths: np.ndarray) -> Array:
    """The free energy of each document's words, in any one order."""
    hidden_term = machine.hidden.log_normalizer(_hidden_field(machine, frequencies, lengths))
    return lengths * machine.visible.self_energy(frequencies) - hidden_term


def words_and_harmony(machine: Machine, hidden: Array) -> tuple[Array, Array]:
    """`p(word | h)`, and the *harmony* `a·h + log Σ exp(b + Wh)`.

    Summing out the words leaves `p(h | D) ∝ exp(D * harmony)`, so a length is an inverse
    temperature. Sampling and log Z rest on that, and never draw a word.
    """
    field = machine.visible_field(hidden)
    probabilities, log_totals = machine.backend.softmax(field, machine.visible.layout.edges)
    return probabilities, log_totals - machine.hidden.self_energy(hidden)


def _hidden_field(machine: Machine, frequencies: States, lengths: np.ndarray) -> Array:
    return machine.hidden_field(frequencies) * machine.backend.array(lengths)[:, None]


class HiddenChains(NamedTuple):
    hidden: Array
    words: Array  # `p(word | hidden)`
    harmony: Array
    gains: Array  # in harmony, from flipping each unit alone

    def take(self, rows: np.ndarray) -> "HiddenChains":
        return HiddenChains(*(part[rows] for part in self))


class LengthLadder(Ladder[HiddenChains]):
    """Metropolis moves on the hidden units, for as long as the machine's weights stand.

    The words are summed out, so a move costs the same at any length, whole or not. Gibbs steps
    would have to draw every word, and those words then hold the hidden units where they are.

    A sweep offers each unit a flip, with `proposal_scale` times its probability given the other
    units. That is one number or one for each chain, and it adapts at `adaptation_rate`.
    """

    def __init__(self, machine: Machine, proposal_scale: Array, adaptation_rate: float) -> None:
        self._machine, self._backend = machine, machine.backend
        self.proposal_scale, self._adaptation_rate = proposal_scale, adaptation_rate
        weights = machine.parameters().weights.clip(-_SATURATED, _SATURATED)
        # Turning a unit on or off multiplies each word's odds by one of these.
        self._factors = self._backend.matrix(np.exp(np.hstack([weights, -weights])))
        self._no_bias = self._backend.zeros(2 * machine.n_hidden)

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


def swap_lengths(
    ladder: LengthLadder, chains: HiddenChains, lengths: np.ndarray, key: Key
) -> HiddenChains:
    """Offer swaps between near places on the ladder, then between far ones."""
    places, random = np.arange(len(lengths)), generator(key)
    for distance in 1, 4, 16:
        lower = places[:-distance]
        lower = lower[(lower + random.integers(2 * distance)) // distance % 2 == 0]
        partners, thresholds = places.copy(), np.zeros(len(places))
        partners[lower], partners[lower + distance] = lower + distance, lower
        thresholds[lower] = np.exp(-random.standard_exponential(len(lower)))
        chains, _ = exchange(ladder, chains, lengths, partners, thresholds)
    return chains


def highest_harmony(machine: Machine, key: Key) -> float:
    """The highest harmony that a search finds. log Z is at least this times the length.

    Harmony is convex, so it is highest in corners: turn on every unit that favours one word, and
    the model says little but that word. No document is near such a state, so neither chains nor
    AIS come across it, and yet it can hold nearly all of Z.
    """
    starts = corners(machine.parameters(), min(machine.n_visible, _MOST_STARTS), key)
    highest = -np.inf
    for block in blocks(len(starts), machine.n_visible):
        hidden = machine.backend.array(starts[block])
        for _ in range(_MOST_CLIMBS):
            words, harmony = words_and_harmony(machine, hidden)
            highest = max(highest, float(harmony.max()))
            hidden, gains = climb(machine, hidden, words)
            if not len(hidden := hidden[gains > 0]):
                break
    return highest


def corners(parameters: Parameters, n_corners: int, key: Key) -> np.ndarray:
    """The state that most favours each of some words. Words with high corners are likelier."""
    fields = parameters.weights + parameters.hidden_bias
    heights = parameters.visible_bias + np.maximum(fields, 0).sum(axis=1)
    ranked = np.argsort(-heights - generator(key).gumbel(size=len(heights)))
    return fields[np.resize(ranked, n_corners)] > 0


def climb(machine: Machine, hidden: Array, words: Array) -> tuple[Array, Array]:
    """The states that best suit `words`; and the least harmony that each gains, by convexity."""
    slopes = machine.hidden_field(words)
    higher = machine.backend.array(slopes > 0)
    return higher, ((higher - hidden) * slopes).sum(axis=1)
