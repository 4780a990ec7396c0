"""Small linear algebra whose result does not depend on the number of threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from harmonium._common.keys import Key, generator


def blas_threads(n_threads: int) -> AbstractContextManager[object]:
    """BLAS sums in an order that depends on its threads, so training allows it only one."""
    return _blas().limit(limits=n_threads)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Subspace(NamedTuple):
    """The leading principal directions of some rows."""

    basis: np.ndarray  # columns x directions, orthonormal, with the largest variance first
    variances: np.ndarray

    @classmethod
    def of(cls, centred: np.ndarray, rank: int, key: Key, n_iterations: int = 10) -> "Subspace":
        shape = centred.shape[1], min(rank, centred.shape[1])
        subspace = cls(generator(key).standard_normal(shape, np.float32), np.zeros(shape[1]))
        for _ in range(n_iterations):
            subspace = subspace.refined(centred)
        return subspace

    def refined(self, centred: np.ndarray) -> "Subspace":
        """After one step of subspace iteration."""
        basis = np.linalg.qr(centred.T @ (centred @ self.basis))[0]
        scores = centred @ basis
        variances, rotation = np.linalg.eigh(scores.T @ scores / len(scores))
        return Subspace(np.ascontiguousarray(basis @ rotation[:, ::-1]), variances[::-1].copy())

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """`inverse(I + covariance) @ gradient`, with the covariance kept to this subspace."""
        shrunk = self.basis * (self.variances / (1 + self.variances))
        return gradient - shrunk @ (self.basis.T @ gradient)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Of each row. Unlike SciPy's, it keeps to a device, and is quick on one row."""
    scores = scores - scores.max(axis=1)[:, None]
    return scores - np.log(np.exp(scores).sum(axis=1))[:, None]
