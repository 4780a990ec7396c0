"""The replicated softmax against sums over every sequence of words, or every hidden state."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

from harmonium import RBMTopicModel
from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.numpy import NumpyBackend
from harmonium._machine import Parameters
from harmonium._models.replicated_softmax import partition, training
from harmonium._models.replicated_softmax.documents import Corpus, Documents
from harmonium._models.replicated_softmax.fitted import FittedTopics
from harmonium._models.replicated_softmax.model import LengthLadder, one_word_machine, swap_lengths
from harmonium._training.batches import Batches
from harmonium._training.dataset import Dataset
from harmonium._tuning.topics import TopicSettings, topic_config

TINY = np.array([[1, 0, 0], [0, 2, 0], [2, 0, 1], [1, 1, 3]])


def drawn(n_words, n_hidden, spread=0.7):
    rng = np.random.default_rng(0)
    shapes = (n_words, n_hidden), n_words, n_hidden
    return Parameters(*(rng.normal(0, spread, shape) for shape in shapes))


def model_of(parameters):
    model = RBMTopicModel(len(parameters.hidden_bias))
    model._set_fitted(FittedTopics(parameters, parameters.weights.T))
    return model


def bits(n):
    return np.array(list(product([0.0, 1.0], repeat=n)))


def log_joint(parameters, counts):
    """Less log Z, with a row for each document and a column for each hidden state."""
    W, b, a, *_ = parameters
    states = bits(len(a))
    return counts @ W @ states.T + (counts @ b)[:, None] + np.outer(counts.sum(axis=1), states @ a)


def every_document(n_words, length):
    return np.eye(n_words)[list(product(range(n_words), repeat=length))].sum(axis=1)


def log_z(parameters, length):
    return logsumexp(log_joint(parameters, every_document(len(parameters.weights), length)))


def score(parameters, counts):
    lengths = counts.sum(axis=1)
    totals = [log_z(parameters, length) for length in lengths]
    return np.mean((logsumexp(log_joint(parameters, counts), axis=1) - totals) / lengths)


def hidden_chances(parameters, length):
    joint = log_joint(parameters, every_document(len(parameters.weights), length))
    return softmax(logsumexp(joint, axis=0))


def test_codes_and_perplexity():
    parameters = drawn(3, 4)
    model, posterior = model_of(parameters), softmax(log_joint(parameters, TINY), axis=1)
    assert_allclose(model.transform(TINY), posterior @ bits(4), rtol=1e-12)
    assert model.score(TINY) == pytest.approx(score(parameters, TINY), rel=1e-12)
    assert model.perplexity(TINY) == pytest.approx(np.exp(-score(parameters, TINY)), rel=1e-12)


@pytest.mark.parametrize("n_hidden", [3, 40])
def test_zero_parameters_guess_uniformly(n_hidden):
    model, counts = model_of(drawn(3, n_hidden, spread=0)), np.vstack([TINY, [10**6, 0, 5]])
    assert model.perplexity(counts, n_temperatures=20) == pytest.approx(3, rel=1e-5)


def test_the_mean_ais_weight_is_z_at_every_length(monkeypatch):
    monkeypatch.setattr(partition, "_annealing_lengths", lambda n: np.array([0.0, 1, 3, 5]))
    monkeypatch.setattr(partition, "_N_GROUPS", 40)
    parameters = drawn(3, 4)
    annealed = partition.anneal_lengths(one_word_machine(NumbaBackend(), parameters), 4, 40_000, 0)
    ratios = np.exp(annealed.estimates[:, 1:] - [log_z(parameters, n) for n in (1, 3, 5)])
    errors = ratios.std(axis=0, ddof=1) / np.sqrt(len(ratios))
    assert (abs(ratios.mean(axis=0) - 1) < 4 * errors).all()
    assert errors.max() < 0.01


@pytest.mark.slow
def test_perplexity_by_ais_is_near_the_enumerated_one(quick, counts):
    model = quick(n_components=17).fit(counts)
    for some in counts, counts[:1] * 10_000:
        by_ais, exact = (model.perplexity(some, n_temperatures=n) for n in (None, 1024))
        assert by_ais != exact
        assert by_ais == pytest.approx(exact, rel=0.005)


def test_too_short_an_ais_run_is_noticed():
    with pytest.warns(UserWarning, match=r"unreliable.*n_temperatures=20\)"):
        model_of(drawn(3, 30)).perplexity(TINY * 10, n_temperatures=2)


def test_flips_and_swaps_keep_the_exact_distribution(backend):
    parameters, rng = drawn(3, 3, spread=0.4), np.random.default_rng(1)
    chances = {length: hidden_chances(parameters, length) for length in (1, 3, 6)}
    lengths = np.tile(list(chances), 10_000)
    start = np.column_stack([rng.choice(8, 10_000, p=p) for p in chances.values()]).ravel()
    ladder = LengthLadder(one_word_machine(backend, parameters), backend.array([0.8]), 1e-3)
    chains = ladder.chains_at(backend.array(bits(3)[start]))
    for key in range(0, 10, 2):
        chains = ladder.sweep(swap_lengths(ladder, chains, lengths, key), lengths, key + 1)
    assert float(ladder.proposal_scale[0]) > 0.8  # so more than half of the moves were accepted
    end = (np.asarray(chains.hidden) @ [4, 2, 1]).astype(int)
    for length, p in chances.items():
        assert chisquare(np.bincount(end[lengths == length]), 10_000 * p).pvalue > 1e-3


@pytest.mark.slow
def test_the_mean_sampled_gradient_is_that_of_the_score(monkeypatch):
    monkeypatch.setattr(training, "_ceiling", lambda *_: 1e9)  # no penalty on peaks
    parameters, backend = drawn(3, 2), NumpyBackend()
    data = Dataset(Documents(sparse.csr_array(TINY.astype(float))))
    corpus = Corpus(data)
    monkeypatch.setattr(training, "_N_CHAINS", 400)
    config = topic_config(TopicSettings(n_components=2), corpus, 4)
    trainer = training.TopicLearner(one_word_machine(backend, parameters), config, corpus, {})
    batch = next(Batches(data, 4, backend, drawn=False).epoch(0))[0]

    def sampled(key):
        words, hidden, weights = trainer.phases(batch, key)
        return [*(words.T * weights @ hidden).flat, *(weights @ words), *(weights @ hidden)]

    def moved(step):
        W, b, a, *_ = parameters
        return score(Parameters(W + step[:6].reshape(3, 2), b + step[6:9], a + step[9:]), TINY)

    exact = [(moved(step) - moved(-step)) / 2e-5 for step in 1e-5 * np.eye(11)]
    # Successive draws are correlated, so the error comes from the means of runs of them.
    runs = np.reshape([sampled(key) for key in range(420)][20:], (20, 20, 11)).mean(axis=1)
    errors = runs.std(axis=0, ddof=1) / np.sqrt(len(runs))
    assert (abs(runs.mean(axis=0) - exact) < 4 * errors).all()
    assert errors.max() < 0.003


def test_a_peak_that_no_chain_reaches_is_found_and_pushed_down():
    """With all 40 units on, the model says only word 0; with up to 30 on, each one costs."""
    weights = np.zeros((3, 40))
    weights[0] = 1
    parameters = Parameters(weights, np.array([-30.0, 0, 0]), np.full(40, -0.2))
    machine, peak = one_word_machine(NumpyBackend(), parameters), 40 - 30 - 8
    annealed = partition.anneal_lengths(machine, 50, 8, 0)
    assert annealed.log_z(np.array([1000.0])) == pytest.approx(1000 * peak, rel=1e-3)
    chains = training.SearchChains(machine, {})
    pushed = [chains.advance(1.0, key) for key in range(3)][-1]
    assert pushed.row_weights.any()
    assert_allclose(pushed.hidden[pushed.row_weights > 0], 1)
