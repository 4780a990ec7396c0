"""Ascending the mean over documents of the log-likelihood a word.

Dividing by the length bounds each document's share of the gradient, however long it is. The
negative phase is persistent chains at the corpus's own lengths. As those are inverse temperatures,
chains of different lengths swap states, which is parallel tempering at no extra cost.
"""

import math

import numpy as np
from scipy.special import entr, expit, logit

from harmonium._backends.protocol import PerLayer, Phases
from harmonium._common.keys import Key, fold, generator
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._machine import Machine, Parameters
from harmonium._models.replicated_softmax.documents import Corpus
from harmonium._models.replicated_softmax.fitted import FittedTopics
from harmonium._models.replicated_softmax.model import (
    FROZEN,
    LARGEST_PROPOSAL_SCALE,
    HiddenChains,
    LengthLadder,
    climb,
    codes,
    corners,
    one_word_machine,
    swap_lengths,
    words_and_harmony,
)
from harmonium._models.replicated_softmax.monitor import TopicMonitor
from harmonium._models.replicated_softmax.top_words import WordScorer
from harmonium._training.batches import Batch, Batches
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task
from harmonium._training.optimizers import Optimizer, StateDict, gather_state, own_state
from harmonium._training.run import Run

_ACTIVITY_DECAY = 0.99
_N_CHAINS = 48
_ADAPTATION = 0.05
_SHORTEST_AUXILIARY = 2.0  # a length
_N_SEARCH_CHAINS = 32
_PENALTY = 1 / 128  # a search chain's greatest share of the gradient: one document's in a batch
_HUBER_WIDTH = 0.1  # the excess harmony at which it has that share
_LOOKAHEAD = 3  # it restarts unless this many more steps like its last would reach the ceiling
# Where many units start on, each learns a contrast of several subjects. That predicts no better,
# and its top words are hard to read.
_FIRST_ACTIVE = 2.5  # units


def unigram_parameters(corpus: Corpus, n_hidden: int, key: Key) -> Parameters:
    """The unigram model, with weights too small to saturate a typical document's code."""
    spread = min(0.01, 0.1 / math.sqrt(corpus.typical_length))
    weights = spread * generator(key).standard_normal((len(corpus.unigram), n_hidden))
    mean_input = np.einsum("w,wh->h", corpus.frequencies, weights)
    field = logit(np.clip(_FIRST_ACTIVE / n_hidden, 0.05, 0.5))
    hidden_bias = field / corpus.typical_length - mean_input
    return Parameters(weights, np.log(corpus.unigram), hidden_bias)


class SearchChains:
    """States that climb from corners, one step an update, and stay on peaks that are too high.

    They give the gradient of a Huber penalty on harmony above a ceiling. The likelihood lowers
    such a peak too, but only while one of its own chains is on it.
    """

    def __init__(self, machine: Machine, state: StateDict) -> None:
        self._machine = machine
        start = np.zeros((_N_SEARCH_CHAINS, machine.n_hidden))
        self._hidden = machine.backend.array(state.get("search_chains", start))

    def advance(self, ceiling: float, key: Key) -> Phases:
        """Gives the states before the step, each weighted by the penalty's slope."""
        machine, current = self._machine, self._hidden
        words, harmony = words_and_harmony(machine, current)
        excess = harmony - ceiling
        self._hidden, gains = climb(machine, current, words)
        is_restarted = excess + _LOOKAHEAD * gains <= 0
        starts = corners(machine.parameters(), int(is_restarted.sum()), key)
        self._hidden[is_restarted] = machine.backend.array(starts)
        return Phases(words, current, _PENALTY * np.asarray(excess / _HUBER_WIDTH).clip(0, 1))

    def state_dict(self) -> StateDict:
        return {"search_chains": np.array(self._hidden)}


