"""One update, up the mean over documents of the log-likelihood a word.

Dividing by the length bounds each document's pull, however long it is. The model's side comes
from persistent chains at the corpus's own lengths. As those are inverse temperatures, chains of
different lengths swap states, which is parallel tempering at no extra cost.
"""

import math

import numpy as np
from scipy.special import entr, expit, logit

from harmonium._engine.backends.protocol import Phases, Sides
from harmonium._engine.keys import Key, fold, generator
from harmonium._engine.machine import Machine, Parameters
from harmonium._engine.topics.documents import Corpus
from harmonium._engine.topics.flips import FROZEN, MOST_BOLDNESS, Chains, Flips, adapted
from harmonium._engine.topics.model import codes
from harmonium._engine.topics.peaks import Scouts
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.negative import of_all_members, of_this_member
from harmonium._engine.training.optimizers import Optimizer, Saved
from harmonium._engine.training.recipe import Recipe

_ACTIVITY_MEMORY = 0.99
_ADAPTATION = 0.05
_SHORTEST_HELPER = 2.0
# Where many units start on, each learns a contrast of several subjects. That predicts no better,
# and its top words are hard to read.
_FIRST_ACTIVE = 2.5  # units


def initial_parameters(corpus: Corpus, n_hidden: int, key: Key) -> Parameters:
    """The unigram model, with weights too small to saturate a typical document's code."""
    spread = min(0.01, 0.1 / math.sqrt(corpus.typical_length))
    weights = spread * generator(key).standard_normal((len(corpus.unigram), n_hidden))
    mean_input = np.einsum("w,wh->h", corpus.frequencies, weights)
    field = logit(np.clip(_FIRST_ACTIVE / n_hidden, 0.05, 0.5))
    hidden_bias = field / corpus.typical_length - mean_input
    return Parameters(weights, np.log(corpus.unigram), hidden_bias)


class TopicLearner:
    """Trains `machine` in place. `saved` is what an earlier learner's `saved()` returned."""

    def __init__(self, machine: Machine, recipe: Recipe, corpus: Corpus, saved: Saved) -> None:
        self.machine, self._recipe, self._corpus = machine, recipe, corpus
        self._backend = backend = machine.backend
        saved = of_this_member(saved)
        self._optimizer = Optimizer(backend, recipe, saved)
        self._scouts = Scouts(machine, saved)
        self._lengths, self._shares = _ladder(corpus, recipe.n_chains)
        n_chains = len(self._lengths)
        self._hidden = backend.array(saved.get("chains", np.zeros((n_chains, machine.n_hidden))))
        self._boldness = backend.array(saved.get("boldness", np.full(n_chains, MOST_BOLDNESS)))
        self._frequencies = backend.array(corpus.frequencies)
        self._activity = backend.array(saved.get("activity", np.full(machine.n_hidden, 0.5)))

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        machine, optimizer, corpus = self.machine, self._optimizer, self._corpus
        phases = self.phases(batch, key)
        optimizer.begin(rate_factor)
        offsets = Sides(self._frequencies, self._activity)
        sums, shifts = optimizer.move_weights("weights", machine.weights, phases, offsets)
        word_bias, hidden_bias = machine.visible.bias, machine.hidden.bias
        # One more sighting of every word, or an unseen word's chance would fall without end.
        expected = (self._frequencies - sums.visible) * machine.n_visible
        optimizer.move("visible", word_bias, sums.visible + (1 - expected) / corpus.evidence)
        word_bias -= shifts.visible
        step = optimizer.move("hidden", 0 * hidden_bias, sums.hidden)
        hidden_bias += step * self._bias_scale - shifts.hidden

    @property
    def _bias_scale(self) -> float:
        """A length multiplies the hidden bias, so that needs shorter steps than a weight."""
        return 0.1 / math.sqrt(min(self._corpus.typical_length, FROZEN))

    def phases(self, batch: Batch, key: Key) -> Phases:
        """The batch, the chains and the scouts, weighted so that their sum is the gradient."""
        backend, mass = self._backend, float(batch.weights.sum())
        hidden = codes(self.machine, batch.states, self._corpus.documents.lengths[batch.positions])
        latest = backend.weighted_sum(hidden, backend.array(batch.weights / mass))
        self._optimizer.track(self._activity, latest, _ACTIVITY_MEMORY)
        counted = np.flatnonzero(self._shares)
        chains = self._advance(fold(key, "chains")).take(counted)
        peaks = self._scouts.advance(_ceiling(chains, self._lengths[counted]), fold(key, "scouts"))
        shares = (1 - peaks.row_weights.sum()) * self._shares[counted]
        return Phases(
            backend.stack([batch.states, chains.words, peaks.visible]),
            backend.stack([hidden, chains.hidden, peaks.hidden]),
            backend.array(
                np.concatenate([batch.weights, -mass * shares, -mass * peaks.row_weights])
            ),
        )

    def _advance(self, key: Key) -> Chains:
        flips, lengths = Flips(self.machine), self._backend.array(self._lengths)
        chains = flips.chains_at(self._hidden)
        for move in range(self._recipe.n_gibbs_steps):
            harmony = np.asarray(chains.harmony)
            chains = chains.take(_swapped(harmony, self._lengths, fold(key, 2 * move)))
            accepted = flips.move(chains, lengths, self._boldness, fold(key, 2 * move + 1))
            self._boldness = adapted(self._boldness, self._backend.array(accepted), _ADAPTATION)
        self._hidden = chains.hidden
        return chains

    def saved(self) -> Saved:
        own = {"chains": self._hidden, "boldness": self._boldness, "activity": self._activity}
        copies = {name: np.array(values) for name, values in own.items()}
        return of_all_members(copies | self._scouts.saved()) | self._optimizer.saved()


def _ceiling(chains: Chains, lengths: np.ndarray) -> float:
    """The harmony at which a single state would start to matter to the longer documents.

    It would equal all others at their harmony plus their entropy a word. Half of that entropy
    leaves room for many such states.
    """
    longer = slice(3 * len(lengths) // 4, None)
    fields = np.abs(lengths[longer, None] * np.asarray(chains.gains[longer]))
    entropy = (entr(expit(fields)) + entr(expit(-fields))).sum(axis=1)
    return float(np.mean(np.asarray(chains.harmony[longer]) + 0.5 * entropy / lengths[longer]))


def _ladder(corpus: Corpus, n_chains: int) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's length, in rising order, and its share of the gradient.

    Helpers have no share. They reach down to lengths at which chains move freely, and fill gaps.
    """
    own = corpus.length_quantiles(n_chains).clip(max=FROZEN)
    helpers = np.geomspace(_SHORTEST_HELPER, own[-1], n_chains // 3, endpoint=False)
    lengths = np.concatenate([own, helpers])
    order = np.argsort(lengths, kind="stable")
    return lengths[order], (order < n_chains) / n_chains


def _swapped(harmony: np.ndarray, lengths: np.ndarray, key: Key) -> np.ndarray:
    """The chain that each place on the ladder takes, after offers between near and far places."""
    places = np.arange(len(lengths))
    order, random = places.copy(), generator(key)
    for gap in 1, 4, 16:
        lower = places[:-gap][(places[:-gap] + random.integers(2 * gap)) // gap % 2 == 0]
        upper = lower + gap
        gain = (lengths[upper] - lengths[lower]) * (harmony[order[lower]] - harmony[order[upper]])
        agreed = -random.standard_exponential(len(lower)) < gain
        lower, upper = lower[agreed], upper[agreed]
        order[lower], order[upper] = order[upper], order[lower]
    return order
