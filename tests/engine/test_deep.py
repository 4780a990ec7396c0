"""Back-propagation, the label gradient, the bound and wake-sleep, against exact answers."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Oracle, all_states, codes, follows, has_mean
from samples import PLAIN
from scipy.special import expit, log_expit, log_softmax, logsumexp

from harmonium._backends.device import Device
from harmonium._common.keys import fold
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._data.targets import Classes
from harmonium._machine import Machine, Parameters
from harmonium._models.deep.belief_network import BeliefNetwork, BeliefParameters, WakeSleepLearner
from harmonium._models.deep.feed_forward import (
    BackpropLearner,
    Dropout,
    FeedForwardNetwork,
)
from harmonium._models.deep.link import Link, LinkParameters
from harmonium._models.deep.semi_supervised import (
    BALANCE_WEIGHT,
    ENTROPY_WEIGHT,
    SemiSupervisedLearner,
)
from harmonium._models.rbm import drawing
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.labels import LabelledLearner, Objective, classify
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._rows import BernoulliRows, ColumnStack
from harmonium._training.batches import Batch
from harmonium._training.dataset import Dataset
from harmonium._units.layout import Layout

SHARES = np.arange(1.0, 7) / 21


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def gradient(score, arrays):
    """By central differences."""
    centre, edges = flat(arrays), np.cumsum([array.size for array in arrays])[:-1]

    def at(vector):
        parts = zip(np.split(vector, edges), arrays, strict=True)
        return score([part.reshape(array.shape) for part, array in parts])

    return np.array([(at(centre + x) - at(centre - x)) / 2e-5 for x in 1e-5 * np.eye(len(centre))])


def random_link(rng, n_sources, n_targets):
    return LinkParameters(rng.normal(size=(n_sources, n_targets)), rng.normal(size=n_targets))


# For each kind of output: its layout, and some targets.
OUTPUTS = {
    "classes": (Layout(["categorical"], [3]), np.eye(3)[[0, 1, 2, 2, 1, 0]]),
    "numbers": (Layout.uniform("gaussian", 3), np.arange(18).reshape(6, 3) / 9),
    "chances": (Layout.uniform("bernoulli", 3), np.arange(18).reshape(6, 3) / 18),
}
ACTIVATIONS = {"bernoulli": expit, "spin": np.tanh, "gaussian": lambda field: field}


def log_probabilities(output, targets, field):
    if output == "classes":
        return targets * log_softmax(field, axis=1)
    if output == "numbers":
        return -((targets - field) ** 2) / 2
    return targets * log_expit(field) + (1 - targets) * log_expit(-field)


def feed_forward(backend, arrays, layouts):
    parts = zip(map(LinkParameters, arrays[::2], arrays[1::2]), layouts, strict=True)
    return FeedForwardNetwork(backend, [Link.on(backend, *x, both_ways=True) for x in parts])


def backprop_step(backend, arrays, layouts, rows, dropout, key=0):
    learner = BackpropLearner(feed_forward(backend, arrays, layouts), PLAIN, dropout, {})
    learner.step(Batch(backend.array(rows), SHARES), 1.0, key)
    return flat(x for link in learner.parameters().links for x in link[:2]) - flat(arrays)


@pytest.mark.parametrize(("output", "middle"), [*zip(OUTPUTS, ACTIVATIONS, strict=True)])
def test_backpropagation_matches_finite_differences(backend, output, middle):
    rng, (layout, targets) = np.random.default_rng(0), OUTPUTS[output]
    inputs = rng.random((6, 4))
    arrays = [x for shape in [(4, 5), (5, 2), (2, 3)] for x in random_link(rng, *shape)[:2]]

    def score(arrays):
        w1, b1, w2, b2, w3, b3 = arrays
        field = ACTIVATIONS[middle](expit(inputs @ w1 + b1) @ w2 + b2) @ w3 + b3
        return SHARES @ log_probabilities(output, targets, field).sum(axis=1)

    layouts = [Layout.uniform("bernoulli", 5), Layout.uniform(middle, 2), layout]
    step = backprop_step(backend, arrays, layouts, np.hstack([inputs, targets]), Dropout())
    assert_allclose(step, gradient(score, arrays), atol=2e-5, rtol=1e-4)


@pytest.mark.slow
def test_dropout_follows_the_gradient_of_the_mean_over_all_masks(backend):
    rng, (layout, targets) = np.random.default_rng(0), OUTPUTS["classes"]
    inputs, shares = rng.random((6, 2)), np.array([0.2, 0.2, 0.4, 0.4])
    arrays = [x for shape in [(2, 2), (2, 3)] for x in random_link(rng, *shape)[:2]]

    def score(arrays):
        w1, b1, w2, b2 = arrays
        total = 0
        for kept in all_states(4):
            first, second = np.split(kept / (1 - shares), 2)
            field = expit(inputs * first @ w1 + b1) * second @ w2 + b2
            chance = np.where(kept, 1 - shares, shares).prod()
            total += chance * SHARES @ log_probabilities("classes", targets, field).sum(axis=1)
        return total

    given = arrays, [Layout.uniform("bernoulli", 2), layout], np.hstack([inputs, targets])
    steps = [backprop_step(backend, *given, Dropout(0.2, 0.4), key) for key in range(300)]
    assert has_mean(steps, gradient(score, arrays))


def test_unlabelled_rows_add_the_gradient_of_their_three_terms(backend, monkeypatch):
    rng, (layout, targets) = np.random.default_rng(0), OUTPUTS["classes"]
    inputs, move = rng.random((6, 4)), rng.normal(size=4) / 4
    arrays = [x for shape in [(4, 5), (5, 3)] for x in random_link(rng, *shape)[:2]]
    layouts = [Layout.uniform("bernoulli", 5), layout]
    network = feed_forward(backend, arrays, layouts)
    seen = []

    def fixed_moves(self, rows, answers, key):
        seen.append(np.array(rows, np.float64))
        return backend.array(np.tile(move, (len(rows), 1)))

    def log_answers(arrays, rows):
        return log_softmax(expit(rows @ arrays[0] + arrays[1]) @ arrays[2] + arrays[3], axis=1)

    def score(changed):
        (rows,), log_p = seen, log_answers(changed, seen[0])
        held, mean = np.exp(log_answers(arrays, rows)), np.exp(log_p).mean(axis=0)
        return (
            SHARES @ (targets * log_answers(changed, inputs)).sum(axis=1)
            + (held * log_answers(changed, rows + move)).sum(axis=1).mean()
            + ENTROPY_WEIGHT * (np.exp(log_p) * log_p).sum(axis=1).mean()
            - BALANCE_WEIGHT * mean @ np.log(3 * mean)
        )

    monkeypatch.setattr(SemiSupervisedLearner, "worst_moves", fixed_moves)
    pool = BernoulliRows(inputs)
    labels = Classes.of(targets.argmax(axis=1), SINGLE_PROCESS)
    labelled = Dataset(ColumnStack(pool, labels.rows(targets.argmax(axis=1), "y", SINGLE_PROCESS)))
    learner = SemiSupervisedLearner(network, PLAIN, Dropout(), {}, labelled, Dataset(pool))
    learner.step(Batch(backend.array(np.hstack([inputs, targets])), SHARES), 1.0, 0)
    step = flat(x for link in learner.parameters().links for x in link[:2]) - flat(arrays)
    assert_allclose(step, gradient(score, arrays), atol=2e-5, rtol=1e-4)


LABELLED = Layout.uniform("bernoulli", 3) + Layout(["categorical"], [3])
LABELLED_STATES = np.array([[*x, *y] for x, y in product(all_states(3), np.eye(3))])


def log_joint(arrays):
    """Of every row of features with every label, and every hidden state."""
    weights, visible_bias, hidden_bias = arrays
    v, h = LABELLED_STATES, all_states(2)
    scores = v @ weights @ h.T + (v @ visible_bias)[:, None] + h @ hidden_bias
    return (scores - logsumexp(scores)).reshape(8, 3, 4)


@pytest.mark.slow
@pytest.mark.parametrize("objective", [Objective(1, 0), Objective(0, 1), Objective(1, 3)], ids=str)
def test_a_labelled_step_follows_its_objective_with_one_label_unknown(backend, objective):
    arrays = Oracle.random(6, 2).parameters
    layouts = LABELLED, Layout.uniform("bernoulli", 2)
    features, labels = np.array([0, 3, 5, 6, 7, 2]), np.array([0, 1, 2, 2, 1, -1])
    rows = np.hstack([all_states(3)[features], np.eye(3)[labels] * (labels >= 0)[:, None]])

    def score(arrays):
        joint = logsumexp(log_joint(arrays), axis=2)[features]
        marginal = logsumexp(joint, axis=1)
        both = np.where(labels >= 0, joint[np.arange(6), labels], marginal)
        return SHARES @ (objective.generative * both + objective.discriminative * (both - marginal))

    p_h = np.exp(log_joint(arrays)).sum(axis=(0, 1))

    def step(key):
        saved = {"chains": np.random.default_rng(key).choice(all_states(2), 1000, p=p_h)}
        machine = Machine.on(backend, Parameters(*arrays), layouts)
        given = machine, PLAIN, rows.mean(axis=0), np.zeros(6), saved
        LabelledLearner(*given, objective=objective).step(
            Batch(backend.array(rows), SHARES), 1.0, key
        )
        return flat(machine.parameters()[:3]) - flat(arrays)

    assert has_mean([step(key) for key in range(300)], gradient(score, arrays))
    posteriors = classify(Machine.on(backend, Parameters(*arrays), layouts), all_states(3))
    assert_allclose(
        posteriors, log_softmax(logsumexp(log_joint(arrays), axis=2), axis=1), atol=1e-5
    )


def test_annealed_draws_of_a_class_follow_its_enumerated_distribution(monkeypatch):
    monkeypatch.setattr(drawing, "_MOST_TERMS_TO_SAMPLE_EXACTLY", 0)
    arrays, device = Oracle.random(6, 2).parameters, Device("cpu", 1)
    rbm = FittedRBM((LABELLED, Layout.uniform("bernoulli", 2)), Parameters(*arrays))
    drawn = drawing.draw_of_class(rbm, device, 2, 2000, 0)
    chances = np.exp(log_joint(arrays))[:, 2].sum(axis=1)
    assert (drawn[:, 3:] == [0, 0, 1]).all()
    assert follows(drawn[:, :3], chances / chances.sum())


def random_belief(backend, sizes, seed=0):
    rng = np.random.default_rng(seed)
    pairs = list(pairwise(sizes))
    up = [random_link(rng, *pair) for pair in pairs[:-1]]
    down = [random_link(rng, *pair[::-1]) for pair in pairs[:-1]]
    top = Parameters(*Oracle.random(*pairs[-1], seed=seed).parameters)
    layouts = [tuple(Layout.uniform("bernoulli", n) for n in pair) for pair in pairs]
    return BeliefNetwork.below(Machine.on(backend, top), BeliefParameters(up, down, top), layouts)


def enumerated(belief):
    """The chance of each visible state, and the top's log Z."""
    _, down, top = belief.parameters()
    oracle = Oracle(*top[:3])
    chances = oracle.p_v
    for weights, bias, _ in down[::-1]:
        field, below = all_states(len(weights)) @ weights + bias, all_states(len(bias))
        chances = chances @ np.exp(log_expit(field) @ below.T + log_expit(-field) @ (1 - below).T)
    return chances / chances.sum(), oracle.log_z


