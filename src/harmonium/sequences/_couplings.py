"""The pairwise couplings that an RBM amounts to (Tubiana, Cocco and Monasson 2019)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harmonium._common.blocks import blocks
from harmonium._estimators.energy import (
    EnergyModel,
    coupling_factors,
    direct_couplings,
    weighted_rows,
)
from harmonium._training.dataset import Dataset
from harmonium.sequences._sites import (
    GAP,
    by_site,
    in_letters_of,
    letters_of,
    of_sequences,
)

NEAREST_CONTACT = 5  # sites apart; nearer ones touch in any fold


def couplings(
    model: EnergyModel, alignment: Any, *, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Give what each pair of letters at two sites adds to a sequence's log-likelihood.

    These are the values of `RBM.couplings`, by site and letter.

    Parameters
    ----------
    model : RBM or BoltzmannMachine
        Fitted on an alignment.
    alignment : DataFrame of shape (n_sequences, n_sites)
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    ndarray of shape (n_sites, n_letters, n_sites, n_letters)
        In the zero-sum gauge, and zero between a site and itself. The letters are in the order of
        ``model.categories_``.
    """
    rbm = of_sequences(model)
    by_unit = rbm.couplings(in_letters_of(rbm, alignment), sample_weight=sample_weight)
    return np.nan_to_num(by_site(rbm, np.moveaxis(by_site(rbm, by_unit), 0, -1)), copy=False)


def contact_scores(
    model: EnergyModel, alignment: Any, *, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Score each pair of sites. Those with the highest scores tend to touch in the folded molecule.

    A score is the standard deviation of the pair's `couplings`, in the gauge where their rows and
    columns have a mean of zero. Each letter is weighted by its share of the site, mixed half and
    half with equal shares, and the gap is left out. The average product of Dunn, Wahl and Gloor
    (2008) is then subtracted, which removes what is due to each site by itself.

    Parameters
    ----------
    model : RBM or BoltzmannMachine
        Fitted on an alignment.
    alignment : DataFrame of shape (n_sequences, n_sites)
    sample_weight : array-like of shape (n_sequences,), optional

    Returns
    -------
    ndarray of shape (n_sites, n_sites)
        Symmetric, with a diagonal of zeros.
    """
    rbm = of_sequences(model)
    data = weighted_rows(rbm, in_letters_of(rbm, alignment), sample_weight)
    shares, direct = _letter_shares(rbm, data), direct_couplings(rbm)

    def weighed(by_unit: np.ndarray, sites: slice = slice(None)) -> np.ndarray:
        values, own = np.nan_to_num(by_site(rbm, by_unit, sites)), shares[sites]
        return (values - (values * own).sum(axis=-1, keepdims=True)) * np.sqrt(own)

    factors, (n_sites, n_letters) = weighed(coupling_factors(rbm, data)), shares.shape
    norms = np.empty((n_sites, n_sites))
    for block in blocks(n_sites, n_sites * n_letters**2):  # all couplings could take gigabytes
        own = np.tensordot(factors[:, block], factors, (0, 0))
        if direct is not None:
            own += weighed(np.moveaxis(weighed(direct, block), 0, -1))
        norms[block] = np.sqrt(np.einsum("iajb,iajb->ij", own, own))
    np.fill_diagonal(norms, 0)
    norms = (norms + norms.T) / 2
    totals = norms.sum(axis=0)
    scores = norms - np.outer(totals, totals) / (totals.sum() or 1)
    np.fill_diagonal(scores, 0)
    return scores


def ranked_pairs(scores: np.ndarray, separation: int) -> np.ndarray:
    """A row for each pair of sites that are at least this far apart, best first."""
    pairs = np.column_stack(np.triu_indices(len(scores), separation))
    return pairs[np.argsort(-scores[*pairs.T], kind="stable")]


def _letter_shares(rbm: EnergyModel, data: Dataset) -> np.ndarray:
    """Sites x letters. A rare letter gets little, as its couplings rest on few sequences."""
    seen = by_site(rbm, data.means)
    seen[:, [letter == GAP for letter in letters_of(rbm)]] = np.nan
    observed, equal = (
        x / x.sum(axis=1, keepdims=True).clip(1e-12) for x in (np.nan_to_num(seen), ~np.isnan(seen))
    )
    shares = observed + equal
    return shares / shares.sum(axis=1, keepdims=True).clip(1e-12)
