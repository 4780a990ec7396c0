"""From `n_threads` and `random_state` to back ends and keys."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from harmonium._engine.backends.numpy import NumpyBackend
from harmonium._engine.backends.protocol import Backend
from harmonium._engine.keys import Key
from harmonium._estimators import settings


def key_from(random_state: Any) -> Key:
    settings.check("random_state", random_state, settings.RANDOM_STATE)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    return int(np.random.default_rng(random_state).integers(2**63))


@contextmanager
def backend_for(dtype: Any, n_threads: int | None) -> Iterator[Backend]:
    """The back end that computes in `dtype`, held to `n_threads`."""
    if dtype == np.float64:
        with nullcontext() if n_threads is None else _blas().limit(limits=n_threads):
            yield NumpyBackend()
        return
    # Imported here, so that loading a model or inferring in float64 does not wait for Numba.
    from harmonium._engine.backends.numba.backend import NumbaBackend
    from harmonium._engine.backends.numba.launch import pool_size

    yield NumbaBackend(min(n_threads or _n_cores(), pool_size()))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _n_cores() -> int:
    return joblib.cpu_count()  # unlike Numba, it heeds a container's CPU quota
