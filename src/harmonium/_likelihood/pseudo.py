"""Pseudo-likelihood: how well each column is predicted from all of the others."""

from collections.abc import Iterable
from functools import singledispatch

import numpy as np
from scipy.special import logsumexp

from harmonium._backends.protocol import Array, States
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Machine
from harmonium._units.gaussian import FULL
from harmonium._units.layer import Layer, conditioned
from harmonium._units.layout import Layout


@singledispatch
def pseudo_log_likelihood(machine: Machine, visible: States) -> np.ndarray:
    """`Σ_i log p(v_i | the rest)` for each row; a cross-entropy where `v_i` is grey."""
    backend = machine.backend
    values = np.asarray(backend.dense(visible, machine.n_visible))
    weights = backend.copy_of(machine.weights)
    # Short blocks keep the fields in cache.
    parts = [values[block] for block in blocks(len(values), 64 * machine.n_hidden)]
    columns = range(len(machine.visible.layout.sizes))
    if machine.visible.layout.only_bernoulli:
        return np.concatenate(
            [np.asarray(bernoulli_terms(machine, weights, part, columns)) for part in parts]
        )
    totals = []
    for part in parts:
        field = machine.hidden_field(machine.backend.states(part))
        totals.append(sum(column_terms(machine, weights, part, field, c) for c in columns))
    return np.concatenate(totals)


def spread_columns(layout: Layout, n_rows: int, n_terms: int, key: Key) -> np.ndarray:
    """Some columns for each row, shape (terms, rows), with all about equally often."""
    columns = generator(fold(key, "units")).permutation(len(layout.sizes))
    return np.resize(columns, (n_rows, min(n_terms, len(columns)))).T


def sampled_pseudo_log_likelihood(
    machine: Machine, weights: Array, values: Array, columns: np.ndarray
) -> Array:
    """An estimate for states, from the terms of `spread_columns`."""
    if machine.visible.layout.only_bernoulli:
        terms = bernoulli_terms(machine, weights, values, columns, may_be_grey=False)
    else:
        field, terms = machine.hidden_field(values), np.zeros(len(values))
        values = np.asarray(values)
        for column in np.unique(columns):
            times = (columns == column).sum(axis=0)
            rows = times > 0
            own = column_terms(machine, weights, values[rows], field[rows], column)
            terms[rows] += times[rows] * own
    return terms * len(machine.visible.layout.sizes) / len(columns)


def column_terms(
    machine: Machine, weights: Array, values: np.ndarray, field: Array, column: int
) -> np.ndarray:
    """One column's term, for any family. `field` is what `values` put on the hidden layer."""
    layout = machine.visible.layout
    if layout.families[column] == "bernoulli":
        return np.asarray(bernoulli_terms(machine, weights, values, [layout.edges[column]]))
    units = slice(*layout.edges[column : column + 2])
    own, layer = values[:, units], machine.visible.column(column)
    if machine.visible.covariance and layer.layout.continuous:
        whole, free = machine.visible, np.arange(layout.width) == units.start
        bias, own_matrix = conditioned(
            layout, np.asarray(whole.bias), whole.learnt_values(), free, values
        )
        layer = Layer.on(machine.backend, layer.layout, bias, {"precision": own_matrix[FULL][0]})
    family = layer.family(layer.layout.blocks[0])
    alternatives, log_width = family.alternatives(own)

    def scores(states: np.ndarray) -> np.ndarray:
        changes = (states - own).astype(field.dtype)
        moved = field + np.einsum("aru,uh->arh", changes, np.asarray(weights[units]))
        hidden = machine.hidden.log_normalizer(moved.reshape(-1, machine.n_hidden))
        terms = [family.values[name] * x for name, x in family.statistics(states).items()]
        return np.asarray(hidden.reshape(len(states), -1) + sum(terms, layer.bias * states).sum(-1))

    parts = [scores(alternatives[block]) for block in blocks(len(alternatives), field.size)]
    return scores(own[None])[0] - logsumexp(np.concatenate(parts), axis=0) - log_width


def bernoulli_terms(
    machine: Machine,
    weights: Array,
    values: Array,
    units: Iterable[int | np.ndarray],
    *,
    may_be_grey: bool = True,
) -> Array:
    """The sum of the terms of some Bernoulli units. Each names one unit, or one for each row."""
    log_normalizer = machine.hidden.log_normalizer
    field = machine.hidden_field(machine.backend.states(values))
    as_given = log_normalizer(field)
    rows = np.arange(len(values))
    total = np.zeros(len(values))
    for unit in units:
        value = values[rows, unit]
        nearest = value.round()
        near = as_given
        if may_be_grey and (value != nearest).any():
            near = log_normalizer(field + (nearest - value)[:, None] * weights[unit])
        far = log_normalizer(field + (1 - nearest - value)[:, None] * weights[unit])
        log_odds = machine.visible.bias[..., unit] + (far - near) * (1 - 2 * nearest)
        total = total + (value * log_odds - np.logaddexp(0, log_odds))
    return total
