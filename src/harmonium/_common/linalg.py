"""Small linear algebra whose result does not depend on the number of threads."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from harmonium._common.keys import Key, generator
from harmonium._common.process_settings import SharedLimit

_first_use = threading.Lock()


@contextmanager
def blas_threads(n_threads: int) -> Iterator[None]:
    """BLAS sums in an order that depends on its threads, so training allows it only one."""
    with _first_use:  # or two threads could each make their own limits
        limits = _blas_limits()
    with ExitStack() as stack:
        for limit in limits:
            stack.enter_context(limit.at(n_threads))
        yield


@cache
def _blas_limits() -> list[SharedLimit]:
    blas = ThreadpoolController().select(user_api="blas")
    nothing = blas.select(user_api=[])

    def limit_of(library: Any) -> SharedLimit:
        def write(n_threads: int) -> None:
            library.set_num_threads(n_threads)
            # Until this thread leaves a `with`, threadpoolctl lets no other change the number.
            with nothing.limit():
                pass

        is_openmp = getattr(library, "threading_layer", None) == "openmp"
        is_per_thread = is_openmp or library.internal_api == "mkl"
        return SharedLimit(library.get_num_threads, write, is_per_thread=is_per_thread)

    return list(map(limit_of, blas.lib_controllers))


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
        """Take one step of subspace iteration."""
        basis = np.linalg.qr(centred.T @ (centred @ self.basis))[0]
        scores = centred @ basis
        variances, rotation = np.linalg.eigh(scores.T @ scores / len(scores))
        return Subspace(np.ascontiguousarray(basis @ rotation[:, ::-1]), variances[::-1].copy())

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """`inverse(I + covariance) @ gradient`, with the covariance kept to this subspace."""
        shrunk = self.basis * (self.variances / (1 + self.variances))
        return gradient - shrunk @ (self.basis.T @ gradient)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Row by row. Unlike SciPy's, it stays on the array's device, and is quick on one row."""
    scores = scores - scores.max(axis=1)[:, None]
    return scores - np.log(np.exp(scores).sum(axis=1))[:, None]
