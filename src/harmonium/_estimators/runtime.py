"""From `device`, `n_threads`, `random_state` and torchrun to back ends, keys and teams."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from harmonium._engine.backends.numpy import NumpyBackend
from harmonium._engine.backends.protocol import Backend
from harmonium._engine.keys import Key
from harmonium._engine.team import ALONE, Team, team
from harmonium._estimators import settings


def key_from(random_state: Any) -> Key:
    settings.check("random_state", random_state, settings.RANDOM_STATE)
    if isinstance(random_state, np.random.RandomState):
        return team().lead(int(random_state.randint(2**63, dtype=np.int64)))
    return team().lead(int(np.random.default_rng(random_state).integers(2**63)))


@contextmanager
def backend_for(model: Any, dtype: Any = np.float32) -> Iterator[Backend]:
    """The back end that computes in `dtype` on the model's `device`, held to its `n_threads`."""
    device, n_threads = model.device, model.n_threads
    settings.check("device", device, settings.DEVICE)
    if device != "cpu" and (device, dtype) != ("mps", np.float64):  # which it lacks
        with _torch("devices", f"device={device!r}").backend_on(
            device, dtype, n_threads
        ) as backend:
            yield backend
        return
    if dtype == np.float64:
        with nullcontext() if n_threads is None else _blas().limit(limits=n_threads):
            yield NumpyBackend()
        return
    # Imported here, so that loading a model or inferring in float64 does not wait for Numba.
    from harmonium._engine.backends.numba.backend import NumbaBackend
    from harmonium._engine.backends.numba.launch import POOL_SIZE

    yield NumbaBackend(min(n_threads or _n_cores(), POOL_SIZE))


def is_usable(device: str) -> bool:
    try:
        return device == "cpu" or bool(_torch("devices", "").device_named(device))
    except ValueError:
        return False


def launched_rank() -> int | None:
    """This process's number, if torchrun started it as one of several that are to train as one."""
    is_wanted = os.environ.get("HARMONIUM_DISTRIBUTED") != "0"
    has_company = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ
    is_launched = multiprocessing.parent_process() is None  # a worker only inherits the variables
    return int(os.environ["RANK"]) if is_wanted and has_company and is_launched else None


def team_for(device: str) -> Team:
    if launched_rank() is None:
        return ALONE
    place = _torch("devices", "torchrun").device_named("torch:cpu" if device == "cpu" else device)
    return _torch("ranks", "torchrun").Ranks(place)


def _torch(module: str, needed_by: str) -> ModuleType:
    if find_spec("torch") is None:
        raise ValueError(
            f"{needed_by} needs PyTorch, which is not installed. Install it with 'pip install "
            "torch', or use device='cpu' in one process."
        )
    return import_module(f"harmonium._engine.backends.torch.{module}")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _n_cores() -> int:
    # Unlike Numba, joblib heeds a container's CPU quota. torchrun's processes share the cores.
    return max(1, joblib.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
