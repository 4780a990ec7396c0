"""Exact answers, from listing every state of the smaller layer."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium._backends.protocol import States
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, generator
from harmonium._likelihood.partition import LogPartition
from harmonium._machine import Machine
from harmonium._units.layout import Layout

MOST_UNITS = 25


def enumeration_cost(visible: Layout, hidden: Layout) -> float:
    """The number of terms in the sum; infinite where it is out of reach."""
    smaller, larger = sorted((visible, hidden), key=lambda layout: layout.n_states)
    return smaller.n_states * larger.width if smaller.n_states <= 2**MOST_UNITS else np.inf


def exact_log_partition(machine: Machine) -> LogPartition:
    totals = [logsumexp(scores) for scores in _log_marginals(_smaller_first(machine))]
    return LogPartition(float(logsumexp(totals)), 0.0, "exact", np.inf)


def sample_exactly(machine: Machine, n_samples: int, key: Key, beta: float = 1.0) -> States:
    """Independent draws from `p(v)**beta`. Unless `beta` is 1, it lists the visible states."""
    oriented = _smaller_first(machine) if beta == 1 else machine
    scores = np.concatenate(list(_log_marginals(oriented)))
    probabilities = softmax(beta * (scores - scores.max()))
    codes = generator(key).choice(len(probabilities), n_samples, p=probabilities)
    parts = []
    for block in blocks(n_samples, oriented.n_hidden):
        states = _decode(oriented, codes[block])
        if oriented is not machine:
            states = machine.sample_v_from_h(states, fold(key, block.start))
        parts.append(states)
    return machine.backend.stack(parts)


def _smaller_first(machine: Machine) -> Machine:
    visible, hidden = machine.layouts
    may_flip = machine.is_restricted and hidden.n_states < visible.n_states
    return machine.flipped() if may_flip else machine


def _log_marginals(machine: Machine) -> Iterator[np.ndarray]:
    """`-F(v)` for every visible state, in the order of their codes."""
    # Short blocks keep the fields in cache.
    width = max(16 * machine.n_hidden, machine.n_visible)
    for block in blocks(int(machine.visible.layout.n_states), width):
        states = _decode(machine, np.arange(block.start, block.stop))
        yield -np.asarray(machine.free_energy(states))


def _decode(machine: Machine, codes: np.ndarray) -> States:
    return machine.backend.states(machine.visible.layout.states(codes))