class TopicLearner:
    """Trains `machine` in place. See `Learner`."""

    def __init__(
        self,
        machine: Machine,
        config: OptimizerConfig,
        corpus: Corpus,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.machine, self.config, self._corpus, self._group = machine, config, corpus, group
        self._backend = backend = machine.backend
        state = own_state(state, group)
        self._optimizer = Optimizer(backend, config, state, group)
        self._search_chains = SearchChains(machine, state)
        self._lengths, self._shares = _chain_lengths(corpus, _N_CHAINS)
        n_chains = len(self._lengths)
        self._hidden = backend.array(state.get("chains", np.zeros((n_chains, machine.n_hidden))))
        self._proposal_scale = backend.array(
            state.get("proposal_scale", np.full(n_chains, LARGEST_PROPOSAL_SCALE))
        )
        self._frequencies = backend.array(corpus.frequencies)
        self._activity = backend.array(state.get("activity", np.full(machine.n_hidden, 0.5)))

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        machine, optimizer, corpus = self.machine, self._optimizer, self._corpus
        phases = self.phases(batch, key)
        optimizer.begin(rate_factor)
        means = PerLayer(self._frequencies, self._activity)
        sums, shifts = optimizer.move_weights("weights", machine.weights, phases, means)
        word_bias, hidden_bias = machine.visible.bias, machine.hidden.bias
        # One more sighting of every word, or an unseen word's probability would fall without end.
        expected = (self._frequencies - sums.visible) * machine.n_visible
        optimizer.move("visible", word_bias, sums.visible + (1 - expected) / corpus.evidence)
        word_bias -= shifts.visible
        step = optimizer.move("hidden", 0 * hidden_bias, sums.hidden)
        # A length multiplies the hidden bias, so that needs shorter steps than a weight.
        hidden_bias += step * (0.1 / math.sqrt(min(corpus.typical_length, FROZEN))) - shifts.hidden

    def phases(self, batch: Batch, key: Key) -> Phases:
        """The batch, the chains and the search chains, weighted to add up to the gradient."""
        backend, mass = self._backend, float(batch.weights.sum())
        hidden = codes(self.machine, batch.states, self._corpus.documents.lengths[batch.positions])
        latest = backend.weighted_sum(hidden, backend.array(batch.weights / mass))
        self._optimizer.track(self._activity, latest, _ACTIVITY_DECAY)
        counted = np.flatnonzero(self._shares)
        chains = self._advance(fold(key, "chains")).take(counted)
        peaks = self._search_chains.advance(
            _ceiling(chains, self._lengths[counted]), fold(key, "scouts")
        )
        shares = (1 - peaks.row_weights.sum()) * self._shares[counted]
        return Phases(
            backend.stack([batch.states, chains.words, peaks.visible]),
            backend.stack([hidden, chains.hidden, peaks.hidden]),
            backend.array(
                np.concatenate([batch.weights, -mass * shares, -mass * peaks.row_weights])
            ),
        )

    def _advance(self, key: Key) -> HiddenChains:
        ladder = LengthLadder(self.machine, self._proposal_scale, _ADAPTATION)
        chains = swap_lengths(ladder, ladder.chains_at(self._hidden), self._lengths, fold(key, 0))
        chains = ladder.sweep(chains, self._lengths, fold(key, 1))
        self._hidden, self._proposal_scale = chains.hidden, ladder.proposal_scale
        return chains

    def parameters(self) -> Parameters:
        return self.machine.parameters()

    def state_dict(self) -> StateDict:
        own = {
            "chains": self._hidden,
            "proposal_scale": self._proposal_scale,
            "activity": self._activity,
        }
        copies = {name: np.array(x) for name, x in own.items()} | self._search_chains.state_dict()
        return gather_state(copies, self._group) | self._optimizer.state_dict()


def _ceiling(chains: HiddenChains, lengths: np.ndarray) -> float:
    """The harmony at which a single state would start to matter to the longer documents.

    One state would outweigh all others at their harmony plus their entropy a word. Adding only
    half of that entropy leaves room for many such states.
    """
    longer = slice(3 * len(lengths) // 4, None)
    fields = np.abs(lengths[longer, None] * np.asarray(chains.gains[longer]))
    entropy = (entr(expit(fields)) + entr(expit(-fields))).sum(axis=1)
    return float(np.mean(np.asarray(chains.harmony[longer]) + 0.5 * entropy / lengths[longer]))


def _chain_lengths(corpus: Corpus, n_chains: int) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's length, in rising order, and its share of the gradient.

    Auxiliary chains have no share. They fill gaps, and reach down to where chains move freely.
    """
    own = corpus.length_quantiles(n_chains).clip(max=FROZEN)
    auxiliary = np.geomspace(_SHORTEST_AUXILIARY, own[-1], n_chains // 3, endpoint=False)
    lengths = np.concatenate([own, auxiliary])
    order = np.argsort(lengths, kind="stable")
    return lengths[order], (order < n_chains) / n_chains


def topic_task(
    start: Parameters,
    corpus: Corpus,
    data: Dataset,
    validation: Dataset | None,
    config: OptimizerConfig,
    n_epochs: int,
    run: Run[FittedTopics],
) -> Task[Parameters, FittedTopics]:
    machine, scorer = one_word_machine(run.backend, start), WordScorer(data)

    def result(now: Snapshot[Parameters]) -> FittedTopics:
        word_scores = scorer.scores(now.parameters.weights)
        return FittedTopics(now.parameters, word_scores, now.history, config.resolved())

    learner = TopicLearner(machine, config, corpus, run.progress.learner, run.group)
    batches = Batches(data, config.batch_size, run.backend, drawn=False)
    return Task(
        learner, TopicMonitor(machine, data, validation, run.key), batches, n_epochs, result
    )
