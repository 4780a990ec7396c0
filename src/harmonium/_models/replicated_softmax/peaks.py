"""Finding the peaks of harmony that chains miss.

Harmony is convex, so it is highest in corners: turn on every unit that likes one word, and the
model says little but that word. No document is near such a state, so neither chains nor AIS come
across it, and yet it can hold nearly all of Z.
"""

import numpy as np

from harmonium._backends.protocol import Array, Phases
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, generator
from harmonium._machine import Machine, Parameters
from harmonium._models.replicated_softmax.model import words_and_harmony
from harmonium._training.optimizers import StateDict

_MOST_STARTS, _MOST_CLIMBS = 2000, 20
_N_CHAINS = 32
_PUSH = 1 / 128  # each chain's greatest share of the gradient: one document's in a usual batch
_RAMP = 0.1  # the excess harmony at which the push reaches that
_HOPE = 3  # a chain goes on if this many climbs like its last would reach the ceiling


class SearchChains:
    """States that climb from corners, one step an update, and stay on peaks that are too high.

    Their push is the gradient of a penalty on harmony above a ceiling. The likelihood has that
    pull too, but it is all or nothing, and it needs a chain on the peak.
    """

    def __init__(self, machine: Machine, state: StateDict) -> None:
        self._machine = machine
        start = np.zeros((_N_CHAINS, machine.n_hidden))
        self._hidden = machine.backend.array(state.get("scouts", start))

    def advance(self, ceiling: float, key: Key) -> Phases:
        """Where the chains stood, and how hard to push each place down."""
        machine, stood = self._machine, self._hidden
        words, harmony = words_and_harmony(machine, stood)
        excess = harmony - ceiling
        self._hidden, gains = _climb(machine, stood, words)
        spent = excess + _HOPE * gains <= 0
        starts = _corners(machine.parameters(), int(spent.sum()), key)
        self._hidden[spent] = machine.backend.array(starts)
        return Phases(words, stood, _PUSH * np.asarray(excess / _RAMP).clip(0, 1))

    def state_dict(self) -> StateDict:
        return {"scouts": np.array(self._hidden)}


def highest_harmony(machine: Machine, key: Key) -> float:
    """The highest found. log Z is at least this times the length."""
    starts = _corners(machine.parameters(), min(machine.n_visible, _MOST_STARTS), key)
    highest = -np.inf
    for block in blocks(len(starts), machine.n_visible):
        hidden = machine.backend.array(starts[block])
        for _ in range(_MOST_CLIMBS):
            words, harmony = words_and_harmony(machine, hidden)
            highest = max(highest, float(harmony.max()))
            hidden, gains = _climb(machine, hidden, words)
            if not len(hidden := hidden[gains > 0]):
                break
    return highest


def _corners(parameters: Parameters, n_corners: int, key: Key) -> np.ndarray:
    """The state that most favours each of some words. Words with high corners are likelier."""
    fields = parameters.weights + parameters.hidden_bias
    heights = parameters.visible_bias + np.maximum(fields, 0).sum(axis=1)
    ranked = np.argsort(-heights - generator(key).gumbel(size=len(heights)))
    return fields[np.resize(ranked, n_corners)] > 0


def _climb(machine: Machine, hidden: Array, words: Array) -> tuple[Array, Array]:
    """The states that best suit `words`; and the least harmony that each gains, by convexity."""
    slopes = machine.hidden_field(words)
    higher = machine.backend.array(slopes > 0)
    return higher, ((higher - hidden) * slopes).sum(axis=1)
