"""Weighting sequences, so that a crowd of close relatives counts as one."""

import math
from typing import Any

import joblib
import numpy as np
import pandas as pd

from harmonium._backends.device import kernels_obstacle
from harmonium._estimators import constraints as allow
from harmonium.sequences._sites import as_alignment

USUAL_IDENTITY = 0.8


def sequence_weights(alignment: Any, identity: float = USUAL_IDENTITY) -> np.ndarray:
    """Give each sequence one over the number of sequences that are alike, itself included.

    Parameters
    ----------
    alignment : {DataFrame, array-like} of shape (n_sequences, n_sites)
    identity : float, default=0.8
        Two sequences are alike if they agree at this share of the sites or more. A gap counts as a
        letter, and so does a missing cell.

    Returns
    -------
    ndarray of shape (n_sequences,)
        To pass to `fit` as `sample_weight`. Its sum is the effective number of sequences.
    """
    allow.check("identity", identity, allow.PROBABILITY)
    return weights_on_threads(as_alignment(alignment), identity, None)


def weights_on_threads(table: pd.DataFrame, identity: float, n_threads: int | None) -> np.ndarray:
    by_site = (site.factorize(use_na_sentinel=False) for _, site in table.items())
    codes = np.column_stack([x.astype(np.min_scalar_type(len(seen))) for x, seen in by_site])
    distinct, which, counts = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
    most_different = math.floor(round((1 - identity) * codes.shape[1], 6))
    if kernels_obstacle():
        n_alike = np.array([counts @ ((distinct != x).sum(1) <= most_different) for x in distinct])
    else:
        from harmonium._backends.numba.alike import count_alike  # importing Numba takes a second

        n_alike = count_alike(distinct, counts, most_different, n_threads or joblib.cpu_count())
    return 1 / n_alike[which.ravel()]
