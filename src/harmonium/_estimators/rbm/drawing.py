"""Choosing how to draw from an RBM."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from harmonium._engine.keys import Key
from harmonium._engine.likelihood.exact import enumeration_cost, sample_exactly
from harmonium._engine.machine import Parameters
from harmonium._engine.sampling.equilibrium import sample_by_tempering
from harmonium._estimators.encoding import Encoding
from harmonium._estimators.notices import warn
from harmonium._estimators.rbm.scoring import path_of

_MOST_TERMS_TO_SAMPLE_EXACTLY = 2**30
_LEAST_SWAP_RATE = 0.05


def draw_units(
    model: Any, n_samples: int, key: Key, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Dense visible states, and the swap rates if they came from tempering."""
    with model._engine() as machine:
        if method == "auto" and enumeration_cost(*machine.layouts) <= _MOST_TERMS_TO_SAMPLE_EXACTLY:
            states, rates = sample_exactly(machine, n_samples, key), np.empty(0)
        else:
            states, rates = sample_by_tempering(path_of(model, machine), n_samples, key)
    if (rates < _LEAST_SWAP_RATE).any():
        warn(
            f"Tempering mixed poorly (lowest swap rate {rates.min():.2g}), so modes may have "
            "the wrong weights. A model trained with more weight_decay mixes better."
        )
    return machine.visible.dense(states), rates


def given_label(model: Any, label: int) -> Any:
    """The RBM of the other columns, when the last one is held at this category."""
    layout = model._encoding.layout.take(slice(-1))
    weights, visible_bias, hidden_bias, precision = model._parameters()
    kept = slice(layout.width)
    precision = None if precision is None else precision[kept]
    hidden_bias = hidden_bias + weights[layout.width + label]
    rest = copy.copy(model)
    rest._set_encoding(Encoding.plain(layout))
    rest._set_parameters(Parameters(weights[kept], visible_bias[kept], hidden_bias, precision))
    rest._memory = replace(model._memory, means=model._memory.means[kept])
    return rest
