"""Alignments and their models, as sites x letters."""

from typing import Any

import numpy as np
import pandas as pd

from harmonium._data.containers import standard_form
from harmonium._estimators.base import Estimator
from harmonium._estimators.energy import EnergyModel
from harmonium._estimators.imputer import rbm_if_imputer
from harmonium._io.fasta import synonyms

GAP = "-"


def as_alignment(alignment: Any) -> pd.DataFrame:
    table = standard_form(alignment)
    shape = np.shape(table)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"An alignment has a row for each sequence and a column for each site, not the shape "
            f"{shape}. Read its file with read_data, or split each string with list."
        )
    return pd.DataFrame(table) if not isinstance(table, pd.DataFrame) else table


def in_letters_of(rbm: EnergyModel, alignment: Any) -> pd.DataFrame:
    """Write T for U or the reverse, if the model was trained on the other spelling."""
    table = as_alignment(alignment)
    respelt = synonyms(letters_of(rbm))
    if not (respelt and table.isin(list(respelt)).any(axis=None)):
        return table
    return table.astype(object).replace(respelt)


def of_sequences(model: Estimator) -> EnergyModel:
    """The model, if its columns are all categories."""
    if getattr(model, "n_features_in_", None) is None:
        raise ValueError(f"This {type(model).__name__} is not a fitted RBM. Fit one first.")
    rbm = rbm_if_imputer(model)
    if not (isinstance(rbm, EnergyModel) and rbm.visible_ == "categorical"):
        raise ValueError(
            f"This {type(model).__name__} is not a model of sequences. Train one on an alignment, "
            "or if its letters are written as numbers, with visible='categorical'. "
            "For pairs of bits or spins, use model.couplings(X) or 'harmonium couplings'."
        )
    return rbm


def is_of_sequences(model: Estimator) -> bool:
    """Whether it is an RBM whose columns share one alphabet, as those of an alignment do."""
    if not (isinstance(model, EnergyModel) and model.visible_ == "categorical"):
        return False
    first, *others = model.categories_.values()
    return GAP in first and all(own == first for own in others)


def letters_of(rbm: EnergyModel) -> list[Any]:
    """The letters of all sites, in the order of the model's categories."""
    return list(dict.fromkeys(letter for own in rbm.categories_.values() for letter in own))


def by_site(rbm: EnergyModel, values: np.ndarray, which: slice = slice(None)) -> np.ndarray:
    """Reshape the last axis from visible units to sites x letters. A lacking letter is NaN."""
    letters, categories = letters_of(rbm), list(rbm.categories_.values())
    edges = np.cumsum([0, *map(len, categories)])
    values, categories = values[..., edges[:-1][which][0] : edges[1:][which][-1]], categories[which]
    sites = np.arange(len(categories)).repeat(list(map(len, categories)))
    result = np.full((*values.shape[:-1], len(categories), len(letters)), np.nan)
    result[..., sites, [letters.index(x) for own in categories for x in own]] = values
    return result


def centred_weights(rbm: EnergyModel) -> np.ndarray:
    """Hidden units x sites x letters, with 0 for a letter that a site lacks.

    Each site has exactly one letter, so shifting all its weights only shifts a unit's bias. The
    median keeps sparse weights sparse.
    """
    weights = by_site(rbm, rbm.components_)
    return np.nan_to_num(weights - np.nanmedian(weights, axis=2, keepdims=True))
