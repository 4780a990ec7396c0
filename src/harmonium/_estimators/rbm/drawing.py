"""Choosing how to draw from an RBM."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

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
    return np.asarray(machine.visible.dense(states)), rates


def draw_given(
    model: Any, held: np.ndarray, n_samples: int, key: Key, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """`draw_units`, with the units that are not NaN in `held` kept at those values."""
    units, free = np.tile(held, (n_samples, 1)), np.isnan(held)
    if not free.any():
        return units, np.empty(0)
    rest = model if free.all() else _given(model, held)
    units[:, free], rates = draw_units(rest, n_samples, key, method)
    return units, rates


def one_row(given: Any, names: list[str] | None, width: int) -> Any:
    """As a table, from any of the forms that `sample` takes."""
    if isinstance(given, Mapping) or (names and isinstance(given, pd.Series)):
        columns: Any = range(width) if names is None else names
        if unknown := [name for name in given.keys() if name not in columns]:  # noqa: SIM118
            raise ValueError(f"given names {unknown[0]!r}, which is no column. Check its spelling.")
        given = [given.get(name, np.nan) for name in columns]
    if not sparse.issparse(given) and np.ndim(given) == 1 and len(given) == width:
        return pd.DataFrame([list(given)], columns=names)
    if np.shape(given) != (1, width):
        raise ValueError(
            f"given must be one row of {width} cells, with NaN where free, but its shape is "
            f"{np.shape(given)}. To fill in many rows, use complete."
        )
    return given


def _given(model: Any, held: np.ndarray) -> Any:
    """The RBM of the free columns, to whose hidden bias the held ones add."""
    free, layout = np.isnan(held), model._encoding.layout
    weights, visible_bias, hidden_bias, precision = model._parameters()
    layout = layout.take(free[layout.edges[:-1]])
    precision = precision[free] if layout.continuous else None
    hidden_bias = hidden_bias + np.einsum("u,uh->h", held[~free], weights[~free])
    rest = copy.copy(model)
    rest._encoding = Encoding.plain(layout)
    rest._set_parameters(Parameters(weights[free], visible_bias[free], hidden_bias, precision))
    rest._memory = model._memory and replace(model._memory, means=model._memory.means[free])
    return rest