@pytest.mark.parametrize("sizes", [(4, 3, 2), (4, 3, 3, 2)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_never_exceeds_the_likelihood(backend, sizes, seed):
    belief = random_belief(backend, sizes, seed)
    chances, log_z = enumerated(belief)
    assert (belief.bound(backend.array(all_states(4)), 0) - log_z < np.log(chances)).all()


def test_the_bound_is_tight_where_the_top_is_the_first_layer_upside_down(backend):
    oracle = Oracle.random()
    weights, visible_bias, hidden_bias = oracle.parameters
    stack = [Parameters(*oracle.parameters), Parameters(weights.T, hidden_bias, visible_bias)]
    layouts = [tuple(Layout.uniform("bernoulli", n) for n in x.weights.shape) for x in stack]
    belief = BeliefNetwork.below(
        Machine.on(backend, stack[1]), BeliefParameters.untied(stack), layouts
    )
    bound = belief.bound(backend.array(oracle.v), 0) - oracle.log_z
    assert_allclose(bound, np.log(oracle.p_v), atol=1e-4)


@pytest.mark.slow
def test_the_sampled_bound_has_the_mean_of_the_listed_one(backend, monkeypatch):
    belief, rows = random_belief(backend, (4, 3, 3, 2)), backend.array(all_states(4))
    listed = belief.bound(rows, 0)
    monkeypatch.setattr("harmonium._models.deep.belief_network._MOST_STATES_LISTED", 0)
    assert has_mean([belief.bound(rows, key) for key in range(40)], listed)


def test_ancestral_draws_follow_the_enumerated_distribution(backend):
    belief = random_belief(backend, (4, 3, 3, 2))
    start = Oracle(*belief.top.parameters()[:3]).draw(40_000)
    assert follows(belief.generate(backend.array(start), 1), enumerated(belief)[0])


@pytest.mark.slow
def test_wake_sleep_raises_the_likelihood_and_tightens_the_bound(backend):
    belief, rows = random_belief(backend, (5, 3, 3)), Oracle.random(5, 2, 2.0, seed=3).draw(100)

    def likelihood_and_gap():
        chances, log_z = enumerated(belief)
        likelihood = np.log(chances[codes(rows)]).mean()
        return likelihood, likelihood - (belief.bound(backend.array(rows), 0).mean() - log_z)

    before = likelihood_and_gap()
    config = replace(PLAIN, n_chains=100, learning_rate=0.3)
    top = ContrastiveLearner(belief.top, config, np.full(3, 0.5), np.zeros(3), {})
    learner = WakeSleepLearner(belief, top, {})
    for step in range(600):
        learner.step(Batch(backend.array(rows), np.full(100, 0.01)), 1 - step / 600, fold(0, step))
    likelihood, gap = likelihood_and_gap()
    shares = np.unique(codes(rows), return_counts=True)[1] / len(rows)
    assert before[0] + 1 < shares @ np.log(shares) - 0.3 < likelihood
    assert 0 < gap < before[1] / 3


def test_wake_sleep_centres_the_top_on_the_features_as_they_now_are(backend):
    belief, rows = random_belief(backend, (5, 3, 3)), Oracle.random(5, 2, 2.0, seed=3).draw(100)
    batch, config = Batch(backend.array(rows), np.full(100, 0.01)), replace(PLAIN, n_chains=100)
    top, resumed = (
        ContrastiveLearner(belief.top, config, np.zeros(3), np.zeros(3), {}) for _ in range(2)
    )
    learner = WakeSleepLearner(belief, top, {})
    for step in range(600):
        learner.step(batch, 0.0, fold(0, step))
    means = np.asarray(belief.up[0].mean(batch.states)).mean(axis=0)
    # The running average has the weight of 200 batches; 0.99**600 of its start is left.
    assert_allclose(top.visible_means, means, atol=4 * 0.5 / np.sqrt(200 * 100) + 0.99**600)
    WakeSleepLearner(belief, resumed, learner.state_dict())
    assert_allclose(resumed.visible_means, top.visible_means)
