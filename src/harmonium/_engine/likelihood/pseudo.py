"""Pseudo-likelihood: how well each binary unit is predicted from all of the others."""

from collections.abc import Iterable

import numpy as np

from harmonium._engine.backends.protocol import States
from harmonium._engine.machine import Machine
from harmonium._engine.rows import blocks


def pseudo_log_likelihood(machine: Machine, visible: States) -> np.ndarray:
    """`Σ_i log p(v_i | the rest)` for each row; a cross-entropy where `v_i` is grey."""
    values = machine.backend.states_to_numpy(visible, machine.n_visible)
    weights = machine.parameters().weights
    # Short blocks keep the fields in cache.
    return np.concatenate(
        [
            conditional_terms(machine, weights, values[block], range(machine.n_visible))
            for block in blocks(len(values), 64 * machine.n_hidden)
        ]
    )


def conditional_terms(
    machine: Machine, weights: np.ndarray, values: np.ndarray, units: Iterable[int | np.ndarray]
) -> np.ndarray:
    """The sum of some terms of the pseudo-likelihood. Each names one unit, or one for each row."""
    log_normalizer = machine.hidden.log_normalizer
    field = machine.hidden_field(machine.backend.states(values))
    as_given = log_normalizer(field)
    rows = np.arange(len(values))
    total = np.zeros(len(values))
    for unit in units:
        value = values[rows, unit]
        nearest = value.round()
        near = as_given
        if (value != nearest).any():
            near = log_normalizer(field + (nearest - value)[:, None] * weights[unit])
        far = log_normalizer(field + (1 - nearest - value)[:, None] * weights[unit])
        log_odds = machine.visible.bias[unit] + (far - near) * (1 - 2 * nearest)
        total += value * log_odds - np.logaddexp(0, log_odds)
    return total
